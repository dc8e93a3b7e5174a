//! Messages on standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;
use perfo_view::text::printable;

use super::Progress;

const MOST_REMEMBERED: usize = 100;

/// Writes one-line messages to stderr, around any progress bar and after any pager. Clones share that state.
#[derive(Clone)]
pub(crate) struct Notes {
    program: &'static str,
    quiet: bool,
    shows_progress: bool,
    screen: Arc<Mutex<Screen>>,
}

#[derive(Default)]
struct Screen {
    bar: Option<ProgressBar>,
    /// Results are going to the terminal, so a bar would garble them.
    in_use: bool,
    /// Messages that wait for the pager to end.
    held: Option<String>,
    /// The notes and warnings so far, for a browser that covers them.
    said: Vec<String>,
    debug_file: Option<File>,
}

impl Notes {
    pub(crate) fn new(program: &'static str) -> Self {
        Self { program, quiet: false, shows_progress: true, screen: Arc::default() }
    }

    /// `perfo`, or `perf` if it was started under that name.
    pub(crate) fn program(&self) -> &'static str {
        self.program
    }

    /// A handle that drops notes, warnings and progress if `quiet` is set, for `-q`.
    pub(crate) fn quiet(&self, quiet: bool) -> Self {
        Self { quiet, ..self.clone() }
    }

    /// A handle that shows no progress bar, for when another program may write to the terminal.
    pub(crate) fn without_progress(&self) -> Self {
        Self { shows_progress: false, ..self.clone() }
    }

    /// Something worth knowing: `perfo: MESSAGE`.
    pub(crate) fn note(&self, message: impl Display) {
        let message = printable(&message.to_string()).into_owned();
        self.line(format_args!("{}: {message}", self.program));
        let said = &mut self.screen().said;
        said.extend((!self.quiet && said.len() < MOST_REMEMBERED).then_some(message));
    }

    /// The first notes and warnings that were given.
    pub(crate) fn said(&self) -> Vec<String> {
        self.screen().said.clone()
    }

    /// Something that may make the result wrong or incomplete: `perfo: warning: MESSAGE`.
    pub(crate) fn warn(&self, message: impl Display) {
        self.note(format_args!("warning: {message}"));
    }

    /// Text exactly as given, for the lines that perf itself prints on stderr.
    pub(crate) fn line(&self, text: impl Display) {
        if !self.quiet {
            self.write(&format!("{text}\n"));
        }
    }

    /// Text for `-v`, which `--debug-file` redirects.
    pub(crate) fn debug(&self, text: impl Display) {
        let text = format!("{text}\n");
        let in_file = self.screen().debug_file.as_mut().is_some_and(|file| file.write_all(text.as_bytes()).is_ok());
        if !in_file {
            self.write(&text);
        }
    }

    /// An error with its causes. Lines after the first, which give advice, are indented.
    pub(crate) fn error(&self, error: &anyhow::Error) {
        let mut message = String::new();
        for cause in error.chain().map(ToString::to_string) {
            // Some errors quote their source, and some leave that to the caller.
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        let lines: Vec<_> = message.lines().map(printable).collect();
        self.write(&format!("{}{}\n", self.program, lines.join("\n  ")));
    }

    /// A progress bar that appears if stderr is a terminal and the job outlasts half a second.
    pub(crate) fn progress(&self, job: &'static str) -> Progress {
        let mut screen = self.screen();
        let progress =
            Progress::new(job, self.shows_progress && !self.quiet && !screen.in_use && io::stderr().is_terminal());
        screen.bar = progress.bar();
        progress
    }

    pub(crate) fn send_debug_to(&self, path: &Path) -> io::Result<()> {
        self.screen().debug_file = Some(perfo_files::append(path, 0o666)?);
        Ok(())
    }

    /// Makes way for results on the terminal.
    pub(crate) fn give_up_screen(&self, to_pager: bool) {
        let mut screen = self.screen();
        if let Some(bar) = screen.bar.take() {
            bar.finish_and_clear();
        }
        screen.in_use = true;
        screen.held = (to_pager && io::stderr().is_terminal()).then(String::new);
    }

    pub(crate) fn take_back_screen(&self) {
        self.screen().in_use = false;
        let held = self.screen().held.take();
        self.write(&held.unwrap_or_default());
    }

    fn write(&self, text: &str) {
        // If stderr is gone, there is nobody to tell.
        let print = || drop(io::stderr().write_all(text.as_bytes()));
        match &mut *self.screen() {
            Screen { held: Some(held), .. } => held.push_str(text),
            Screen { bar: Some(bar), .. } => bar.suspend(print),
            _ => print(),
        }
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
