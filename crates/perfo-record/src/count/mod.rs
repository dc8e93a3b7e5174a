//! Counting: open events, switched on and off together, and read as a whole.

mod log;
mod run;
mod smi;
mod stopwatch;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

pub use log::CountLog;
use perfo_data::{AttrFlags, CounterValue, Place, ReadFormat, SampleType};
use perfo_events::{EventSpec, Tool};
use perfo_kernel::workload::Exit;
pub use run::{Counted, Progress, Schedule};
pub use smi::FreezeOnSmi;
use stopwatch::Stopwatch;

use crate::error::During;
use crate::{Counter, Error, EventSet, OnUnsupported, OpenEvent, Request, Target};

/// The totals of every counter at one moment.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// By event, then as in [`Counting::places`].
    pub values: Vec<Vec<CounterValue>>,
    /// For how long counting has been on.
    pub duration: Duration,
}

/// Events that count.
#[derive(Debug)]
pub struct Counting {
    /// The events, and the target's threads and processors.
    pub set: EventSet,
    /// By event, where each of its counters is. Empty for an event that was refused.
    pub places: Vec<Vec<Place>>,
    stopwatch: Stopwatch,
    /// The values of tool events that never change.
    facts: Vec<Option<u64>>,
    latest: Totals,
}

impl Counting {
    /// Gives `spec` the attribute of a counter.
    pub fn prepare(spec: &mut EventSpec, grouped: bool, inherit: bool) {
        spec.attr.sample_type = SampleType::IDENTIFIER;
        spec.attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        spec.attr.read_format.set(ReadFormat::ID | ReadFormat::GROUP, grouped);
        spec.attr.flags.set(AttrFlags::INHERIT, spec.terms.inherit.unwrap_or(inherit));
    }

    /// Opens `groups`, skipping the events that this machine lacks. `fact` answers the tool events that are not times.
    pub fn open(groups: &[Vec<Request>], target: &Target, fact: impl Fn(Tool) -> Option<f64>) -> Result<Self, Error> {
        let set = EventSet::open(groups, target, OnUnsupported::Skip)?;
        let tools = || set.events.iter().map(|event| event.request.spec.tool());
        let stopwatch =
            Stopwatch::new(&set, target, tools().any(|tool| matches!(tool, Some(Tool::UserTime | Tool::SystemTime))));
        let facts: Vec<Option<u64>> = tools().map(|tool| Some(fact(tool?)? as u64)).collect();
        let places = |(event, fact): (&OpenEvent, &Option<u64>)| match event.request.spec.tool() {
            None => BTreeSet::from_iter(event.counters.iter().map(|it| place(&set, event, it))).into_iter().collect(),
            Some(Tool::UserTime | Tool::SystemTime) => stopwatch.places.clone(),
            Some(tool) => {
                stopwatch.places.iter().copied().take(usize::from(tool.is_time() || fact.is_some())).collect()
            }
        };
        let places: Vec<Vec<Place>> = set.events.iter().zip(&facts).map(places).collect();
        let values = places.iter().map(|places| vec![CounterValue::default(); places.len()]).collect();
        Ok(Self { set, places, stopwatch, facts, latest: Totals { values, duration: Duration::ZERO } })
    }

    /// Starts the clock for events that the workload's exec is about to start.
    fn start_clock(&mut self) {
        self.stopwatch.start();
    }

    /// Starts or stops all events, or those called `name`. Says whether there were any.
    fn set_enabled(&mut self, enabled: bool, name: Option<&str>) -> Result<bool, Error> {
        if enabled {
            self.stopwatch.start();
        }
        let found = self.set.set_enabled(enabled, name);
        if !enabled && name.is_none() {
            self.stopwatch.stop();
        }
        found
    }

    /// Takes the exact times of a workload that was counted from its start to its end.
    fn workload_ended(&mut self, exit: &Exit) {
        self.stopwatch.workload_ended(exit);
    }

    /// Reads every counter.
    fn read(&mut self) -> Result<&Totals, Error> {
        let events = &self.set.events;
        for (index, leader) in events.iter().enumerate().filter(|(index, event)| event.leader == *index) {
            // A weak group that has fallen apart leaves other events between its members.
            let members: Vec<_> = (index..).zip(&events[index..]).filter(|(_, event)| event.leader == index).collect();
            let mut read = BTreeSet::new();
            for counter in &leader.counters {
                let reading = match counter.fd.read() {
                    // A pinned event that lost its place keeps what it had.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => continue,
                    reading => reading.during(format_args!("read the event {}", leader.request.spec.name))?,
                };
                let place = place(&self.set, leader, counter);
                let is_first = read.insert(place);
                let here = members
                    .iter()
                    .filter_map(|&(member, _)| Some((member, self.places[member].binary_search(&place).ok()?)));
                for ((member, place), count) in here.zip(&reading.values) {
                    let totals = &mut self.latest.values[member][place];
                    let others = if is_first { CounterValue::default() } else { *totals };
                    // The counters of one task on several processors are all enabled for the same time, and take turns.
                    *totals = CounterValue {
                        value: others.value + count.value,
                        enabled: others.enabled.max(reading.time_enabled),
                        running: others.running + reading.time_running,
                    };
                }
            }
        }
        let (duration, times) = self.stopwatch.read();
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        for ((event, values), fact) in events.iter().zip(&mut self.latest.values).zip(&self.facts) {
            let Some(tool) = event.request.spec.tool() else { continue };
            for (totals, time) in values.iter_mut().zip(&times) {
                let value = match tool {
                    Tool::DurationTime => nanoseconds(duration),
                    Tool::UserTime => nanoseconds(time.user),
                    Tool::SystemTime => nanoseconds(time.system),
                    _ => fact.unwrap_or(0),
                };
                *totals = CounterValue { value, enabled: nanoseconds(duration), running: nanoseconds(duration) };
            }
        }
        self.latest.duration = duration;
        Ok(&self.latest)
    }
}

/// Where `counter` counts. Those that are tied to processors only for the kernel's sake share the place of their task.
fn place(set: &EventSet, event: &OpenEvent, counter: &Counter) -> Place {
    let follows_task = event.request.needs_processor && set.cpus.is_none();
    let thread = counter.task.and_then(|task| set.tasks.binary_search(&task).ok());
    Place { cpu: counter.cpu.filter(|_| !follows_task), thread: thread.map(|index| index as u32) }
}
