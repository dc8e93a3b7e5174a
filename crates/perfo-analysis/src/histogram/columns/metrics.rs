//! The table of figures that a row can show.

use perfo_data::CpuMode;

use crate::histogram::observation::Observation;

/// Something that is summed over the observations of a row.
#[derive(Clone, Copy, Debug)]
pub(in crate::histogram) struct Measure {
    pub(in crate::histogram) name: &'static str,
    pub(in crate::histogram) of: fn(&Observation<'_>) -> u64,
}

pub(super) const PERIOD: Measure = Measure { name: "period", of: |seen| seen.period };
pub(super) const SAMPLES: Measure = Measure { name: "samples", of: |_| 1 };
/// Scaled, so that a period of one still divides evenly among up to eight threads.
const LATENCY: Measure = Measure { name: "latency", of: |seen| seen.period.saturating_mul(840) / seen.parallelism() };
const BRANCHES: Measure = Measure { name: "branches", of: |seen| seen.history.branches };

/// How sums become a figure.
#[derive(Clone, Copy, Debug)]
pub(in crate::histogram) enum Form {
    /// The sum, as a share of the event's total of another measure.
    Share(Measure),
    /// The same, as one of several figures that add up to the row's share.
    Part(Measure),
    /// The sum itself.
    Sum,
    /// The sum, divided by the row's sum of another measure.
    Mean(Measure),
    /// The same, as a percentage.
    Rate(Measure),
    /// The same, rounded down.
    WholeMean(Measure),
}

/// A number in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// A percentage of the event's total.
    Share(f64),
    /// A whole number.
    Count(u64),
    /// An average.
    Mean(f64),
    /// A percentage within the row.
    Rate(f64),
}

impl Figure {
    /// The bare number.
    pub fn value(self) -> f64 {
        match self {
            Self::Share(value) | Self::Mean(value) | Self::Rate(value) => value,
            Self::Count(count) => count as f64,
        }
    }
}

/// A column of figures.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    /// What `--sort` and `--fields` call it.
    pub name: &'static str,
    /// Its heading.
    pub header: &'static str,
    /// What stands above it and its neighbours, if they divide a share among them; else empty.
    pub group: &'static str,
    /// The width of one figure.
    pub width: usize,
    pub(in crate::histogram) measure: Measure,
    /// The sum includes callees.
    pub(in crate::histogram) with_callees: bool,
    pub(in crate::histogram) form: Form,
}

const fn metric(name: &'static str, header: &'static str, width: usize, measure: Measure, form: Form) -> Metric {
    Metric { name, header, group: "", width, measure, with_callees: false, form }
}

const fn share(name: &'static str, header: &'static str, of: fn(&Observation<'_>) -> u64) -> Metric {
    metric(name, header, 8, Measure { name, of }, Form::Share(PERIOD))
}

const fn mean(name: &'static str, header: &'static str, of: fn(&Observation<'_>) -> u64) -> Metric {
    metric(name, header, 8, Measure { name, of }, Form::Mean(SAMPLES))
}

fn period_in(seen: &Observation<'_>, mode: CpuMode) -> u64 {
    if seen.sample.cpu_mode() == mode { seen.period } else { 0 }
}

const OVERHEAD: Metric = metric("overhead", "Overhead", 8, PERIOD, Form::Share(PERIOD));
const WALL_CLOCK: Metric = metric("latency", "Latency", 8, LATENCY, Form::Share(LATENCY));
const WEIGHT2: Metric = mean("weight2", "Weight2", |seen| seen.sample.weight2.into());
const WEIGHT3: Metric = mean("weight3", "Weight3", |seen| seen.sample.weight3.into());
const PREDICTED: Measure = Measure { name: "predicted", of: |seen| seen.history.predicted };
const ABORTS: Measure = Measure { name: "aborts", of: |seen| seen.history.aborts };
const CYCLES: Measure = Measure { name: "cycles", of: |seen| seen.history.cycles };

pub(super) const METRICS: &[Metric] = &[
    OVERHEAD,
    WALL_CLOCK,
    share("overhead_sys", "sys", |seen| period_in(seen, CpuMode::Kernel)),
    share("overhead_us", "usr", |seen| period_in(seen, CpuMode::User)),
    share("overhead_guest_sys", "guest sys", |seen| period_in(seen, CpuMode::GuestKernel)),
    share("overhead_guest_us", "guest usr", |seen| period_in(seen, CpuMode::GuestUser)),
    Metric { name: "overhead_children", header: "Children", with_callees: true, ..OVERHEAD },
    Metric { name: "latency_children", with_callees: true, ..WALL_CLOCK },
    metric("sample", "Samples", 12, SAMPLES, Form::Sum),
    metric("period", "Period", 12, PERIOD, Form::Sum),
    mean("weight1", "Weight1", |seen| seen.sample.weight),
    WEIGHT2,
    WEIGHT3,
    Metric { name: "ins_lat", ..WEIGHT2 },
    Metric { name: "retire_lat", ..WEIGHT3 },
    Metric { name: "p_stage_cyc", ..WEIGHT3 },
    metric("callchain_branch_predicted", "Predicted", 9, PREDICTED, Form::Rate(BRANCHES)),
    metric("callchain_branch_abort", "Abort", 5, ABORTS, Form::Sum),
    metric("callchain_branch_cycles", "Cycles", 6, CYCLES, Form::WholeMean(BRANCHES)),
];
