//! Completes the attribute of every event that a recording needs.

use perfo_binary::Provenance;
use perfo_data::{Attr, AttrFlags as F, BranchSampleType as B, ReadFormat, SampleType as S};
use perfo_events::EventSpec;
use perfo_kernel::limits;
use perfo_tracepoint::bpf_output;
use perfo_unwind::Registers;

use super::{CallGraph, Rate, RingSize, SampleFilter, Sampling, Selection, Waiting, parse_branch_filter};
use crate::open::DUMMY;
use crate::{Error, Notice, Request, Settings, Start, Target};

/// The records without which addresses and thread ids mean nothing.
const SIDE_BAND: F = F::MMAP.union(F::MMAP2).union(F::COMM).union(F::COMM_EXEC).union(F::TASK).union(F::KSYMBOL);
const CONTEXT_SWITCHES: u64 = 3;

/// The number of the stack pointer among sampled registers. The instruction pointer comes next.
pub(crate) const STACK_POINTER: u32 = if cfg!(target_arch = "x86_64") { 7 } else { 31 };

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
    pub(crate) filter: Option<SampleFilter>,
}

impl Planned {
    fn attr(&mut self) -> &mut Attr {
        &mut self.request.spec.attr
    }

    /// Takes on what the kernel made of the request.
    pub(crate) fn opened_as(&mut self, request: &Request) {
        self.request = request.clone();
        self.stored = request.spec.attr.clone();
        let attr = &mut self.stored;
        if let Some(registers) = self.unwinds {
            attr.sample_type -= S::STACK_USER;
            attr.sample_type.set(S::REGS_USER, registers != 0);
            attr.flags -= F::WATERMARK | if self.purpose == Purpose::Switches { F::CONTEXT_SWITCH } else { F::empty() };
            (attr.sample_regs_user, attr.sample_stack_user, attr.wakeup) = (registers, 0, 0);
        }
    }
}

/// The groups to open for `events`, and the size of their `rings`, which may take `allowance` bytes.
pub(crate) fn plan(
    events: &[Vec<Selection>],
    settings: &Settings,
    target: &Target,
    (rings, allowance): (usize, Option<u64>),
    notices: &mut Vec<Notice>,
) -> Result<(Vec<Vec<Planned>>, RingSize), Error> {
    let sampling = &settings.sampling;
    let (mut copies, mut bursty) = (sampling.waiting.is_some(), false);
    for Selection { spec, .. } in events.iter().flatten() {
        copies |= call_graph_of(spec, sampling)?.is_some_and(CallGraph::copies_stack);
        bursty |= !matches!(rate_of(spec, sampling), None | Some(Rate::Frequency(_))) && !spec.attr.is_clock();
    }
    let page = perfo_kernel::ring::page_size();
    let ring = settings.ring_bytes.map_or_else(|| RingSize::fit(copies, bursty, rings, allowance, page), RingSize);
    let waits_for_exec = if target.is_workload() { Start::AtExec } else { Start::WhenEnabled };
    let start = if settings.delay.starts_disabled() { Start::WhenEnabled } else { waits_for_exec };
    let mut planner = Planner { sampling, target, ring, start, notices };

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
    harmonize(&mut all, ring, sampling.unbuffered);
    for (planned, selection) in all.into_iter().zip(events.iter().flatten()) {
        add_filters(planned, selection)?;
    }
    Ok((groups, ring))
}

/// Settles what events that share rings and a file must agree on.
fn harmonize(events: &mut [&mut Planned], ring: RingSize, unbuffered: bool) {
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
            attr.wakeup = ring.early_watermark();
        }
    }
}

fn add_filters(planned: &mut Planned, selection: &Selection) -> Result<(), Error> {
    match &selection.filters[..] {
        [] => {}
        [only] if selection.spec.attr.kind == Attr::TRACEPOINT => planned.request.filter = Some(only.clone()),
        all if selection.spec.attr.kind == Attr::TRACEPOINT => {
            planned.request.filter = Some(format!("({})", all.join(") && (")));
        }
        all => planned.filter = Some(SampleFilter::parse(&all.join(","), planned.attr())?),
    }
    Ok(())
}

fn call_graph_of(spec: &EventSpec, sampling: &Sampling) -> Result<Option<CallGraph>, Error> {
    let method = match spec.terms.call_graph.as_deref() {
        None if spec.attr.is_dummy() => None,
        None => sampling.call_graph,
        Some("no") => None,
        Some(name) => Some(name.parse()?),
    };
    match (method, spec.terms.stack_size) {
        (Some(_), _) if sampling.flags.contains(F::EXCLUDE_CALLCHAIN_USER) => {
            Ok(Some(CallGraph::FramePointers { depth: 0, deferred: false }))
        }
        (Some(method), Some(size)) => method.with_copy_size(size).map(Some),
        _ => Ok(method),
    }
}

/// None where the choice is ours, and it is a frequency.
fn rate_of(spec: &EventSpec, sampling: &Sampling) -> Option<Rate> {
    let own = spec.terms.period.map(Rate::Period).or(spec.terms.frequency.map(Rate::Frequency));
    let every_hit = [Attr::TRACEPOINT, Attr::BREAKPOINT].contains(&spec.attr.kind)
        || spec.attr.is_dummy()
        || bpf_output::is_event(&spec.attr);
    own.or(sampling.rate).or(spec.terms.suggested_period.or(every_hit.then_some(1)).map(Rate::Period))
}

struct Planner<'a> {
    sampling: &'a Sampling,
    target: &'a Target,
    ring: RingSize,
    start: Start,
    notices: &'a mut Vec<Notice>,
}

impl Planner<'_> {
    /// An event with what every event has.
    fn plain(&self, mut spec: EventSpec, start: Start) -> Planned {
        let (attr, sampling) = (&mut spec.attr, self.sampling);
        attr.sample_type = (S::IP | S::TID | S::TIME | (sampling.extra_fields & (S::CPU | S::IDENTIFIER)))
            - (sampling.omitted_fields & S::TIME);
        if self.target.is_system_wide() || self.target.cpus.is_some() {
            attr.sample_type |= S::CPU;
        }
        attr.read_format = ReadFormat::ID | ReadFormat::LOST | sampling.read_format;
        attr.flags |= F::SAMPLE_ID_ALL | F::USE_CLOCKID | (sampling.flags & F::INHERIT);
        // The kernel refuses to map the ring of an inherited event that is not tied to a processor.
        if self.target.is_system_wide() || !self.target.split_by_cpu {
            attr.flags -= F::INHERIT;
        }
        attr.clockid = sampling.clock;
        Planned { request: Request { spec, start, ..Request::default() }, ..Planned::default() }
    }

    fn tracker(&self) -> Planned {
        let flags = F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        let attr = Attr { kind: Attr::SOFTWARE, config: DUMMY, sample_period: 1, flags, ..Attr::default() };
        let start = if self.target.is_workload() { Start::AtExec } else { Start::AtOnce };
        let mut tracker = self.plain(EventSpec { name: "dummy:u".into(), attr, ..EventSpec::default() }, start);
        tracker.request.tracking = true;
        tracker
    }

    fn for_waits(&self, waiting: Waiting) -> Result<Vec<Planned>, Error> {
        let chosen = self.sampling.call_graph.filter(|method| matches!(method, CallGraph::Unwind { .. }));
        let method = chosen.unwrap_or(CallGraph::Unwind { bytes: None });
        let event = |name: &str, config, flags, purpose, is_hidden| {
            let attr = Attr { kind: Attr::SOFTWARE, config, sample_period: 1, flags, ..Attr::default() };
            let mut event = self.plain(EventSpec { name: name.into(), attr, ..EventSpec::default() }, self.start);
            event.attr().sample_type |= S::PERIOD | S::REGS_USER;
            self.add_call_graph(event.attr(), method, true)?;
            Ok::<_, Error>(Planned { purpose, is_hidden, unwinds: Some(0), ..event })
        };
        // perf's `offcpu-time` is a `bpf-output` event too. It never fires by itself.
        let flags = F::CONTEXT_SWITCH | F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        let mut events =
            vec![event("offcpu-time", bpf_output::CONFIG, flags, Purpose::Switches, waiting.is_elapsed_time)?];
        events[0].attr().sample_regs_user = 0b11 << STACK_POINTER;
        // A switch happens in the kernel, so its samples are the kernel's even if they hold nothing of it.
        if limits::may_monitor() || limits::paranoid_level().is_some_and(|level| level < 2) {
            let flags = F::EXCLUDE_CALLCHAIN_KERNEL;
            events.push(event("context-switches", CONTEXT_SWITCHES, flags, Purpose::Departures, true)?);
        }
        Ok(events)
    }

    fn group(&mut self, members: &[Selection]) -> Result<Vec<Planned>, Error> {
        let mut group = members.iter().map(|member| self.event(member)).collect::<Result<Vec<_>, _>>()?;
        if let [leader, followers @ ..] = &mut group[..]
            && leader.request.spec.modifiers.sample_read
            && !followers.is_empty()
        {
            // Only the leader samples, and its samples stand for the others too.
            leader.attr().read_format |= ReadFormat::GROUP;
            for follower in followers {
                let (attr, lead) = (follower.attr(), &leader.request.spec.attr);
                attr.flags -= F::FREQ;
                (attr.sample_period, attr.sample_type) = (0, lead.sample_type - S::BRANCH_STACK);
                (attr.sample_regs_user, attr.sample_stack_user) = (lead.sample_regs_user, lead.sample_stack_user);
                follower.unwinds = leader.unwinds;
            }
        }
        Ok(group)
    }

    fn event(&mut self, selection: &Selection) -> Result<Planned, Error> {
        let (spec, sampling) = (&selection.spec, self.sampling);
        if spec.tool().is_some() {
            return Err(Error::Invalid(format!("{} is worked out by 'stat', and cannot be sampled", spec.name)));
        }
        let mut planned = self.plain(spec.clone(), self.start);
        (planned.request.cgroup, planned.group_name) = (selection.cgroup.clone(), selection.group_name.clone());
        let levels = sampling.flags & (F::EXCLUDE_USER | F::EXCLUDE_KERNEL);
        if !levels.is_empty() {
            planned.attr().flags -= F::EXCLUDE_USER | F::EXCLUDE_KERNEL;
            planned.request.spec.modifiers.user = levels == F::EXCLUDE_KERNEL;
            planned.request.spec.modifiers.kernel = levels == F::EXCLUDE_USER;
        }

        let attr = planned.attr();
        attr.flags |= sampling.flags - F::INHERIT;
        if let Some(inherit) = spec.terms.inherit.filter(|_| self.target.split_by_cpu) {
            attr.flags.set(F::INHERIT, inherit);
        }
        attr.sample_type |= sampling.extra_fields;
        if attr.kind == Attr::TRACEPOINT || bpf_output::is_event(attr) {
            attr.sample_type |= S::RAW | S::CPU | S::TIME | S::PERIOD;
        }
        if spec.modifiers.sample_read {
            attr.sample_type |= S::READ | S::ID;
        }
        if let Some(time) = spec.terms.time {
            attr.sample_type.set(S::TIME, time);
        }
        attr.branch_sample_type = match spec.terms.branch_type.as_deref() {
            None if attr.is_dummy() => B::empty(),
            None => sampling.branches,
            Some("no") => B::empty(),
            Some(filter) => parse_branch_filter(filter)?,
        };
        (attr.sample_regs_user, attr.sample_regs_intr) = (sampling.user_registers, sampling.interrupt_registers);

        let rate = rate_of(spec, sampling);
        let method = call_graph_of(spec, sampling)?;
        if let Some(method) = method {
            self.add_call_graph(attr, method, matches!(rate, Some(Rate::Period(_))) && !attr.is_clock())?;
            attr.sample_max_stack = spec.terms.max_stack.unwrap_or(attr.sample_max_stack);
        }
        attr.sample_type.set(S::BRANCH_STACK, !attr.branch_sample_type.is_empty());
        attr.sample_type.set(S::REGS_USER, attr.sample_regs_user != 0);
        attr.sample_type.set(S::REGS_INTR, attr.sample_regs_intr != 0);
        self.set_rate(attr, rate)?;
        attr.sample_type -= sampling.omitted_fields & S::PERIOD;

        let unwinds = matches!(method, Some(CallGraph::Unwind { .. }));
        let overwrite = spec.terms.overwrite.unwrap_or(sampling.overwrite);
        attr.flags.set(F::WRITE_BACKWARD, overwrite && !unwinds);
        Ok(Planned { unwinds: unwinds.then_some(sampling.user_registers), windowed: overwrite && unwinds, ..planned })
    }

    fn add_call_graph(&self, attr: &mut Attr, method: CallGraph, bursty: bool) -> Result<(), Error> {
        attr.sample_type |= S::CALLCHAIN;
        match method {
            CallGraph::Unwind { bytes } | CallGraph::Dwarf { bytes } => {
                attr.sample_type |= S::STACK_USER;
                // The kernel's walk of frame pointers can lead the unwinder on where the copy ends.
                attr.flags.set(F::EXCLUDE_CALLCHAIN_USER, matches!(method, CallGraph::Dwarf { .. }));
                let needed = Registers::sample_mask(Provenance::live().architecture());
                if needed == 0 {
                    return Err(Error::Invalid("stacks of this architecture are not unwound: use fp".into()));
                }
                attr.sample_regs_user |= needed;
                attr.sample_stack_user = bytes.unwrap_or_else(|| self.ring.stack_copy(bursty));
                if attr.sample_stack_user as usize > self.ring.0 / 2 {
                    return Err(Error::Invalid("the rings are too small for such stack copies: raise -m".into()));
                }
            }
            CallGraph::FramePointers { depth, deferred } => {
                attr.sample_max_stack = depth;
                attr.flags.set(F::DEFER_CALLCHAIN | F::DEFER_OUTPUT, deferred);
            }
            CallGraph::Lbr if !attr.branch_sample_type.is_empty() => {
                return Err(Error::Invalid("--call-graph lbr needs the hardware that -b and -j use".into()));
            }
            CallGraph::Lbr => {
                attr.branch_sample_type = B::USER | B::CALL_STACK | B::NO_FLAGS | B::NO_CYCLES | B::HW_INDEX
            }
        }
        Ok(())
    }

    fn set_rate(&mut self, attr: &mut Attr, rate: Option<Rate>) -> Result<(), Error> {
        let wanted = match rate {
            Some(Rate::Period(period)) => {
                attr.sample_period = period;
                return Ok(());
            }
            Some(Rate::Frequency(0)) => return Err(Error::Invalid("a frequency of 0 takes no samples".into())),
            Some(Rate::Frequency(frequency)) => frequency,
            None => self.ring.frequency(attr.sample_stack_user),
        };
        let allowed = limits::max_sample_rate().unwrap_or(wanted);
        if wanted > allowed && wanted != u64::MAX && rate.is_some() {
            let notice = Notice::FrequencyLowered { wanted, allowed };
            if self.sampling.strict_frequency {
                let limit = "kernel.perf_event_max_sample_rate";
                return Err(Error::Invalid(format!("{wanted} Hz is above {limit}, which is {allowed}")));
            }
            self.notices.extend((!self.notices.contains(&notice)).then_some(notice));
        }
        attr.flags |= F::FREQ;
        attr.sample_type |= S::PERIOD;
        attr.sample_period = wanted.min(allowed);
        Ok(())
    }
}
