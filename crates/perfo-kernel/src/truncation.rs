//! Outliving a mapped file that someone truncates, as `cp new-build program` does.
#![expect(unsafe_code, reason = "the handler needs the faulting address, which no safe wrapper gives")]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, mem, ptr};

static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// From now on, the lost part of a mapped file reads as zeros instead of killing this process.
pub fn survive_truncated_files() -> io::Result<()> {
    PAGE_SIZE.store(rustix::param::page_size(), Ordering::Relaxed);
    // SAFETY: zeros are a valid `sigaction`, and the handler makes only system calls that are safe in one.
    let status = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = replace_page as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut())
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

extern "C" fn replace_page(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    let size = PAGE_SIZE.load(Ordering::Relaxed);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the kernel passes a valid `info`. With this code the page has no file behind it, so nothing is lost.
    unsafe {
        let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
        if (*info).si_code != libc::BUS_ADRERR || libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) != page {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use rustix::mm::{MapFlags, ProtFlags, mmap};

    use super::*;

    #[test]
    fn a_truncated_mapping_reads_as_zeros() {
        survive_truncated_files().unwrap();
        let file = std::fs::File::from(rustix::fs::memfd_create("file", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        file.write_all_at(b"x", 0).unwrap();
        // SAFETY: a fresh mapping, read within its length.
        let [before, after] = unsafe {
            let byte = mmap(ptr::null_mut(), 1, ProtFlags::READ, MapFlags::SHARED, &file, 0).unwrap().cast::<u8>();
            let before = byte.read_volatile();
            file.set_len(0).unwrap();
            [before, byte.read_volatile()]
        };
        assert_eq!([before, after], [b'x', 0]);
    }
}
