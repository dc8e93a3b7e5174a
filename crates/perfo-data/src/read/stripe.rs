//! Framing the records of a file on many threads.
//!
//! Only the record before says where one starts. So a thread guesses where the first record of its stripe is, and the
//! [`Reader`](super::Reader) later accepts each block that starts exactly where the one before it ended.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::framer::{BLOCK_SIZE, is_plain, walk};
use super::stored::{Extent, StoredFile};
use crate::{Endian, RawRecord, Unframed};

/// What one page table maps, so that threads do not wait for each other's page faults.
const STRIPE_SIZE: u64 = 2 << 20;
const LONGEST_RECORD: u64 = 1 << 16;

/// A part of a file that is still to be read.
#[derive(Debug)]
pub struct Stripe {
    file: Arc<StoredFile>,
    /// It has the records that end in here.
    range: Range<u64>,
    /// Where a record is known to start, at or before that range.
    known_start: u64,
    endian: Endian,
}

/// What looks like a block of the kernel's records.
#[derive(Debug)]
pub struct Guess {
    pub(super) extent: Extent,
    pub(super) len: usize,
}

impl Stripe {
    /// The stripes of `unread`, which starts with a record.
    pub(super) fn all(file: Arc<StoredFile>, unread: Range<u64>, endian: Endian) -> impl Iterator<Item = Self> {
        (unread.start / STRIPE_SIZE..unread.end.div_ceil(STRIPE_SIZE)).map(move |number| Self {
            file: Arc::clone(&file),
            range: unread.start.max(number * STRIPE_SIZE)..unread.end.min((number + 1) * STRIPE_SIZE),
            known_start: unread.start,
            endian,
        })
    }

    /// Shows `visit` each of its likely blocks, with the bytes. `buffer` is for files that are not mapped.
    pub fn guess(&self, buffer: &mut Vec<u8>, mut visit: impl FnMut(Guess, &[u8])) -> io::Result<()> {
        let extent_at = |offset| Extent { file: Arc::clone(&self.file), offset };
        // The kernel's records are all a multiple of 8 bytes long.
        let mut start = self.known_start + ((self.range.start - self.known_start).saturating_sub(LONGEST_RECORD) & !7);
        let before = (self.range.start - start) as usize;
        let around = before + LONGEST_RECORD.min(self.range.end - self.range.start) as usize;
        if start > self.known_start {
            start += record_across(extent_at(start).read(0..around, buffer)?, before, self.endian) as u64;
        }
        for number in self.range.start / BLOCK_SIZE as u64..self.range.end.div_ceil(BLOCK_SIZE as u64) {
            let end = self.range.end.min((number + 1) * BLOCK_SIZE as u64);
            let extent = extent_at(start);
            let bytes = extent.records(0..(end - start) as usize, self.endian, buffer)?;
            let (len, plain, stop) = walk(bytes, self.endian);
            if plain && len > 0 {
                visit(Guess { extent: extent.clone(), len }, &bytes[..len]);
            }
            if stop == Unframed::BadSize || len == 0 {
                break;
            }
            start += len as u64;
        }
        Ok(())
    }
}

/// Where the record that reaches beyond `edge` seems to start. False records seldom lead from one to another.
fn record_across(bytes: &[u8], edge: usize, endian: Endian) -> usize {
    let likely_size = |at: usize| {
        let (kind, size) = RawRecord::kind_and_size(bytes.get(at..)?, endian)?;
        (size > 0 && size % 8 == 0 && kind.0 > 0 && is_plain(kind)).then_some(usize::from(size))
    };
    let mut at = 0;
    while at + 8 <= edge {
        match likely_size(at).filter(|size| likely_size(at + size).is_some()) {
            Some(size) if at + size > edge => break,
            size => at += size.unwrap_or(8),
        }
    }
    at
}
