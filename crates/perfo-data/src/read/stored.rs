//! A file whose records any number of threads can read, and read again.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, UncheckedAdvice};
use rustix::process::{Resource, getrlimit};

use crate::{Endian, RawRecord};

/// A mapped file up to this size stays resident. A larger one is let go each time that an eighth of this has been read.
const MOST_RESIDENT: usize = 512 << 20;

#[derive(Debug)]
pub(super) struct StoredFile {
    pub(super) file: File,
    pub(super) length: u64,
    /// Through this, stack dumps that nobody looks at cost nothing.
    map: Option<Mmap>,
    bytes_read: AtomicUsize,
}

impl StoredFile {
    pub(super) fn new(file: File) -> io::Result<Arc<Self>> {
        let length = file.metadata()?.len();
        // Under `ulimit -v` the heap needs the addresses.
        let has_room = getrlimit(Resource::As).current.is_none_or(|limit| length < limit / 16);
        // SAFETY: the mapping is read-only and every access is bounds-checked. Truncating the file raises SIGBUS, which
        // `perfo_kernel::truncation` turns into zeros, and those are no records.
        #[expect(unsafe_code)]
        let map = has_room.then(|| unsafe { Mmap::map(&file) }.ok()).flatten();
        Ok(Arc::new(Self { file, length, map, bytes_read: AtomicUsize::new(0) }))
    }

    fn mapped(&self, start: u64, length: usize) -> Option<&[u8]> {
        self.map.as_ref()?.get(usize::try_from(start).ok()?..)?.get(..length)
    }

    fn bound_residence(&self, length: usize) {
        const STEP: usize = MOST_RESIDENT / 8;
        if let Some(map) = self.map.as_ref().filter(|map| map.len() > MOST_RESIDENT)
            && self.bytes_read.fetch_add(length, Ordering::Relaxed) % STEP + length >= STEP
        {
            // SAFETY: the pages of a shared, read-only mapping come back from the file as they were.
            #[expect(unsafe_code)]
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

/// The place of a block in a file.
#[derive(Clone, Debug)]
pub struct Extent {
    pub(super) file: Arc<StoredFile>,
    pub(super) offset: u64,
}

impl Extent {
    /// As [`read`](Self::read), for records that are all going to be walked.
    pub fn records<'a>(&'a self, range: Range<usize>, endian: Endian, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        /// In longer records, such as stack dumps, most bytes are never looked at.
        const SHORT: u16 = 1024;
        let bytes = self.read(range, buffer)?;
        if RawRecord::kind_and_size(bytes, endian).is_some_and(|(_, size)| size < SHORT) {
            prefetch(bytes);
        }
        Ok(bytes)
    }

    /// A range of the block's bytes. Unless the file is mapped, they are read into `buffer`.
    pub fn read<'a>(&'a self, range: Range<usize>, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let start = self.offset + range.start as u64;
        self.file.bound_residence(range.len());
        if let Some(bytes) = self.file.mapped(start, range.len()) {
            return Ok(bytes);
        }
        // The buffer only grows, so that it is zeroed once.
        buffer.resize(buffer.len().max(range.len()), 0);
        self.file.file.read_exact_at(&mut buffer[..range.len()], start)?;
        Ok(&buffer[..range.len()])
    }
}

/// Brings `bytes` into the processor's cache all at once. A walk from one place to the next would wait for each.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    std::hint::black_box(bytes.as_chunks::<CACHE_LINE>().0.iter().fold(0, |sum, line| sum ^ line[0]));
}
