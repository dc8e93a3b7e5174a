//! The kernel's copy of a stack stops at a page that is not in memory, such as the middle of a large buffer that was
//! never written. Reading that page from outside maps the shared page of zeros there, so that later copies get past.
//!
//! Only pages that are known to be stack are read: what lies beyond may be memory that the program manages itself.
//! A stack that was cut stays cut: by the time the rest could be read, the thread may have other callers.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use perfo_data::Sample;
use perfo_kernel::memory;
use perfo_kernel::process::Task;
use perfo_kernel::ring::page_size;

use crate::sampling::STACK_POINTER;

/// The kernel gives a new program 128 KiB of stack below its arguments, and takes a little of that itself.
const NEW_STACK_BYTES: u64 = 112 << 10;

/// Fills the stack of a program that has just been executed, mostly before it has left any hole.
pub(super) fn fill_new_stack(pid: u32) {
    if let Some(top) = (Task { pid, tid: pid }).first_stack_pointer() {
        _ = memory::bring_in(pid, top.saturating_sub(NEW_STACK_BYTES)..top);
    }
}

/// What has been looked at lately.
#[derive(Default)]
pub(super) struct Holes {
    /// By thread and address.
    filled: HashSet<(Task, u64)>,
    stacks: HashMap<Task, Option<Range<u64>>>,
}

impl Holes {
    /// Fills the hole, if there is one, at which the copy of `wanted` bytes in `sample` stopped. `frame_end` is that of
    /// the frame that it stopped in, if that is known.
    pub(super) fn fill_after(&mut self, sample: &Sample<'_>, wanted: u64, frame_end: Option<u64>) {
        let page = page_size() as u64;
        let task = Task { pid: sample.id.pid.cast_unsigned(), tid: sample.id.tid.cast_unsigned() };
        let Some(start) = sample.user_registers.get(STACK_POINTER) else { return };
        let hole = start.saturating_add(sample.user_stack.len() as u64);
        let limit = start.saturating_add(wanted);
        if hole == limit || !hole.is_multiple_of(page) || !self.filled.insert((task, hole)) {
            return;
        }
        let own = self.stacks.entry(task).or_insert_with(|| memory::own_stack(task));
        let top = own.as_ref().filter(|own| own.contains(&start)).map(|own| own.end);
        // On a coroutine's stack only that frame is certain. Its last page has the return address, and so is no hole.
        let end = top.or(frame_end.map(|end| end.saturating_sub(1) / page * page));
        if let Some(end) = end.filter(|&end| end > hole) {
            _ = memory::bring_in(task.tid, hole..end.min(limit));
        }
    }

    /// A program may give pages back, and leave the same hole again.
    pub(super) fn forget_holes(&mut self) {
        self.filled.clear();
    }

    /// Threads end, and first stacks grow.
    pub(super) fn forget_stacks(&mut self) {
        self.stacks.clear();
    }
}
