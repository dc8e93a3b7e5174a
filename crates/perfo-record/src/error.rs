//! Why a measurement cannot start or go on.

use std::io;

use perfo_kernel::cgroup::CgroupError;
use perfo_kernel::tracefs::TracefsError;

use crate::Refusal;

/// Why a measurement cannot start or go on. Each message is whole, with its remedy if there is one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel would not open an event.
    #[error("cannot open the event {event}: {cause}")]
    Refused {
        /// The event's name.
        event: String,
        /// The one reason that applies.
        cause: Refusal,
    },
    /// The options contradict each other, or name something that is not there.
    #[error("{0}")]
    Invalid(String),
    /// A control group cannot be used.
    #[error(transparent)]
    Cgroup(#[from] CgroupError),
    /// The formats of tracepoints cannot be read.
    #[error(transparent)]
    Tracefs(#[from] TracefsError),
    /// A recording cannot be read.
    #[error(transparent)]
    Read(#[from] perfo_timeline::Error),
    /// The memory for a ring was refused.
    #[error("cannot map a ring of {} KiB: {cause}{}", size >> 10, ring_advice(cause))]
    Ring {
        /// Its bytes.
        size: usize,
        /// What the kernel said.
        cause: io::Error,
    },
    /// The operating system failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was being done, as in "run ./app".
        action: String,
        /// How it failed.
        cause: io::Error,
    },
}

fn ring_advice(cause: &io::Error) -> &'static str {
    if cause.kind() == io::ErrorKind::PermissionDenied {
        "\nThe rings would pass the limit on locked memory. Use a smaller -m, or raise 'ulimit -l' or \
         kernel.perf_event_mlock_kb"
    } else {
        ""
    }
}

/// Says what was being done when the operating system failed.
pub(crate) trait During<T> {
    fn during(self, action: impl std::fmt::Display) -> Result<T, Error>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action: action.to_string(), cause })
    }
}
