//! What a recording must say besides what the kernel writes: its machine, its events, and what was there before.

mod kernel;
mod machine;
mod tasks;

pub(crate) use kernel::kernel;
pub use machine::describe_machine;
use perfo_data::features::{ClockReference, Group};
use perfo_data::{Attr, AttrFlags, Event, Features, SampleType};
use perfo_kernel::clock;
use perfo_kernel::tracefs::Tracefs;
pub use tasks::Synthesis;
pub(crate) use tasks::TaskDescriber;

use crate::sampling::Planned;
use crate::{Error, EventSet};

/// The features of a recording of `events`, which are the first of `set` and of `planned`.
pub(crate) fn features(events: &[Event], set: &EventSet, planned: &[Planned]) -> Result<Features, Error> {
    let mut features = describe_machine();
    features.event_descs = events.to_vec();
    features.branch_stack = events.iter().any(|event| event.attr.sample_type.contains(SampleType::BRANCH_STACK));
    for members in set.events.chunk_by(|a, b| a.leader == b.leader).filter(|members| members.len() > 1) {
        let leader = members[0].leader;
        // The file can describe only members that follow their leader, which those of a split group need not.
        if !std::ptr::eq(&members[0], &set.events[leader]) {
            continue;
        }
        let name = planned[leader].group_name.clone().unwrap_or_else(|| "{anon_group}".into());
        features.groups.push(Group { name, leader: leader as u32, members: members.len() as u32 });
    }

    let specs = set.events.iter().take(events.len()).map(|event| &event.request.spec);
    let tracepoints: Vec<_> = (specs.filter(|spec| spec.attr.kind == Attr::TRACEPOINT))
        .map(|spec| (spec.attr.config, spec.tracepoint.as_deref().unwrap_or(&spec.name)))
        .collect();
    if !tracepoints.is_empty() {
        features.tracing_data = Some(Tracefs::find()?.tracing_data(tracepoints)?.to_bytes());
    }

    if let Some(attr) = events.iter().map(|event| &event.attr).find(|attr| attr.flags.contains(AttrFlags::USE_CLOCKID))
    {
        let nanoseconds = |time: Option<std::time::Duration>| time.unwrap_or_default().as_nanos() as u64;
        let (wall_clock, now) = (nanoseconds(clock::now(clock::REALTIME)), nanoseconds(clock::now(attr.clockid)));
        features.clock_resolution = Some(nanoseconds(clock::resolution(attr.clockid)));
        features.clock_reference = Some(ClockReference { version: 1, clockid: attr.clockid, wall_clock, clock: now });
    }
    Ok(features)
}

/// The id, the number among its event's, the processor and the thread of each counter, with -1 for "any".
pub(crate) fn counter_places(events: &[Event], set: &EventSet) -> Vec<[u64; 4]> {
    let any = |number: Option<u32>| number.map_or(u64::MAX, u64::from);
    let counters =
        events.iter().zip(&set.events).flat_map(|(event, open)| (0..).zip(event.ids.iter().zip(&open.counters)));
    counters
        .map(|(number, (&id, counter))| [id, number, any(counter.cpu), any(counter.task.map(|task| task.tid))])
        .collect()
}
