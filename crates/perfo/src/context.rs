//! What every subcommand is given.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use perfo_config::{Config, ConfigError};

use crate::terminal::{Notes, Output};

/// The configuration, the options before the subcommand, and the ways to reach the user.
pub struct Context {
    /// The merged configuration files.
    pub config: Config,
    /// Notes, warnings and debug messages, on stderr.
    pub notes: Notes,
    pub(crate) command: &'static str,
    pub(crate) paginate: Option<bool>,
    pub(crate) buildid_dir: Option<PathBuf>,
    pub(crate) debugfs_dir: Option<PathBuf>,
    pub(crate) debug_topics: Vec<(&'static str, u8)>,
    reader_left: Arc<AtomicBool>,
}

impl Context {
    pub(crate) fn new(notes: Notes) -> Self {
        Self {
            config: Config::default(),
            notes,
            command: "",
            paginate: None,
            buildid_dir: None,
            debugfs_dir: None,
            debug_topics: Vec::new(),
            reader_left: Arc::default(),
        }
    }

    /// How the user called the running subcommand, such as `perfo report`.
    pub fn invocation(&self) -> String {
        format!("{} {}", self.notes.program(), self.command).trim_end().to_owned()
    }

    /// Buffered standard output, paged only if the user asked for that. End it with [`Output::finish`].
    pub fn stdout(&self) -> io::Result<Output> {
        self.output(false)
    }

    /// Like [`Context::stdout`], but a terminal gets a pager unless the user turned it off.
    pub fn paged_stdout(&self) -> io::Result<Output> {
        self.output(true)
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

    /// The build-id cache; `None` if it is turned off or there is no home folder.
    pub fn buildid_dir(&self) -> Result<Option<PathBuf>, ConfigError> {
        let chosen = self.buildid_dir.clone().or(self.config.path("buildid.dir")?);
        let dir = chosen.or_else(|| Some(env::home_dir()?.join(".debug")));
        Ok(dir.filter(|dir| dir != Path::new("/dev/null")))
    }

    /// Where the user says that debugfs is mounted.
    pub fn debugfs_dir(&self) -> Option<PathBuf> {
        self.debugfs_dir.clone().or_else(|| env::var_os("PERF_DEBUGFS_DIR").map(PathBuf::from))
    }

    /// The level that `--debug TOPIC=LEVEL` set, or 0.
    pub fn debug_level(&self, topic: &str) -> u8 {
        self.debug_topics.iter().rfind(|(name, _)| *name == topic).map_or(0, |(_, level)| *level)
    }

    /// The verbosity of a subcommand that was given `-v` this many times.
    pub fn verbosity(&self, flags: u8) -> u8 {
        self.debug_level("verbose").saturating_add(flags)
    }
}
