//! One event on a processor with several kinds of core, where each kind has a PMU and a counter of its own.

use crate::{Attr, Event};

/// The events that together count one thing on all cores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AcrossCores {
    /// What it would be called on a processor with one kind of core.
    pub name: String,
    /// Their indexes: two or more, ascending.
    pub events: Vec<usize>,
}

/// What tells an event from its counterparts.
#[derive(PartialEq)]
enum CorePmu<'a> {
    Named(&'a str),
    Numbered(u64),
}

impl AcrossCores {
    /// Every such set among `events`.
    pub fn all(events: &[Event]) -> Vec<Self> {
        let mut sets: Vec<(Self, Vec<CorePmu<'_>>)> = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let Some((pmu, name)) = event.without_pmu() else { continue };
            match sets.iter_mut().find(|(set, pmus)| set.name == name && !pmus.contains(&pmu)) {
                Some((set, pmus)) => {
                    set.events.push(index);
                    pmus.push(pmu);
                }
                None => sets.push((Self { name, events: vec![index] }, vec![pmu])),
            }
        }
        sets.into_iter().map(|(set, _)| set).filter(|set| set.events.len() > 1).collect()
    }
}

impl Event {
    /// The PMU in its name, if that is one for a kind of core.
    pub fn core_pmu(&self) -> Option<&str> {
        let is_core = |pmu: &&str| ["cpu_", "armv", "apple_"].iter().any(|family| pmu.starts_with(family));
        self.name.split_once('/').map(|(pmu, _)| pmu).filter(is_core)
    }

    fn without_pmu(&self) -> Option<(CorePmu<'_>, String)> {
        let Some(pmu) = self.core_pmu() else {
            // The upper half of a generic event's config is the type of its PMU.
            let number = match self.attr.kind {
                Attr::HARDWARE | Attr::HW_CACHE => self.attr.config >> 32,
                Attr::SOFTWARE | Attr::TRACEPOINT | Attr::BREAKPOINT => return None,
                own => own.into(),
            };
            // The boxes of an uncore PMU share a name too, but are not sampled.
            let is_sampled = self.attr.sample_period > 0 && !self.name.contains('/');
            return is_sampled.then(|| (CorePmu::Numbered(number), self.name.clone()));
        };
        let (terms, modifiers) = self.name[pmu.len() + 1..].rsplit_once('/')?;
        let name = match terms.split_once(',').unwrap_or((terms, "")) {
            (first, _) if first.contains('=') => format!("cpu/{terms}/{modifiers}"),
            (name, "") if modifiers.is_empty() || name.contains(':') => format!("{name}{modifiers}"),
            (name, "") => format!("{name}:{modifiers}"),
            (name, others) => format!("{name}/{others}/{modifiers}"),
        };
        Some((CorePmu::Named(pmu), name))
    }
}

/// An event's name without the modifiers that ask for precision, which change nothing of what is counted.
pub fn without_precision(name: &str) -> String {
    let start = name.rfind([':', '/']).map_or(name.len(), |mark| mark + 1);
    let (event, modifiers) = name.split_at(start);
    if !modifiers.chars().all(|letter| "ukhHGpP".contains(letter)) {
        return name.to_owned();
    }
    format!("{event}{}", modifiers.replace(['p', 'P'], "")).trim_end_matches(':').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sets(names: &[(&str, u64)]) -> Vec<(String, Vec<usize>)> {
        let event = |&(name, pmu): &(&str, u64)| {
            let attr = Attr { config: pmu << 32, sample_period: 1, ..Attr::default() };
            Event { attr, name: name.into(), ids: Vec::new() }
        };
        let events: Vec<_> = names.iter().map(event).collect();
        AcrossCores::all(&events).into_iter().map(|set| (set.name, set.events)).collect()
    }

    #[test]
    fn each_spelling_of_a_hybrid_event_is_one_measure() {
        for (first, second, name) in [
            ("cpu_atom/cycles/P", "cpu_core/cycles/P", "cycles:P"),
            ("cpu_core/cycles:ppp/", "cpu_atom/cycles:ppp/", "cycles:ppp"),
            ("armv8_cortex_a55/cycles/", "armv9_cortex_x2/cycles/", "cycles"),
            ("cpu_atom/mem-loads,ldlat=30/P", "cpu_core/mem-loads,ldlat=30/P", "mem-loads/ldlat=30/P"),
            ("mine", "mine", "mine"),
        ] {
            assert_eq!(sets(&[(first, 10), ("dummy:u", 0), (second, 4)]), [(name.to_owned(), vec![0, 2])]);
        }
    }

    #[test]
    fn other_events_and_repetitions_stay_apart() {
        assert_eq!(sets(&[("cycles", 0), ("cycles", 0), ("cpu_atom/cycles/u", 10), ("cpu_core/cycles/k", 4)]), []);
        let twice = sets(&[("cpu_atom/cycles/", 10), ("cpu_core/cycles/", 4)].repeat(2));
        assert_eq!(twice, [("cycles".to_owned(), vec![0, 1]), ("cycles".to_owned(), vec![2, 3])]);
    }

    #[test]
    fn only_modifiers_lose_their_precision() {
        let names = ["cycles:Pu", "cycles:ppp", "cpu_core/cycles/P", "probe:map", "top"].map(without_precision);
        assert_eq!(names, ["cycles:u", "cycles", "cpu_core/cycles/", "probe:map", "top"]);
    }
}
