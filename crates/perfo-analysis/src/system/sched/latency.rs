//! How long tasks that were able to run had to wait for a processor.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use perfo_data::SampleId;
use perfo_stacks::SampleFilter;
use perfo_timeline::Session;

use super::{Change, Scheduler};
use crate::system::{Durations, Error, slot};

/// The width in nanoseconds of a linear bucket.
pub const LINEAR_STEP: u64 = 100_000;
/// The number of buckets. The last has no upper bound.
pub const BUCKETS: usize = 22;

/// How delays are sorted into buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    /// Below a microsecond, and then by powers of two.
    #[default]
    Logarithmic,
    /// By [`LINEAR_STEP`].
    Linear,
}

impl Scale {
    fn bucket(self, delay: u64) -> usize {
        let bucket = match self {
            Self::Logarithmic => (delay / 1000).checked_ilog2().map_or(0, |bit| u64::from(bit) + 1),
            Self::Linear => delay / LINEAR_STEP,
        };
        bucket.min(BUCKETS as u64 - 1) as usize
    }
}

/// One task, or all those of one name.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Their name.
    pub name: String,
    /// The id of the first.
    pub tid: i32,
    /// How many they are.
    pub tasks: usize,
    /// Their time on processors.
    pub runtime: u64,
    /// Their waits.
    pub delays: Durations,
}

/// Compares two rows; the greater is shown first.
pub type Order = fn(&Row, &Row) -> Ordering;

/// The sort keys.
pub const KEYS: &[(&str, Order)] = &[
    ("avg", |a, b| a.delays.mean().cmp(&b.delays.mean())),
    ("max", |a, b| a.delays.max.cmp(&b.delays.max)),
    ("switch", |a, b| a.delays.count.cmp(&b.delays.count)),
    ("runtime", |a, b| a.runtime.cmp(&b.runtime)),
    ("pid", |a, b| a.tid.cmp(&b.tid)),
];

/// The delays of a recording.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    /// By name, or by task.
    pub rows: Vec<Row>,
    /// How many delays fell into each bucket.
    pub buckets: [u64; BUCKETS],
}

#[derive(Default)]
struct Sums {
    accounted: u64,
    between_switches: u64,
    delays: Durations,
}

impl Latencies {
    /// Measures the delays that end at the times and on the processors of `filter`.
    pub fn measure(session: &mut Session, filter: &SampleFilter, per_task: bool, scale: Scale) -> Result<Self, Error> {
        let (mut sums, mut buckets) = (Vec::<Sums>::new(), [0; BUCKETS]);
        let tasks = Scheduler::follow(session, false, |step, tasks| {
            if !filter.admits_time_and_cpu(&SampleId { time: step.time, cpu: step.cpu, ..SampleId::default() }) {
                return Ok::<_, Error>(());
            }
            let (task, ready) = match step.change {
                Change::Switch { run, next, next_ready } => {
                    let sum = &mut slot(&mut sums, run.task).between_switches;
                    *sum = sum.saturating_add(run.length());
                    (next, next_ready)
                }
                Change::Arrival { task, ready } => (task, ready),
                Change::Runtime { task, length } => {
                    let sum = &mut slot(&mut sums, task).accounted;
                    *sum = sum.saturating_add(length);
                    return Ok(());
                }
                Change::Wakeup { .. } | Change::Migration { .. } => return Ok(()),
            };
            if let Some(ready) = ready.filter(|_| !tasks[task].is_idle()) {
                slot(&mut sums, task).delays.add(ready..step.time);
                buckets[scale.bucket(step.time.saturating_sub(ready))] += 1;
            }
            Ok(())
        })?;

        let mut rows = BTreeMap::<_, Row>::new();
        for (id, sums) in sums.iter().enumerate().filter(|(id, sums)| !tasks[*id].is_idle() && sums.delays.count > 0) {
            let task = &tasks[id];
            let new = || Row { name: task.name.to_string(), tid: task.tid, ..Row::default() };
            let row = rows.entry((&task.name, per_task.then_some(id))).or_insert_with(new);
            let runtime = if sums.accounted > 0 { sums.accounted } else { sums.between_switches };
            (row.tasks, row.runtime) = (row.tasks + 1, row.runtime.saturating_add(runtime));
            row.delays.merge(&sums.delays);
        }
        Ok(Self { rows: rows.into_values().collect(), buckets })
    }
}
