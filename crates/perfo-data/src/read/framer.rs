//! Cuts a stream of bytes into blocks at record boundaries.

use std::io::{self, Read};

use super::Block;
use crate::{Endian, RawRecord, RecordKind, Unframed};

/// Small enough to stay in a core's cache between being read and being walked.
pub(super) const BLOCK_SIZE: usize = 256 << 10;
/// The largest record with its payload. Buffers of hardware trace are a few hundred megabytes at most.
const LARGEST_RECORD: usize = 1 << 30;

/// What framing a block came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framed {
    /// The block has records; `plain` if all are the kernel's or end a round.
    Records { plain: bool },
    /// The input has no more for now.
    End,
    /// The next record has an impossible size.
    BadRecord,
}

/// Keeps the start of a record from one block to the next.
#[derive(Debug, Default)]
pub(super) struct Framer {
    carried: Vec<u8>,
}

impl Framer {
    /// Fills `block` with as many whole records as one read brings, so that a slow pipe is not waited for.
    pub(super) fn fill(&mut self, input: &mut dyn Read, block: &mut Block, endian: Endian) -> io::Result<Framed> {
        block.len = 0;
        block.room(self.carried.len()).copy_from_slice(&self.carried);
        block.len = self.carried.len();
        let (whole, framed) = loop {
            let (whole, plain, stop) = walk(block.bytes(), endian);
            if whole > 0 {
                break (whole, Framed::Records { plain });
            }
            if stop == Unframed::BadSize || block.len > LARGEST_RECORD {
                break (0, Framed::BadRecord);
            }
            match input.read(block.room(BLOCK_SIZE)) {
                Ok(0) => break (0, Framed::End),
                Ok(read) => block.len += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        };
        self.carried.clear();
        self.carried.extend_from_slice(&block.bytes()[whole..]);
        block.len = whole;
        Ok(framed)
    }

    /// Whether the input stopped inside a record.
    pub(super) fn is_inside_record(&self) -> bool {
        !self.carried.is_empty()
    }
}

/// The length of the whole records in `bytes`, whether they are plain, and why there are no more.
fn walk(bytes: &[u8], endian: Endian) -> (usize, bool, Unframed) {
    let (mut whole, mut plain) = (0, true);
    loop {
        match RawRecord::frame(&bytes[whole..], endian) {
            Ok(record) => {
                whole += record.as_bytes().len();
                plain &= record.kind.is_kernel() || record.kind == RecordKind::FINISHED_ROUND;
            }
            Err(stop) => return (whole, plain, stop),
        }
    }
}
