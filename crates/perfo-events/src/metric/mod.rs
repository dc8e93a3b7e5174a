//! Metrics: formulas that are tied to the events of this machine.

mod expression;
mod formula;
mod plan;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use expression::Expression;
use formula::Binder;
pub use formula::{Formula, Input};
pub use plan::Plan;

use crate::{Catalog, EventSpec, Group, Metric, PmuClass};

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

/// What has been parsed so far. Hundreds of metrics refer to the same few events and to each other.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    expressions: RefCell<HashMap<String, Rc<Expression>>>,
    events: RefCell<HashMap<String, Result<Vec<Group>, String>>>,
}

impl Memo {
    fn expression(&self, text: &str) -> Result<Rc<Expression>, String> {
        if let Some(known) = self.expressions.borrow().get(text) {
            return Ok(Rc::clone(known));
        }
        let parsed = Rc::new(Expression::parse(text)?);
        self.expressions.borrow_mut().insert(text.to_owned(), Rc::clone(&parsed));
        Ok(parsed)
    }
}

impl Catalog {
    /// The metrics that this machine has events for.
    pub fn metrics(&self) -> Vec<&Metric> {
        let all = &self.tables().metrics;
        let options = PlanOptions { no_threshold: true, ..PlanOptions::default() };
        let mut usable: Vec<&Metric> = Vec::new();
        for metric in all {
            let binds =
                |core: &&crate::Pmu| metric.is_for(&core.name) && self.bind(metric, &core.name, all, options).is_ok();
            if !usable.iter().any(|known| known.name == metric.name && known.pmu == metric.pmu)
                && self.core_pmus().iter().any(binds)
            {
                usable.push(metric);
            }
        }
        usable
    }

    fn bind(&self, metric: &Metric, core: &str, all: &[Metric], options: PlanOptions) -> Result<Bound, String> {
        let known: Vec<&Metric> = all.iter().filter(|other| other.is_for(core)).collect();
        let fact = |fact| self.fact(fact, options.system_wide, options.core_wide);
        let mut binder = Binder::new(self, &known, &fact);
        let value = binder.metric(metric)?;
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
        let mut known = self.metric_memo().events.borrow_mut();
        let groups =
            known.entry(text.to_owned()).or_insert_with(|| self.parse_as_written(text).map_err(|error| error.message));
        let mut events = groups.as_ref()?.iter().flat_map(|group| &group.events);
        events
            .find(|event| event.class != PmuClass::Core || event.pmu == core)
            .cloned()
            .ok_or_else(|| format!("{core} has no {text}"))
    }
}

/// The origin of `duration_time`, which needs no event.
pub const DURATION: usize = usize::MAX;
