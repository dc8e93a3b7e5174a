//! Totals by thread or control group, and by system call.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use perfo_timeline::{Moment, NameId, SampleView};
use perfo_tracepoint::syscalls::{Syscall, errno_of};

use super::calls::CallId;
use crate::HashMap;
use crate::system::Durations;

/// Who has totals of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// Each thread.
    #[default]
    Thread,
    /// Each control group.
    Cgroup,
    /// Nobody: there is one total.
    None,
}

/// Whose some totals are.
#[derive(Clone, Copy, Debug, Default)]
pub enum Owner {
    /// The thread with this id and latest name.
    Thread(i32, NameId),
    /// The control group with this id.
    Cgroup(u64),
    /// Everybody's.
    #[default]
    All,
}

/// How often one system call was made, and how long it took.
#[derive(Clone, Debug)]
pub struct CallTotals {
    /// The call.
    pub syscall: Arc<Syscall>,
    /// How often it returned.
    pub calls: u64,
    /// How often it failed, by error number.
    pub errors: BTreeMap<i32, u64>,
    /// The times of the calls whose start was seen.
    pub times: Durations,
}

/// What one [`Owner`] did.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Who that is.
    pub owner: Owner,
    /// Its entries to and exits from system calls, and its other events.
    pub events: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
    /// Other page faults.
    pub minor_faults: u64,
    /// Nanoseconds on a processor, if the scheduler was traced.
    pub runtime: u64,
    calls: HashMap<CallId, CallTotals>,
    /// Of its latest event, which named the owner.
    latest: Moment,
}

impl Totals {
    /// Its system calls, those that took longest in all first.
    pub fn calls(&self) -> Vec<&CallTotals> {
        let mut calls: Vec<_> = self.calls.values().collect();
        calls.sort_by_key(|call| (Reverse(call.times.total), call.syscall.number, &call.syscall.name));
        calls
    }

    #[inline]
    fn call(&mut self, id: CallId, syscall: &Arc<Syscall>) -> &mut CallTotals {
        let new = || CallTotals {
            syscall: Arc::clone(syscall),
            calls: 0,
            errors: BTreeMap::new(),
            times: Durations::default(),
        };
        self.calls.entry(id).or_insert_with(new)
    }

    fn merge(&mut self, other: &Self, counterpart: &mut impl FnMut(CallId) -> CallId) {
        if other.latest >= self.latest {
            self.latest = other.latest;
            self.owner = other.owner;
        }
        self.events += other.events;
        self.major_faults += other.major_faults;
        self.minor_faults += other.minor_faults;
        self.runtime = self.runtime.saturating_add(other.runtime);
        for (&id, more) in &other.calls {
            let totals = self.call(counterpart(id), &more.syscall);
            totals.calls += more.calls;
            totals.times.merge(&more.times);
            more.errors.iter().for_each(|(&errno, count)| *totals.errors.entry(errno).or_default() += count);
        }
    }

    #[inline]
    pub(super) fn add_call(&mut self, id: CallId, syscall: &Arc<Syscall>, duration: Option<u64>, result: i64) {
        let totals = self.call(id, syscall);
        totals.calls += 1;
        if let Some(errno) = errno_of(result) {
            *totals.errors.entry(errno).or_default() += 1;
        }
        if let Some(duration) = duration {
            totals.times.add(0..duration);
        }
    }
}

/// The id and birth of a thread, or the id of a control group.
type Key = (i32, u64);

/// Whose an event is, and when it happened.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    key: Key,
    owner: Owner,
    moment: Moment,
}

/// The totals of every owner.
#[derive(Default)]
pub(super) struct Summary {
    grouping: Grouping,
    totals: Vec<Totals>,
    index: HashMap<Key, usize>,
    /// The latest entry of `index`: a thread makes runs of calls.
    latest: Option<(Key, usize)>,
}

impl Summary {
    pub(super) fn new(grouping: Grouping) -> Self {
        Self { grouping, ..Self::default() }
    }

    /// Counts an event, and gives the totals that it belongs to.
    #[inline(always)]
    pub(super) fn count(&mut self, view: &SampleView<'_>) -> &mut Totals {
        self.count_at(self.stamp(view))
    }

    #[inline(always)]
    pub(super) fn stamp(&self, view: &SampleView<'_>) -> Stamp {
        let (thread, cgroup) = (&view.task.thread, view.sample.cgroup);
        let (key, owner) = match self.grouping {
            Grouping::Thread => ((thread.tid, thread.birth), Owner::Thread(thread.tid, thread.name)),
            Grouping::Cgroup => ((0, cgroup), Owner::Cgroup(cgroup)),
            Grouping::None => ((0, 0), Owner::All),
        };
        Stamp { key, owner, moment: view.moment }
    }

    #[inline(always)]
    pub(super) fn count_at(&mut self, Stamp { key, owner, moment }: Stamp) -> &mut Totals {
        let index = self.latest.filter(|(latest, _)| *latest == key).map_or_else(|| self.find(key), |(_, index)| index);
        let totals = &mut self.totals[index];
        totals.owner = owner;
        totals.latest = moment;
        totals.events += 1;
        totals
    }

    /// Adds the totals of `other`, which has numbers of its own for calls.
    pub(super) fn merge(&mut self, other: Self, mut counterpart: impl FnMut(CallId) -> CallId) {
        for (key, index) in other.index {
            let own = self.find(key);
            self.totals[own].merge(&other.totals[index], &mut counterpart);
        }
    }

    fn find(&mut self, key: Key) -> usize {
        let index = *self.index.entry(key).or_insert_with(|| {
            self.totals.push(Totals::default());
            self.totals.len() - 1
        });
        self.latest = Some((key, index));
        index
    }

    /// Those with the fewest events first.
    pub(super) fn in_order(&self) -> Vec<&Totals> {
        let mut totals: Vec<_> = self.index.iter().map(|(key, index)| (key, &self.totals[*index])).collect();
        totals.sort_by_key(|(key, totals)| (totals.events, **key));
        totals.into_iter().map(|(_, totals)| totals).collect()
    }
}
