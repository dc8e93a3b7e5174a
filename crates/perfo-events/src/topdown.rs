//! Intel's top-down events, which count only in a group of a certain shape.

use perfo_data::Attr;

use crate::{Catalog, Error, EventSpec, Group};

/// The pseudo-encoding of Intel's fixed counter of pipeline slots.
const SLOTS: u64 = 0x0400;
/// `mem-loads-aux`, which must lead the group of `mem-loads` on some cores.
const LOAD_HELPER: u64 = 0x8203;

fn is_intel_core(event: &EventSpec) -> bool {
    matches!(event.pmu.as_str(), "cpu" | "cpu_core") && event.attr.kind == Attr::RAW
}

fn is_slots(event: &EventSpec) -> bool {
    is_intel_core(event) && event.attr.config == SLOTS
}

/// Whether `event` is one of the fractions of `slots` that Intel's PERF_METRICS register holds.
fn is_topdown(event: &EventSpec) -> bool {
    is_intel_core(event) && event.attr.config & !0x0700 == 0x8000
}

impl EventSpec {
    /// Whether it counts only in its group, so that it must stay with its leader when a weak group is split.
    pub fn needs_leader(&self) -> bool {
        is_topdown(self)
    }

    /// Whether it is in `group` only to be read or to make another work, so that a sample must come from another member.
    pub fn only_counts_in<'a>(&self, mut group: impl Iterator<Item = &'a Self>) -> bool {
        let is_load_helper = is_intel_core(self) && self.attr.config == LOAD_HELPER;
        is_topdown(self) || is_load_helper || (is_slots(self) && group.any(is_topdown))
    }
}

/// The kernel reads Intel's `topdown-*` events only in a group that `slots` leads. This gathers the
/// loose ones into one group, and puts `slots` first wherever it is needed.
pub(crate) fn lead_with_slots(catalog: &Catalog, groups: Vec<Group>) -> Result<Vec<Group>, Error> {
    let needs_slots = |event: &EventSpec| {
        is_topdown(event) && catalog.pmu(&event.pmu).is_some_and(|pmu| pmu.driver_event("slots").is_some())
    };
    if !groups.iter().flat_map(|group| &group.events).any(needs_slots) {
        return Ok(groups);
    }
    let mut arranged: Vec<Group> = Vec::new();
    let mut gathering = None;
    for group in groups {
        let is_loose = matches!(&group.events[..], [only] if is_topdown(only) || is_slots(only));
        match gathering.and_then(|index| arranged.get_mut(index)) {
            Some(Group { events, .. }) if is_loose => events.extend(group.events),
            _ => {
                if is_loose || (gathering.is_none() && group.events.iter().any(is_slots)) {
                    gathering = Some(arranged.len());
                }
                arranged.push(group);
            }
        }
    }
    for Group { events, .. } in &mut arranged {
        let Some(topdown) = events.iter().find(|event| is_topdown(event)) else { continue };
        if let Some(index) = events.iter().position(is_slots) {
            events[..=index].rotate_right(1);
            continue;
        }
        let (modifiers, text) = (topdown.modifiers, if topdown.pmu == "cpu" { "slots" } else { "cpu_core/slots/" });
        for mut slots in catalog.parse(text)?.into_iter().flat_map(|group| group.events) {
            slots.modifiers = modifiers;
            modifiers.apply(&mut slots.attr);
            events.insert(0, slots);
        }
    }
    Ok(arranged)
}
