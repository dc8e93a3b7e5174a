//! What to measure: processors, running tasks, or a workload.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfo_binary::open_regular;
use perfo_kernel::CpuSet;
use perfo_kernel::process::{self, Mapping, Task};
use perfo_runtime::RuntimeBinary;

use crate::Error;

/// The choice that `-a`, `-C`, `-p`, `-t` and `-u` make. Running tasks win over `-a`, and `-a` over the workload.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// `-a`: everything that runs.
    pub all_cpus: bool,
    /// `-C`: only these processors. Unless tasks are named too, everything that runs on them.
    pub cpus: Option<CpuSet>,
    /// `-p`: every thread of these processes.
    pub pids: Vec<u32>,
    /// `--subprocesses`: also of those that descend from them.
    pub subprocesses: bool,
    /// `-t`: these threads.
    pub tids: Vec<u32>,
    /// `-u`: every thread of this user.
    pub uid: Option<u32>,
    /// Every thread on the machine, each with counters of its own.
    pub all_threads: bool,
    /// The process of the [`Supervisor`](crate::Supervisor)'s workload, which is the target if nothing else is.
    pub workload: Option<u32>,
    /// Gives each task a counter on each processor, not one that follows it. Inherited rings need that.
    pub split_by_cpu: bool,
}

impl Target {
    /// Whether it names tasks that are running already.
    pub fn attaches(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty() || self.uid.is_some() || self.all_threads
    }

    /// Whether it takes every task on its processors. That is so when nothing at all is named.
    pub fn is_system_wide(&self) -> bool {
        !self.attaches() && (self.all_cpus || self.cpus.is_some() || self.workload.is_none())
    }

    /// Whether it is the workload alone, so that events can wait for its exec.
    pub fn is_workload(&self) -> bool {
        !self.attaches() && !self.is_system_wide()
    }

    /// Its threads at this moment, sorted; none if it is system-wide.
    pub fn tasks(&self) -> Result<Vec<Task>, Error> {
        let find = |kind, id| Task::of_thread(id).ok_or_else(|| Error::Invalid(format!("there is no {kind} {id}")));
        let mut tasks = if self.all_threads { process::all_threads() } else { Vec::new() };
        for &pid in &self.pids {
            tasks.extend(process::threads(find("process", pid)?.pid));
        }
        tasks.extend(self.children().into_iter().flat_map(process::threads));
        for &tid in &self.tids {
            tasks.push(find("thread", tid)?);
        }
        if let Some(uid) = self.uid {
            let owned = |&pid: &u32| pid != std::process::id() && Task { pid, tid: pid }.owner() == Some(uid);
            tasks.extend(process::processes().into_iter().filter(owned).flat_map(process::threads));
            if tasks.is_empty() {
                return Err(Error::Invalid(format!("user {uid} has no running process")));
            }
        }
        tasks.extend(self.workload.filter(|_| self.is_workload()).map(|pid| Task { pid, tid: pid }));
        tasks.sort_unstable();
        tasks.dedup();
        Ok(tasks)
    }

    fn children(&self) -> Vec<u32> {
        if self.subprocesses && !self.pids.is_empty() { process::descendants(&self.pids) } else { Vec::new() }
    }

    /// Whether a task that it names by number has a runtime that must be read at each sample.
    pub(crate) fn has_heap_frames(&self) -> bool {
        let mut seen = HashSet::new();
        [&self.pids[..], &self.children(), &self.tids].concat().into_iter().any(|pid| {
            let maps = process::mappings(Task { pid, tid: pid }).into_iter().flatten().filter(Mapping::is_executable);
            maps.filter(|map| map.inode != 0 && seen.insert((map.device, map.inode))).any(|map| {
                let file = open_regular(&process::as_seen_by(pid, Path::new(OsStr::from_bytes(&map.path))));
                file.is_ok_and(|file| RuntimeBinary::recognise(&file).is_some_and(|it| it.has_heap_frames()))
            })
        })
    }

    /// The same, with its subprocesses named, since they may lose their parents.
    pub(crate) fn settled(&self) -> Self {
        Self { pids: [self.pids.clone(), self.children()].concat(), subprocesses: false, ..self.clone() }
    }

    /// The processors to open counters on, out of those `online`; none if counters follow their tasks.
    pub(crate) fn processors(&self, online: &CpuSet) -> Result<Option<CpuSet>, Error> {
        let Some(chosen) = &self.cpus else {
            return Ok((self.split_by_cpu || self.is_system_wide()).then(|| online.clone()));
        };
        match chosen.iter().find(|&cpu| !online.contains(cpu)) {
            Some(cpu) => Err(Error::Invalid(format!("CPU {cpu} is not online; these are: {online}"))),
            None if chosen.is_empty() => Err(Error::Invalid("the list of CPUs is empty".into())),
            None => Ok(Some(chosen.clone())),
        }
    }

    /// Whether it is tasks named by number, all of which have ended.
    pub(crate) fn has_ended(&self) -> bool {
        let thread_lives = |&tid: &u32| Task { pid: tid, tid }.is_alive();
        // The first thread can end before the others.
        let process_lives = |pid: &u32| thread_lives(pid) || process::threads(*pid).into_iter().any(Task::is_alive);
        let is_numbered = self.attaches() && self.uid.is_none() && !self.all_threads;
        is_numbered && !self.pids.iter().any(process_lives) && !self.tids.iter().any(thread_lives)
    }
}
