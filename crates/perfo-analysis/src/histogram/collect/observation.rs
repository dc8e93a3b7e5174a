//! What keys and measures are computed from.

use perfo_data::{Branch, Sample};
use perfo_timeline::{Frame, Moment, SampleView, Thread, Timeline};

use super::Shared;
use super::branch_history::HistorySums;
use crate::histogram::{Mode, Query, Value};

/// One sample, or one branch of it.
pub(in crate::histogram) struct Observation<'a> {
    pub(in crate::histogram) sample: &'a Sample<'a>,
    pub(in crate::histogram) thread: &'a Thread,
    pub(in crate::histogram) timeline: &'a Timeline,
    pub(in crate::histogram) moment: Moment,
    pub(in crate::histogram) query: &'a Query,
    /// What it weighs.
    pub(in crate::histogram) period: u64,
    /// The branch, when branches are counted.
    pub(in crate::histogram) branch: Branch,
    /// The value of the `parent` key.
    pub(in crate::histogram) parent: Value,
    pub(in crate::histogram) history: HistorySums,
    pub(super) view: &'a SampleView<'a, 'a>,
    shared: &'a Shared,
}

impl<'a> Observation<'a> {
    #[inline]
    pub(super) fn new(view: &'a SampleView<'a, 'a>, shared: &'a Shared) -> Self {
        let period = match shared.query.mode {
            Mode::Samples => view.sample.period,
            Mode::Branches => 1,
            Mode::Memory => view.sample.weight.max(1),
        };
        Self {
            sample: view.sample,
            thread: &view.task.thread,
            timeline: view.timeline,
            moment: view.moment,
            query: &shared.query,
            period,
            branch: Branch::default(),
            parent: shared.no_parent,
            history: HistorySums::default(),
            view,
            shared,
        }
    }

    /// What lay at the data address.
    pub(in crate::histogram) fn data(&self) -> Frame {
        self.view.locate_anywhere(self.sample.addr)
    }

    /// How many of the recorded threads were running.
    pub(in crate::histogram) fn parallelism(&self) -> u64 {
        self.timeline.running_threads(self.moment).min(self.shared.processors).max(1)
    }

    pub(in crate::histogram) fn socket(&self) -> Option<u32> {
        *self.shared.sockets.get(usize::try_from(self.sample.id.cpu).ok()?)?
    }
}
