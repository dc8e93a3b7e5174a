//! The fields that come from other counters than the sampled one: `metric` and `brcntr`.

use std::io::Write;

use perfo_data::Header;
use perfo_events::{Input, PlannedMetric};
use perfo_timeline::Moment;

use crate::text::Append;

/// How far each member of a group advanced up to one sample. The members come one by one.
#[derive(Default)]
pub(super) struct GroupReading {
    pub(super) moment: Option<Moment>,
    /// The event of the member that came last.
    pub(super) last_member: usize,
    /// What the sample's lines start with.
    pub(super) start: Vec<u8>,
    /// By event; none for those outside the group.
    pub(super) changes: Vec<Option<u64>>,
}

impl GroupReading {
    /// Appends a line for each metric that the reading allows, and forgets it.
    pub(super) fn conclude(&mut self, metrics: &[PlannedMetric], out: &mut Vec<u8>) {
        if self.moment.take().is_none() {
            return;
        }
        for PlannedMetric { metric, value, inputs, .. } in metrics {
            let input =
                |index: usize| Some(Input { count: (*self.changes.get(*inputs.get(index)?)?)? as f64, counters: 1 });
            if let Some(value) = value.evaluate(&input) {
                _ = write!(out.text(&self.start), "\tmetric: {:9.2} ", value * metric.scale);
                out.name(&metric.unit).text("  ").name(&metric.name).text("\n");
            }
        }
    }
}

/// How the counts of a branch are packed into a word.
#[derive(Clone, Copy)]
pub(super) struct BranchCounters {
    width: u32,
}

impl BranchCounters {
    pub(super) fn of(header: &Header) -> Option<Self> {
        let of_pmus = header.features.pmu_capabilities.iter().flat_map(|pmu| &pmu.capabilities);
        let stated =
            header.features.cpu_capabilities.iter().chain(of_pmus).find(|it| it.name == "branch_counter_width");
        stated?.value.parse().ok().filter(|width| (1..=8).contains(width)).map(|width| Self { width })
    }

    /// A letter for each time that an event happened, A for the group's first; `+` where its counter was full.
    pub(super) fn write(self, packed: u64, out: &mut Vec<u8>) {
        let full = (1 << self.width) - 1;
        out.text("\tbr_cntr: ");
        for (letter, shift) in (b'A'..=b'Z').zip((0..u64::BITS).step_by(self.width as usize)) {
            let count = packed >> shift & full;
            out.repeated(letter, count as usize).text(if count == full { "+" } else { "" });
        }
    }
}
