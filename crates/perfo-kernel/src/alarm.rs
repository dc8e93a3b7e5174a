//! Wakes one thread at each sample of some events.
//!
//! How often a ring wakes its reader is fixed when the event is opened. The signal of `O_ASYNC` can be turned on and off.
#![expect(unsafe_code, reason = "F_SETOWN_EX, F_SETSIG and waiting for a signal have no safe wrappers")]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::fs::{OFlags, fcntl_setfl};

use crate::event::EventFd;

/// It is ignored by default, so one that went astray would do no harm.
const SIGNAL: i32 = libc::SIGURG;
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// A thread that can be woken.
#[derive(Clone, Copy, Debug)]
pub struct Alarm {
    tid: i32,
}

fn only_signal() -> libc::sigset_t {
    // SAFETY: zeros are an empty set, and the signal is a valid one.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&raw mut set, SIGNAL);
        set
    }
}

impl Alarm {
    /// For the calling thread, which then has to [`wait`](Self::wait).
    pub fn for_this_thread() -> Self {
        // SAFETY: the set is valid, and the old mask is not asked for.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &only_signal(), std::ptr::null_mut()) };
        Self { tid: rustix::thread::gettid().as_raw_pid() }
    }

    /// Sleeps until it has rung at least once since the last call.
    pub fn wait(self) {
        // SAFETY: the set is valid, and the details of the signal are not asked for.
        unsafe { libc::sigwaitinfo(&only_signal(), std::ptr::null_mut()) };
    }

    /// Wakes it now.
    pub fn ring(self) {
        // SAFETY: the call touches no memory, and reaches only a thread of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.tid, SIGNAL) };
    }

    /// Has it ring, or no longer, at each sample of `event` and of the copies that children have inherited.
    pub fn follow(self, event: &EventFd, follows: bool) -> io::Result<()> {
        let (fd, owner) = (event.as_fd().as_raw_fd(), [F_OWNER_TID, self.tid]);
        // SAFETY: the first request reads an `f_owner_ex`, which is two ints. The second takes its argument by value.
        let aim =
            || unsafe { libc::fcntl(fd, F_SETOWN_EX, &raw const owner) >= 0 && libc::fcntl(fd, F_SETSIG, SIGNAL) >= 0 };
        if follows && !aim() {
            return Err(io::Error::last_os_error());
        }
        Ok(fcntl_setfl(event, if follows { OFlags::ASYNC } else { OFlags::empty() })?)
    }
}
