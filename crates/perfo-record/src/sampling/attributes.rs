//! Completes the attribute of one event.

use perfo_binary::Provenance;
use perfo_data::{Attr, AttrFlags as F, BranchSampleType as B, ReadFormat, SampleType as S};
use perfo_events::EventSpec;
use perfo_kernel::limits;
use perfo_tracepoint::bpf_output;
use perfo_unwind::Registers;

use super::ring_size::LOWEST_FREQUENCY;
use super::{CallGraph, Planned, Purpose, Rate, RingSize, Sampling, SelectedEvent, Waiting, parse_branch_filter};
use crate::open::DUMMY;
use crate::{Error, Notice, Request, Start, Target};

const CONTEXT_SWITCHES: u64 = 3;
/// The number of the stack pointer among sampled registers. The instruction pointer comes next.
pub(crate) const STACK_POINTER: u32 = if cfg!(target_arch = "x86_64") { 7 } else { 31 };

pub(super) fn call_graph_of(spec: &EventSpec, sampling: &Sampling) -> Result<Option<CallGraph>, Error> {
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

/// Whether the interrupt of a counter takes its samples, and not the kernel's own code.
pub(crate) fn is_hardware(attr: &Attr) -> bool {
    ![Attr::SOFTWARE, Attr::TRACEPOINT, Attr::BREAKPOINT].contains(&attr.kind)
}

/// Whether its address may be older than its registers.
fn is_precise(spec: &EventSpec) -> bool {
    spec.attr.precise_ip > 0 || spec.modifiers.most_precise || spec.pmu.starts_with("ibs_")
}

/// The kernel shortens a stack copy to fit a record's 16-bit size, but forgets the registers that follow it. The size
/// then wraps round, and every sample is lost. So the copy must fit beside the most that the other fields can take.
fn leave_room_for_registers(attr: &mut Attr, group_size: usize) {
    const PLAIN_FIELDS: u32 = 256;
    const MOST_FRAMES: u16 = 1024;
    /// Markers between the parts of a callchain, and a cookie.
    const MARKERS: u32 = 16;
    const LARGEST_RAW: u32 = 8200;
    const LARGEST_BRANCH_STACK: u32 = 64 * 32;
    if attr.sample_stack_user == 0 || !attr.sample_type.contains(S::REGS_INTR) {
        return;
    }
    let system = || limits::kernel_setting::<u32>("perf_event_max_stack").unwrap_or(127);
    let frames = if attr.sample_max_stack == 0 { system() } else { attr.sample_max_stack.into() };
    if frames > MOST_FRAMES.into() {
        attr.sample_max_stack = MOST_FRAMES;
    }
    let words = frames.min(MOST_FRAMES.into())
        + MARKERS
        + attr.sample_regs_user.count_ones()
        + attr.sample_regs_intr.count_ones();
    let optional = [(S::RAW, LARGEST_RAW), (S::BRANCH_STACK, LARGEST_BRANCH_STACK), (S::READ, 24 * group_size as u32)];
    let optional = optional.into_iter().filter(|(field, _)| attr.sample_type.contains(*field)).map(|(_, bytes)| bytes);
    let room = CallGraph::LARGEST_COPY.saturating_sub(PLAIN_FIELDS + 8 * words + optional.sum::<u32>());
    attr.sample_stack_user = attr.sample_stack_user.min(room);
}

/// None where the choice is ours, and it is a frequency.
pub(super) fn rate_of(spec: &EventSpec, sampling: &Sampling) -> Option<Rate> {
    let own = spec.terms.period.map(Rate::Period).or(spec.terms.frequency.map(Rate::Frequency));
    let every_hit = [Attr::TRACEPOINT, Attr::BREAKPOINT].contains(&spec.attr.kind)
        || spec.attr.is_dummy()
        || bpf_output::is_event(&spec.attr);
    own.or(sampling.rate).or(spec.terms.suggested_period.or(every_hit.then_some(1)).map(Rate::Period))
}

pub(super) struct Planner<'a> {
    pub(super) sampling: &'a Sampling,
    pub(super) target: &'a Target,
    pub(super) ring: RingSize,
    /// The most stack that a hardware event copies unless told.
    pub(super) hardware_copy: u32,
    pub(super) start: Start,
    pub(super) notices: &'a mut Vec<Notice>,
}

impl Planner<'_> {
    /// An event with what every event has.
    pub(super) fn plain(&self, mut spec: EventSpec, start: Start) -> Planned {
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

    pub(super) fn tracker(&self) -> Planned {
        let flags = F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        let attr = Attr { kind: Attr::SOFTWARE, config: DUMMY, sample_period: 1, flags, ..Attr::default() };
        let start = if self.target.is_workload() { Start::AtExec } else { Start::AtOnce };
        let mut tracker = self.plain(EventSpec { name: "dummy:u".into(), attr, ..EventSpec::default() }, start);
        tracker.request.tracking = true;
        tracker
    }

    pub(super) fn for_waits(&self, waiting: Waiting) -> Result<Vec<Planned>, Error> {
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

    pub(super) fn group(&mut self, members: &[SelectedEvent]) -> Result<Vec<Planned>, Error> {
        let mut group = members.iter().map(|member| self.event(member)).collect::<Result<Vec<_>, _>>()?;
        group.iter_mut().for_each(|member| leave_room_for_registers(member.attr(), members.len()));
        // One event samples, and its samples stand for the others too.
        let sampler =
            group.iter().position(|member| !member.request.spec.only_counts_in(members.iter().map(|it| &it.spec)));
        if let Some(sampler) = sampler.filter(|_| members.len() > 1 && members[0].spec.modifiers.sample_read) {
            group[sampler].attr().read_format |= ReadFormat::GROUP;
            let Planned { request, unwinds, .. } = group[sampler].clone();
            let sampled = request.spec.attr;
            for (_, follower) in group.iter_mut().enumerate().filter(|(index, _)| *index != sampler) {
                follower.unwinds = unwinds;
                follower.request.spec.modifiers.most_precise = false;
                let attr = follower.attr();
                attr.flags -= F::FREQ;
                // Only a sampling event may be precise.
                attr.precise_ip = 0;
                attr.sample_period = 0;
                attr.sample_type = sampled.sample_type - S::BRANCH_STACK;
                attr.sample_regs_user = sampled.sample_regs_user;
                attr.sample_regs_intr = sampled.sample_regs_intr;
                attr.sample_stack_user = sampled.sample_stack_user;
            }
        }
        Ok(group)
    }

    fn event(&mut self, selection: &SelectedEvent) -> Result<Planned, Error> {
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
        if matches!(method, Some(CallGraph::Dwarf { .. })) && is_precise(spec) && !overwrite {
            // Only the kernel's chain says where the stack was copied. The recorder takes it out again.
            attr.flags -= F::EXCLUDE_CALLCHAIN_USER;
        }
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
                let most = if is_hardware(attr) { self.hardware_copy } else { u32::MAX };
                attr.sample_stack_user = bytes.unwrap_or_else(|| self.ring.stack_copy(bursty).min(most));
                if attr.sample_stack_user as usize > self.ring.0 / 2 {
                    return Err(Error::Invalid("the rings are too small for such stack copies: raise -m".into()));
                }
            }
            CallGraph::FramePointers { depth, deferred } => {
                attr.sample_max_stack = depth;
                attr.flags.set(F::DEFER_CALLCHAIN | F::DEFER_OUTPUT, deferred);
                if !attr.flags.contains(F::EXCLUDE_CALLCHAIN_USER) {
                    attr.sample_regs_user |= Registers::link_register_mask(Provenance::live().architecture());
                }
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
                // A sample after a throttled stretch weighs more. Other events would take it to mean every hit.
                if period > 0 && (attr.is_clock() || is_hardware(attr)) {
                    attr.sample_type |= S::PERIOD;
                }
                return Ok(());
            }
            Some(Rate::Frequency(0)) => return Err(Error::Invalid("a frequency of 0 takes no samples".into())),
            Some(Rate::Frequency(frequency)) => frequency,
            // Reading Python's frames triples the cost of a sample, which a running service should not feel.
            None if attr.sample_stack_user > 0 && self.target.has_heap_frames() => LOWEST_FREQUENCY,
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
        // At the limit itself, the kernel throttles.
        attr.sample_period = wanted.min(if rate.is_some() { allowed } else { allowed - allowed / 5 });
        Ok(())
    }
}
