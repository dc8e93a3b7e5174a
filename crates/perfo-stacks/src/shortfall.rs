//! Finds out whether many samples lack a name or a whole stack, and why.

use std::collections::BTreeMap;
use std::fmt;

use perfo_binary::Problem;
use perfo_timeline::{ModuleId, ModuleKind, Place, Timeline};
use perfo_unwind::{End, Taken};

/// The share, in percent, from which a fault is worth a note.
const NOTABLE: usize = 5;
/// One unlucky sample in a tiny recording is not.
const FEWEST: usize = 3;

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

/// The notable shares of the samples so far that lack a name or a whole stack.
pub fn shortfalls(timeline: &Timeline) -> impl Iterator<Item = Shortfall> {
    unnamed(timeline).into_iter().chain(cut_stacks(timeline))
}

/// Whether many of the stacks that were unwound miss their outer frames.
pub fn cut_stacks(timeline: &Timeline) -> Option<Shortfall> {
    let (percent, (module, why)) =
        worst(&timeline.stack_ends.values(), |(module, why)| Some((timeline.module(module).namesake, why?)))?;
    let module = timeline.module(module).long_name.clone();
    Some(Shortfall { percent, what: "stacks are cut", module, explanation: why.to_owned() })
}

/// Modules whose names nobody asked for are not judged.
fn unnamed(timeline: &Timeline) -> Option<Shortfall> {
    let leaves = timeline.leaves.values();
    let was_asked = |module: ModuleId| timeline.module(module).binary().map(|binary| binary.was_asked_for_names());
    leaves.iter().find(|place| was_asked(place.module) == Some(true))?;
    let is_unnamed = |place: Place| was_asked(place.module) != Some(false) && timeline.symbol(place).is_none();
    let (percent, module) = worst(&leaves, |place| is_unnamed(place).then_some(place.module))?;
    let module = timeline.module(module);
    let explanation = match (module.binary().and_then(|binary| binary.problem()), &module.kind) {
        (Some(problem), _) => format!("{problem}; {}", problem.remedy()),
        (None, ModuleKind::Nameless) => End::Unmapped.explanation(Taken::Copy).to_owned(),
        (None, ModuleKind::Jit { .. }) => "the runtime does not list that code".to_owned(),
        (None, ModuleKind::Catalog { .. }) => "the runtime had freed that code before it could be read".to_owned(),
        (None, _) => "no symbol covers that code; use an unstripped build".to_owned(),
    };
    Some(Shortfall { percent, what: "samples have no name", module: module.long_name.clone(), explanation })
}

/// The percentage of `samples` that have a fault, and the commonest fault, if the percentage is notable.
fn worst<T: Copy, F: Ord>(samples: &[T], fault: impl Fn(T) -> Option<F>) -> Option<(usize, F)> {
    let mut counts = BTreeMap::new();
    samples.iter().filter_map(|&value| fault(value)).for_each(|fault| *counts.entry(fault).or_insert(0) += 1);
    let faulty: usize = counts.values().sum();
    let percent = (100 * faulty).checked_div(samples.len()).filter(|&it| it >= NOTABLE && faulty >= FEWEST)?;
    Some((percent, counts.into_iter().max_by_key(|(_, count)| *count)?.0))
}

/// Why the kernel image that the user named cannot be used, if it cannot.
pub fn vmlinux_problem(timeline: &Timeline) -> Option<&Problem> {
    timeline.library().search().vmlinux.as_ref()?;
    let kernel = timeline.modules().iter().find(|module| matches!(module.kind, ModuleKind::Kernel { .. }))?;
    kernel.binary()?.file_problem()
}
