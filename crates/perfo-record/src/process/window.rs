//! The latest samples, for a flight recorder whose samples pass through the unwinder.

use std::collections::VecDeque;

use perfo_data::RawRecord;

/// Records of at most so many bytes, of which the oldest give way.
pub(super) struct Window {
    bytes: VecDeque<u8>,
    lengths: VecDeque<usize>,
    capacity: usize,
}

impl Window {
    pub(super) fn new(capacity: usize) -> Self {
        Self { bytes: VecDeque::new(), lengths: VecDeque::new(), capacity }
    }

    pub(super) fn push(&mut self, record: &RawRecord<'_>) {
        self.bytes.extend(record.as_bytes());
        self.lengths.push_back(record.as_bytes().len());
        while self.bytes.len() > self.capacity {
            self.bytes.drain(..self.lengths.pop_front().unwrap_or(self.bytes.len()));
        }
    }

    pub(super) fn empty_into(&mut self, out: &mut Vec<u8>) {
        self.lengths.clear();
        out.extend_from_slice(self.bytes.make_contiguous());
        self.bytes.clear();
    }
}
