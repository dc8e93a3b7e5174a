//! Finds out whether many samples lack a name or a whole stack, and why.

use std::collections::BTreeMap;
use std::fmt;

use perfo_binary::Problem;
use perfo_unwind::End;

use crate::{ModuleId, ModuleKind, Place, Timeline};

/// Enough to know a share to about one percent.
const MOST_KEPT: usize = 2048;
/// The share, in percent, from which a fault is worth a note.
const NOTABLE: usize = 5;
/// One unlucky sample in a tiny recording is not.
const FEWEST: usize = 3;

/// A fair selection from any number of samples. Which are selected depends only on their keys, so it is the same
/// however they were shared among threads, and however often each was offered.
#[derive(Clone, Debug)]
pub struct Selection<T> {
    /// A sample is selected if its hash starts with this many zeros.
    zeros: u32,
    kept: foldhash::HashMap<u64, T>,
}

impl<T> Default for Selection<T> {
    fn default() -> Self {
        Self { zeros: 0, kept: Default::default() }
    }
}

impl<T: Copy> Selection<T> {
    /// Offers the sample with the unique `key`. `value` is called only for the few that are selected.
    #[inline]
    pub fn offer(&mut self, key: u64, value: impl FnOnce() -> T) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = key.wrapping_mul(GOLDEN_RATIO);
        let hash = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO);
        if hash.leading_zeros() >= self.zeros {
            self.kept.insert(hash, value());
            self.thin();
        }
    }

    /// Takes in another thread's selection.
    pub fn merge(&mut self, other: &Self) {
        self.zeros = self.zeros.max(other.zeros);
        self.kept.extend(&other.kept);
        self.kept.retain(|hash, _| hash.leading_zeros() >= self.zeros);
        self.thin();
    }

    fn thin(&mut self) {
        while self.kept.len() > MOST_KEPT {
            self.zeros += 1;
            self.kept.retain(|hash, _| hash.leading_zeros() >= self.zeros);
        }
    }

    /// The percentage of samples that have a fault, and the commonest fault, if the percentage is notable.
    fn worst<F: Ord>(&self, fault: impl Fn(T) -> Option<F>) -> Option<(usize, F)> {
        let mut counts = BTreeMap::new();
        self.kept.values().filter_map(|&value| fault(value)).for_each(|fault| *counts.entry(fault).or_insert(0) += 1);
        let faulty: usize = counts.values().sum();
        let percent = (100 * faulty).checked_div(self.kept.len()).filter(|&it| it >= NOTABLE && faulty >= FEWEST)?;
        Some((percent, counts.into_iter().max_by_key(|(_, count)| *count)?.0))
    }
}

/// A notable share of the samples that lacks something. Displays as one line that gives the cause and its remedy.
#[derive(Clone, Debug)]
pub struct Shortfall {
    percent: usize,
    what: &'static str,
    module: String,
    explanation: String,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { percent, what, module, explanation } = self;
        write!(out, "{percent}% of the {what}, most in {module}: {explanation}")
    }
}

impl Selection<(ModuleId, End)> {
    /// Whether many of these stacks, each given by where and why it ends, miss their outer frames.
    pub fn cut_stacks(&self, timeline: &Timeline) -> Option<Shortfall> {
        let same_file = |module| timeline.module(module).namesake;
        let (percent, (module, end)) =
            self.worst(|(module, end)| (end != End::Complete).then(|| (same_file(module), end)))?;
        let module = timeline.module(module).long_name.clone();
        Some(Shortfall { percent, what: "stacks are cut", module, explanation: end.explanation().to_owned() })
    }
}

impl Selection<Place> {
    /// Whether many of these places have no name. Modules whose names nobody asked for are not judged.
    pub fn unnamed(&self, timeline: &Timeline) -> Option<Shortfall> {
        let was_asked = |module: ModuleId| timeline.module(module).binary().map(|binary| binary.was_asked_for_names());
        self.kept.values().find(|place| was_asked(place.module) == Some(true))?;
        let is_unnamed = |place: Place| was_asked(place.module) != Some(false) && timeline.symbol(place).is_none();
        let (percent, module) = self.worst(|place| is_unnamed(place).then_some(place.module))?;
        let module = timeline.module(module);
        let explanation = match (module.binary().and_then(|binary| binary.problem()), &module.kind) {
            (Some(problem), _) => format!("{problem}; {}", problem.remedy()),
            (None, ModuleKind::Nameless) => End::Unmapped.explanation().to_owned(),
            (None, ModuleKind::Jit { .. }) => "the runtime does not list that code".to_owned(),
            (None, _) => "no symbol covers that code; use an unstripped build".to_owned(),
        };
        Some(Shortfall { percent, what: "samples have no name", module: module.long_name.clone(), explanation })
    }
}

impl Timeline {
    /// Why the kernel image that the user named cannot be used, if it cannot.
    pub fn vmlinux_problem(&self) -> Option<&Problem> {
        self.library().search().vmlinux.as_ref()?;
        let kernel = self.modules().iter().find(|module| matches!(module.kind, ModuleKind::Kernel { .. }))?;
        kernel.binary()?.file_problem()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_is_fair_and_does_not_depend_on_the_sharing() {
        let select = |threads: u64| {
            let mut selections = vec![Selection::default(); threads as usize];
            (0..100_000).for_each(|index| selections[(index % threads) as usize].offer(index * 56, || index % 4 == 0));
            let mut merged = Selection::default();
            selections.iter().for_each(|selection| merged.merge(selection));
            merged
        };
        assert_eq!(select(1).kept, select(7).kept);
        let (percent, ()) = select(3).worst(|is_faulty| is_faulty.then_some(())).unwrap();
        assert!((22..=28).contains(&percent), "{percent}");
    }
}
