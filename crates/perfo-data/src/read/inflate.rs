//! Replaces compressed records with the records inside them.

use std::io::{self, Read};

use zstd::stream::raw::{Decoder, Operation};

use super::Block;
use super::framer::{Framed, Framer};
use crate::{Endian, RawRecord, RecordKind, Records};

/// Stack dumps of 64 KB from a tight loop reach 1,000. Identical samples go further, but come in rounds.
pub(crate) const MOST_EXPANSION: usize = 4096;
/// How much a round may expand beyond that. A reader holds all of a round in memory.
const ALLOWANCE: usize = 256 << 20;

/// All compressed records of a file form one zstd stream, and a record inside may span two of them.
pub(super) struct Inflater {
    stream: ZstdStream,
    framer: Framer,
    outer: Vec<u8>,
    /// How much of `outer` has been dealt with.
    taken: usize,
}

struct ZstdStream {
    decoder: Decoder<'static>,
    input: Vec<u8>,
    consumed: usize,
    /// The bytes of this round that [`MOST_EXPANSION`] does not cover.
    excess: usize,
}

impl Read for ZstdStream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < output.len() {
            let step = self.decoder.run_on_buffers(&self.input[self.consumed..], &mut output[written..])?;
            self.consumed += step.bytes_read;
            written += step.bytes_written;
            self.excess = (self.excess + step.bytes_written).saturating_sub(step.bytes_read * MOST_EXPANSION);
            if self.excess > ALLOWANCE {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if step.bytes_read == 0 && step.bytes_written == 0 {
                break;
            }
        }
        Ok(written)
    }
}

impl Inflater {
    pub(super) fn new() -> io::Result<Self> {
        let stream = ZstdStream { decoder: Decoder::new()?, input: Vec::new(), consumed: 0, excess: 0 };
        Ok(Self { stream, framer: Framer::default(), outer: Vec::new(), taken: 0 })
    }

    /// Takes on the records of `block`, once [`fill`](Self::fill) has reached the end of the last.
    pub(super) fn accept(&mut self, block: &Block) {
        block.bytes().clone_into(&mut self.outer);
        self.taken = 0;
    }

    /// Fills `block` with the next records, in bounded pieces however far the data expands.
    pub(super) fn fill(&mut self, block: &mut Block, endian: Endian) -> io::Result<Framed> {
        let framed = self.next_records(block, endian)?;
        let ends_round = || block.records(endian).any(|record| record.kind == RecordKind::FINISHED_ROUND);
        if self.stream.excess > ALLOWANCE / 64 && ends_round() {
            self.stream.excess = 0;
        }
        Ok(framed)
    }

    fn next_records(&mut self, block: &mut Block, endian: Endian) -> io::Result<Framed> {
        loop {
            let framed = self.framer.fill(&mut self.stream, block, endian)?;
            if framed != Framed::End || self.taken == self.outer.len() {
                return Ok(framed);
            }
            let pending = || Records::new(&self.outer[self.taken..], endian);
            let uncompressed: usize =
                pending().take_while(|record| !is_compressed(record)).map(|record| record.as_bytes().len()).sum();
            if uncompressed > 0 {
                block.room(uncompressed).copy_from_slice(&self.outer[self.taken..][..uncompressed]);
                block.len = uncompressed;
                self.taken += uncompressed;
                return Ok(Framed::Records { plain: false });
            }
            self.stream.input.clear();
            self.stream.consumed = 0;
            for record in pending().take_while(is_compressed) {
                self.stream.input.extend_from_slice(compressed_data(&record).ok_or(io::ErrorKind::InvalidData)?);
                self.taken += record.as_bytes().len();
            }
        }
    }

    /// Whether the stream stopped inside a record.
    pub(super) fn is_inside_record(&self) -> bool {
        self.framer.is_inside_record()
    }
}

pub(super) fn is_compressed(record: &RawRecord<'_>) -> bool {
    matches!(record.kind, RecordKind::COMPRESSED | RecordKind::COMPRESSED2)
}

fn compressed_data<'a>(record: &RawRecord<'a>) -> Option<&'a [u8]> {
    if record.kind == RecordKind::COMPRESSED {
        return Some(record.body());
    }
    // The second kind is padded to a multiple of 8 bytes, and so states the true size.
    let mut fields = record.fields();
    let size = fields.u64().ok()?;
    fields.bytes(size).ok()
}
