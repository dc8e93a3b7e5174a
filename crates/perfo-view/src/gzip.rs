//! gzip on every core. The result is one member, since browsers and some readers of pprof stop after the first.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rayon::prelude::*;

/// Large enough that starting each part without a history costs little.
const PART_SIZE: usize = 256 << 10;

/// RFC 1952: deflate, no name, no time, an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// RFC 1951: an empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Deflate blocks that end on a byte, so that any others can follow.
pub(crate) struct Part {
    blocks: Vec<u8>,
    checksum: Crc,
}

impl Part {
    pub(crate) fn new(bytes: &[u8]) -> io::Result<Self> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(2));
        encoder.write_all(bytes)?;
        encoder.flush()?;
        let mut checksum = Crc::new();
        checksum.update(bytes);
        Ok(Self { blocks: std::mem::take(encoder.get_mut()), checksum })
    }
}

pub(crate) fn parts(bytes: &[u8]) -> io::Result<Vec<Part>> {
    bytes.par_chunks(PART_SIZE).map(Part::new).collect()
}

pub(crate) fn write(parts: impl IntoIterator<Item = Part>, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&HEADER)?;
    let mut checksum = Crc::new();
    for part in parts {
        out.write_all(&part.blocks)?;
        checksum.combine(&part.checksum);
    }
    out.write_all(&[&LAST_BLOCK[..], &checksum.sum().to_le_bytes(), &checksum.amount().to_le_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn any_number_of_parts_make_one_member() {
        for length in [0, 1, PART_SIZE, 3 * PART_SIZE + 7] {
            let bytes: Vec<_> = (0..length).map(|at| ((at * at) >> 9) as u8).collect();
            let mut packed = Vec::new();
            write(parts(&bytes).unwrap(), &mut packed).unwrap();
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == bytes, "{length}");
        }
    }
}
