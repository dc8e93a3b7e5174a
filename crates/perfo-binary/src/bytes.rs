//! The contents of files: mapped, read or decompressed.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::sync::Arc;

use memmap2::Mmap;

use crate::expansion::expand;

/// Immutable bytes that are cheap to share.
#[derive(Clone)]
pub(crate) struct Bytes {
    storage: Arc<Storage>,
    start: usize,
}

enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    /// Maps the file, or reads it if it is of the kind that `/proc` holds.
    pub(crate) fn of(mut file: &File) -> io::Result<Self> {
        if file.metadata()?.len() > 0 {
            // SAFETY: the mapping is read-only and every access is bounds-checked, so a writer can at worst garble
            // names. One that truncates the file raises SIGBUS, which `perfo_kernel::truncation` turns into zeros.
            #[expect(unsafe_code)]
            if let Ok(map) = unsafe { Mmap::map(file) } {
                return Ok(Self { storage: Arc::new(Storage::Mapped(map)), start: 0 });
            }
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        Ok(contents.into())
    }

    /// Those from `start` on.
    pub(crate) fn tail(&self, start: usize) -> Self {
        Self { storage: Arc::clone(&self.storage), start: self.start + start.min(self.len()) }
    }

    /// The contents of a gzip, xz or zstd file. Any other file is returned as it is.
    pub(crate) fn expanded(self) -> io::Result<Self> {
        Ok(expand(&self)?.map_or(self, Self::from))
    }
}

/// `size` bytes from `start`, if they are all there.
pub(crate) fn slice(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The number that the leading hexadecimal digits spell, and what follows them.
pub(crate) fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    const DIGITS: [u8; 256] = {
        let mut digits = [16; 256];
        let mut byte = 0u8;
        while byte < 128 {
            if let Some(digit) = (byte as char).to_digit(16) {
                digits[byte as usize] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    // Every address in a 64-bit kernel's list is this long, and a loop without an exit is twice as fast.
    if let Some((whole, rest)) = text.split_first_chunk::<16>() {
        let digits = whole.map(|byte| DIGITS[usize::from(byte)]);
        if digits.iter().fold(0, |any, digit| any | digit) < 16 {
            return Some((digits.iter().fold(0, |value, &digit| value << 4 | u64::from(digit)), rest));
        }
    }
    let (mut value, mut count) = (0u64, 0);
    for digit in text.iter().take(16).map(|&byte| DIGITS[usize::from(byte)]).take_while(|&digit| digit < 16) {
        value = value << 4 | u64::from(digit);
        count += 1;
    }
    (count > 0).then(|| (value, &text[count..]))
}

/// Each line that a newline ends, with its position. A last line without one was cut while it was being written.
pub(crate) fn whole_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start, &text[start..end])
    })
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { storage: Arc::new(Storage::Owned(bytes)), start: 0 }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.storage {
            Storage::Mapped(map) => &map[self.start..],
            Storage::Owned(bytes) => &bytes[self.start..],
        }
    }
}
