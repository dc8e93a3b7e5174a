//! Consuming records in time order.
//!
//! Time is cut into slices. A thread reads the pieces that overlap its slice, sorts the records inside it and
//! prepares them, all on its own; only committing the result waits for the slice before.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::piece::Piece;
use super::turn::Turns;
use super::worker::{Batch, on_threads};
use super::{Error, Session, Slice};
use crate::Moment;

/// The bounds on the bytes that a slice is the first to read.
const SLICE_SIZE: Range<usize> = 384 << 10..8 << 20;
/// With fewer records than this in a slice, as stack dumps would make it, threads mostly wait for each other's turn.
const FEWEST_RECORDS: usize = 200;
/// Each thread holds a slice and its output, and one writer cannot keep up with more than this.
const MOST_THREADS: usize = 8;

struct Plan<'s> {
    span: Range<Moment>,
    pieces: Vec<&'s Piece>,
    fresh_bytes: usize,
}

/// Plans slices one after another, sweeping over pieces in the order of their earliest records.
struct Planner<'s> {
    pieces: Vec<&'s Piece>,
    next: usize,
    /// The pieces that earlier slices began, by their latest record.
    open: BinaryHeap<Reverse<(Moment, usize)>>,
    start: Moment,
    horizon: Moment,
    least_bytes: usize,
}

impl<'s> Planner<'s> {
    fn new(batch: &Batch<'s>, record_size: usize) -> Self {
        let mut pieces = batch.pieces.clone();
        pieces.sort_by_key(|piece| piece.first);
        let least_bytes = (FEWEST_RECORDS * record_size).clamp(SLICE_SIZE.start, SLICE_SIZE.end);
        Self { pieces, next: 0, open: BinaryHeap::new(), start: Moment::START, horizon: batch.horizon, least_bytes }
    }
}

impl<'s> Iterator for Planner<'s> {
    type Item = Plan<'s>;

    fn next(&mut self) -> Option<Plan<'s>> {
        self.pieces.get(self.next)?;
        while self.open.peek().is_some_and(|Reverse((last, _))| *last < self.start) {
            self.open.pop();
        }
        // Pieces that straddle a boundary are read twice, so a slice is made large beside them.
        let reread: usize = self.open.iter().map(|Reverse((_, index))| self.pieces[*index].bytes.len()).sum();
        let (wanted, mut fresh_bytes) = ((2 * reread).clamp(self.least_bytes, SLICE_SIZE.end), 0);
        while let Some(piece) = self.pieces.get(self.next).filter(|_| fresh_bytes < wanted) {
            fresh_bytes += piece.bytes.len();
            self.open.push(Reverse((piece.last, self.next)));
            self.next += 1;
        }
        let end = self.pieces.get(self.next).map_or(self.horizon, |piece| piece.first);
        let mut pieces: Vec<_> = self.open.iter().map(|Reverse((_, index))| self.pieces[*index]).collect();
        pieces.sort_by_key(|piece| piece.position);
        Some(Plan { span: std::mem::replace(&mut self.start, end)..end, pieces, fresh_bytes })
    }
}

impl Session {
    /// Visits every record in time order, with bounded memory.
    ///
    /// `prepare` runs on many slices at once, each thread with a state of its own. `commit` then gets the same
    /// state and slice, one at a time and in order; its first error ends the stream.
    pub fn stream<S: Send, E: From<Error> + Send>(
        &mut self,
        init: impl FnMut() -> S,
        prepare: impl Fn(&mut S, &Slice<'_>) + Sync,
        mut commit: impl FnMut(&mut S, &Slice<'_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let mut states: Vec<S> = std::iter::repeat_with(init).take(self.threads()).collect();
        self.each_batch(|session| session.stream_batch(&mut states, &prepare, &mut commit))
    }

    /// As [`stream`](Self::stream), for the batch that [`next_batch`](Self::next_batch) has made current.
    pub fn stream_batch<S: Send, E: From<Error> + Send>(
        &mut self,
        states: &mut [S],
        prepare: impl Fn(&mut S, &Slice<'_>) + Sync,
        mut commit: impl FnMut(&mut S, &Slice<'_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let record_size = self.scanner.bytes_per_sample();
        let batch = self.batch();
        let bytes: usize = batch.pieces.iter().map(|piece| piece.bytes.len()).sum();
        let plans = Mutex::new(Planner::new(&batch, record_size).enumerate());
        let next_plan = || plans.lock().unwrap_or_else(PoisonError::into_inner).next();
        let turns = Turns::new(&mut commit);

        let count = bytes.div_ceil(SLICE_SIZE.start).min(MOST_THREADS).min(self.useful_threads());
        on_threads(states.iter_mut().take(count), |state| {
            let mut buffers = Vec::new();
            while let Some((number, plan)) = next_plan() {
                let expected = 2 * plan.fresh_bytes / record_size.max(8);
                let slice = Slice::load(&batch, &plan.pieces, &plan.span, &mut buffers, expected);
                let slice = slice.inspect(|slice| prepare(state, slice));
                let committed = turns.take(number, |commit| commit(state, &slice?));
                let Some(()) = committed.transpose()? else { break };
                batch.report(plan.fresh_bytes);
            }
            Ok::<_, E>(())
        })
    }
}
