//! How a session is set up, and how it fails.

use std::sync::Arc;

use perfo_binary::Search;

/// Why a session stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Data(#[from] perfo_data::Error),
    /// Records that cannot be put in order yet found no room on disk.
    #[error("cannot keep its records in a temporary file ({0}); set TMPDIR to a folder with room for them")]
    Spill(std::io::Error),
    /// A second pass was asked of records that were not kept.
    #[error("the recording can be read only once")]
    Consumed,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Data(error.into())
    }
}

/// Is told how many bytes have been consumed, and of how many if that is known.
pub type Progress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// How much of the timeline a consumer uses. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Needs {
    /// Threads and their names. Mappings are passed over, so no address has a module.
    Tasks,
    /// Which module lies at an address. Symbols load only if they are asked for.
    Maps,
    /// Symbols, of which the kernel's are read ahead.
    #[default]
    Names,
}

/// How a recording is to be read.
#[derive(Clone, Default)]
pub struct Options {
    /// Where to look for symbols.
    pub search: Search,
    /// How many threads share the work; 0 for one per processor.
    pub threads: usize,
    /// Follows context switches, for [`Timeline::running_threads`](crate::Timeline::running_threads).
    pub count_running_threads: bool,
    /// Drops tasks that have ended and, of a live recording, their binaries: for consumers that make one pass and never look back.
    pub forget_the_past: bool,
    /// How much of the timeline is of use.
    pub needs: Needs,
    /// Is called from any thread as the work goes on.
    pub progress: Option<Progress>,
}
