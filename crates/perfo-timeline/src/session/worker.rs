//! What each consuming thread keeps, and what they all share.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use super::piece::{Format, Piece};
use super::stream::Sorted;
use super::{Progress, Session};
use crate::sample::{Resolver, Scratch};
use crate::{Moment, Timeline};

#[derive(Default)]
pub(super) struct Worker {
    pub(super) buffer: Vec<u8>,
    pub(super) entries: Vec<Sorted>,
    pub(super) members: Vec<(u64, u64)>,
    pub(super) scratch: Scratch,
}

/// Reads `piece` into `buffer` at `offset`. The buffer only grows, so that it is zeroed once.
pub(super) fn load<'b>(piece: &Piece, buffer: &'b mut Vec<u8>, offset: usize) -> io::Result<&'b [u8]> {
    let end = offset + piece.bytes.len();
    if buffer.len() < end {
        buffer.resize(end, 0);
    }
    piece.read_into(&mut buffer[offset..end])?;
    Ok(&buffer[offset..end])
}

/// The current batch, as the workers see it.
pub(super) struct Batch<'s> {
    pub(super) pieces: Vec<&'s Piece>,
    pub(super) horizon: Moment,
    pub(super) format: &'s Format,
    pub(super) timeline: &'s Timeline,
    deferred: &'s super::DeferredChains,
    progress: Option<&'s Progress>,
    done: AtomicU64,
    total: Option<u64>,
}

impl<'s> Batch<'s> {
    pub(super) fn of(session: &'s mut Session) -> (Self, &'s mut [Worker]) {
        let horizon = session.horizon.unwrap_or(Moment::START);
        let pieces: Vec<_> = session.scanner.pieces.iter().filter(|piece| piece.first < horizon).collect();
        let batch = Self {
            done: AtomicU64::new(pieces.first().map_or(0, |piece| piece.position)),
            // How far a compressed file will expand is not known.
            total: session.size.filter(|_| session.scanner.held() == 0),
            pieces,
            horizon,
            format: &session.format,
            timeline: &session.timeline,
            deferred: &session.scanner.deferred,
            progress: session.options.progress.as_ref(),
        };
        (batch, &mut session.workers)
    }

    pub(super) fn resolver<'w>(&'w self, scratch: &'w mut Scratch) -> Resolver<'w> {
        Resolver::new(self.timeline, &self.format.layout, self.deferred, scratch)
    }

    pub(super) fn report(&self, bytes: usize) {
        if let Some(progress) = self.progress {
            progress(self.done.fetch_add(bytes as u64, Ordering::Relaxed), self.total);
        }
    }
}

/// Runs `work` on each of `jobs` at once, the first on this thread.
///
/// These are threads of their own, not rayon's: they block while a binary loads, and loading uses rayon.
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
