//! Packs records into `COMPRESSED` records, the kind that every perf since 5.2 reads.

use std::io::{self, Write};

use crate::RecordKind;

/// Input that still fits in one record if it does not compress at all.
const PIECE: usize = 63 << 10;

/// One zstd stream, flushed at the end of each record so that a cut file loses nothing before the cut.
pub(super) struct Deflater {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    packed: Vec<u8>,
    totals: (u64, u64),
}

impl Deflater {
    pub(super) fn new(level: i32) -> io::Result<Self> {
        Ok(Self { encoder: zstd::Encoder::new(Vec::new(), level)?, packed: Vec::new(), totals: (0, 0) })
    }

    pub(super) fn pack(&mut self, records: &[u8]) -> io::Result<&[u8]> {
        self.packed.clear();
        for piece in records.chunks(PIECE) {
            self.encoder.write_all(piece)?;
            self.encoder.flush()?;
            // No padding: it would be taken for part of the stream.
            let size = u16::try_from(8 + self.encoder.get_ref().len()).map_err(io::Error::other)?;
            self.packed.extend(RecordKind::COMPRESSED.0.to_ne_bytes());
            self.packed.extend([0, size].into_iter().flat_map(u16::to_ne_bytes));
            self.packed.append(self.encoder.get_mut());
        }
        self.totals = (self.totals.0 + records.len() as u64, self.totals.1 + self.packed.len() as u64);
        Ok(&self.packed)
    }

    pub(super) fn totals(&self) -> (u64, u64) {
        self.totals
    }
}
