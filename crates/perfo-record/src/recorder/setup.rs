//! From settings to open events and mapped rings, with the second choices that a machine may force.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use perfo_data::{Attr, AttrFlags, Event, Layout};
use perfo_events::{Catalog, EventSpec, PmuClass};
use perfo_kernel::limits;
use perfo_kernel::sysfs::Sysfs;

use crate::drain::{Drain, Urgency};
use crate::error::During;
use crate::sampling::{InterruptBudget, Planned, RingBudget, plan};
use crate::{
    Error, EventSet, Lane, Notice, OnUnsupported, Refusal, Request, Sampling, SelectedEvent, Settings, Target,
};

/// Below this, a ring is not worth having.
const SMALLEST_RING: usize = 64 << 10;

/// Events that are open and have rings.
pub(super) struct Opened {
    /// Before `set`, so that its threads stop before the events close.
    pub(super) drain: Drain,
    pub(super) set: EventSet,
    /// One for each event of `set`.
    pub(super) planned: Vec<Planned>,
    /// Likewise, with ids, as the kernel writes them.
    pub(super) events: Vec<Event>,
    pub(super) layout: Arc<Layout>,
    pub(super) ring_bytes: usize,
    /// The rings could not simply be made larger.
    pub(super) is_limited: bool,
}

pub(super) fn open(settings: &Settings, target: &Target, notices: &mut Vec<Notice>) -> Result<Opened, Error> {
    let online = Sysfs::from_env().online_cpus();
    let lanes = if settings.lanes.is_empty() { Lane::usual(&online) } else { settings.lanes.clone() };
    let count = if target.split_by_cpu { online.len() } else { target.tasks()?.len() };
    let mut rings = RingBudget { count, allowance: limits::ring_allowance(online.len()) };
    let mut events =
        if settings.events.is_empty() { default_events(&settings.sampling, notices)? } else { settings.events.clone() };
    loop {
        let mut said = Vec::new();
        match attempt(&events, settings, target, rings, &lanes, &mut said) {
            Ok(opened) => {
                notices.append(&mut said);
                return Ok(opened);
            }
            Err(Error::Refused { cause, .. })
                if (matches!(cause, Refusal::Absent) || (settings.events.is_empty() && cause.is_unsupported()))
                    && replace_cycles(&mut events) =>
            {
                notices.push(Notice::NoHardwareCounters);
            }
            // The user's other recordings take from the same allowance.
            Err(Error::Ring { size, cause })
                if matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory)
                    && settings.ring_bytes.is_none()
                    && size > SMALLEST_RING =>
            {
                rings.allowance = Some((size * count) as u64);
            }
            Err(error) => return Err(error),
        }
    }
}

fn default_events(sampling: &Sampling, notices: &mut Vec<Notice>) -> Result<Vec<Vec<SelectedEvent>>, Error> {
    let catalog = Catalog::new();
    let budget = (sampling.copies_stacks() && catalog.has_core_pmu()).then(InterruptBudget::of_machine).flatten();
    let event = match budget.and_then(InterruptBudget::exhausted_limit) {
        Some(limit) => {
            notices.push(Notice::SlowInterrupts(limit));
            "cpu-clock"
        }
        // A precise address is older than the copy of the stack.
        None if sampling.copies_stacks() => "cycles",
        None => "cycles:P",
    };
    let groups = catalog.parse(event).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(groups.into_iter().map(SelectedEvent::of_group).collect())
}

/// Puts the CPU clock in the place of every cycle counter, and says whether there was one.
fn replace_cycles(events: &mut Vec<Vec<SelectedEvent>>) -> bool {
    // The upper half of a generic event's config names its PMU.
    let is_cycles = |spec: &EventSpec| spec.attr.kind == Attr::HARDWARE && spec.attr.config as u32 == 0;
    // One clock does for every kind of core.
    let mut origins = HashSet::new();
    for group in events.iter_mut() {
        group.retain(|SelectedEvent { spec, .. }| !is_cycles(spec) || origins.insert(spec.origin));
    }
    events.retain(|group| !group.is_empty());
    for spec in events.iter_mut().flatten().map(|selection| &mut selection.spec).filter(|spec| is_cycles(spec)) {
        let levels = [(spec.modifiers.user, "u"), (spec.modifiers.kernel, "k"), (spec.modifiers.hypervisor, "h")];
        let levels: String = levels.iter().filter(|(chosen, _)| *chosen).map(|(_, letter)| *letter).collect();
        let name = if levels.is_empty() { "cpu-clock".into() } else { format!("cpu-clock:{levels}") };
        spec.name = spec.terms.name.clone().unwrap_or(name);
        spec.attr = Attr { kind: Attr::SOFTWARE, config: 0, precise_ip: 0, ..spec.attr.clone() };
        spec.class = PmuClass::Software;
        spec.cpus = None;
        spec.modifiers.most_precise = false;
    }
    !origins.is_empty()
}

fn attempt(
    events: &[Vec<SelectedEvent>],
    settings: &Settings,
    target: &Target,
    rings: RingBudget,
    lanes: &[Lane],
    notices: &mut Vec<Notice>,
) -> Result<Opened, Error> {
    let (groups, ring) = plan(events, settings, target, rings, notices)?;
    let requests: Vec<Vec<Request>> =
        groups.iter().map(|group| group.iter().map(|event| event.request.clone()).collect()).collect();
    let set = EventSet::open(&requests, target, OnUnsupported::Fail)?;
    let mut planned: Vec<Planned> = groups.into_iter().flatten().collect();
    let mut events = Vec::new();
    for (planned, open) in planned.iter_mut().zip(&set.events) {
        let (name, attr) = (open.request.spec.name.clone(), open.request.spec.attr.clone());
        if (planned.request.spec.attr.flags - attr.flags).contains(AttrFlags::INHERIT) {
            notices.push(Notice::ChildrenNotFollowed { event: name.clone() });
        }
        planned.opened_as(&open.request);
        let ids = open.counters.iter().map(|counter| counter.fd.id()).collect::<io::Result<_>>();
        events.push(Event { attr, ids: ids.during("identify an event")?, name });
    }
    let layout = Arc::new(Layout::new(&events));
    let unbuffered = settings.sampling.unbuffered || !settings.triggers.is_empty();
    let urgency =
        Urgency { unbuffered, real_time: settings.real_time.is_some(), is_system_wide: target.is_system_wide() };
    let drain = Drain::start(&set, &layout, ring.0, lanes, urgency)?;
    let is_limited = rings.allowance.is_some_and(|allowance| allowance < (4 * ring.0 * rings.count) as u64);
    Ok(Opened { drain, set, planned, events, layout, ring_bytes: ring.0, is_limited })
}
