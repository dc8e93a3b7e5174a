//! The stack builder: a callchain, a copy of the stack or branch records in, frames out.

mod callchain;
mod stitch;
mod unwind;

use callchain::{push_callchain, push_deferred};
use perfo_data::{AttrFlags, BranchSampleType, CpuMode, Record, SampleType};
use perfo_timeline::{Frame, RecordView, SampleView};
pub(crate) use stitch::Stitcher;
pub use stitch::can_stitch;
pub use unwind::{Guide, StackUnwinder, Unwound, is_unwound};

use crate::{Detail, Symbolizer};

/// The most calls that are made between an instruction and its interrupt.
const MOST_NEW_CALLS: usize = 8;

/// What a stack has to do with the instruction that its sample is charged to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leaf {
    /// Nothing: it is as it was recorded, and may be empty.
    #[default]
    AsRecorded,
    /// That instruction stands in for a stack that is empty.
    IfEmpty,
    /// It starts with that instruction, unless the recording leaves that side of the kernel boundary out of stacks.
    ///
    /// A precise sample's stack is of a slightly later moment. If its function has returned by then, the stack stays
    /// that moment's, which is as true, since nothing says who called the function.
    Exact,
}

/// How stacks are built.
#[derive(Clone, Debug, Default)]
pub struct StackOptions {
    /// How they start.
    pub leaf: Leaf,
    /// Those from branch records get back the callers that earlier samples saw. It takes a [`Pipeline`](crate::Pipeline).
    pub stitch: bool,
    /// The most frames.
    pub max_depth: Option<usize>,
    /// Those are the outermost ones.
    pub keep_roots: bool,
    /// Functions whose callers are left out.
    pub stop_at: Vec<String>,
    /// User frames that the kernel wrote after their sample are not joined to it.
    pub deferred_apart: bool,
}

/// Builds the stacks of samples, on one thread.
pub struct StackBuilder {
    options: StackOptions,
    unwinder: StackUnwinder,
    /// Whether the stack ends at a frame.
    stops: Symbolizer<bool>,
    frames: Vec<Frame>,
    /// What stitching has found for the sample in hand.
    pub(crate) lost_callers: Vec<u64>,
}

impl Default for StackBuilder {
    fn default() -> Self {
        Self::new(StackOptions::default())
    }
}

impl StackBuilder {
    /// One that follows `options`.
    pub fn new(options: StackOptions) -> Self {
        let stops = Symbolizer::new(Detail::SYMBOL);
        Self { options, unwinder: StackUnwinder::default(), stops, frames: Vec::new(), lost_callers: Vec::new() }
    }

    /// The call stack of a sample, innermost first.
    #[inline]
    pub fn of(&mut self, view: &SampleView<'_>) -> &[Frame] {
        self.frames.clear();
        push_callchain(view, &mut self.frames);
        if view.attr.branch_sample_type.contains(BranchSampleType::CALL_STACK) && !view.sample.branches.is_empty() {
            self.replace_user_frames_with_branches(view);
        } else if view.attr.sample_type.contains(SampleType::STACK_USER) {
            if !is_unwound(view.sample) {
                self.replace_user_frames_by_unwinding(view);
            }
        } else if view.attr.sample_regs_user != 0 {
            self.add_skipped_caller(view);
        }
        if self.cookie(view).is_some() {
            self.frames.retain(|frame| frame.mode != CpuMode::User);
        }
        match self.options.leaf {
            Leaf::IfEmpty | Leaf::Exact if self.frames.is_empty() => self.frames.push(view.leaf()),
            Leaf::Exact if ![self.frames[0].address, 0].contains(&view.sample.ip) => self.repair_leaf(view),
            _ => {}
        }
        self.limited(view.timeline)
    }

    /// What stands for the user frames of a sample, if they are kept apart from it.
    #[inline]
    pub fn cookie(&self, view: &SampleView<'_>) -> Option<u64> {
        self.options.deferred_apart.then(|| view.sample.deferred_cookie())?
    }

    /// The cookie and the frames of a record that holds such user frames.
    pub fn deferred(&mut self, view: &RecordView<'_>) -> Option<(u64, &[Frame])> {
        let record = self.options.deferred_apart.then(|| Record::parse(&view.record))?;
        let Ok(Record::DeferredCallchain { cookie, callchain }) = record else { return None };
        self.frames.clear();
        push_deferred(callchain, view.timeline.task(view.id.pid, view.id.tid, view.moment).maps, &mut self.frames);
        Some((cookie, self.limited(view.timeline)))
    }

    #[inline]
    fn limited(&mut self, timeline: &perfo_timeline::Timeline) -> &[Frame] {
        let StackOptions { max_depth, keep_roots, stop_at, .. } = &self.options;
        let is_stop = |frame: &Frame| {
            self.stops.of(frame, timeline, |code| code.name().is_some_and(|name| stop_at.iter().any(|it| it == name)))
        };
        if let Some(last) = (!stop_at.is_empty()).then(|| self.frames.iter().position(is_stop)).flatten() {
            self.frames.truncate(last + 1);
        }
        let depth = self.frames.len().min(max_depth.unwrap_or(usize::MAX));
        if *keep_roots { &self.frames[self.frames.len() - depth..] } else { &self.frames[..depth] }
    }

    fn replace_user_frames_by_unwinding(&mut self, view: &SampleView<'_>) {
        let Some(unwound) = self.unwinder.unwind(view.timeline, view.task, view.sample, view.attr, None) else {
            return;
        };
        unwound.note_end(view.moment.position);
        if !unwound.frames.is_empty() {
            self.frames.retain(|frame| frame.mode != CpuMode::User);
            self.frames.extend(unwound.located());
        }
    }

    fn add_skipped_caller(&mut self, view: &SampleView<'_>) {
        if let Some(innermost) = self.frames.iter().position(|frame| frame.mode == CpuMode::User)
            && let Some(address) = self.unwinder.skipped_caller(view.timeline, view.task, view.sample)
        {
            let mut caller = view.locate(CpuMode::User, address);
            caller.place.is_return = true;
            self.frames.insert(innermost + 1, caller);
        }
    }

    /// The hardware keeps the calls that have not returned: each one's source is a caller.
    fn replace_user_frames_with_branches(&mut self, view: &SampleView<'_>) {
        let branches = view.sample.branches;
        match self.frames.iter().position(|frame| frame.mode == CpuMode::User) {
            Some(innermost) => self.frames.truncate(innermost + 1),
            None => self.frames.extend(branches.iter().next().map(|latest| view.locate(CpuMode::User, latest.to))),
        }
        let callers = branches.iter().map(|call| call.from).chain(self.lost_callers.iter().copied());
        self.frames.extend(callers.map(|address| view.locate(CpuMode::User, address)));
    }

    fn repair_leaf(&mut self, view: &SampleView<'_>) {
        let leaf = view.leaf();
        let Some(first) = self.frames.iter().position(|frame| frame.mode == leaf.mode) else {
            let is_left_out =
                leaf.mode == CpuMode::Kernel && view.attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
            self.frames.splice(..0, (!is_left_out).then_some(leaf));
            return;
        };
        let function = |frame: &Frame| (frame.place.module, view.timeline.symbol(frame.place).map(|it| it.index));
        let mut recent_calls = self.frames[first..].iter().take(MOST_NEW_CALLS);
        if let Some(depth) = recent_calls.position(|frame| function(frame) == function(&leaf)) {
            self.frames.splice(..=first + depth, [leaf]);
        }
    }
}
