//! The ring buffer through which an event's records come.
#![expect(unsafe_code, reason = "the ring is memory that is shared with the kernel")]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::event::EventFd;

/// Where `data_head` and `data_tail` stand in `perf_event_mmap_page`.
const HEAD: usize = 1024;
const TAIL: usize = 1032;
const RECORD_HEADER: usize = 8;

/// The size of a page of memory.
pub fn page_size() -> usize {
    rustix::param::page_size()
}

/// What the kernel does when a ring is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WhenFull {
    /// Drops new records, and counts them.
    Drop,
    /// Overwrites the oldest. The event must have `WRITE_BACKWARD`.
    Overwrite,
}

/// A mapped ring.
#[derive(Debug)]
pub struct Ring {
    owner: Arc<EventFd>,
    /// A page of control fields, then `size` bytes of records.
    base: NonNull<u8>,
    size: usize,
    when_full: WhenFull,
    /// The kernel's head at the end of the last drain.
    drained_to: u64,
    /// Joins the halves of a record that wraps round.
    joined: Vec<u8>,
}

// SAFETY: the mapping belongs to this value alone, and is tied to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// Maps `size` bytes, a power of two and at least a page, for the records of `owner`.
    pub fn map(owner: Arc<EventFd>, size: usize, when_full: WhenFull) -> io::Result<Self> {
        if !size.is_power_of_two() || size < page_size() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // The kernel waits for a reader only if the reader can write its position back.
        let access = if when_full == WhenFull::Drop { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: a new mapping at an address of the kernel's choice disturbs no memory in use.
        let base = unsafe { mmap(ptr::null_mut(), page_size() + size, access, MapFlags::SHARED, &*owner, 0)? };
        let base = NonNull::new(base.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { owner, base, size, when_full, drained_to: 0, joined: Vec::new() })
    }

    /// The bytes that a drain would give now.
    pub fn pending(&self) -> usize {
        let head = self.head();
        let bytes = match self.when_full {
            WhenFull::Drop => head.wrapping_sub(self.drained_to),
            WhenFull::Overwrite => self.drained_to.wrapping_sub(head),
        };
        bytes.min(self.size as u64) as usize
    }

    /// Passes on each record that has come since the last drain, oldest first.
    pub fn drain(&mut self, each: impl FnMut(&[u8])) -> io::Result<()> {
        match self.when_full {
            WhenFull::Drop => self.drain_forward(each),
            WhenFull::Overwrite => {
                self.owner.pause_output(true)?;
                self.drain_backward(each);
                self.owner.pause_output(false)?;
            }
        }
        Ok(())
    }

    fn drain_forward(&mut self, mut each: impl FnMut(&[u8])) {
        let head = self.head();
        while self.drained_to != head {
            let available = head.wrapping_sub(self.drained_to);
            // The kernel writes only whole records, so a bad size would mean that nothing after it can be found.
            let length = self.length_at(self.drained_to, available);
            if let Some(length) = length {
                each(self.record_at(self.drained_to, length));
            }
            self.drained_to = self.drained_to.wrapping_add(length.map_or(available, |length| length as u64));
            // SAFETY: the field is aligned and inside the first page, which this kind of ring maps writable.
            unsafe { AtomicU64::from_ptr(self.base.add(TAIL).cast().as_ptr()) }
                .store(self.drained_to, Ordering::Release);
        }
    }

    /// The head moves down, so the newest record comes first, and the oldest may be partly overwritten.
    fn drain_backward(&mut self, mut each: impl FnMut(&[u8])) {
        let head = self.head();
        let available = self.drained_to.wrapping_sub(head).min(self.size as u64);
        let (mut records, mut passed) = (Vec::new(), 0);
        while let Some(length) = self.length_at(head.wrapping_add(passed), available - passed) {
            records.push((head.wrapping_add(passed), length));
            passed += length as u64;
        }
        for (position, length) in records.into_iter().rev() {
            each(self.record_at(position, length));
        }
        self.drained_to = head;
    }

    fn head(&self) -> u64 {
        // SAFETY: the field is aligned and inside the first page. A relaxed load is allowed on read-only memory.
        let head = unsafe { AtomicU64::from_ptr(self.base.add(HEAD).cast().as_ptr()) }.load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// The length of the record at `position`, if all of it is among the `available` bytes from there.
    fn length_at(&self, position: u64, available: u64) -> Option<usize> {
        if available < RECORD_HEADER as u64 {
            return None;
        }
        // Records are aligned to their header's size, so a header never wraps round.
        let &[.., low, high] = self.bytes(self.offset(position), RECORD_HEADER) else { return None };
        let length = usize::from(u16::from_ne_bytes([low, high]));
        (length >= RECORD_HEADER && length as u64 <= available).then_some(length)
    }

    fn record_at(&mut self, position: u64, length: usize) -> &[u8] {
        let start = self.offset(position);
        let before_end = self.size - start;
        if length <= before_end {
            return self.bytes(start, length);
        }
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        joined.extend_from_slice(self.bytes(start, before_end));
        joined.extend_from_slice(self.bytes(0, length - before_end));
        self.joined = joined;
        &self.joined
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.size - 1)
    }

    fn bytes(&self, start: usize, length: usize) -> &[u8] {
        // SAFETY: the range is cut to the mapping. The kernel leaves finished records alone until the tail passes
        // them or, in a ring that it overwrites, until output resumes.
        unsafe {
            std::slice::from_raw_parts(self.base.add(page_size() + start).as_ptr(), length.min(self.size - start))
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.base.as_ptr().cast(), page_size() + self.size) };
    }
}
