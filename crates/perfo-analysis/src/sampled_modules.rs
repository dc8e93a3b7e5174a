//! Which binaries the samples of a recording touch.

use std::collections::BTreeSet;

use perfo_timeline::{Error, Frame, ModuleId, Session};

#[derive(Clone, Default)]
struct Seen {
    modules: BTreeSet<ModuleId>,
    /// Neighbouring frames and samples mostly lie in one module.
    latest: Option<ModuleId>,
    frames: Vec<Frame>,
}

/// The modules that hold a sample, a frame of its stack or, `with_branches`, an end of one of its branches.
pub fn sampled_modules(session: &mut Session, with_branches: bool) -> Result<BTreeSet<ModuleId>, Error> {
    let mut states = vec![Seen::default(); session.threads()];
    session.fold(&mut states, |Seen { modules, latest, frames }, view| {
        view.stack(frames);
        frames.push(view.leaf());
        if with_branches {
            let ends = view.sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
            frames.extend(ends.map(|address| view.locate_anywhere(address)));
        }
        for module in frames.iter().map(|frame| frame.place.module) {
            if latest.replace(module) != Some(module) {
                modules.insert(module);
            }
        }
    })?;
    Ok(states.into_iter().flat_map(|seen| seen.modules).filter(|&module| module != ModuleId::UNKNOWN).collect())
}
