//! Why a binary gives no names, and what its user can do.

use std::io;
use std::path::{Path, PathBuf};

/// Why a binary gives no names, or fewer than it could. Displays as a clause that follows the binary's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// No file was found.
    #[error("the file is missing")]
    Missing,
    /// A file was found that cannot be opened or parsed.
    #[error("{} cannot be read: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system or the parser said.
        cause: String,
    },
    /// The file has another build-id than the recorded one.
    #[error("{} is another build than the recorded one", path.display())]
    Mismatch {
        /// The file.
        path: PathBuf,
    },
    /// The file has no build-id, and its inode or time stamp shows that it is not the one that ran.
    #[error("the file has no build-id and was replaced after the recording")]
    Changed,
    /// Only exported names are left.
    #[error("it is stripped and has no debug file")]
    Stripped,
    /// The recording comes from another kernel, of which there is no copy.
    #[error("it was recorded under another kernel than this one")]
    ForeignKernel,
    /// `/proc/kallsyms` shows zeros for addresses.
    #[error("the kernel hides its addresses")]
    Restricted,
    /// A process ran code of its own making and did not name it.
    #[error("the process wrote no perf map for the code that it generated")]
    NoPerfMap,
    /// A perf map or jitdump is cut or malformed. What is whole in it is used.
    #[error("{} is cut short or malformed, so some generated code may have no name", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
    },
    /// Anyone can write to `/tmp`, so a stranger's map could be a forgery.
    #[error("{} belongs to another user", path.display())]
    Untrusted {
        /// The file.
        path: PathBuf,
    },
}

impl Problem {
    /// What to do about it, as an imperative clause.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Missing | Self::Unreadable { .. } | Self::Mismatch { .. } => {
                "add the recorded build with `perfo buildid-cache --add FILE`, or give --symfs"
            }
            Self::Changed => "record again, or give --symfs with a copy of the file that ran",
            Self::Stripped => "install its debug package, set DEBUGINFOD_URLS, or build it unstripped",
            Self::ForeignKernel => "run `perfo archive` where it was recorded, or give --kallsyms or --vmlinux",
            Self::Restricted => "run as root, or set kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1",
            Self::NoPerfMap => "record with `perfo record -g`, or turn on the runtime's perf map",
            Self::Damaged { .. } => "let the program exit by itself, so that it writes all",
            Self::Untrusted { .. } => "give --force if you trust it",
        }
    }

    pub(crate) fn unreadable(path: &Path, cause: impl ToString) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn from_io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::unreadable(path, error),
        }
    }
}
