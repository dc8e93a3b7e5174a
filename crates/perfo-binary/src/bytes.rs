//! The contents of files: mapped, read or decompressed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use rustix::fs::OFlags;

/// No real file or section expands further, and a forged size must not exhaust memory.
const MOST_EXPANSION: usize = 1100;

/// Opens a file that a recording named. Devices and FIFOs are refused: even opening one can block or act.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let require_regular = |metadata: fs::Metadata| {
        if metadata.is_file() { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")) }
    };
    require_regular(fs::metadata(path)?)?;
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    require_regular(file.metadata()?)?;
    Ok(file)
}

/// Immutable bytes that are cheap to share.
#[derive(Clone)]
pub(crate) struct Bytes(Arc<Storage>);

enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    /// Maps the file, or reads it if it is of the kind that `/proc` holds.
    pub(crate) fn of(mut file: &File) -> io::Result<Self> {
        if file.metadata()?.len() > 0 {
            // SAFETY: the mapping is read-only and every access is bounds-checked, so a writer can at worst garble
            // names or, by truncating the file, end this process, as it would end any that runs the file.
            #[expect(unsafe_code)]
            if let Ok(map) = unsafe { Mmap::map(file) } {
                return Ok(Self(Arc::new(Storage::Mapped(map))));
            }
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        Ok(contents.into())
    }

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Self::of(&open_regular(path)?)
    }

    /// The contents of a gzip, xz or zstd file. Any other file is returned as it is.
    pub(crate) fn expanded(self) -> io::Result<Self> {
        let expanded = match *self {
            [0x1f, 0x8b, .., a, b, c, d] => {
                let mut out = output_buffer(&self, u32::from_le_bytes([a, b, c, d]).into())?;
                libdeflater::Decompressor::new().gzip_decompress(&self, &mut out).map_err(io::Error::other)?;
                out
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => read_bounded(lzma_rust2::XzReader::new(&*self, false), &self)?,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => read_bounded(zstd::Decoder::new(&*self)?, &self)?,
            _ => return Ok(self),
        };
        Ok(expanded.into())
    }
}

/// Room for what `compressed` claims to expand to.
pub(crate) fn output_buffer(compressed: &[u8], claimed: u64) -> io::Result<Vec<u8>> {
    let size = usize::try_from(claimed).ok().filter(|&size| size <= compressed.len().saturating_mul(MOST_EXPANSION));
    Ok(vec![0; size.ok_or_else(|| io::Error::other("its expanded size is not credible"))?])
}

fn read_bounded(decoder: impl Read, compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    decoder.take(compressed.len().saturating_mul(MOST_EXPANSION) as u64).read_to_end(&mut out)?;
    Ok(out)
}

/// `size` bytes from `start`, if they are all there.
pub(crate) fn slice(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// The bytes before the first NUL.
pub(crate) fn c_string(bytes: &[u8]) -> &[u8] {
    memchr::memchr(0, bytes).map_or(bytes, |end| &bytes[..end])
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
        Self(Arc::new(Storage::Owned(bytes)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Mapped(map) => map,
            Storage::Owned(bytes) => bytes,
        }
    }
}
