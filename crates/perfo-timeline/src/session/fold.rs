//! Consuming samples in no order.

use std::sync::atomic::{AtomicUsize, Ordering};

use perfo_data::RecordKind;

use super::worker::{load, on_threads};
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
        let (batch, workers) = self.batch();
        let (span, next) = (Moment::START..batch.horizon, AtomicUsize::new(0));
        let turns: Vec<_> = batch.pieces.chunks(PIECES_PER_TURN).collect();
        on_threads(workers.iter_mut().zip(states).take(turns.len()), |(worker, state)| {
            let mut resolver = batch.resolver();
            while let Some(turn) = turns.get(next.fetch_add(1, Ordering::Relaxed)) {
                for piece in *turn {
                    let bytes = load(piece, &mut worker.buffer, 0)?;
                    piece.walk(bytes, batch.format, &span, |record, entry| {
                        if record.kind == RecordKind::SAMPLE {
                            resolver.with_sample(record, entry.moment, entry.member, |sample| visit(state, sample));
                        }
                    });
                    batch.report(bytes.len());
                }
            }
            Ok(())
        })
    }
}
