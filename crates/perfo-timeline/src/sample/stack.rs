//! The call stack of a sample, from whichever source it was recorded with.

use perfo_data::{BranchSampleType, CpuMode, Record, SampleType, Words, context};

use super::{Frame, RecordView, SampleView};
use crate::{Mapping, Maps};

impl SampleView<'_, '_> {
    /// Replaces `frames` with the call stack, innermost first. Empty if the sample has none.
    #[inline]
    pub fn stack(&mut self, frames: &mut Vec<Frame>) {
        frames.clear();
        self.push_callchain(self.sample.callchain, frames);
        if self.attr.branch_sample_type.contains(BranchSampleType::CALL_STACK) && !self.sample.branches.is_empty() {
            self.replace_user_frames_with_branches(frames);
        } else if self.attr.sample_type.contains(SampleType::STACK_USER) {
            self.replace_user_frames_by_unwinding(frames);
        } else if self.attr.sample_regs_user != 0 {
            self.add_skipped_caller(frames);
        }
    }

    /// As [`Self::stack`], but where the kernel deferred the user frames, it returns their cookie instead.
    pub fn undeferred_stack(&mut self, frames: &mut Vec<Frame>) -> Option<u64> {
        self.stack(frames);
        let cookie = self.sample.deferred_cookie()?;
        frames.retain(|frame| frame.mode != CpuMode::User);
        Some(cookie)
    }

    fn replace_user_frames_by_unwinding(&mut self, frames: &mut Vec<Frame>) {
        let Some(unwound) = self.scratch.unwinder.unwind(self.timeline, self.task, self.sample, self.attr) else {
            return;
        };
        self.scratch.stack_ends.offer(self.moment.position, || (unwound.last_module(), unwound.end));
        if !unwound.frames.is_empty() {
            frames.retain(|frame| frame.mode != CpuMode::User);
            frames.extend(unwound.located());
        }
    }

    fn add_skipped_caller(&mut self, frames: &mut Vec<Frame>) {
        if let Some(innermost) = frames.iter().position(|frame| frame.mode == CpuMode::User)
            && let Some(address) = self.scratch.unwinder.skipped_caller(self.timeline, self.task, self.sample)
        {
            let mut caller = self.locate(CpuMode::User, address);
            caller.place.is_return = true;
            frames.insert(innermost + 1, caller);
        }
    }

    #[inline]
    fn push_callchain(&self, callchain: Words<'_>, frames: &mut Vec<Frame>) {
        let mut side = Side::new(CpuMode::User, self.task.maps);
        let mut entries = callchain.iter();
        while let Some(address) = entries.next() {
            if address < context::FIRST {
                // Only the address at which a side was interrupted is exact.
                let is_return = std::mem::replace(&mut side.has_frames, true);
                if !is_return && side.mode == CpuMode::User {
                    side.maps = self.task.maps_holding(self.sample, address);
                }
                let mut frame = self.frame(address, side.mode, side.find(address));
                frame.place.is_return = is_return;
                frames.push(frame);
                continue;
            }
            let mode = context::mode(address);
            side = Side::new(mode, self.maps(mode));
            if address == context::USER_DEFERRED
                && let Some(cookie) = entries.next()
                && let Some((_, chain)) = self.deferred.get(&(self.sample.id.tid, cookie))
            {
                push_deferred(Words::new(chain, self.record.endian), side.maps, frames);
            }
        }
    }

    /// The hardware keeps the calls that have not returned: each one's source is a caller.
    fn replace_user_frames_with_branches(&self, frames: &mut Vec<Frame>) {
        let branches = self.sample.branches;
        match frames.iter().position(|frame| frame.mode == CpuMode::User) {
            Some(innermost) => frames.truncate(innermost + 1),
            None => frames.extend(branches.iter().next().map(|latest| self.locate(CpuMode::User, latest.to))),
        }
        frames.extend(branches.iter().map(|call| self.locate(CpuMode::User, call.from)));
    }
}

impl RecordView<'_, '_> {
    /// If it holds deferred user frames, replaces `frames` with them and returns their cookie.
    pub fn deferred_stack(&self, frames: &mut Vec<Frame>) -> Option<u64> {
        let Ok(Record::DeferredCallchain { cookie, callchain }) = Record::parse(&self.record) else { return None };
        frames.clear();
        push_deferred(callchain, self.timeline.task(self.id.pid, self.id.tid, self.moment).maps, frames);
        Some(cookie)
    }
}

fn push_deferred(chain: Words<'_>, maps: &Maps, frames: &mut Vec<Frame>) {
    let mut side = Side::new(CpuMode::User, maps);
    // Its own markers are passed over, so that a crafted chain cannot defer to itself.
    for (depth, address) in chain.iter().filter(|&address| address < context::FIRST).enumerate() {
        let mut frame = Frame::new(address, CpuMode::User, side.find(address));
        frame.place.is_return = depth > 0;
        frames.push(frame);
    }
}

/// The part of a callchain between two markers.
struct Side<'t> {
    mode: CpuMode,
    maps: &'t Maps,
    /// Callers tend to lie in the same mapping.
    latest: Option<&'t Mapping>,
    has_frames: bool,
}

impl<'t> Side<'t> {
    fn new(mode: CpuMode, maps: &'t Maps) -> Self {
        Self { mode, maps, latest: None, has_frames: false }
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<&'t Mapping> {
        self.latest = self.latest.filter(|latest| latest.contains(address)).or_else(|| self.maps.find(address));
        self.latest
    }
}
