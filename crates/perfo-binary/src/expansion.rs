//! Decompression, within a limit that keeps a small forged file from filling memory or a disk.

use std::io::{self, Read};

/// zlib cannot expand further, and no real binary does with another method.
const MOST_TIMES: u64 = 1100;
/// Beyond that, so that a small file may be as repetitive as it likes.
const ALLOWANCE: u64 = 64 << 20;
/// Twice the dictionary of `xz -9`.
const MOST_XZ_KB: u32 = 128 << 10;

fn most_expanded(compressed_size: u64) -> u64 {
    compressed_size.saturating_mul(MOST_TIMES).saturating_add(ALLOWANCE)
}

fn too_far() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it expands more than {MOST_TIMES} times"))
}

/// A decompressor that fails once it has given more than is credible.
pub struct Expanding<R> {
    decoder: R,
    left: u64,
}

impl<R: Read> Expanding<R> {
    /// `decoder` reads `compressed_size` bytes.
    pub fn new(decoder: R, compressed_size: u64) -> Self {
        Self { decoder, left: most_expanded(compressed_size) }
    }
}

impl<R: Read> Read for Expanding<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(bytes)?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(too_far)?;
        Ok(count)
    }
}

/// The contents of a gzip, xz or zstd file. None for any other.
pub(crate) fn expand(file: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let read = |decoder: &mut dyn Read| {
        let mut out = Vec::new();
        Expanding::new(decoder, file.len() as u64).read_to_end(&mut out).map(|_| Some(out))
    };
    match *file {
        [0x1f, 0x8b, .., a, b, c, d] => {
            let mut out = output_buffer(file, u32::from_le_bytes([a, b, c, d]).into())?;
            libdeflater::Decompressor::new().gzip_decompress(file, &mut out).map_err(io::Error::other)?;
            Ok(Some(out))
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => read(&mut lzma_rust2::XzReader::new_mem_limit(file, false, MOST_XZ_KB)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => read(&mut zstd::Decoder::with_buffer(file)?),
        _ => Ok(None),
    }
}

/// Room for what `compressed` claims to expand to.
pub(crate) fn output_buffer(compressed: &[u8], claimed: u64) -> io::Result<Vec<u8>> {
    let size = usize::try_from(claimed).ok().filter(|_| claimed <= most_expanded(compressed.len() as u64));
    let size = size.ok_or_else(too_far)?;
    // Zeroed memory costs nothing until it is written, but asking for it cannot fail gently.
    Vec::<u8>::new().try_reserve_exact(size)?;
    Ok(vec![0; size])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionary_of_four_gigabytes_is_not_allocated() {
        let checked = |bytes: &[u8]| [bytes, &libdeflater::crc32(bytes).to_le_bytes()].concat();
        // The stream's flags, and the header of a block with one filter: LZMA2 at its largest.
        let file = [b"\xfd7zXZ\0".to_vec(), checked(&[0, 0]), checked(&[2, 0, 0x21, 1, 40, 0, 0, 0]), vec![0; 8]];
        assert_eq!(expand(&file.concat()).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
    }

    #[test]
    fn a_file_that_expands_too_far_is_refused_not_cut() {
        let frame = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap();
        assert_eq!(expand(&frame.repeat(3)).unwrap().map(|it| it.len()), Some(3 << 20));
        assert_eq!(expand(&frame.repeat(200)).unwrap_err().to_string(), "it expands more than 1100 times");
    }
}
