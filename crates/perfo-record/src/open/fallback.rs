//! The nearest settings that the kernel allows, when it refuses the first choice.

use std::io;

use perfo_data::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
use perfo_events::{EventSpec, PmuClass};
use perfo_kernel::event::{EventFd, Scope};
use perfo_kernel::{CpuSet, limits};

/// Changes `spec` so that it may get past `error`, and says whether there was anything to change.
pub(super) fn relax(spec: &mut EventSpec, error: &io::Error) -> bool {
    match error.kind() {
        io::ErrorKind::PermissionDenied => drop_kernel_frames(&mut spec.attr) || keep_to_user_space(spec),
        _ => drop_what_the_kernel_lacks(&mut spec.attr) || exclude_guests(spec) || lower_precision(spec),
    }
}

/// Newer kernels want the right to sample them for their frames, even where no sample can have any.
fn drop_kernel_frames(attr: &mut Attr) -> bool {
    let applies = attr.sample_type.contains(SampleType::CALLCHAIN)
        && attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
        && !attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
    if applies {
        attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
    }
    applies
}

fn keep_to_user_space(spec: &mut EventSpec) -> bool {
    let forbidden = limits::paranoid_level().is_some_and(|level| level >= 2) && !limits::may_monitor();
    if !forbidden || spec.modifiers.chooses_privilege() || spec.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) {
        return false;
    }
    spec.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let own_colons = usize::from(spec.tracepoint.is_some());
    let takes_letter = spec.name.contains('/') || spec.name.matches(':').count() > own_colons;
    spec.name += if takes_letter { "u" } else { ":u" };
    true
}

/// Apple's counters, among others, cannot count in a guest, and refuse an event that does not say so.
fn exclude_guests(spec: &mut EventSpec) -> bool {
    let is_open = !spec.modifiers.guest && !spec.attr.flags.contains(AttrFlags::EXCLUDE_GUEST);
    let opens_with = |flags| probe_counter(&spec.attr, spec.attr.config, flags, spec.cpus.as_ref()).is_ok();
    let applies = spec.class == PmuClass::Core
        && is_open
        && !opens_with(AttrFlags::empty())
        && opens_with(AttrFlags::EXCLUDE_GUEST);
    if applies {
        spec.attr.flags |= AttrFlags::EXCLUDE_GUEST;
    }
    applies
}

/// Before Linux 6.6, Arm's drivers do not take a generic event's PMU from the upper half of its config, but from the
/// processor that it is opened on. If this is such an event, clears that half, and says so.
pub(super) fn choose_pmu_by_processor(spec: &mut EventSpec) -> bool {
    let plain = u64::from(spec.attr.config as u32);
    if ![Attr::HARDWARE, Attr::HW_CACHE].contains(&spec.attr.kind) || spec.attr.config == plain {
        return false;
    }
    // With cycles, which every PMU has.
    let cycles = |config| probe_counter(&Attr::default(), config, AttrFlags::EXCLUDE_GUEST, spec.cpus.as_ref());
    let is_unknown = cycles(spec.attr.config - plain).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let applies = is_unknown && cycles(0).is_ok();
    if applies {
        spec.attr.config = plain;
    }
    applies
}

/// Opens, on ourselves and the first of `cpus`, a counter of the type of `attr` and nothing more.
fn probe_counter(attr: &Attr, config: u64, flags: AttrFlags, cpus: Option<&CpuSet>) -> io::Result<EventFd> {
    let flags = flags | AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let bare = Attr { kind: attr.kind, config, config1: attr.config1, config2: attr.config2, flags, ..Attr::default() };
    EventFd::open(&bare, Scope::Thread { tid: 0, cpu: cpus.and_then(|cpus| cpus.iter().next()) }, None)
}

fn lower_precision(spec: &mut EventSpec) -> bool {
    let possible = spec.modifiers.most_precise && spec.attr.precise_ip > 0;
    spec.attr.precise_ip -= u8::from(possible);
    possible
}

/// Opens, on ourselves, an event that counts nothing and has only what `change` adds.
pub(super) fn probe(change: impl FnOnce(&mut Attr)) -> io::Result<EventFd> {
    let flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let mut attr = Attr { kind: Attr::SOFTWARE, config: super::DUMMY, flags, ..Attr::default() };
    change(&mut attr);
    EventFd::open(&attr, Scope::Thread { tid: 0, cpu: None }, None)
}

/// Gives up the extras that this kernel predates. Each is tried alone, so that no other fault costs one.
fn drop_what_the_kernel_lacks(attr: &mut Attr) -> bool {
    let before = attr.clone();
    for flag in [AttrFlags::BUILD_ID, AttrFlags::BPF_EVENT, AttrFlags::KSYMBOL] {
        if attr.flags.contains(flag) && probe(|probe| probe.flags |= flag).is_err() {
            attr.flags -= flag;
        }
    }
    if attr.read_format.contains(ReadFormat::LOST) && probe(|probe| probe.read_format = ReadFormat::LOST).is_err() {
        attr.read_format -= ReadFormat::LOST;
    }
    let weights = SampleType::WEIGHT_STRUCT;
    if attr.sample_type.contains(weights) && probe(|probe| probe.sample_type = weights).is_err() {
        attr.sample_type = (attr.sample_type - weights) | SampleType::WEIGHT;
    }
    // Before Linux 5.7. A kernel that knows the bit says that this event has no branches, not that it is invalid.
    let indexed = |probe: &mut Attr| {
        probe.sample_type = SampleType::BRANCH_STACK;
        probe.branch_sample_type = BranchSampleType::USER | BranchSampleType::ANY | BranchSampleType::HW_INDEX;
    };
    if attr.branch_sample_type.contains(BranchSampleType::HW_INDEX)
        && probe(indexed).is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput)
    {
        attr.branch_sample_type -= BranchSampleType::HW_INDEX;
    }
    // Before Linux 6.12, samples that carry counter values could not follow children.
    let inherited_reads = |probe: &mut Attr| {
        probe.flags |= AttrFlags::INHERIT;
        probe.sample_type = SampleType::READ | SampleType::TID;
    };
    if attr.sample_type.contains(SampleType::READ) && probe(inherited_reads).is_err() {
        attr.flags -= AttrFlags::INHERIT;
    }
    *attr != before
}
