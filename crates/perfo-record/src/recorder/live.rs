//! A recording that is consumed as it is made, with no file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use perfo_data::write::push_record;
use perfo_data::{Block, RecordKind};
use perfo_timeline::{Options, Session};

use super::{Recorder, Step, Summary};
use crate::Error;
use crate::error::During;

/// Rounds that may wait for a slow consumer. After that the recorder waits, and its own backlog grows.
const QUEUED_ROUNDS: usize = 16;

/// A recorder that runs on a thread of its own.
pub struct Live {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<Summary, Error>>,
}

impl Recorder {
    /// Starts recording into a session, which gets a round several times a second, and ends with the recording.
    pub fn into_session(mut self, options: Options) -> Result<(Session, Live), Error> {
        let (blocks, received) = mpsc::sync_channel(QUEUED_ROUNDS);
        let session = Session::live(self.header.clone(), received, options);
        let description = self.describe();
        self.start()?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let record = move || self.feed(description, blocks, &stopped);
        let thread = thread::Builder::new().name("record".into()).spawn(record).during("start a thread")?;
        Ok((session, Live { stop, thread }))
    }

    fn feed(mut self, mut records: Vec<u8>, blocks: SyncSender<Block>, stop: &AtomicBool) -> Result<Summary, Error> {
        let (mut position, mut notices) = (0, Vec::new());
        loop {
            match self.step()? {
                Step::Round(parts) => parts.iter().for_each(|part| records.extend_from_slice(part)),
                Step::Notice(notice) => {
                    notices.push(notice);
                    continue;
                }
                Step::Snapshot => continue,
                Step::End => break,
            }
            push_record(&mut records, RecordKind::FINISHED_ROUND, 0, &[]);
            let block = Block::new(std::mem::take(&mut records), position);
            position += block.bytes().len() as u64;
            if blocks.send(block).is_err() || stop.load(Ordering::Relaxed) {
                self.stop()?;
            }
        }
        drop(blocks);
        let mut summary = self.finish()?;
        summary.notices.splice(..0, notices);
        Ok(summary)
    }
}

impl Live {
    /// Ends the recording. The session still gets what is left.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Stops it, and waits for its end. The session must have been consumed or dropped.
    pub fn finish(self) -> Result<Summary, Error> {
        self.stop();
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
