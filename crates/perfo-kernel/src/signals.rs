//! Signals as things to wait for, beside descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

pub use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// Catches signals, whichever thread they land on. Its descriptor is readable while some are pending.
#[derive(Debug)]
pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    saw_interrupt_key: bool,
}

impl Signals {
    /// Starts to catch `signals`. They have no other effect from now on, even after this value is dropped.
    pub fn catch(signals: &[i32]) -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        Ok(Self {
            delivery: SignalDelivery::with_pipe(read, write, WithRawSiginfo, signals)?,
            saw_interrupt_key: false,
        })
    }

    /// The signals that have come since the last call.
    pub fn take(&mut self) -> Vec<i32> {
        let pending: Vec<_> = self.delivery.pending().collect();
        self.saw_interrupt_key |= pending.iter().any(|it| it.si_signo == SIGINT && it.si_code == libc::SI_KERNEL);
        pending.iter().map(|it| it.si_signo).collect()
    }

    /// Whether a SIGINT that was taken came from a terminal, which sends it to our whole process group.
    pub fn saw_interrupt_key(&self) -> bool {
        self.saw_interrupt_key
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

/// Whether `signal` is ignored, as SIGHUP is under `nohup`.
#[expect(unsafe_code, reason = "sigaction has no safe wrapper")]
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends this process as `signal` would have, so that its parent sees the same cause, but leaves no core file.
/// Returns only if that signal does not end processes.
pub fn end_by(signal: i32) {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// A name such as `SIGSEGV`.
pub fn name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}
