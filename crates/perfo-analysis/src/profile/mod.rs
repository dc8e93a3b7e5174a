//! Whole stacks with names, from which flame graphs and exports are made.

mod fold;
mod stacks;
mod steps;
mod tree;

use std::sync::Arc;

use perfo_data::{AcrossCores, Event, without_precision};
use perfo_stacks::{Detail, Pipeline};
use perfo_timeline::Moment;
pub use stacks::{Location, NamedFunction, StackId, Stacks};
use steps::WrittenSteps;
use tree::{Tree, Writer};

/// Which samples a profile holds, and how finely it tells them apart.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The samples and their stacks.
    pub pipeline: Pipeline,
    /// How frames are named. With offsets, they keep their address.
    pub detail: Detail,
    /// Each stack starts with the name of its thread.
    pub thread_roots: bool,
    /// Samples stay apart. Otherwise those of one stack, thread and event are summed.
    pub times: bool,
}

/// A thread while it had one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its process.
    pub pid: i32,
    /// Its id.
    pub tid: i32,
    /// Its name.
    pub name: Arc<str>,
}

/// One sample, or the sum of several.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When the first was taken.
    pub moment: Moment,
    /// The sum of their periods.
    pub period: u64,
    /// How many there are.
    pub count: u32,
    /// Their stack.
    pub stack: StackId,
    /// An index into [`Profile::threads`].
    pub thread: u32,
    /// An index into the recording's events.
    pub event: u32,
    /// The period was spent waiting.
    pub is_waiting: bool,
}

/// What the width of a box can mean: one event, one on every kind of core, or running and waiting time together.
#[derive(Clone, Debug)]
pub struct Measure {
    /// What users call it.
    pub name: String,
    /// Its periods are nanoseconds.
    pub is_time: bool,
    /// The events that add up to it.
    pub events: Vec<u32>,
}

impl Measure {
    /// Whether `sample` counts towards it.
    pub fn includes(&self, sample: &Sample) -> bool {
        self.events.contains(&sample.event)
    }
}

/// The samples of a recording. Everything is numbered by first use in time, and so alike at any thread count.
#[derive(Default)]
pub struct Profile {
    /// What can be measured, the most telling first. Events without samples are left out.
    pub measures: Vec<Measure>,
    /// Those of the recording's first and last sample.
    pub times: Option<std::ops::RangeInclusive<u64>>,
    /// The threads that were sampled.
    pub threads: Vec<Thread>,
    /// Their stacks.
    pub stacks: Stacks,
    /// In time order.
    pub samples: Vec<Sample>,
    /// The samples of a recording that this one is compared with.
    pub baseline: Option<Vec<Sample>>,
}

/// Two recordings cannot be compared.
#[derive(Debug, thiserror::Error)]
#[error("the recordings have no sampled event in common")]
pub struct NothingInCommon;

impl Profile {
    /// Takes in `old` as the baseline. Functions and events match by name; measures that it lacks are dropped.
    pub fn compare_with(&mut self, old: &Self) -> Result<(), NothingInCommon> {
        let mut own_event = foldhash::HashMap::default();
        self.measures.retain(|measure| {
            let mut others = old.measures.iter();
            let namesake = others.clone().find(|other| other.name == measure.name);
            let namesake = namesake
                .or_else(|| others.find(|other| without_precision(&other.name) == without_precision(&measure.name)));
            // The other machine may have had more kinds of core.
            let own = measure.events.iter().copied().cycle();
            own_event.extend(namesake.into_iter().flat_map(|other| &other.events).copied().zip(own));
            namesake.is_some()
        });
        if self.measures.is_empty() {
            return Err(NothingInCommon);
        }
        let tree = Tree::default();
        let [mut own, mut other] = [&tree; 2].map(Writer::new);
        let (samples, baseline) = rayon::join(|| own.import(self), || other.import(old));
        let in_common = |sample: Sample| Some(Sample { event: *own_event.get(&sample.event)?, ..sample });
        self.samples = samples;
        self.baseline = Some(baseline.into_iter().filter_map(in_common).collect());
        tree.settle(&WrittenSteps::new([own.steps, other.steps]), self);
        Ok(())
    }

    /// Whether there are samples that the first measure leaves out.
    pub fn has_other_measures(&self) -> bool {
        let Some((first, others)) = self.measures.split_first() else { return false };
        others.iter().flat_map(|other| &other.events).any(|event| !first.events.contains(event))
    }

    /// For each stack, the periods of the chosen ones of `samples` that end there.
    pub fn weights(&self, samples: &[Sample], is_chosen: impl Fn(&Sample) -> bool) -> Vec<u64> {
        let mut weights = vec![0_u64; self.stacks.count()];
        for sample in samples.iter().filter(|sample| is_chosen(sample)) {
            let weight = &mut weights[sample.stack.index()];
            *weight = weight.saturating_add(sample.period);
        }
        weights
    }

    fn find_measures(&mut self, events: &[Event]) {
        let mut is_sampled = vec![false; events.len()];
        self.samples.iter().for_each(|sample| is_sampled[sample.event as usize] = true);
        let sampled = (0..).zip(events).filter(|(index, _)| is_sampled[*index as usize]);
        let measures = sampled.clone().map(|(index, event)| {
            let is_time = is_waiting(event) || event.attr.is_clock();
            Measure { name: event.name.clone(), is_time, events: vec![index] }
        });
        self.measures = measures.collect();
        for AcrossCores { name, events } in AcrossCores::all(events) {
            let events: Vec<_> = events.into_iter().map(|event| event as u32).collect();
            if let Some(first) = self.measures.iter().position(|measure| events.contains(&measure.events[0])) {
                self.measures.insert(first, Measure { name, is_time: false, events });
            }
        }

        let first = |is_it: fn(&Event) -> bool| sampled.clone().find(|(_, event)| is_it(event)).map(|(index, _)| index);
        if let (Some(running), Some(waiting)) = (first(|event| event.attr.is_clock()), first(is_waiting)) {
            self.measures.insert(0, Measure { name: "elapsed".into(), is_time: true, events: vec![running, waiting] });
        }
    }
}

/// Whether its periods are nanoseconds spent waiting.
fn is_waiting(event: &Event) -> bool {
    event.name.starts_with("offcpu-time")
}
