//! Why a recording cannot be read, or can be read only in part.

use std::io;

/// Why a recording cannot be used at all. The messages read well after the file's name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There is not a single byte.
    #[error("the file is empty")]
    Empty,
    /// The magic number is not perf's.
    #[error("not a perf recording")]
    Foreign,
    /// The `PERFFILE` format.
    #[error("recorded by a perf older than 3.2, in a format that is not supported")]
    TooOld,
    /// The file ends before it has said which events it holds.
    #[error("the file is cut off inside its header")]
    CutHeader,
    /// The header describes no event, as that of the scheduler's statistics does not.
    #[error("it has no events; if `sched stats` recorded it, use `sched stats report`")]
    NoEvents,
    /// There are more events than any machine has.
    #[error("it has more than {} events", crate::read::MOST_EVENTS)]
    TooManyEvents,
    /// The header contradicts itself.
    #[error("the recording is damaged: {0}")]
    Damaged(&'static str),
}

/// A fault that costs part of a recording. What comes before it is still read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The recorder was killed, or is still running.
    #[error("the recording was not finished; showing what was written")]
    Unfinished,
    /// The data ends early.
    #[error("the file is cut off at byte {0}; showing what comes before")]
    Cut(u64),
    /// A record cannot be told from the next.
    #[error("the record at byte {0} is damaged; showing what comes before")]
    BadRecord(u64),
    /// The zstd stream is broken.
    #[error("the compressed data near byte {0} is damaged; showing what comes before")]
    BadCompression(u64),
    /// The zstd stream expands further than real records do, and all of it would have to be held.
    #[error("the compressed data near byte {0} expands more than {most} times; showing what comes before", most = crate::read::MOST_EXPANSION)]
    Expands(u64),
    /// Sections after the data are cut off or malformed.
    #[error("part of the header is missing or damaged; names and details may be incomplete")]
    BadFeatures,
}
