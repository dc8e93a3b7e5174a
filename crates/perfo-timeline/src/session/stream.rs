//! Consuming records in time order.
//!
//! Time is cut into slices. A thread reads the pieces that overlap its slice, sorts the records inside it and
//! prepares them, all on its own; only committing the result waits for the slice before.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use perfo_data::{RawRecord, RecordKind};

use super::piece::Piece;
use super::worker::{Batch, Worker, load, on_threads};
use super::{Error, Session};
use crate::{Item, Moment, Timeline};

/// The bounds on the bytes that a slice is the first to read.
const SLICE_SIZE: Range<usize> = 384 << 10..8 << 20;
/// With fewer records than this in a slice, as stack dumps would make it, threads mostly wait for each other's turn.
const FEWEST_RECORDS: usize = 200;
/// Each thread holds a slice and its output, and one writer cannot keep up with more than this.
const MOST_THREADS: usize = 16;

/// A record of a slice, in a form that is quick to sort.
pub(super) struct Sorted {
    moment: Moment,
    /// Where it starts in the worker's buffer.
    offset: u32,
    /// Its index among the worker's members of groups, if it is within them.
    member: u32,
}

/// The records of one stretch of time, in order.
pub struct Slice<'s> {
    batch: &'s Batch<'s>,
    worker: &'s mut Worker,
}

impl<'s> Slice<'s> {
    /// Tasks and maps, complete at least to the end of the slice.
    pub fn timeline(&self) -> &'s Timeline {
        self.batch.timeline
    }

    /// The moment up to which the timeline is complete. What it says of later ones may still change.
    pub fn horizon(&self) -> Moment {
        self.batch.horizon
    }

    /// Visits each record in turn. It may be called again.
    #[inline]
    pub fn for_each(&mut self, mut visit: impl FnMut(Item<'_, '_, '_>)) {
        let Worker { buffer, entries, members, scratch } = &mut *self.worker;
        let mut resolver = self.batch.resolver(scratch);
        for entry in entries.iter() {
            let Ok(record) = RawRecord::frame(&buffer[entry.offset as usize..], self.batch.format.endian) else {
                continue;
            };
            if record.kind == RecordKind::SAMPLE {
                let member = members.get(entry.member as usize).copied();
                resolver.with_sample(&record, entry.moment, member, |sample| visit(Item::Sample(sample)));
            } else {
                visit(Item::Other(&resolver.other(record, entry.moment)));
            }
        }
    }

    fn load(&mut self, plan: &Plan<'_>) -> Result<(), Error> {
        let Worker { buffer, entries, members, .. } = &mut *self.worker;
        entries.clear();
        members.clear();
        let mut start = 0;
        for piece in &plan.pieces {
            let count = entries.len();
            if u32::try_from(start + piece.bytes.len()).is_err() {
                return Err(perfo_data::Error::Damaged("over 4 GB of its records are out of order at once").into());
            }
            piece.walk(load(piece, buffer, start)?, self.batch.format, &plan.span, |_, entry| {
                let member = entry.member.map_or(u32::MAX, |member| {
                    members.push(member);
                    members.len() as u32 - 1
                });
                entries.push(Sorted { moment: entry.moment, offset: (start + entry.offset) as u32, member });
            });
            start += if entries.len() > count { piece.bytes.len() } else { 0 };
        }
        // Pieces come by position, so a stable sort needs only the time; and it merges the sorted runs that rings leave.
        entries.sort_by_key(|entry| entry.moment.time);
        Ok(())
    }
}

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

/// Whose turn it is to commit; none once one has failed.
struct Turn<'c, C> {
    next: Option<usize>,
    commit: &'c mut C,
}

impl Session {
    /// Visits every record in time order, with bounded memory.
    ///
    /// `prepare` runs on many slices at once, each thread with a state of its own. `commit` then gets the same
    /// state and slice, one at a time and in order; its first error ends the stream.
    pub fn stream<S: Send, E: From<Error> + Send>(
        &mut self,
        mut init: impl FnMut() -> S,
        prepare: impl Fn(&mut S, &mut Slice<'_>) + Sync,
        mut commit: impl FnMut(&mut S, &mut Slice<'_>) -> Result<(), E> + Send,
    ) -> Result<Vec<S>, E> {
        let mut states: Vec<S> = (0..self.threads().min(MOST_THREADS)).map(|_| init()).collect();
        self.each_batch(|session| {
            let record_size = session.scanner.bytes_per_sample();
            let (batch, workers) = Batch::of(session);
            let bytes: usize = batch.pieces.iter().map(|piece| piece.bytes.len()).sum();
            let plans = Mutex::new(Planner::new(&batch, record_size).enumerate());
            let next_plan = || plans.lock().unwrap_or_else(PoisonError::into_inner).next();
            let (turn, turned) = (Mutex::new(Turn { next: Some(0), commit: &mut commit }), Condvar::new());

            on_threads(workers.iter_mut().zip(&mut states).take(bytes.div_ceil(SLICE_SIZE.start)), |(worker, state)| {
                let mut slice = Slice { batch: &batch, worker };
                while let Some((number, plan)) = next_plan() {
                    let loaded = slice.load(&plan).map(|()| prepare(state, &mut slice));
                    let waiting = |turn: &mut Turn<'_, _>| turn.next.is_some_and(|next| next != number);
                    let locked = turn.lock().unwrap_or_else(PoisonError::into_inner);
                    let mut turn = turned.wait_while(locked, waiting).unwrap_or_else(PoisonError::into_inner);
                    if turn.next.take().is_none() {
                        break;
                    }
                    let committed = loaded.map_err(E::from).and_then(|()| (turn.commit)(state, &mut slice));
                    turn.next = committed.is_ok().then_some(number + 1);
                    turned.notify_all();
                    committed?;
                    batch.report(plan.fresh_bytes);
                }
                Ok::<_, E>(())
            })
        })?;
        Ok(states)
    }

    /// Visits every record in time order, one at a time, while other threads read and sort what follows.
    pub fn for_each<E: From<Error> + Send>(
        &mut self,
        mut visit: impl FnMut(Item<'_, '_, '_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let commit = |(): &mut (), slice: &mut Slice<'_>| {
            let mut result = Ok(());
            slice.for_each(|item| {
                if result.is_ok() {
                    result = visit(item);
                }
            });
            result
        };
        self.stream(|| (), |(), _| (), commit).map(drop)
    }
}
