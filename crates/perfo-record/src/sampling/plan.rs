//! Decides which events a recording needs, and makes them agree with each other.

use std::collections::BTreeSet;

use perfo_data::{Attr, AttrFlags as F, ReadFormat, SampleType as S};

use super::attributes::{Planner, call_graph_of, is_hardware, rate_of};
use super::{CallGraph, FieldFilter, InterruptBudget, Rate, RingBudget, RingSize, SelectedEvent};
use crate::{Error, Notice, Request, Settings, Start, Target};

/// The records without which addresses and thread ids mean nothing.
const SIDE_BAND: F = F::MMAP.union(F::MMAP2).union(F::COMM).union(F::COMM_EXEC).union(F::TASK).union(F::KSYMBOL);

/// Why an event is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is part of the recording.
    #[default]
    Recorded,
    /// Its hits only say that it is time for a new file.
    Trigger,
    /// It reports context switches, for the lengths of waits.
    Switches,
    /// It samples each thread that leaves a processor, for the stacks of waits.
    Departures,
}

/// An event to open, and what the recorder does with its samples.
#[derive(Clone, Debug, Default)]
pub(crate) struct Planned {
    pub(crate) request: Request,
    /// Describes its samples once the recorder is done with them.
    pub(crate) stored: Attr,
    pub(crate) purpose: Purpose,
    /// It is not among the recording's events. These come last.
    pub(crate) is_hidden: bool,
    pub(crate) group_name: Option<String>,
    /// Its stack copies become callchains, and these registers stay.
    pub(crate) unwinds: Option<u64>,
    /// The recorder keeps only its latest samples, since a ring of stack copies would hold too few.
    pub(crate) windowed: bool,
    pub(crate) filter: Option<FieldFilter>,
}

impl Planned {
    pub(super) fn attr(&mut self) -> &mut Attr {
        &mut self.request.spec.attr
    }

    /// Takes on what the kernel made of the request.
    pub(crate) fn opened_as(&mut self, request: &Request) {
        // Readers tell the kinds of core apart by the config, even if the kernel could not.
        self.stored = Attr { config: self.request.spec.attr.config, ..request.spec.attr.clone() };
        self.request = request.clone();
        let attr = &mut self.stored;
        if self.unwinds.is_none() && attr.sample_stack_user > 0 {
            attr.flags |= F::EXCLUDE_CALLCHAIN_USER;
        }
        if let Some(registers) = self.unwinds {
            attr.sample_type -= S::STACK_USER;
            attr.sample_type.set(S::REGS_USER, registers != 0);
            attr.flags -= F::WATERMARK | if self.purpose == Purpose::Switches { F::CONTEXT_SWITCH } else { F::empty() };
            (attr.sample_regs_user, attr.sample_stack_user, attr.wakeup) = (registers, 0, 0);
        }
    }
}

/// The groups to open for `events`, and the size of their rings.
pub(crate) fn plan(
    events: &[Vec<SelectedEvent>],
    settings: &Settings,
    target: &Target,
    rings: RingBudget,
    notices: &mut Vec<Notice>,
) -> Result<(Vec<Vec<Planned>>, RingSize), Error> {
    let sampling = &settings.sampling;
    let (mut copies, mut bursty) = (sampling.waiting.is_some(), false);
    // The same event on another kind of core never shares an interrupt with it.
    let mut hardware_copiers = BTreeSet::new();
    for SelectedEvent { spec, .. } in events.iter().flatten() {
        if call_graph_of(spec, sampling)?.is_some_and(CallGraph::copies_stack) {
            copies = true;
            hardware_copiers.extend(is_hardware(&spec.attr).then_some(spec.origin));
        }
        bursty |= !matches!(rate_of(spec, sampling), None | Some(Rate::Frequency(_))) && !spec.attr.is_clock();
    }
    let page = perfo_kernel::ring::page_size();
    let ring = settings.ring_bytes.map_or_else(|| RingSize::fit(copies, bursty, rings, page), RingSize);
    let waits_for_exec = if target.is_workload() { Start::AtExec } else { Start::WhenEnabled };
    let start = if settings.delay.starts_disabled() { Start::WhenEnabled } else { waits_for_exec };
    let budget = (!hardware_copiers.is_empty()).then(InterruptBudget::of_machine).flatten();
    let hardware_copy = budget.map_or(u32::MAX, |budget| budget.largest_copy(hardware_copiers.len()));
    let mut planner = Planner { sampling, target, ring, hardware_copy, start, notices };

    let mut groups = events.iter().map(|group| planner.group(group)).collect::<Result<Vec<_>, _>>()?;
    // Side-band records must flow whenever tasks run, whatever becomes of the events that the user chose.
    let first_can_track = target.is_workload()
        && settings.control.is_none()
        && groups.first().and_then(|group| group.first()).is_some_and(|Planned { request, .. }| {
            let (spec, terms) = (&request.spec, &request.spec.terms);
            let is_limited = spec.cpus.is_some() || terms.inherit.is_some() || terms.max_events.is_some();
            start == Start::AtExec && !is_limited && !spec.attr.flags.contains(F::WRITE_BACKWARD)
        });
    let tracker = if first_can_track { 0 } else { groups.len() };
    if !first_can_track {
        groups.push(vec![planner.tracker()]);
    }
    let dumps =
        groups.iter().flatten().any(|event| event.unwinds.is_none() && event.request.spec.attr.sample_stack_user > 0);
    groups[tracker][0].attr().flags |= SIDE_BAND | sampling.side_band | if dumps { F::MMAP_DATA } else { F::empty() };

    if let Some(waiting) = sampling.waiting {
        for mut event in planner.for_waits(waiting)? {
            event.request.cgroup = groups[0][0].request.cgroup.clone();
            groups.push(vec![event]);
        }
    }
    for spec in &settings.triggers {
        let mut trigger =
            Planned { purpose: Purpose::Trigger, is_hidden: true, ..planner.plain(spec.clone(), waits_for_exec) };
        (trigger.attr().sample_period, trigger.attr().wakeup) = (1, 1);
        groups.push(vec![trigger]);
    }
    let mut all: Vec<&mut Planned> = groups.iter_mut().flatten().collect();
    let threads = if target.attaches() { target.tasks()?.len() } else { 1 };
    let watermark = ring.watermark(threads * all.len());
    harmonize(&mut all, watermark, sampling.unbuffered);
    for (planned, selection) in all.into_iter().zip(events.iter().flatten()) {
        add_filters(planned, selection)?;
    }
    Ok((groups, ring))
}

/// Settles what events that share rings and a file must agree on.
fn harmonize(events: &mut [&mut Planned], watermark: u32, unbuffered: bool) {
    let types: Vec<S> = events.iter_mut().map(|event| event.attr().sample_type).collect();
    let copies = types.iter().any(|fields| fields.contains(S::STACK_USER));
    let all_alike = types.windows(2).all(|pair| pair[0] == pair[1]) && !copies;
    let id = match types.len() {
        1 => S::empty(),
        _ if all_alike => S::ID,
        _ => S::IDENTIFIER,
    };
    let reads = events.iter_mut().fold(ReadFormat::empty(), |all, event| all | event.attr().read_format);
    for attr in events.iter_mut().map(|event| event.attr()) {
        attr.sample_type |= id;
        // Readers insist on one format for all events once a sample holds counts.
        attr.read_format = reads;
        if copies {
            attr.sample_type |= S::TIME;
        }
        if unbuffered {
            attr.wakeup = 1;
        } else if copies && attr.wakeup == 0 {
            attr.flags |= F::WATERMARK;
            attr.wakeup = watermark;
        }
    }
}

fn add_filters(planned: &mut Planned, selection: &SelectedEvent) -> Result<(), Error> {
    planned.request.filter = selection.tracepoint_filter();
    if planned.request.filter.is_none() && !selection.filters.is_empty() {
        planned.filter = Some(FieldFilter::parse(&selection.filters.join(","), planned.attr())?);
    }
    Ok(())
}
