//! Where a session's blocks come from.

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use perfo_data::{Block, Reader};

/// How many blocks a reading thread may be ahead.
const READ_AHEAD: usize = 32;

pub(super) enum Feed {
    /// A file whose blocks can be read again, so nothing is gained by reading ahead.
    Direct(Box<Reader>),
    /// A pipe, a decompressor or a recorder, on a thread of its own.
    Channel(Receiver<Block>, Option<JoinHandle<Result<Box<Reader>, perfo_data::Error>>>),
    /// It has ended. The reader, if there was one, knows the final header and any damage.
    Ended(Option<Box<Reader>>),
}

impl Feed {
    /// Replaces `block` with the next one. False at the end or, unless told to `wait`, if none is ready.
    pub(super) fn next(&mut self, block: &mut Block, wait: bool) -> Result<bool, perfo_data::Error> {
        match self {
            Self::Direct(reader) => {
                let more = reader.read_block(block)?;
                if (!more || block.extent.is_none())
                    && let Self::Direct(reader) = std::mem::replace(self, Self::Ended(None))
                {
                    *self = if more { Self::in_background(reader)? } else { Self::Ended(Some(reader)) };
                }
                Ok(more)
            }
            Self::Channel(blocks, reading) => {
                match if wait { blocks.recv().map_err(Into::into) } else { blocks.try_recv() } {
                    Ok(next) => *block = next,
                    Err(mpsc::TryRecvError::Empty) => return Ok(false),
                    Err(mpsc::TryRecvError::Disconnected) => {
                        let joined = reading.take().map(|thread| thread.join());
                        let reader =
                            joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                        *self = Self::Ended(reader.transpose()?);
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Self::Ended(_) => Ok(false),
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
