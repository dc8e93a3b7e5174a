//! The kernel's copy of a stack stops at a page that is not in memory, such as the middle of a large buffer that was
//! never written. Reading that page from outside maps the shared page of zeros there, so that later copies get past.
//!
//! A stack that was cut stays cut: by the time the rest could be read, the thread may have other callers.

use foldhash::HashSet;
use perfo_data::Sample;
use perfo_kernel::process::{self, Task};
use perfo_kernel::ring::page_size;

use crate::sampling::STACK_POINTER;

/// The kernel gives a new program 128 KiB of stack below its arguments, and takes a little of that itself.
const NEW_STACK_BYTES: usize = 112 << 10;

/// Fills the stack of a program that has just been executed, mostly before it has left any hole.
pub(super) fn fill_new_stack(pid: u32) {
    let start = Task { pid, tid: pid }.first_stack_pointer().and_then(|top| top.checked_sub(NEW_STACK_BYTES as u64));
    if let Some(start) = start {
        _ = process::read_memory(pid, start, NEW_STACK_BYTES);
    }
}

/// The threads and addresses at which a hole has been filled lately.
#[derive(Default)]
pub(super) struct Holes(HashSet<(i32, u64)>);

impl Holes {
    /// Fills the hole, if there is one, at which the copy of `wanted` bytes in `sample` stopped.
    pub(super) fn fill_after(&mut self, sample: &Sample<'_>, wanted: usize) {
        let copied = sample.user_stack.len();
        let end = sample.user_registers.get(STACK_POINTER).and_then(|top| top.checked_add(copied as u64));
        let hole = end.filter(|end| end.is_multiple_of(page_size() as u64) && copied < wanted);
        if let Some(hole) = hole.filter(|&hole| self.0.insert((sample.id.tid, hole))) {
            _ = process::read_memory(sample.id.tid.cast_unsigned(), hole, wanted - copied);
        }
    }

    pub(super) fn forget(&mut self) {
        self.0.clear();
    }
}
