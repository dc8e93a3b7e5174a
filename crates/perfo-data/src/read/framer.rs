//! Cuts a stream of bytes into blocks at record boundaries.

use std::io::{self, Read};

use super::Block;
use crate::{Endian, RawRecord, RecordKind, Unframed};

/// Small enough to stay in a core's cache between being read and being walked.
pub(super) const BLOCK_SIZE: usize = 256 << 10;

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
        let carried = self.carried.len();
        // A long record that comes in many parts is handed back and forth, not copied for each.
        if carried > BLOCK_SIZE {
            std::mem::swap(&mut self.carried, &mut block.buffer);
        } else {
            block.room(carried).copy_from_slice(&self.carried);
        }
        block.len = carried;
        let (whole, framed) = loop {
            let (whole, plain, stop) = walk(block.bytes(), endian);
            if whole > 0 {
                break (whole, Framed::Records { plain });
            }
            if stop == Unframed::BadSize {
                break (0, Framed::BadRecord);
            }
            match input.read(block.room(BLOCK_SIZE)) {
                Ok(0) => break (0, Framed::End),
                Ok(read) => block.len += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        };
        if whole == 0 && block.len > BLOCK_SIZE {
            std::mem::swap(&mut self.carried, &mut block.buffer);
            self.carried.truncate(block.len);
        } else {
            block.bytes()[whole..].clone_into(&mut self.carried);
        }
        block.len = whole;
        Ok(framed)
    }

    /// Whether the input stopped inside a record.
    pub(super) fn is_inside_record(&self) -> bool {
        !self.carried.is_empty()
    }
}

/// The length of the whole records in `bytes`, whether they are plain, and why there are no more.
pub(super) fn walk(bytes: &[u8], endian: Endian) -> (usize, bool, Unframed) {
    let (mut whole, mut plain) = (0, true);
    loop {
        match RawRecord::frame(&bytes[whole..], endian) {
            Ok(record) => {
                whole += record.as_bytes().len();
                plain &= is_plain(record.kind);
            }
            Err(stop) => return (whole, plain, stop),
        }
    }
}

/// Whether a record of this kind says nothing about the recording itself.
#[inline]
pub(super) fn is_plain(kind: RecordKind) -> bool {
    kind.is_kernel() || kind == RecordKind::FINISHED_ROUND
}
