//! Follows mappings, forks and ends, to know which process has which runtime.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use perfo_data::{CpuMode, FileIdentity};
use perfo_kernel::process;
use perfo_runtime::RuntimeBinary;

use super::Runtimes;
use super::host::{Host, Needs};
use super::memory::ProcessMemory;
use crate::Notice;
use crate::process::mapped::Mapped;
use crate::process::sorter::Sorter;

/// The samples of a process are all unwound so many rounds after its end.
const ROUNDS_TO_SETTLE: u64 = 3;
/// A runtime counts as busy for this long after a sample.
const BUSY_FOR: Duration = Duration::from_secs(2);
/// How often it is worked out what all hosts need, unless one is new.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);

enum Change {
    Mapped { addresses: Range<u64>, is_anonymous: bool, offset: u64, runtime: Option<Arc<RuntimeBinary>> },
    Jitdump,
    Forked { parent: i32 },
    Replaced,
    Ended,
}

pub(crate) struct Watch {
    pub(crate) runtimes: Arc<Runtimes>,
    may_set_up: bool,
    binaries: HashMap<(FileIdentity, Vec<u8>), Option<Arc<RuntimeBinary>>>,
    changes: Sorter<(i32, Change)>,
    /// Those with a runtime, and those with anonymous code, whose runtime may be listed after it.
    hosts: HashMap<i32, Arc<Host>>,
    /// Each with the round in which it ended.
    ended: VecDeque<(u64, i32, Arc<Host>)>,
    round: u64,
    needs: Needs,
    /// When a runtime that needs glimpses, or short rounds, was last new or sampled.
    busy_at: [Option<Instant>; 2],
    next_review: Instant,
    /// The processes with a runtime that have got other maps since this was last taken, and when.
    pub(super) renewed: Vec<(i32, u64)>,
    notices: Vec<Notice>,
}

impl Watch {
    pub(crate) fn new(may_set_up: bool) -> Self {
        let (runtimes, binaries, changes, hosts, ended, needs, busy_at, renewed, notices) = Default::default();
        let next_review = Instant::now();
        Self {
            runtimes,
            may_set_up,
            binaries,
            changes,
            hosts,
            ended,
            round: 0,
            needs,
            busy_at,
            next_review,
            renewed,
            notices,
        }
    }

    pub(in crate::process) fn see(&mut self, mapped: &Mapped<'_>, time: u64, is_jitdump: bool) {
        let map = mapped.map;
        if !map.is_executable() || mapped.mode != CpuMode::User {
            return;
        }
        let (addresses, is_anonymous) = (map.start..map.start.saturating_add(map.length), map.is_anonymous());
        let runtime = (!is_anonymous && map.path.starts_with(b"/")).then(|| self.runtime_in(mapped)).flatten();
        let change = if is_jitdump {
            Change::Jitdump
        } else {
            Change::Mapped { addresses, is_anonymous, offset: map.offset, runtime }
        };
        self.changes.push(time, (map.pid, change));
    }

    fn runtime_in(&mut self, mapped: &Mapped<'_>) -> Option<Arc<RuntimeBinary>> {
        let key = (mapped.map.identity, mapped.map.path.to_vec());
        if let Some(known) = self.binaries.get(&key) {
            return known.clone();
        }
        let binary = RuntimeBinary::recognise(&mapped.witness().open()?).map(Arc::new);
        self.binaries.insert(key, binary.clone());
        binary
    }

    pub(crate) fn forked(&mut self, parent: i32, pid: i32, time: u64) {
        self.changes.push(time, (pid, Change::Forked { parent }));
    }

    pub(crate) fn replaced(&mut self, pid: i32, time: u64) {
        self.changes.push(time, (pid, Change::Replaced));
    }

    pub(crate) fn ended(&mut self, pid: i32, time: u64) {
        self.changes.push(time, (pid, Change::Ended));
    }

    /// Takes in what it has been told, in the order in which that happened.
    pub(crate) fn catch_up(&mut self) {
        for (time, (pid, change)) in self.changes.take_until(u64::MAX).collect::<Vec<_>>() {
            // What was there before the recording has no time. Anything else that is older came late, from another ring.
            if self.hosts.get(&pid).is_none_or(|host| time == 0 || time >= host.since) {
                self.apply(pid, change, time);
            }
        }
    }

    fn apply(&mut self, pid: i32, change: Change, time: u64) {
        match change {
            Change::Mapped { addresses, is_anonymous, offset, runtime } => {
                if !is_anonymous && runtime.is_none() && !self.hosts.contains_key(&pid) {
                    return;
                }
                let host = self.host(pid, time);
                host.memory.mapped(addresses.clone(), is_anonymous);
                let Some(binary) = runtime else { return };
                match binary.bias(addresses.clone(), offset) {
                    Some(bias) => host.add(&binary, bias),
                    None => host.memory.remapped(addresses),
                }
                self.publish(pid, &host, time);
            }
            Change::Jitdump => self.host(pid, time).has_jitdump.store(true, Ordering::Relaxed),
            Change::Forked { .. } if time == 0 => {}
            Change::Forked { parent } => {
                self.remove(pid, time);
                if let Some(child) = self.hosts.get(&parent).map(|it| Arc::new(it.forked(pid.cast_unsigned(), time))) {
                    self.publish(pid, &child, time);
                    self.hosts.insert(pid, child);
                }
            }
            Change::Replaced => self.remove(pid, time),
            Change::Ended => self.ended.extend(self.hosts.get(&pid).map(|host| (self.round, pid, Arc::clone(host)))),
        }
    }

    fn host(&mut self, pid: i32, time: u64) -> Arc<Host> {
        let new = || Arc::new(Host::new(ProcessMemory::new(pid.cast_unsigned()), time, self.may_set_up));
        Arc::clone(self.hosts.entry(pid).or_insert_with(new))
    }

    fn publish(&mut self, pid: i32, host: &Arc<Host>, time: u64) {
        if host.has_runtime() {
            self.runtimes.hosts.write().unwrap_or_else(PoisonError::into_inner).insert(pid, Arc::clone(host));
            self.next_review = Instant::now();
            // One that has just started is about to run.
            self.note_busy(host.needs(), (time > 0).then(Instant::now));
        }
    }

    fn remove(&mut self, pid: i32, time: u64) {
        let Some(host) = self.hosts.remove(&pid) else { return };
        let published = self.runtimes.hosts.write().unwrap_or_else(PoisonError::into_inner).remove(&pid);
        self.renewed.extend(published.map(|_| (pid, time)));
        for notice in host.notices() {
            let is_alike = |old: &Notice| match (old, &notice) {
                (Notice::RuntimeUnread { .. }, _) => *old == notice,
                _ => std::mem::discriminant(old) == std::mem::discriminant(&notice),
            };
            if !self.notices.iter().any(is_alike) {
                self.notices.push(notice);
            }
        }
    }

    fn note_busy(&mut self, needs: Needs, at: Option<Instant>) {
        for (busy_at, is_needed) in self.busy_at.iter_mut().zip([needs.glimpses, needs.short_rounds]) {
            *busy_at = (*busy_at).max(at.filter(|_| is_needed));
        }
    }

    /// Lets go of the processes that ended a while ago.
    pub(crate) fn end_round(&mut self) {
        self.round += 1;
        while let Some((_, pid, host)) = self.ended.pop_front_if(|(round, ..)| *round + ROUNDS_TO_SETTLE < self.round) {
            // The first thread can end before the others.
            let lives = || process::threads(pid.cast_unsigned()).into_iter().any(process::Task::is_alive);
            match self.hosts.get(&pid).is_some_and(|current| Arc::ptr_eq(current, &host)) {
                true if lives() => self.ended.push_back((self.round, pid, host)),
                true => self.remove(pid, u64::MAX),
                false => {}
            }
        }
        if Instant::now() >= self.next_review {
            self.next_review = Instant::now() + REVIEW_INTERVAL;
            self.needs = Needs::default();
            for needs in self.hosts.values().map(|host| host.needs()).collect::<Vec<_>>() {
                self.needs.glimpses |= needs.glimpses;
                self.needs.short_rounds |= needs.short_rounds;
                self.note_busy(needs, needs.sampled_at);
            }
        }
    }

    /// Whether each sample should be looked at as it is taken. For a whole machine, an idle runtime is no reason.
    pub(crate) fn needs_glimpses(&self, is_system_wide: bool) -> bool {
        self.needs.glimpses && (!is_system_wide || self.busy_at[0].is_some_and(|at| at.elapsed() < BUSY_FOR))
    }

    /// Whether samples should be unwound soon, before a runtime has moved their objects or has ended.
    pub(crate) fn needs_short_rounds(&self) -> bool {
        self.needs.short_rounds && self.busy_at[1].is_some_and(|at| at.elapsed() < BUSY_FOR)
    }

    /// Lets go of every process, and says what could not be read.
    pub(crate) fn finish(&mut self) -> Vec<Notice> {
        self.ended.clear();
        self.hosts.keys().copied().collect::<Vec<_>>().into_iter().for_each(|pid| self.remove(pid, u64::MAX));
        std::mem::take(&mut self.notices)
    }
}
