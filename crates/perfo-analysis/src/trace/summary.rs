//! Totals by thread and by system call.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_timeline::NameId;
use perfo_tracepoint::syscalls::{Syscall, errno_of};

/// How often one system call was made, and how long it took, in nanoseconds.
#[derive(Clone, Debug)]
pub struct CallTotals {
    /// The call.
    pub syscall: Arc<Syscall>,
    /// How often it returned.
    pub calls: u64,
    /// How often it failed, by error number.
    pub errors: BTreeMap<i32, u64>,
    /// The time of all the calls whose start was seen.
    pub total: u64,
    /// The longest of them.
    pub longest: u64,
    shortest: u64,
    timed: u64,
    squares: f64,
}

impl CallTotals {
    /// The shortest call.
    pub fn shortest(&self) -> u64 {
        self.shortest.min(self.longest)
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        self.total as f64 / self.timed.max(1) as f64
    }

    /// The standard error of the mean, as a share of it.
    pub fn relative_error(&self) -> f64 {
        let (count, mean) = (self.timed as f64, self.mean());
        if self.timed < 2 || mean == 0.0 {
            return 0.0;
        }
        ((self.squares - count * mean * mean).max(0.0) / (count - 1.0) / count).sqrt() / mean
    }
}

/// What one thread did, or all of them.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The thread's id and latest name; none for the totals of all threads.
    pub thread: Option<(i32, NameId)>,
    /// Its entries to and exits from system calls, and its other events.
    pub events: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
    /// Other page faults.
    pub minor_faults: u64,
    /// Nanoseconds on a processor, if the scheduler was traced.
    pub runtime: u64,
    /// By whether the call is of a 32-bit program, and its number.
    calls: HashMap<(bool, i64), CallTotals>,
}

impl Totals {
    /// Its system calls, those that took longest in all first.
    pub fn calls(&self) -> Vec<&CallTotals> {
        let mut calls: Vec<_> = self.calls.values().collect();
        calls.sort_by_key(|call| (std::cmp::Reverse(call.total), call.syscall.number, call.calls));
        calls
    }

    pub(super) fn add_call(&mut self, syscall: &Arc<Syscall>, is_narrow: bool, duration: Option<u64>, result: i64) {
        let totals = self.calls.entry((is_narrow, syscall.number)).or_insert_with(|| CallTotals {
            syscall: Arc::clone(syscall),
            calls: 0,
            errors: BTreeMap::new(),
            total: 0,
            longest: 0,
            shortest: u64::MAX,
            timed: 0,
            squares: 0.0,
        });
        totals.calls += 1;
        if let Some(errno) = errno_of(result) {
            *totals.errors.entry(errno).or_default() += 1;
        }
        if let Some(duration) = duration {
            totals.timed += 1;
            totals.total = totals.total.saturating_add(duration);
            totals.squares += (duration as f64).powi(2);
            totals.shortest = totals.shortest.min(duration);
            totals.longest = totals.longest.max(duration);
        }
    }
}
