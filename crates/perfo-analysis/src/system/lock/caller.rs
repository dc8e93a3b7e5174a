//! Finding who asked for a lock among the frames of the locking code.

use std::ops::Range;

use perfo_data::CpuMode;
use perfo_timeline::{Frame, ModuleId, ModuleKind, Timeline};

use super::Query;

/// The host's kernel.
pub(super) fn kernel(timeline: &Timeline) -> Option<ModuleId> {
    let index = timeline.modules().iter().position(|module| matches!(module.kind, ModuleKind::Kernel { .. }))?;
    Some(ModuleId(index as u32))
}

/// The two sections in which the kernel keeps the functions that spin and those that sleep.
pub(super) struct LockCode(Vec<Range<u64>>);

impl LockCode {
    pub(super) fn find(timeline: &Timeline) -> Self {
        let address = |name: String| Some(timeline.module(kernel(timeline)?).binary()?.symbol_named(&name)?.start);
        let section = |name| Some(address(format!("__{name}_text_start"))?..address(format!("__{name}_text_end"))?);
        Self(["lock", "sched"].into_iter().filter_map(section).collect())
    }

    /// The kernel's frames from the caller on. A stack that is too short for the query still has its last.
    pub(super) fn callers<'s>(&self, stack: &'s [Frame], query: &Query) -> &'s [Frame] {
        let kernel = stack.split(|frame| frame.mode != CpuMode::Kernel).next().unwrap_or_default();
        let is_caller = |frame: &Frame| !self.0.iter().any(|section| section.contains(&frame.place.offset));
        let found = kernel.iter().skip(query.stack_skip).position(is_caller).map(|depth| depth + query.stack_skip);
        let first = found.unwrap_or(kernel.len().saturating_sub(1));
        let end = query.max_stack.max(first + 1).min(kernel.len());
        &kernel[first..end]
    }
}
