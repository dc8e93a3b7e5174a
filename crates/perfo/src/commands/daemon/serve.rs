//! The daemon itself: starts, replaces and ends sessions as the configuration changes.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context as _, Result, bail};
use perfo_config::Config;
use perfo_kernel::poll::wait_readable;
use perfo_kernel::signals::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, Signals};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;

use super::base::{Base, Process, make_private, open_log};
use crate::terminal::Notes;

/// How often the configuration is looked at. A change counts once two looks agree, so that a file that is
/// being saved ends no session.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Starts the daemon in the background, and returns once it runs.
pub(super) fn detach(base: &Base, config: Option<&PathBuf>) -> Result<()> {
    base.prepare()?;
    base.lock()?.with_context(|| already_running(base))?;
    let log = open_log(&base.output())?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["daemon", "start", "--foreground", "--base"]).arg(&base.folder);
    command.args(config.iter().flat_map(|file| ["--config".as_ref(), file.as_os_str()]));
    let mut daemon = command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
    while !base.published().is_ok_and(|(published, _)| published.pid == daemon.id()) {
        if daemon.try_wait()?.is_some() {
            bail!("the daemon did not start; {} says why", base.output().display());
        }
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn already_running(base: &Base) -> String {
    format!("failed: another daemon already runs in {}", base.folder.display())
}

/// Runs until SIGINT or SIGTERM.
pub(super) fn serve(base: &Base, files: &[PathBuf], notes: &Notes) -> Result<()> {
    base.prepare()?;
    let _lock = base.lock()?.with_context(|| already_running(base))?;
    base.unpublish();
    let mut signals = Signals::catch(&[SIGINT, SIGTERM, SIGHUP, SIGCHLD])?;
    let daemon = Process::new(process::id(), "daemon", "");
    let mut sessions = Sessions { base, notes, running: Vec::new() };
    let read = || files.iter().map(|file| fs::read(file).ok()).collect::<Vec<_>>();
    let (mut applied, mut seen) = (None, read());
    loop {
        let latest = read();
        let changed = latest == seen && applied.as_ref() != Some(&latest);
        if changed {
            sessions.adopt(&Config::load(files, |problem| notes.warn(problem)));
            applied = Some(latest.clone());
        }
        seen = latest;
        if sessions.reap() || changed {
            // A full disk must not end the recordings, which survive it.
            let processes = sessions.running.iter().map(|(process, _)| process);
            base.publish([&daemon].into_iter().chain(processes)).unwrap_or_else(|error| notes.warn(error));
        }
        wait_readable(&[signals.as_fd()], Some(CHECK_INTERVAL))?;
        if signals.take().iter().any(|signal| [SIGINT, SIGTERM].contains(signal)) {
            return Ok(());
        }
    }
}

/// Dropping it finishes every recording.
struct Sessions<'a> {
    base: &'a Base,
    notes: &'a Notes,
    running: Vec<(Process, Child)>,
}

impl Sessions<'_> {
    fn adopt(&mut self, config: &Config) {
        let settings = config.settings().into_iter();
        let wanted: Vec<(&str, &str)> = settings
            .filter_map(|(key, run)| Some((key.strip_prefix("session-")?.strip_suffix(".run")?, run)))
            .collect();
        self.end(|session| !wanted.contains(&(&session.name, &session.run)));
        for (name, run) in wanted {
            if self.running.iter().all(|(session, _)| session.name != name) {
                match self.start(name, run) {
                    Ok(child) => self.running.push((Process::new(child.id(), name, run), child)),
                    Err(error) => self.notes.error(&error.context(format!("session {name}"))),
                }
            }
        }
    }

    fn start(&self, name: &str, run: &str) -> Result<Child> {
        if name.contains(['/', ',']) {
            bail!("its name cannot have a slash or a comma");
        }
        let words = shlex::split(run).context("its options have a quote that is not closed")?;
        let folder = self.base.session(name);
        make_private(&folder)?;
        for fifo in ["control", "ack"].map(|name| folder.join(name)).iter().filter(|fifo| !fifo.exists()) {
            mkfifoat(CWD, fifo, Mode::RUSR | Mode::WUSR)?;
        }
        let log = open_log(&folder.join("output"))?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["record", "--control=fifo:control,ack"]).args(words).current_dir(folder);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        self.notes.note(format_args!("session {name} started [{}]: {run}", child.id()));
        Ok(child)
    }

    fn end(&mut self, chosen: impl Fn(&Process) -> bool) {
        let ending: Vec<_> = self.running.extract_if(.., |(session, _)| chosen(session)).collect();
        ending.iter().for_each(|(session, _)| _ = session.signal(Signal::TERM));
        for (session, mut child) in ending {
            _ = child.wait();
            self.notes.note(format_args!("session {} stopped", session.name));
        }
    }

    /// Forgets the sessions that ended by themselves, and says whether there were any.
    fn reap(&mut self) -> bool {
        let before = self.running.len();
        self.running.retain_mut(|(session, child)| {
            let status = child.try_wait().ok().flatten();
            status.inspect(|status| self.notes.warn(format_args!("session {} ended: {status}", session.name))).is_none()
        });
        self.running.len() < before
    }
}

impl Drop for Sessions<'_> {
    fn drop(&mut self) {
        self.end(|_| true);
    }
}
