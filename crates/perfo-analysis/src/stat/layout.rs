//! Which counters are summed into which cell, and the sums.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use perfo_data::{CounterValue, Place};
use perfo_events::{EventSpec, PmuClass};

use super::{Aggregation, Bucket, Machine};

/// When an event gets a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prominence {
    /// Always.
    #[default]
    Always,
    /// If this machine has it.
    IfSupported,
    /// Never: only its metrics are shown, under this heading.
    Under(&'static str),
}

/// An event that was opened, or that should have been.
#[derive(Clone, Debug, Default)]
pub struct Counted {
    /// What it is.
    pub spec: EventSpec,
    /// The control group that it is confined to.
    pub cgroup: Option<String>,
    /// Where each of its counters is. An event that this machine lacks has none.
    pub places: Vec<Place>,
    /// When it gets a row.
    pub prominence: Prominence,
    /// It happens in the kernel, which the user may not watch, so a zero says nothing.
    pub blind: bool,
}

/// How to sum.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By what.
    pub aggregation: Aggregation,
    /// Leaves multiplexed counts as they were read.
    pub unscaled: bool,
    /// Sums an event over all kinds of cores.
    pub merge_cores: bool,
    /// Shows the sum of a `percore` event at each of the core's CPUs.
    pub per_core_at_each_cpu: bool,
}

/// The events that share their rows.
#[derive(Clone, Debug)]
pub(super) struct Series {
    pub(super) name: String,
    /// The first of them.
    pub(super) event: usize,
    pub(super) supported: bool,
}

/// One series in one bucket.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) series: usize,
    pub(super) bucket: Bucket,
    /// Each an event and one of its counters.
    pub(super) sources: Vec<(usize, usize)>,
}

/// The sum in a slot.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cell {
    /// The estimate of what happened.
    pub(super) count: f64,
    /// The count as if the event had been running all the time, so that it can be set against any other.
    pub(super) extrapolated: f64,
    pub(super) enabled: f64,
    pub(super) running: f64,
    /// Over several runs, the standard error as a share of the mean.
    pub(super) spread: Option<f64>,
}

/// The counts of one stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub(super) cells: Vec<Cell>,
    pub(super) seconds: f64,
}

/// The cells of one measurement.
#[derive(Debug)]
pub struct Layout {
    pub(super) events: Vec<Counted>,
    pub(super) options: Options,
    pub(super) series: Vec<Series>,
    /// By series, then by bucket.
    pub(super) slots: Vec<Slot>,
    /// For each event, its counterparts on the other kinds of cores.
    counterparts: Vec<Vec<usize>>,
}

impl Layout {
    /// Arranges `events`, whose places are on `machine`.
    pub fn new(events: Vec<Counted>, machine: &Machine, options: Options) -> Self {
        let (mut series, mut by_key) = (Vec::<Series>::new(), HashMap::new());
        let mut slots: BTreeMap<(usize, Bucket), Vec<(usize, usize)>> = BTreeMap::new();
        let mut namesakes: HashMap<(usize, &str), usize> = HashMap::new();
        for Counted { spec, .. } in events.iter().filter(|event| event.spec.class == PmuClass::Uncore) {
            *namesakes.entry((spec.origin, &spec.name)).or_default() += 1;
        }
        for (index, event) in events.iter().enumerate() {
            let has_namesakes = namesakes.get(&(event.spec.origin, &event.spec.name)).is_some_and(|&count| count > 1);
            let (name, pmu) = row_name(&event.spec, has_namesakes, options);
            let own = *by_key.entry((event.spec.origin, name.clone(), pmu, &event.cgroup)).or_insert(series.len());
            if own == series.len() {
                series.push(Series { name, event: index, supported: false });
            }
            series[own].supported |= !event.places.is_empty();
            for (bucket, counter) in buckets(event, machine, options) {
                slots.entry((own, bucket)).or_default().push((index, counter));
            }
        }
        // An event that has no counter says so wherever others have one.
        let mut everywhere: HashSet<Bucket> = slots.keys().map(|(_, bucket)| bucket.clone()).collect();
        everywhere.extend(everywhere.is_empty().then_some(Bucket::Whole));
        for index in (0..series.len()).filter(|&index| !series[index].supported) {
            slots.extend(everywhere.iter().map(|bucket| ((index, bucket.clone()), Vec::new())));
        }
        let slots = slots.into_iter().map(|((series, bucket), sources)| Slot { series, bucket, sources }).collect();
        let counterparts = events.iter().map(|event| counterparts(event, &events)).collect();
        Self { events, options, series, slots, counterparts }
    }

    /// What was counted between the totals `before` (empty for the start) and `after`, in `duration`.
    pub fn tally(&self, before: &[Vec<CounterValue>], after: &[Vec<CounterValue>], duration: Duration) -> Tally {
        let change = |event: usize, counter: usize| {
            let at = |totals: &[Vec<CounterValue>]| {
                totals.get(event).and_then(|values| values.get(counter)).copied().unwrap_or_default()
            };
            let (before, after, spec) = (at(before), at(after), &self.events[event].spec);
            let is_level = spec.measure.snapshot || spec.tool().is_some_and(|tool| !tool.is_time());
            let value = if is_level { after.value } else { after.value.saturating_sub(before.value) };
            [value, after.enabled.saturating_sub(before.enabled), after.running.saturating_sub(before.running)]
                .map(|n| n as f64)
        };
        let sum = |slot: &Slot| {
            let mut cell = Cell::default();
            for &(event, counter) in &slot.sources {
                let ([value, enabled, running], spec) = (change(event, counter), &self.events[event].spec);
                // Only hardware is shared in turns. A task that is on another kind of core does not miss anything here.
                let scaled = running > 0.0
                    && !self.options.unscaled
                    && spec.class != PmuClass::Software
                    && !spec.measure.snapshot;
                let elsewhere: f64 = self.counterparts[event].iter().map(|&other| change(other, counter)[2]).sum();
                let estimate =
                    |seen: f64| if scaled && seen < enabled { (value * enabled / seen).round() } else { value };
                cell.count += estimate(running + elsewhere);
                cell.extrapolated +=
                    if self.options.merge_cores { estimate(running + elsewhere) } else { estimate(running) };
                cell.enabled += if self.options.merge_cores && running + elsewhere > 0.0 {
                    enabled * running / (running + elsewhere)
                } else {
                    enabled
                };
                cell.running += running;
            }
            cell
        };
        Tally { cells: self.slots.iter().map(sum).collect(), seconds: duration.as_secs_f64() }
    }
}

/// The name of the event's rows, and its PMU if that keeps it apart from others of the same name.
fn row_name(spec: &EventSpec, has_namesakes: bool, options: Options) -> (String, Option<&str>) {
    // `cpu_core/cycles/u` and `imc/cas/` have a PMU and a rest; `cas:u` has a name and modifiers.
    let qualified = spec.name.split_once('/').filter(|_| spec.terms.name.is_none());
    match (spec.class, qualified) {
        (PmuClass::Core, Some((pmu, rest))) if options.merge_cores && pmu == spec.pmu => {
            (rest.trim_end_matches('/').replace('/', ":"), None)
        }
        (PmuClass::Core, _) if !options.merge_cores => (spec.name.clone(), Some(&spec.pmu)),
        (PmuClass::Uncore, _) if has_namesakes && options.aggregation == Aggregation::Cpu => {
            let (name, modifiers) = spec.name.split_once(':').unwrap_or((&spec.name, ""));
            let rest = qualified.map_or_else(|| format!("{name}/{modifiers}"), |(_, rest)| rest.to_owned());
            (format!("{}/{rest}", spec.pmu), None)
        }
        _ => (spec.name.clone(), None),
    }
}

/// The buckets that each counter of `event` goes to.
fn buckets(event: &Counted, machine: &Machine, options: Options) -> Vec<(Bucket, usize)> {
    let mut dies = HashSet::new();
    let is_first_in_die = |(_, place): &(usize, &Place)| {
        !event.spec.measure.per_package || dies.insert((machine.bucket(Aggregation::Die, **place), place.thread))
    };
    let counters = event.places.iter().enumerate().filter(is_first_in_die);
    let by = |aggregation, place: &Place| machine.bucket(aggregation, *place);
    if !(event.spec.terms.per_core && options.aggregation == Aggregation::Cpu) {
        return counters.map(|(counter, place)| (by(options.aggregation, place), counter)).collect();
    }
    let cores: Vec<(Bucket, usize)> =
        counters.map(|(counter, place)| (by(Aggregation::Core, place), counter)).collect();
    if !options.per_core_at_each_cpu {
        return cores;
    }
    let at_cpu = |place: &Place| {
        let (cpu, core) = (by(Aggregation::Cpu, place), by(Aggregation::Core, place));
        cores.iter().filter(move |(own, _)| *own == core).map(move |(_, counter)| (cpu.clone(), *counter))
    };
    event.places.iter().flat_map(at_cpu).collect()
}

/// For an event that follows tasks, one like it on each other core PMU.
fn counterparts(event: &Counted, events: &[Counted]) -> Vec<usize> {
    let spec = &event.spec;
    if spec.class != PmuClass::Core || event.places.iter().any(|place| place.cpu.is_some()) {
        return Vec::new();
    }
    let mut pmus = HashSet::from([&spec.pmu]);
    let mut found = Vec::new();
    for (index, other) in events.iter().enumerate() {
        let alike = other.spec.origin == spec.origin || (spec.generic.is_some() && other.spec.generic == spec.generic);
        if alike && other.places == event.places && pmus.insert(&other.spec.pmu) {
            found.push(index);
        }
    }
    found
}
