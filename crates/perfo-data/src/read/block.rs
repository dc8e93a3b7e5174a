//! Runs of whole records: the unit in which recordings are read and shared among threads.

use super::Extent;
use crate::{Endian, Records};

/// Whole records, uncompressed, in the order in which they were written.
#[derive(Debug, Default)]
pub struct Block {
    /// Longer than the records when it is reused, so that it is zeroed only once.
    pub(super) buffer: Vec<u8>,
    pub(super) len: usize,
    /// How many bytes come before it: in an uncompressed file, its offset.
    pub position: u64,
    /// Where it can be read again, if it lies in a file as it is.
    pub extent: Option<Extent>,
}

impl Block {
    /// A block of `records` that come from no file.
    pub fn new(records: Vec<u8>, position: u64) -> Self {
        Self { len: records.len(), buffer: records, position, extent: None }
    }

    /// The bytes of its records.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Its records.
    pub fn records(&self, endian: Endian) -> Records<'_> {
        Records::new(self.bytes(), endian)
    }

    /// A copy that takes no more memory than its records, for keeping while this one is filled again.
    pub fn detach(&self) -> Self {
        Self { extent: self.extent.clone(), ..Self::new(self.bytes().to_vec(), self.position) }
    }

    /// The unused part of the buffer, grown to at least `size` bytes.
    pub(super) fn room(&mut self, size: usize) -> &mut [u8] {
        if self.buffer.len() < self.len + size {
            self.buffer.resize(self.len + size, 0);
        }
        &mut self.buffer[self.len..self.len + size]
    }
}
