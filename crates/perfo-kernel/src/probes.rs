//! The dynamic tracepoints in tracefs's `kprobe_events` and `uprobe_events`.

use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use crate::tracefs::{Tracefs, TracefsError};

/// For how long to try to remove a probe of ours that is in use.
const PATIENCE: Duration = Duration::from_millis(500);

/// Why a probe cannot be added or removed.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// tracefs is out of reach.
    #[error(transparent)]
    Tracefs(#[from] TracefsError),
    /// The kernel was built without this kind.
    #[error("this kernel has no {0}s")]
    Unsupported(&'static str),
    /// The kernel did not like the definition.
    #[error("the kernel refused '{definition}': {why}")]
    Refused {
        /// What it was given.
        definition: String,
        /// What it said.
        why: String,
    },
    /// Somebody is tracing it.
    #[error("{0} is in use")]
    Busy(String),
}

/// One line of those files. Several may share an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// It is in a program, not in the kernel.
    pub is_user: bool,
    /// It fires when the function returns.
    pub is_return: bool,
    /// The group of its event.
    pub group: String,
    /// The name of its event.
    pub event: String,
    /// `[MODULE:]SYMBOL[+OFFSET]`, or `PATH:OFFSET[(SEMAPHORE)]`.
    pub place: String,
    /// `NAME=FETCH[:TYPE]` for each field.
    pub arguments: Vec<String>,
}

impl Probe {
    /// `GROUP:EVENT`
    pub fn name(&self) -> String {
        format!("{}:{}", self.group, self.event)
    }

    fn parse(line: &str, is_user: bool) -> Option<Self> {
        let mut words = line.split(' ').map(str::to_owned);
        let head = words.next()?;
        let (group, event) = head.split_once(':')?.1.split_once('/')?;
        let (is_return, place) = (head.starts_with('r'), words.next()?);
        Some(Self { is_user, is_return, group: group.into(), event: event.into(), place, arguments: words.collect() })
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}/{} {}", if self.is_return { 'r' } else { 'p' }, self.group, self.event, self.place)?;
        self.arguments.iter().try_for_each(|argument| write!(out, " {argument}"))
    }
}

fn kind(is_user: bool) -> &'static str {
    if is_user { "uprobe" } else { "kprobe" }
}

fn list_file(is_user: bool) -> String {
    format!("{}_events", kind(is_user))
}

impl Tracefs {
    /// Every probe, the kernel's first.
    pub fn probes(&self) -> Result<Vec<Probe>, TracefsError> {
        let mut probes = Vec::new();
        for is_user in [false, true].into_iter().filter(|&is_user| self.has(&list_file(is_user))) {
            probes.extend(self.read(&list_file(is_user))?.lines().filter_map(|line| Probe::parse(line, is_user)));
        }
        Ok(probes)
    }

    /// Removes every probe of the event of `probe`.
    pub fn remove_probe(&self, probe: &Probe) -> Result<(), ProbeError> {
        match self.append(&list_file(probe.is_user), &format!("-:{}/{}\n", probe.group, probe.event)) {
            Err(TracefsError::Io { cause, .. }) if cause.kind() == io::ErrorKind::ResourceBusy => {
                Err(ProbeError::Busy(probe.name()))
            }
            result => Ok(result?),
        }
    }

    fn add_probe(&self, probe: &Probe) -> Result<(), ProbeError> {
        if !self.has(&list_file(probe.is_user)) {
            return Err(ProbeError::Unsupported(kind(probe.is_user)));
        }
        let definition = probe.to_string();
        match self.append(&list_file(probe.is_user), &format!("{definition}\n")) {
            Err(TracefsError::Io { cause, .. }) => {
                // An entry of the log is a message, the command that caused it, and a line that points into that.
                let log = self.read("error_log").unwrap_or_default();
                let mut latest = log.lines().rev().skip(1);
                let is_ours = latest.next().is_some_and(|command| command.ends_with(&definition));
                let message = latest.next().filter(|_| is_ours).and_then(|line| line.split_once("error: "));
                let why = message.map_or_else(|| cause.to_string(), |(_, why)| why.to_owned());
                Err(ProbeError::Refused { definition, why })
            }
            result => Ok(result?),
        }
    }
}

/// Probes that are removed again when this is dropped, which must be after their events are closed.
#[derive(Debug)]
pub struct AddedProbes {
    tracefs: Tracefs,
    events: Vec<Probe>,
}

impl AddedProbes {
    /// Adds all of `probes`, or none. Their events must be new.
    pub fn add(tracefs: &Tracefs, probes: &[Probe]) -> Result<Self, ProbeError> {
        let mut added = Self { tracefs: tracefs.clone(), events: Vec::new() };
        for probe in probes {
            tracefs.add_probe(probe)?;
            if added.events.iter().all(|earlier| earlier.name() != probe.name()) {
                added.events.push(probe.clone());
            }
        }
        Ok(added)
    }

    /// Leaves them in the kernel.
    pub fn keep(mut self) {
        self.events.clear();
    }
}

impl Drop for AddedProbes {
    fn drop(&mut self) {
        for probe in &self.events {
            // The kernel lets go of an event only when the last task that inherited it has, which may be ending now.
            // If it stays busy, someone else has begun to use it, and it is theirs.
            let began = Instant::now();
            while matches!(self.tracefs.remove_probe(probe), Err(ProbeError::Busy(_))) && began.elapsed() < PATIENCE {
                thread::sleep(PATIENCE / 20);
            }
        }
    }
}
