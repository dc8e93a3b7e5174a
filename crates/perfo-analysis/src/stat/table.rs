//! The rows that a tally gives, with their metrics.

use std::collections::{BTreeMap, HashMap};

use perfo_events::{DURATION, Input, PlannedMetric, PmuClass};

use super::layout::{Cell, Slot};
use super::{Aggregation, Bucket, Counted, Layout, Prominence, Tally};

/// What is known of how often an event happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    /// This many of its unit.
    Value(f64),
    /// It never ran, or the user may not see it.
    NotCounted,
    /// This machine lacks it.
    NotSupported,
}

/// The value of a metric.
#[derive(Clone, Debug)]
pub struct Figure<'a> {
    /// Which metric.
    pub of: &'a PlannedMetric,
    /// In its unit; none if a count is missing, or it divides by zero.
    pub value: Option<f64>,
    /// Whether it is past its threshold, if it has one.
    pub alarming: Option<bool>,
}

/// One event in one bucket.
#[derive(Clone, Debug)]
pub struct Row<'a> {
    /// Where it was counted.
    pub bucket: &'a Bucket,
    /// How many counters were summed.
    pub counters: usize,
    /// The event's name.
    pub name: &'a str,
    /// Its control group.
    pub cgroup: Option<&'a str>,
    /// The count; none in a row that only heads metrics.
    pub count: Option<Count>,
    /// The count's unit.
    pub unit: &'a str,
    /// Whether the count is in a unit that has fractions.
    pub fractional: bool,
    /// Nanoseconds for which the counters ran.
    pub running: u64,
    /// That as a share of the time for which they should have.
    pub share: f64,
    /// Over several runs, the standard error as a share of the mean.
    pub spread: Option<f64>,
    /// The metrics that are shown beside it.
    pub figures: Vec<Figure<'a>>,
}

/// The result of one stretch of counting.
#[derive(Clone, Debug)]
pub struct Table<'a> {
    /// What the buckets are.
    pub aggregation: Aggregation,
    /// In the order in which to show them.
    pub rows: Vec<Row<'a>>,
}

impl Layout {
    /// The rows of `tally`, each metric beside the first event that it reads.
    pub fn table<'a>(&'a self, tally: &Tally, metrics: &'a [PlannedMetric]) -> Table<'a> {
        let mut rows: Vec<Row<'a>> =
            self.slots.iter().zip(&tally.cells).map(|(slot, cell)| self.row(slot, cell)).collect();
        if !metrics.is_empty() {
            self.add_figures(&mut rows, tally, metrics);
        }
        let (mut shown, aggregation) = (self.shown(rows), self.options.aggregation);
        if aggregation.spans_cpus() {
            shown.sort_by_key(|(_, row)| row.bucket);
        } else if aggregation == Aggregation::Thread {
            shown.sort_by_key(|(slot, _)| {
                (self.slots[*slot].series, std::cmp::Reverse(tally.cells[*slot].count as u64))
            });
        }
        Table { aggregation, rows: shown.into_iter().map(|(_, row)| row).collect() }
    }

    fn event_in(&self, slot: usize) -> &Counted {
        &self.events[self.series[self.slots[slot].series].event]
    }

    /// Works the metrics out for `rows`, of which there is one for each slot.
    fn add_figures<'a>(&self, rows: &mut [Row<'a>], tally: &Tally, metrics: &'a [PlannedMetric]) {
        // A metric sets counts of the same bucket and control group against each other.
        let mut scopes: BTreeMap<_, HashMap<usize, Vec<usize>>> = BTreeMap::new();
        for (slot, row) in rows.iter().enumerate() {
            scopes
                .entry((row.bucket, row.cgroup))
                .or_default()
                .entry(self.event_in(slot).spec.origin)
                .or_default()
                .push(slot);
        }
        for (by_origin, metric) in scopes.values().flat_map(|scope| metrics.iter().map(move |metric| (scope, metric))) {
            let slots_of = |origin: &usize| {
                let fits = |slot: &usize| {
                    let spec = &self.event_in(*slot).spec;
                    spec.class != PmuClass::Core || metric.pmu.as_ref().is_none_or(|pmu| *pmu == spec.pmu)
                };
                by_origin.get(origin).into_iter().flatten().copied().filter(fits)
            };
            let input = |index: usize| match metric.inputs.get(index)? {
                &DURATION => Some(Input { count: tally.seconds, counters: 1 }),
                origin => {
                    let value = |slot: usize| {
                        let to_seconds =
                            if self.event_in(slot).spec.tool().is_some_and(|tool| tool.is_time()) { 1e-9 } else { 1.0 };
                        matches!(rows[slot].count, Some(Count::Value(_))).then(|| Input {
                            count: tally.cells[slot].extrapolated * to_seconds,
                            counters: rows[slot].counters,
                        })
                    };
                    let add =
                        |a: Input, b: Input| Input { count: a.count + b.count, counters: a.counters + b.counters };
                    slots_of(origin).map(value).reduce(|sum, next| Some(add(sum?, next?)))?
                }
            };
            let value = metric.value.evaluate(&input).map(|value| value * metric.metric.scale);
            let alarming = metric.threshold.as_ref().and_then(|threshold| Some(threshold.evaluate(&input)? != 0.0));
            let first = metric.inputs.iter().find(|&&origin| origin != DURATION);
            let host = match first {
                Some(origin) => slots_of(origin).next(),
                None => by_origin.values().flatten().copied().min(),
            };
            // Nobody asked for the default metrics, so those that this machine cannot have go unmentioned.
            let is_absent = |slot: usize| {
                rows[slot].count == Some(Count::NotSupported) && self.event_in(slot).prominence != Prominence::Always
            };
            if let Some(host) = host.filter(|_| !metric.inputs.iter().flat_map(slots_of).any(is_absent)) {
                rows[host].figures.push(Figure { of: metric, value, alarming });
            }
        }
    }

    /// The rows that are to be seen, each with its slot. Those that only serve metrics are merged under a heading.
    fn shown<'a>(&self, rows: Vec<Row<'a>>) -> Vec<(usize, Row<'a>)> {
        let mut shown: Vec<(usize, Row<'a>)> = Vec::with_capacity(rows.len());
        let mut headings: HashMap<_, usize> = HashMap::new();
        for (slot, mut row) in rows.into_iter().enumerate() {
            match self.event_in(slot).prominence {
                Prominence::IfSupported if row.count == Some(Count::NotSupported) => continue,
                Prominence::Under(_) if row.figures.is_empty() => continue,
                Prominence::Under(name) => {
                    let first = *headings.entry((name, row.bucket, row.cgroup)).or_insert(shown.len());
                    if let Some((_, heading)) = shown.get_mut(first) {
                        heading.figures.append(&mut row.figures);
                        continue;
                    }
                    row = Row { name, count: None, unit: "", spread: row.spread.map(|_| 0.0), ..row };
                }
                _ => {}
            }
            shown.push((slot, row));
        }
        shown
    }

    fn row<'a>(&'a self, slot: &'a Slot, cell: &Cell) -> Row<'a> {
        let series = &self.series[slot.series];
        let event = &self.events[series.event];
        let count = match series.supported {
            false => Count::NotSupported,
            true if cell.count == 0.0 && (cell.running == 0.0 || event.blind) => Count::NotCounted,
            true => Count::Value(cell.count * event.spec.measure.scale),
        };
        Row {
            bucket: &slot.bucket,
            counters: slot.sources.len(),
            name: &series.name,
            cgroup: event.cgroup.as_deref(),
            count: Some(count),
            unit: &event.spec.measure.unit,
            fractional: event.spec.measure.scale.fract() != 0.0,
            running: cell.running as u64,
            share: if cell.running < cell.enabled { cell.running / cell.enabled } else { 1.0 },
            spread: cell.spread,
            figures: Vec::new(),
        }
    }
}
