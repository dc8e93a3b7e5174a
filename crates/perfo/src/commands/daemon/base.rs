//! The daemon's folder. Other commands learn from its files what runs, so the daemon needs no socket.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context as _, Result, bail};
use perfo_files::{Access, Destination, Folder};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::destination;

/// The daemon, or one of its sessions.
#[derive(Clone, Debug)]
pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) name: String,
    /// A session's options for `record`.
    pub(super) run: String,
    /// In seconds since 1970.
    started: u64,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Process {
    pub(super) fn new(pid: u32, name: &str, run: &str) -> Self {
        Self { pid, name: name.to_owned(), run: run.to_owned(), started: now() }
    }

    pub(super) fn minutes_up(&self) -> u64 {
        now().saturating_sub(self.started) / 60
    }

    pub(super) fn signal(&self, signal: Signal) -> Result<()> {
        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw).context("the daemon's state is damaged")?;
        kill_process(pid, signal).with_context(|| format!("cannot signal {} [{}]", self.name, self.pid))
    }
}

pub(super) struct Base {
    pub(super) folder: PathBuf,
}

/// Makes a folder that only its owner can enter, since recordings go in it.
pub(super) fn make_private(folder: &Path) -> Result<()> {
    Folder::create(folder, 0o700).map(drop).with_context(|| format!("cannot create {}", folder.display()))
}

/// Opens a file that output is added to.
pub(super) fn open_log(path: &Path) -> Result<File> {
    perfo_files::append(path, 0o600).with_context(|| destination::cannot_write(path))
}

impl Base {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub(super) fn output(&self) -> PathBuf {
        self.folder.join("output")
    }

    pub(super) fn lock_file(&self) -> PathBuf {
        self.folder.join("lock")
    }

    fn state_file(&self) -> PathBuf {
        self.folder.join("state")
    }

    pub(super) fn session(&self, name: &str) -> PathBuf {
        self.folder.join(format!("session-{name}"))
    }

    /// Makes the folder. Whoever else owned it could have the daemon's user write to, or signal, anything.
    pub(super) fn prepare(&self) -> Result<()> {
        make_private(&self.folder)?;
        self.check_owner(&self.folder)
    }

    fn check_owner(&self, path: &Path) -> Result<()> {
        if ![0, geteuid().as_raw()].contains(&fs::metadata(path)?.uid()) {
            bail!("{} belongs to another user", path.display());
        }
        Ok(())
    }

    /// Takes the lock that one daemon holds while it runs; none if one does.
    pub(super) fn lock(&self) -> Result<Option<File>> {
        let file = open_log(&self.lock_file())?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Replaces the list of processes, the daemon first.
    pub(super) fn publish<'a>(&self, processes: impl Iterator<Item = &'a Process>) -> io::Result<()> {
        let rows: Vec<_> =
            processes.map(|process| (process.pid, &process.name, &process.run, process.started)).collect();
        Ok(Destination::at(&self.state_file())?
            .replace(Access::Private, |file| serde_json::to_writer(file, &rows))??)
    }

    /// Withdraws an earlier daemon's list, whose ids may be those of other processes by now.
    pub(super) fn unpublish(&self) {
        _ = fs::remove_file(self.state_file());
    }

    /// The daemon and its sessions as it last published them, whether or not it still runs.
    pub(super) fn published(&self) -> Result<(Process, Vec<Process>)> {
        let path = self.state_file();
        self.check_owner(&path).context("the daemon has not said what it runs")?;
        let rows: Vec<(u32, String, String, u64)> = serde_json::from_slice(&fs::read(&path)?)?;
        let mut processes = rows.into_iter().map(|(pid, name, run, started)| Process { pid, name, run, started });
        Ok((processes.next().context("the daemon's state is damaged")?, processes.collect()))
    }

    /// The running daemon and its sessions.
    pub(super) fn processes(&self) -> Result<(Process, Vec<Process>)> {
        if !self.lock_file().exists() || self.lock()?.is_some() {
            bail!("no daemon runs in {}", self.folder.display());
        }
        self.published()
    }

    /// Ends the daemon, and waits until it has finished its recordings.
    pub(super) fn stop(&self) -> Result<()> {
        self.processes()?.0.signal(Signal::TERM)?;
        Ok(open_log(&self.lock_file())?.lock()?)
    }
}
