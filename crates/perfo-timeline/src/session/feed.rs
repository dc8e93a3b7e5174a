//! Where a session's blocks come from.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use perfo_data::{Block, Error, Guess, Reader, Stripe};
use rayon::prelude::*;

use super::piece::{Format, Store};
use super::survey::{Run, survey};

/// How many blocks a reading thread may be ahead.
const READ_AHEAD: usize = 32;
/// How many stripes of a file are surveyed at once: for each thread, and at most.
const STRIPES_PER_THREAD: usize = 16;
const MOST_STRIPES: usize = 128;

/// A block, and the runs that it is made of.
pub(super) struct Surveyed {
    pub(super) store: Store,
    pub(super) position: u64,
    pub(super) runs: Vec<Run>,
}

impl Surveyed {
    /// Takes `block` over if it cannot be read again.
    fn new(block: &mut Block, format: &Format) -> Self {
        let runs = survey(block.bytes(), format);
        let position = block.position;
        let store = block.extent.clone().map_or_else(|| Store::Memory(Arc::new(std::mem::take(block))), Store::File);
        Self { store, position, runs }
    }

    pub(super) fn length(&self) -> usize {
        self.runs.iter().map(|run| run.length as usize).sum()
    }
}

pub(super) enum Feed {
    /// A file whose blocks can be read again.
    File(Box<FileFeed>),
    /// A pipe, a decompressor or a recorder, on a thread of its own.
    Channel(Receiver<Block>, Option<JoinHandle<Result<Box<Reader>, Error>>>),
    /// It has ended. The reader, if there was one, knows the final header and any damage.
    Ended(Option<Box<Reader>>),
}

pub(super) struct FileFeed {
    reader: Box<Reader>,
    block: Block,
    guesses: VecDeque<(Guess, Vec<Run>)>,
    /// How many blocks to read before guessing again, since the last attempt found none.
    pause: usize,
}

impl FileFeed {
    fn next(&mut self, format: &Format) -> Result<Option<Surveyed>, Error> {
        self.pause = self.pause.saturating_sub(1);
        if self.guesses.is_empty() && self.pause == 0 {
            self.guess(format);
        }
        if let Some((extent, position, runs)) = self.reader.accept(&mut self.guesses) {
            return Ok(Some(Surveyed { store: Store::File(extent), position, runs }));
        }
        Ok(self.reader.read_block(&mut self.block)?.then(|| Surveyed::new(&mut self.block, format)))
    }

    fn guess(&mut self, format: &Format) {
        let count = MOST_STRIPES.min(STRIPES_PER_THREAD * rayon::current_num_threads());
        let stripes: Vec<_> = self.reader.stripes().take(count).collect();
        let survey_stripe = |buffer: &mut Vec<u8>, stripe: &Stripe| {
            let mut found = Vec::new();
            // The reader will come upon the same error.
            _ = stripe.guess(buffer, |guess, bytes| found.push((guess, survey(bytes, format))));
            found
        };
        let found: Vec<_> = stripes.par_iter().with_max_len(1).map_init(Vec::new, survey_stripe).collect();
        self.guesses = found.into_iter().flatten().collect();
        self.pause = if self.guesses.len() < stripes.len() { 8 * stripes.len() } else { 0 };
    }
}

impl Feed {
    pub(super) fn new(reader: Reader) -> Self {
        let reader = Box::new(reader);
        Self::File(Box::new(FileFeed { reader, block: Block::default(), guesses: VecDeque::new(), pause: 0 }))
    }

    /// The next block. None at the end or, unless told to `wait`, if none is ready.
    pub(super) fn next(&mut self, format: &Format, wait: bool) -> Result<Option<Surveyed>, Error> {
        match self {
            Self::File(file) => {
                let next = file.next(format)?;
                if !matches!(next, Some(Surveyed { store: Store::File(_), .. }))
                    && let Self::File(file) = std::mem::replace(self, Self::Ended(None))
                {
                    *self =
                        if next.is_some() { Self::in_background(file.reader)? } else { Self::Ended(Some(file.reader)) };
                }
                Ok(next)
            }
            Self::Channel(blocks, reading) => {
                match if wait { blocks.recv().map_err(Into::into) } else { blocks.try_recv() } {
                    Ok(mut block) => Ok(Some(Surveyed::new(&mut block, format))),
                    Err(mpsc::TryRecvError::Empty) => Ok(None),
                    Err(mpsc::TryRecvError::Disconnected) => {
                        let joined = reading.take().map(|thread| thread.join());
                        let reader =
                            joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                        *self = Self::Ended(reader.transpose()?);
                        Ok(None)
                    }
                }
            }
            Self::Ended(_) => Ok(None),
        }
    }

    fn in_background(mut reader: Box<Reader>) -> std::io::Result<Self> {
        let (sender, blocks) = mpsc::sync_channel(READ_AHEAD);
        let reading = thread::Builder::new().name("reader".into()).spawn(move || {
            let mut block = Block::default();
            while reader.read_block(&mut block)? && sender.send(block.detach()).is_ok() {}
            Ok(reader)
        })?;
        Ok(Self::Channel(blocks, Some(reading)))
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self, Self::Ended(_))
    }
}
