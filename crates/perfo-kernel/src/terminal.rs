//! Taking over the terminal, and giving it back however this process ends.
#![expect(unsafe_code, reason = "handlers for faults have no safe wrapper")]

use std::backtrace::Backtrace;
use std::ffi::c_int;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, panic, ptr};

use libc::{SIGABRT, SIGALRM, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP, SIGUSR1, SIGXCPU};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use crate::signals;

const FAULTS: [c_int; 4] = [SIGSEGV, SIGILL, SIGFPE, SIGTRAP];
const OTHER_ENDINGS: [c_int; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGALRM, SIGUSR1, SIGXCPU];

/// How the terminal is to be used.
#[derive(Clone, Copy, Debug)]
pub enum Use {
    /// Keys come from standard input one by one, without echo. Ctrl-C still interrupts.
    Keys,
    /// Every key is ours, and standard output is drawn on.
    Screen {
        /// The codes that set the terminal up.
        enter: &'static str,
        /// The codes that undo them.
        leave: &'static str,
    },
}

/// What a signal handler needs, so it cannot live in the guard.
struct Saved {
    terminal: BorrowedFd<'static>,
    modes: Termios,
    usage: Use,
}

static SAVED: OnceLock<Saved> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Holds the terminal until it is dropped, a signal ends this process, or a thread panics.
#[derive(Debug)]
pub struct Takeover(());

impl Takeover {
    /// Takes the terminal. A process can use it in only one way: the first.
    pub fn new(usage: Use) -> io::Result<Self> {
        let terminal = if let Use::Keys = usage { rustix::stdio::stdin() } else { rustix::stdio::stdout() };
        let modes = termios::tcgetattr(terminal)?;
        SAVED.get_or_init(|| {
            guard_exits();
            Saved { terminal, modes, usage }
        });
        take()?;
        Ok(Self(()))
    }

    /// Gives the terminal back and stops this job, as Ctrl-Z does. Returns when the job is continued.
    pub fn suspend(&self) -> io::Result<()> {
        give_back();
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
        take()
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    let Some(Saved { terminal, modes, usage }) = SAVED.get() else { return Ok(()) };
    let mut modes = modes.clone();
    match usage {
        Use::Keys => {
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            (modes.special_codes[SpecialCodeIndex::VMIN], modes.special_codes[SpecialCodeIndex::VTIME]) = (1, 0);
        }
        Use::Screen { .. } => modes.make_raw(),
    }
    IS_TAKEN.store(true, Ordering::SeqCst);
    termios::tcsetattr(terminal, OptionalActions::Now, &modes)?;
    if let Use::Screen { enter, .. } = usage {
        rustix::io::write(terminal, enter.as_bytes())?;
    }
    Ok(())
}

/// Makes only system calls, so a signal handler may call it. If the terminal is gone, there is nothing to restore.
fn give_back() {
    let Some(Saved { terminal, modes, usage }) = SAVED.get().filter(|_| IS_TAKEN.swap(false, Ordering::SeqCst)) else {
        return;
    };
    if let Use::Screen { leave, .. } = usage {
        _ = rustix::io::write(terminal, leave.as_bytes());
    }
    _ = termios::tcsetattr(terminal, OptionalActions::Now, modes);
}

fn guard_exits() {
    panic::set_hook(Box::new(|panic| {
        give_back();
        _ = writeln!(io::stderr(), "{panic}\n{}", Backtrace::force_capture());
    }));
    for signal in FAULTS.into_iter().chain(OTHER_ENDINGS).filter(|&signal| !signals::is_ignored(signal)) {
        // SAFETY: zeros are a valid `sigaction`, and the handler never returns to code that it interrupted.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = end as *const () as usize;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_NODEFER;
            // A thread whose stack has overflowed can run a handler only on its spare one.
            action.sa_flags |= if signal == SIGSEGV { libc::SA_ONSTACK } else { 0 };
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C" fn end(signal: c_int) {
    give_back();
    if FAULTS.contains(&signal) {
        // A backtrace allocates, and the fault may have come from inside the allocator. The alarm ends such a wait.
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(5) };
        _ = writeln!(io::stderr(), "crashed with {}\n{}", signals::name(signal), Backtrace::force_capture());
    }
    // SAFETY: `raise` has no preconditions. The signal's action is the default again, which ends this process.
    unsafe { libc::raise(signal) };
}
