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
            let mut length = available;
            if let Some(record) = self.record_at(self.drained_to, available) {
                length = record.len() as u64;
                each(record);
            }
            self.drained_to = self.drained_to.wrapping_add(length);
            // SAFETY: the field is aligned and inside the first page, which this kind of ring maps writable.
            unsafe { AtomicU64::from_ptr(self.base.add(TAIL).cast().as_ptr()) }
                .store(self.drained_to, Ordering::Release);
        }
    }

    /// The head moves down, so the newest record comes first, and the oldest may be partly overwritten.
    fn drain_backward(&mut self, mut each: impl FnMut(&[u8])) {
        let head = self.head();
        let mut copy = self.copy(head, self.drained_to.wrapping_sub(head).min(self.size as u64) as usize, Vec::new());
        // Pausing does not wait for a record that another processor is writing, over the oldest.
        copy.truncate(self.size.saturating_sub(head.wrapping_sub(self.head()) as usize));
        let (mut records, mut rest) = (Vec::new(), &copy[..]);
        while let Some((record, after)) = record_length(rest).and_then(|length| rest.split_at_checked(length)) {
            records.push(record);
            rest = after;
        }
        records.into_iter().rev().for_each(&mut each);
        self.drained_to = head;
    }

    fn head(&self) -> u64 {
        // SAFETY: the field is aligned and inside the first page. A relaxed load is allowed on read-only memory.
        let head = unsafe { AtomicU64::from_ptr(self.base.add(HEAD).cast().as_ptr()) }.load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// The record at `position` of a ring that drops, if all of it is among the `available` bytes from there.
    fn record_at(&mut self, position: u64, available: u64) -> Option<&[u8]> {
        let start = self.offset(position);
        let before_end = (self.size - start).min(available as usize);
        // SAFETY: the range lies in the mapping, between the tail and the head, where the kernel does not write. The
        // tail moves only through `&mut self`, and so not while this is borrowed.
        let bytes = unsafe { std::slice::from_raw_parts(self.data(start), before_end) };
        // Records are aligned to their header's size, so a header never wraps round.
        let length = record_length(bytes).filter(|&length| length as u64 <= available.min(self.size as u64))?;
        if length <= before_end {
            return bytes.get(..length);
        }
        let spare = std::mem::take(&mut self.joined);
        self.joined = self.copy(position, length, spare);
        Some(&self.joined)
    }

    /// Replaces the contents of `copy` with `length` bytes from `position` on, at most a whole ring's.
    fn copy(&self, position: u64, length: usize, mut copy: Vec<u8>) -> Vec<u8> {
        let (start, length) = (self.offset(position), length.min(self.size));
        let before_end = length.min(self.size - start);
        copy.resize(length, 0);
        // SAFETY: both parts lie in the mapping, and fill `copy`. No reference is made to bytes that may be changing.
        unsafe {
            ptr::copy_nonoverlapping(self.data(start), copy.as_mut_ptr(), before_end);
            ptr::copy_nonoverlapping(self.data(0), copy.as_mut_ptr().add(before_end), length - before_end);
        }
        copy
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.size - 1)
    }

    fn data(&self, offset: usize) -> *const u8 {
        self.base.as_ptr().wrapping_add(page_size() + offset)
    }
}

/// The length that the header at the start of `bytes` states, if it is a possible one.
fn record_length(bytes: &[u8]) -> Option<usize> {
    let &[.., low, high] = bytes.first_chunk::<RECORD_HEADER>()?;
    Some(usize::from(u16::from_ne_bytes([low, high]))).filter(|&length| length >= RECORD_HEADER)
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.base.as_ptr().cast(), page_size() + self.size) };
    }
}
