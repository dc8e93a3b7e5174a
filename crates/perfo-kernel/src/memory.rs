//! The memory of another process.
//!
//! Reading a page that is not there brings it in, which a program that manages its own pages (`userfaultfd`,
//! `mincore`) can tell, and may break on.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::process::{Task, mappings};
use crate::ring::page_size;

/// The bits of a `pagemap` entry for a page that is in memory or in swap.
const EXISTS: u64 = 0b11 << 62;

/// Brings in the pages of `range`. Call it only for memory that is known to be the thread's stack.
pub fn bring_in(tid: u32, range: Range<u64>) -> io::Result<()> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    File::open(format!("/proc/{tid}/mem"))?.read_at(&mut bytes, range.start).map(drop)
}

/// Up to `length` bytes from `address`, as far as the last page that exists. Those that do not are zeros, and stay away.
pub fn read_existing(tid: u32, address: u64, length: usize) -> io::Result<Vec<u8>> {
    let page = page_size() as u64;
    let end = address.saturating_add(length as u64);
    let mut entries = vec![0; 8 * (end.div_ceil(page) - address / page) as usize];
    let known = File::open(format!("/proc/{tid}/pagemap"))?.read_at(&mut entries, 8 * (address / page))?;
    let pages: Vec<bool> =
        entries[..known].as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it) & EXISTS != 0).collect();

    let memory = File::open(format!("/proc/{tid}/mem"))?;
    let mut bytes = Vec::new();
    let mut next = address / page * page;
    for run in pages.chunk_by(|a, b| a == b) {
        let start = next.max(address);
        next = next.saturating_add(run.len() as u64 * page);
        if run[0] {
            let offset = (start - address) as usize;
            bytes.resize((next.min(end) - address) as usize, 0);
            let read = memory.read_at(&mut bytes[offset..], start).unwrap_or(0);
            bytes.truncate(offset + read);
        }
    }
    Ok(bytes)
}

/// Fills `out` with one range of a thread's memory after another, in one system call. Gives the number of bytes
/// that were read before the first that could not be.
#[expect(unsafe_code, reason = "process_vm_readv has no safe wrapper")]
pub fn read_ranges(tid: u32, ranges: &[Range<u64>], out: &mut [u8]) -> io::Result<usize> {
    let vector = |start: u64, length| libc::iovec { iov_base: start as *mut _, iov_len: length };
    let remote = ranges.iter().take(libc::UIO_MAXIOV as usize);
    let remote: Vec<_> = remote.map(|it| vector(it.start, it.end.saturating_sub(it.start) as usize)).collect();
    let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    // SAFETY: the call writes only within `out`. The other addresses are not this process's.
    let read = unsafe {
        libc::process_vm_readv(tid.cast_signed(), &raw const local, 1, remote.as_ptr(), remote.len() as _, 0)
    };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}

/// The stack that `task` began on, as far as that can be told from outside.
pub fn own_stack(task: Task) -> Option<Range<u64>> {
    let first = task.first_stack_pointer().filter(|_| task.pid == task.tid);
    let top = first.or_else(|| robust_list(task.tid))?;
    let mut guard_end = None;
    for mapping in mappings(task).ok()? {
        if (mapping.start..mapping.end).contains(&top) {
            // Without a guard below it, the mapping may be shared with anything.
            return (first.is_some() || guard_end == Some(mapping.start)).then_some(mapping.start..top);
        }
        guard_end = (mapping.protection == 0).then_some(mapping.end);
    }
    None
}

/// glibc keeps the head of this list in the thread's descriptor, which lies just above its stack.
#[expect(unsafe_code, reason = "get_robust_list has no safe wrapper")]
fn robust_list(tid: u32) -> Option<u64> {
    let mut head = 0_usize;
    let mut size = 0_usize;
    // SAFETY: the call writes one word through each pointer.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut size) };
    (result == 0 && head != 0).then_some(head as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn this_thread() -> Task {
        Task { pid: std::process::id(), tid: rustix::thread::gettid().as_raw_pid().cast_unsigned() }
    }

    #[test]
    fn a_page_that_was_never_touched_reads_as_zeros_and_stays_away() {
        let page = page_size();
        let mut memory = memmap2::MmapMut::map_anon(4 * page).unwrap();
        memory[8] = 1;
        memory[2 * page] = 2;
        let read =
            |from: usize| read_existing(this_thread().tid, memory[from..].as_ptr() as u64, 4 * page - from).unwrap();
        let bytes = read(8);
        assert_eq!((bytes.len(), bytes[0], bytes[page], bytes[2 * page - 8]), (3 * page - 8, 1, 0, 2));
        assert_eq!(read_existing(this_thread().tid, memory[page..].as_ptr() as u64, page).unwrap(), []);
    }

    #[test]
    #[cfg(target_env = "gnu")]
    fn a_threads_stack_is_found_and_is_no_larger_than_it_asked_for() {
        let look = || {
            let local = 0_u8;
            (own_stack(this_thread()).unwrap(), &raw const local as u64)
        };
        let (stack, local) = std::thread::Builder::new().stack_size(64 << 20).spawn(look).unwrap().join().unwrap();
        assert!(stack.contains(&local) && stack.end - stack.start <= 65 << 20, "{stack:x?} {local:x}");
    }
}
