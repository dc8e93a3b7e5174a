//! Runs a closure in a copy of this process.
#![expect(unsafe_code, reason = "fork has no safe wrapper")]

use std::io;
use std::panic::{self, AssertUnwindSafe};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid};

/// A child process. Dropping it unjoined kills it, and so does the end of the thread that made it.
#[derive(Debug)]
pub struct Forked(Option<Pid>);

impl Forked {
    /// Forks, and ends the child with `work`. Only the calling thread is copied, so `work` must keep to
    /// system calls and its own data: it would wait forever for a lock that another thread held.
    pub fn run(work: impl FnOnce() -> io::Result<()>) -> io::Result<Self> {
        // SAFETY: the child runs safe code on its own copy of memory, and never returns to the caller's frames.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                _ = set_parent_process_death_signal(Some(Signal::KILL));
                let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(io::ErrorKind::Other.into()));
                let status = outcome.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
                // SAFETY: this ends the child without running the parent's destructors or flushing its buffers.
                unsafe { libc::_exit(status) }
            }
            child => Ok(Self(Pid::from_raw(child))),
        }
    }

    /// Waits for it, and passes on the error of its work.
    pub fn join(mut self) -> io::Result<()> {
        let Some(pid) = self.0.take() else { return Ok(()) };
        match waitpid(Some(pid), WaitOptions::empty())?.and_then(|(_, status)| status.exit_status()) {
            Some(0) => Ok(()),
            Some(code) => Err(io::Error::from_raw_os_error(code)),
            None => Err(io::Error::other("a child process was killed")),
        }
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        if let Some(pid) = self.0 {
            _ = kill_process(pid, Signal::KILL);
            _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_child_that_panics_does_not_go_on_as_its_parent() {
        let child = super::Forked::run(|| std::panic::resume_unwind(Box::new(()))).unwrap();
        assert_eq!(child.join().unwrap_err().raw_os_error(), Some(libc::EIO));
    }
}
