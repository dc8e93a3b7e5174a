//! Metrics: formulas that are tied to the events of this machine.

mod expression;
mod formula;
mod plan;

use formula::Binder;
pub use formula::Formula;
pub use plan::Plan;

use crate::tables::is_for;
use crate::{Catalog, EventSpec, Metric, PmuClass};

/// Why metrics cannot be measured.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetricError {
    /// Nothing has the name.
    #[error("there is no metric or group of metrics called '{0}' ('perfo list metric metricgroup' shows them)")]
    Unknown(String),
    /// The metric, and what it lacks.
    #[error("'{0}' cannot be measured here: {1}")]
    Unusable(String, String),
}

/// A metric on one kind of core, tied to events.
#[derive(Clone, Debug)]
pub struct PlannedMetric {
    /// What it is.
    pub metric: Metric,
    /// Its core PMU, where there are several and it reads one.
    pub pmu: Option<String>,
    /// Its value, before [`Metric::scale`].
    pub value: Formula,
    /// Not zero when the value deserves attention.
    pub threshold: Option<Formula>,
    /// For each input of the formulas, the [`EventSpec::origin`] of the events whose sum it is.
    pub inputs: Vec<usize>,
}

/// What to plan for.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanOptions {
    /// CPUs are counted, not tasks.
    pub system_wide: bool,
    /// Every thread of each counted core is counted.
    pub core_wide: bool,
    /// Leaves each event on its own, where a metric's events would form a weak group.
    pub no_group: bool,
    /// Gives each metric its own events.
    pub no_merge: bool,
    /// Adds no events that only a threshold needs.
    pub no_threshold: bool,
    /// Computes each metric once for all kinds of cores.
    pub merge_cores: bool,
}

/// A metric's formulas on one core PMU, and the events that they read.
struct Bound {
    value: Formula,
    threshold: Option<Formula>,
    inputs: Vec<String>,
    /// What each input is, on this PMU.
    events: Vec<EventSpec>,
}

impl Catalog {
    /// The metrics that this machine has events for.
    pub fn metrics(&self) -> Vec<&Metric> {
        let all = &self.tables().metrics;
        let options = PlanOptions { no_threshold: true, ..PlanOptions::default() };
        let mut usable: Vec<&Metric> = Vec::new();
        for metric in all {
            let binds = |core: &&crate::Pmu| self.bind(metric, &core.name, all, options).is_ok();
            if !usable.iter().any(|known| known.name == metric.name && known.pmu == metric.pmu)
                && self.core_pmus().iter().any(binds)
            {
                usable.push(metric);
            }
        }
        usable
    }

    fn bind(&self, metric: &Metric, core: &str, all: &[Metric], options: PlanOptions) -> Result<Bound, String> {
        let applies = |metric: &&Metric| {
            metric.pmu.as_ref().is_none_or(|pmu| pmu == core)
                && metric.processors.as_ref().is_none_or(|pattern| is_for(pattern, self.processor_key()))
        };
        if !applies(&metric) {
            return Err("it is for another processor".to_owned());
        }
        let known: Vec<&Metric> = std::iter::once(metric).chain(all.iter().filter(applies)).collect();
        let fact = |fact| self.fact(fact, options.system_wide, options.core_wide);
        let mut binder = Binder::new(self, &known, &fact);
        let value = binder.formula(&metric.expression)?;
        let needed = binder.inputs.len();
        let threshold = metric.threshold.as_ref().and_then(|text| binder.formula(text).ok());
        let mut inputs = binder.inputs;
        let mut events = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            match self.on_core(input, core) {
                Ok(event) if index < needed || !options.no_threshold => events.push(event),
                Err(cause) if index < needed => return Err(cause),
                _ => break,
            }
        }
        inputs.truncate(events.len());
        Ok(Bound { value, threshold, inputs, events })
    }

    /// The event `text`, as the cores of the PMU `core` have it.
    fn on_core(&self, text: &str, core: &str) -> Result<EventSpec, String> {
        let groups = self.parse_as_written(text).map_err(|error| error.message)?;
        let mut events = groups.into_iter().flat_map(|group| group.events);
        events.find(|event| event.class != PmuClass::Core || event.pmu == core).ok_or(format!("{core} has no {text}"))
    }
}

/// The origin of `duration_time`, which needs no event.
pub const DURATION: usize = usize::MAX;
