//! Loads the binaries that a recording's samples are in side by side.
//!
//! Left to themselves, all threads come upon the same binary at once, and wait while one of them loads it.

use std::collections::BTreeSet;

use perfo_timeline::{Frame, ModuleId, Timeline};
use rayon::prelude::*;

use crate::{Detail, Source};

/// What a consumer is going to look up. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lookups {
    /// Of the instruction that ran.
    pub leaves: Detail,
    /// Of the frames of stacks.
    pub stacks: Detail,
}

/// In the order in which they are started: the slowest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Load {
    DebugInfo,
    Symbols,
    /// The session has started on those.
    KernelSymbols,
}

#[derive(Default)]
pub(crate) struct Preload(BTreeSet<(Load, ModuleId)>);

impl Preload {
    pub(crate) fn add(&mut self, frame: &Frame, detail: Detail, timeline: &Timeline) {
        let module = frame.place.module;
        if detail.symbol {
            self.0.insert((
                if timeline.module(module).is_kernel() { Load::KernelSymbols } else { Load::Symbols },
                module,
            ));
        }
        if detail.inlined || detail.source != Source::None {
            self.0.insert((Load::DebugInfo, module));
        }
    }

    pub(crate) fn run(self, timeline: &Timeline) {
        self.0.into_iter().par_bridge().for_each(|(load, module)| match (timeline.module(module).binary(), load) {
            (Some(binary), Load::DebugInfo) => binary.preload_source(),
            (Some(binary), Load::Symbols | Load::KernelSymbols) => binary.preload(),
            (None, _) => {}
        });
    }
}
