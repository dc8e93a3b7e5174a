//! The nearest settings that the kernel allows, when it refuses the first choice.

use std::io;

use perfo_data::{Attr, AttrFlags, ReadFormat, SampleType};
use perfo_events::EventSpec;
use perfo_kernel::event::{EventFd, Scope};
use perfo_kernel::limits;

/// Changes `spec` so that it may get past `error`, and says whether there was anything to change.
pub(super) fn relax(spec: &mut EventSpec, error: &io::Error) -> bool {
    match error.kind() {
        io::ErrorKind::PermissionDenied => drop_kernel_frames(&mut spec.attr) || keep_to_user_space(spec),
        _ => drop_what_the_kernel_lacks(&mut spec.attr) || lower_precision(spec),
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
