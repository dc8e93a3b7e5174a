//! A command that is forked at once and executed later, so that events can be opened on it in between.
#![expect(unsafe_code, reason = "the standard library cannot hold a child between fork and exec")]

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{mem, ptr};

use libc::c_char;
use rustix::pipe::{PipeFlags, pipe_with};

/// What to run.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program, which is looked up in `PATH`, and its arguments.
    pub arguments: Vec<OsString>,
    /// Variables to set on top of ours.
    pub environment: Vec<(OsString, OsString)>,
    /// Sends its standard output to standard error, for when ours carries data.
    pub stdout_to_stderr: bool,
}

impl Command {
    /// Runs `arguments` with our own environment and streams.
    pub fn new(arguments: Vec<OsString>) -> Self {
        Self { arguments, ..Self::default() }
    }
}

/// How a workload ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// Its exit code or signal.
    pub status: ExitStatus,
    /// Processor time in user space, with that of the children it waited for.
    pub user_time: Duration,
    /// Processor time in the kernel, likewise.
    pub system_time: Duration,
}

/// A child process. If it is dropped before [`start`](Self::start), the command never runs; if later, it
/// gets SIGTERM, so that a measurement that fails leaves nothing running.
#[derive(Debug)]
pub struct Workload {
    pid: libc::pid_t,
    /// Until it starts: the pipe on which it waits, and the one on which it reports a failed exec.
    held: Option<(File, File)>,
    exit: Option<Exit>,
}

impl Workload {
    /// The name that the child has until it starts.
    pub const WAITING_NAME: &std::ffi::CStr = c"perf-exec";

    /// Forks a child that waits.
    pub fn prepare(command: &Command) -> io::Result<Self> {
        let arguments: Vec<CString> =
            command.arguments.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        if arguments.is_empty() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let changed: BTreeMap<_, _> = command.environment.iter().cloned().collect();
        let environment: Vec<CString> = (std::env::vars_os().filter(|(name, _)| !changed.contains_key(name)))
            .chain(changed.clone())
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
            .collect::<Result<_, _>>()?;
        let (argv, envp) = (pointers(&arguments), pointers(&environment));
        let (wait, go) = pipe_with(PipeFlags::CLOEXEC)?;
        let (failures, report) = pipe_with(PipeFlags::CLOEXEC)?;
        let file_limit = crate::limits::original_file_limit();

        // SAFETY: the child makes only async-signal-safe calls, on data prepared above, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop((go, failures));
                if let Some(limit) = file_limit {
                    let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, limit);
                }
                if command.stdout_to_stderr {
                    let _ = rustix::stdio::dup2_stdout(io::stderr());
                }
                wait_and_exec(&wait, report.as_raw_fd(), &argv, &envp)
            }
            pid => Ok(Self { pid, held: Some((go.into(), failures.into())), exit: None }),
        }
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.pid.cast_unsigned()
    }

    /// Whether it is still in our process group, and so gets the same signals from the terminal.
    pub fn is_in_our_group(&self) -> bool {
        // Not rustix, which takes a group's id to be positive. It is 0 if the group began outside our pid namespace.
        // SAFETY: neither call touches memory.
        unsafe { libc::getpgid(self.pid) == libc::getpgrp() }
    }

    /// Lets it execute the command, and returns once that has worked or failed.
    pub fn start(&mut self) -> io::Result<()> {
        let Some((mut go, mut failures)) = self.held.take() else { return Ok(()) };
        go.write_all(b"!")?;
        let mut errno = Vec::new();
        failures.read_to_end(&mut errno)?;
        let Ok(errno) = errno.try_into() else { return Ok(()) };
        self.reap(0)?;
        Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.reap(libc::WNOHANG)
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&self, signal: i32) {
        if self.exit.is_none() {
            // SAFETY: the call touches no memory, and the id is still our child's, which has not been reaped.
            unsafe { libc::kill(self.pid, signal) };
        }
    }

    fn reap(&mut self, options: i32) -> io::Result<Option<Exit>> {
        if self.exit.is_some() {
            return Ok(self.exit);
        }
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, for which zeros are valid.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        // SAFETY: both pointers are to live values of the right types.
        let reaped = unsafe { libc::wait4(self.pid, &raw mut status, options, &raw mut usage) };
        if reaped < 0 {
            return Err(io::Error::last_os_error());
        }
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        self.exit = (reaped == self.pid).then(|| Exit {
            status: ExitStatus::from_raw(status),
            user_time: time(usage.ru_utime),
            system_time: time(usage.ru_stime),
        });
        Ok(self.exit)
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        if self.held.is_some() {
            self.signal(libc::SIGKILL);
            let _ = self.reap(0);
        }
        self.signal(libc::SIGTERM);
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// The child's life between fork and exec.
fn wait_and_exec(wait: &OwnedFd, report: RawFd, argv: &[*const c_char], envp: &[*const c_char]) -> ! {
    let _ = rustix::thread::set_name(Workload::WAITING_NAME);
    // SAFETY: `argv` and `envp` are null-terminated lists of C strings that are still alive, and `argv` names a
    // program. Each call is async-signal-safe.
    unsafe {
        // Rust programs ignore SIGPIPE, and exec would pass that on.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        if rustix::io::retry_on_intr(|| rustix::io::read(wait, &mut [0_u8])) == Ok(1) {
            libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0).to_ne_bytes();
            libc::write(report, errno.as_ptr().cast(), errno.len());
        }
        libc::_exit(127)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        Command::new(["sh", "-c", script].map(OsString::from).to_vec())
    }

    #[test]
    fn the_command_sees_added_variables_and_its_status_comes_back() {
        let command = Command { environment: vec![("CODE".into(), "7".into())], ..shell("exit $CODE") };
        let mut workload = Workload::prepare(&command).unwrap();
        assert!(workload.try_wait().unwrap().is_none());
        workload.start().unwrap();
        assert_eq!(workload.reap(0).unwrap().unwrap().status.code(), Some(7));
    }

    #[test]
    fn a_command_that_nobody_waits_for_is_ended() {
        let mut workload = Workload::prepare(&shell("exec sleep 100")).unwrap();
        workload.start().unwrap();
        let pid = rustix::process::Pid::from_raw(workload.pid);
        drop(workload);
        let (_, status) = rustix::process::waitpid(pid, rustix::process::WaitOptions::empty()).unwrap().unwrap();
        assert_eq!(status.terminating_signal(), Some(libc::SIGTERM));
    }

    #[test]
    fn a_missing_program_fails_at_the_start() {
        let mut workload = Workload::prepare(&Command::new(vec!["/no/such/program".into()])).unwrap();
        assert_eq!(workload.start().unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
