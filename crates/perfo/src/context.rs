//! What every subcommand is given.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, io};

use perfo_config::{Config, ConfigError};
use perfo_data::Verdict;

use crate::terminal::{Notes, Output};

/// The configuration, the options before the subcommand, and the ways to reach the user.
pub(crate) struct Context {
    /// The merged configuration files.
    pub(crate) config: Config,
    /// Notes, warnings and debug messages, on stderr.
    pub(crate) notes: Notes,
    pub(crate) command: &'static str,
    pub(crate) paginate: Option<bool>,
    pub(crate) buildid_dir: Option<PathBuf>,
    /// The verbosity that `--debug` asks for.
    pub(crate) debug_level: u8,
    reader_left: Arc<AtomicBool>,
    /// For each recording that has been opened.
    verdicts: Mutex<Vec<(String, Verdict)>>,
}

impl Context {
    pub(crate) fn new(notes: Notes) -> Self {
        Self {
            config: Config::default(),
            notes,
            command: "",
            paginate: None,
            buildid_dir: None,
            debug_level: 0,
            reader_left: Arc::default(),
            verdicts: Mutex::default(),
        }
    }

    /// How the user called the running subcommand, such as `perfo report`.
    pub(crate) fn invocation(&self) -> String {
        format!("{} {}", self.notes.program(), self.command).trim_end().to_owned()
    }

    /// Buffered standard output, paged only if the user asked for that. End it with [`Output::finish`].
    pub(crate) fn stdout(&self) -> io::Result<Output> {
        self.output(false)
    }

    /// Like [`Context::stdout`], but a terminal gets a pager unless the user turned it off.
    pub(crate) fn paged_stdout(&self) -> io::Result<Output> {
        self.output(true)
    }

    /// Writes the whole of a short result.
    pub(crate) fn print(&self, text: impl AsRef<[u8]>) -> io::Result<()> {
        let mut out = self.stdout()?;
        out.write_all(text.as_ref())?;
        out.finish()
    }

    fn output(&self, paged_by_default: bool) -> io::Result<Output> {
        let configured = self.config.bool(&format!("pager.{}", self.command)).map_err(io::Error::other)?;
        let paged = self.paginate.or(configured).unwrap_or(paged_by_default);
        Output::new(paged, self.notes.clone(), Arc::clone(&self.reader_left))
    }

    /// Whether whoever read our output has closed it, which ends the command and is no error.
    pub(crate) fn reader_left(&self) -> bool {
        self.reader_left.load(Ordering::Relaxed)
    }

    pub(crate) fn await_verdict(&self, recording: String, verdict: Verdict) {
        self.verdicts.lock().unwrap_or_else(PoisonError::into_inner).push((recording, verdict));
    }

    /// Fails if any recording was cut, so that scripts do not take a part for the whole.
    pub(crate) fn ensure_recordings_whole(&self) -> anyhow::Result<()> {
        for (name, verdict) in self.verdicts.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            anyhow::ensure!(verdict.whole().is_ok(), "{name}: only part of the recording could be read");
        }
        Ok(())
    }

    /// The build-id cache; `None` if it is turned off or there is no home folder.
    pub(crate) fn buildid_dir(&self) -> Result<Option<PathBuf>, ConfigError> {
        let chosen = self.buildid_dir.clone().or(self.config.path("buildid.dir")?);
        let dir = chosen.or_else(|| Some(env::home_dir()?.join(".debug")));
        Ok(dir.filter(|dir| dir != Path::new("/dev/null")))
    }

    /// The verbosity of a subcommand that was given `-v` this many times.
    pub(crate) fn verbosity(&self, flags: u8) -> u8 {
        self.debug_level.saturating_add(flags)
    }
}

/// The folder for what programs can make again, as the XDG rules choose it.
pub(crate) fn cache_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
}
