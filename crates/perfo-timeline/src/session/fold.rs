//! Consuming samples in no order.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use perfo_data::RecordKind;
use rayon::prelude::*;

use super::resolver::Resolver;
use super::{Error, Session};
use crate::{Moment, SampleView};

/// Neighbouring pieces have tasks and addresses in common, so a thread takes several at once.
const PIECES_PER_TURN: usize = 4;

impl Session {
    /// Visits every sample once, in no order, on a thread for each of `states`, of which there should be [`threads`](Self::threads).
    ///
    /// Which state sees which sample differs from run to run, so merging them must not depend on it.
    pub fn fold<S: Send>(
        &mut self,
        states: &mut [S],
        visit: impl Fn(&mut S, &SampleView<'_>) + Sync,
    ) -> Result<(), Error> {
        self.each_batch(|session| session.fold_batch(states, &visit))
    }

    /// As [`fold`](Self::fold), for the batch that [`next_batch`](Self::next_batch) has made current.
    pub fn fold_batch<S: Send>(
        &mut self,
        states: &mut [S],
        visit: impl Fn(&mut S, &SampleView<'_>) + Sync,
    ) -> Result<(), Error> {
        let batch = self.batch();
        let span = Moment::START..batch.horizon;
        let next = AtomicUsize::new(0);
        let turns: Vec<_> = batch.pieces.chunks(PIECES_PER_TURN).collect();
        let work = |state: &mut S| {
            let mut resolver = batch.resolver();
            let mut buffer = Vec::new();
            while let Some(turn) = turns.get(next.fetch_add(1, Ordering::Relaxed)) {
                for piece in *turn {
                    piece.walk(&mut buffer, batch.format, &span, |record, moment, member| {
                        if record.kind == RecordKind::SAMPLE {
                            resolver.with_sample(record, moment, member, |sample| visit(state, sample));
                        }
                    })?;
                }
                batch.report(turn.iter().map(|piece| piece.bytes.len()).sum());
            }
            Ok(())
        };
        let count = states.len().min(turns.len()).min(self.useful_threads());
        match &mut states[..count] {
            [only] => work(only),
            several => several.par_iter_mut().with_max_len(1).try_for_each(work),
        }
    }

    /// Visits some hundred samples from all over the current batch, on this thread.
    pub fn peek(&self, mut visit: impl FnMut(&SampleView<'_>)) -> Result<(), Error> {
        const PIECES: usize = 16;
        let batch = self.batch();
        // They are counted when they are consumed.
        let malformed = AtomicU64::new(0);
        let mut resolver = Resolver::new(batch.timeline, &batch.format.layout, batch.deferred, &malformed);
        let mut buffer = Vec::new();
        for piece in batch.pieces.iter().step_by(batch.pieces.len() / PIECES + 1) {
            let mut count = 0_u32;
            piece.walk(&mut buffer, batch.format, &(Moment::START..batch.horizon), |record, moment, member| {
                count += u32::from(record.kind == RecordKind::SAMPLE);
                if record.kind == RecordKind::SAMPLE && count.is_power_of_two() {
                    resolver.with_sample(record, moment, member, &mut visit);
                }
            })?;
        }
        Ok(())
    }
}
