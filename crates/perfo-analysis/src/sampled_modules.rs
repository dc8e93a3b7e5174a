//! Which binaries the samples of a recording touch.

use std::collections::BTreeSet;

use perfo_stacks::Pipeline;
use perfo_timeline::{Error, ModuleId, Session};

#[derive(Clone, Default)]
struct Seen {
    modules: BTreeSet<ModuleId>,
    /// Neighbouring frames and samples mostly lie in one module.
    latest: Option<ModuleId>,
}

/// The modules that hold a sample, a frame of its stack or, `with_branches`, an end of one of its branches.
pub fn sampled_modules(session: &mut Session, with_branches: bool) -> Result<BTreeSet<ModuleId>, Error> {
    let mut states = vec![Seen::default(); session.threads()];
    Pipeline::default().fold(session, Default::default(), &mut states, |Seen { modules, latest }, view, stacks| {
        let ends = view.sample.branches.iter().filter(|_| with_branches).flat_map(|branch| [branch.from, branch.to]);
        let others = ends.map(|address| view.locate_anywhere(address)).chain([view.leaf()]);
        for module in stacks.of(view).iter().copied().chain(others).map(|frame| frame.place.module) {
            if latest.replace(module) != Some(module) {
                modules.insert(module);
            }
        }
    })?;
    Ok(states.into_iter().flat_map(|seen| seen.modules).filter(|&module| module != ModuleId::UNKNOWN).collect())
}
