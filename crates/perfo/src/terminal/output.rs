//! Buffered standard output, through a pager on a terminal.

use std::env;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Notes;

/// Standard output. If its reader goes away, writes fail, and passing that error up ends perfo quietly.
pub(crate) struct Output(BufWriter<Sink>);

struct Sink {
    /// The descriptor itself: Rust's `Stdout` would search every block for line ends.
    stdout: File,
    is_terminal: bool,
    paged: bool,
    /// The pager starts with the first write, so that the progress bar has the screen until then.
    started: bool,
    pager: Option<Child>,
    notes: Notes,
    reader_left: Arc<AtomicBool>,
}

impl Output {
    pub(crate) fn new(paged: bool, notes: Notes, reader_left: Arc<AtomicBool>) -> io::Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let is_terminal = stdout.is_terminal();
        let sink = Sink { stdout, is_terminal, paged, started: false, pager: None, notes, reader_left };
        Ok(Self(BufWriter::with_capacity(64 << 10, sink)))
    }

    /// Whether a person is reading.
    pub(crate) fn is_terminal(&self) -> bool {
        self.0.get_ref().is_terminal
    }

    /// Writes what is buffered, and waits until the user leaves the pager.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_terminal && !self.started {
            self.started = true;
            let command = self.paged.then(pager).flatten();
            self.notes.give_up_screen(command.is_some());
            self.pager = command.and_then(|mut command| command.spawn().ok());
            if self.pager.is_some() {
                // Ctrl-C is for the pager. If it ended us, the shell and the pager would fight over the terminal.
                super::interrupt::outlast_all()?;
            }
        }
        let written = match self.pager.as_mut().and_then(|pager| pager.stdin.as_mut()) {
            Some(pager) => pager.write(bytes),
            None => self.stdout.write(bytes),
        };
        written.inspect_err(|error| {
            self.reader_left.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if let Some(pager) = &mut self.pager {
            // Waiting closes the pager's input. How it ends is not our result.
            drop(pager.wait());
        }
        if self.started {
            self.notes.take_back_screen();
        }
    }
}

fn pager() -> Option<Command> {
    let chosen = env::var_os("PERF_PAGER").or_else(|| env::var_os("PAGER"));
    let mut script = chosen.unwrap_or_else(|| "less 2>/dev/null".into());
    if script.is_empty() || script == "cat" {
        return None;
    }
    // 127 is the shell's status for a program that is not installed.
    script.push("\n[ $? != 127 ] || exec cat");
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).stdin(Stdio::piped());
    if env::var_os("LESS").is_none() {
        command.env("LESS", "FRSX");
    }
    Some(command)
}
