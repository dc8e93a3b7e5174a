//! What keys and measures are computed from.

use perfo_data::{Branch, Sample};
use perfo_timeline::{Frame, Moment, SampleView, Thread, Timeline};

use super::Value;

/// What counts as one observation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// A sample, weighing its period.
    #[default]
    Samples,
    /// Each branch of a sample, weighing one.
    Branches,
    /// A memory access, weighing its latency.
    Memory,
}

/// Sums over the branches that are left of one sample's history.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HistorySums {
    pub(super) branches: u64,
    pub(super) predicted: u64,
    pub(super) aborts: u64,
    pub(super) cycles: u64,
}

/// One sample, or one branch of it.
pub(super) struct Observation<'a> {
    pub(super) view: &'a SampleView<'a>,
    pub(super) sample: &'a Sample<'a>,
    pub(super) thread: &'a Thread,
    pub(super) timeline: &'a Timeline,
    pub(super) moment: Moment,
    /// What it weighs.
    pub(super) period: u64,
    /// The branch, when branches are counted.
    pub(super) branch: Branch,
    /// The value of the `parent` key.
    pub(super) parent: Value,
    pub(super) history: HistorySums,
    /// The length of the steps of the `time` key.
    pub(super) time_quantum: u64,
    /// That of each processor.
    pub(super) sockets: &'a [Option<u32>],
}

impl Observation<'_> {
    /// What lay at the data address.
    pub(super) fn data(&self) -> Frame {
        self.view.locate_anywhere(self.sample.addr)
    }

    /// How many of the recorded threads were running.
    pub(super) fn parallelism(&self) -> u64 {
        self.timeline.running_threads(self.moment)
    }

    pub(super) fn socket(&self) -> Option<u32> {
        *self.sockets.get(usize::try_from(self.sample.id.cpu).ok()?)?
    }
}
