//! Arranges events into groups that the kernel accepts.

use crate::syntax::Item;
use crate::{EventSpec, Group, PmuClass};

/// Splits what `item` became into one group for each hardware PMU, and applies the modifiers.
pub(crate) fn by_pmu(item: &Item<'_>, events: Vec<EventSpec>) -> Vec<Group> {
    // Software events fit anywhere, so they stay with the first core PMU, or else with each other.
    let host = events.iter().find(|event| matches!(event.class, PmuClass::Core | PmuClass::Other));
    let host = host.map(|event| event.pmu.clone()).unwrap_or_default();
    let mut groups: Vec<(Option<String>, Group)> = Vec::new();
    for event in events {
        let stays = event.class == PmuClass::Software || event.modifiers.keep_group || item.modifiers.keep_group;
        let pmu = (item.braced && event.tool().is_none()).then(|| if stays { &host } else { &event.pmu }.clone());
        match pmu.as_ref().and_then(|_| groups.iter_mut().find(|(known, _)| *known == pmu)) {
            Some((_, group)) => group.events.push(event),
            None => groups.push((pmu, Group { name: item.name.map(str::to_owned), events: vec![event] })),
        }
    }
    for (_, group) in &mut groups {
        for (index, event) in group.events.iter_mut().enumerate() {
            event.modifiers = event.modifiers.within(item.modifiers, index == 0);
            event.modifiers.apply(&mut event.attr);
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}
