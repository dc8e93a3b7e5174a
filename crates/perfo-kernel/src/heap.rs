//! The C library's allocator, on huge pages.
//!
//! An analysis fills a large heap once and exits. Faulting it in by small pages took a quarter of a report's time.
//! Allocators that use huge pages by themselves spread over more of them, which cost 20 MB and was no faster.

#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use rustix::mm::{Advice, madvise};

/// A heap that hands out a block of this size is worth huge pages. Commands that do little never get there.
const LARGE: usize = 1 << 20;
/// A block of this size is mapped apart, so that it can grow without being copied.
const MAPPED_APART: usize = 4 << 20;
/// How far a heap grows at once. The kernel gives huge pages only where they fit into what is mapped.
const GROWTH: usize = 32 << 20;

/// The system's allocator, which asks for huge pages once it hands out large blocks.
pub struct Heap;

impl Heap {
    /// Sets how the C library grows its heaps. Without this call, few huge pages fit.
    pub fn grow_in_large_steps() {
        #[cfg(target_env = "gnu")]
        {
            use rustix::process::{Resource, getrlimit};
            // Each thread's heap reserves 64 MB of addresses, so under `ulimit -v` or `-d` threads must share them.
            const LIMIT_PER_HEAP: u64 = 512 << 20;
            let limit = [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current).min();
            let heaps = limit.map(|limit| (libc::M_ARENA_MAX, (limit / LIMIT_PER_HEAP).clamp(1, 1024) as usize));
            let sizes = [
                (libc::M_MMAP_THRESHOLD, MAPPED_APART),
                (libc::M_TOP_PAD, GROWTH),
                (libc::M_TRIM_THRESHOLD, 2 * GROWTH),
            ];
            for (setting, value) in sizes.into_iter().chain(heaps) {
                // SAFETY: it only stores a number, under the allocator's own lock.
                unsafe { libc::mallopt(setting, value as libc::c_int) };
            }
        }
    }
}

/// Asks for huge pages for `block` and, if it lies in a heap, for what will be allocated behind it.
#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        let start = block.map_addr(|address| address - address % rustix::param::page_size());
        let length = block.addr() - start.addr() + if size < MAPPED_APART { GROWTH } else { size };
        // SAFETY: this advice changes how pages are backed, never what they hold, and passes over what is not mapped.
        _ = unsafe { madvise(start.cast(), length, Advice::LinuxHugepage) };
    }
    block
}

// SAFETY: each call goes to `System` with the same arguments, and returns what that returns.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the promises that `System` needs.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the promises that `System` needs.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller makes the promises that `System` needs, and `block` came from it.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller makes the promises that `System` needs, and `block` came from it.
        unsafe { System.dealloc(block, layout) }
    }
}
