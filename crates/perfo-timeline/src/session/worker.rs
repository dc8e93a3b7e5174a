//! The threads that consume a batch, and what they share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use super::options::Progress;
use super::piece::{Format, Piece};
use super::resolver::Resolver;
use super::scan::DeferredChains;
use crate::{Moment, Timeline};

/// The current batch, as the workers see it.
pub(super) struct Batch<'s> {
    pub(super) pieces: Vec<&'s Piece>,
    pub(super) horizon: Moment,
    pub(super) format: &'s Format,
    pub(super) timeline: &'s Timeline,
    pub(super) deferred: &'s DeferredChains,
    pub(super) malformed: &'s AtomicU64,
    pub(super) progress: Option<&'s Progress>,
    pub(super) done: AtomicU64,
    pub(super) total: Option<u64>,
}

impl<'s> Batch<'s> {
    pub(super) fn resolver(&self) -> Resolver<'s> {
        Resolver::new(self.timeline, &self.format.layout, self.deferred, self.malformed)
    }

    pub(super) fn report(&self, bytes: usize) {
        if let Some(progress) = self.progress {
            progress(self.done.fetch_add(bytes as u64, Ordering::Relaxed), self.total);
        }
    }
}

/// Runs `work` on each of `jobs` at once, the first on this thread.
///
/// These are threads of their own: one of rayon's that waited for its turn could be holding up the job before it.
pub(super) fn on_threads<J: Send, E: Send>(
    mut jobs: impl Iterator<Item = J>,
    work: impl Fn(J) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (Some(first), work) = (jobs.next(), &work) else { return Ok(()) };
    thread::scope(|scope| {
        // Workers take from a common queue, so one that cannot be started is not missed.
        let others: Vec<_> =
            jobs.flat_map(|job| thread::Builder::new().spawn_scoped(scope, move || work(job))).collect();
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.fold(work(first), Result::and)
    })
}
