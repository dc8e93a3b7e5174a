//! The file of one processor's events: a row of packets, laid out as the preamble declares.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAGIC: u32 = 0xc1fc_1fc1;
const PACKET_SIZE: usize = 128 << 10;
/// The packet's header and context.
const HEAD_SIZE: usize = 44;

pub(super) struct Stream {
    path: PathBuf,
    cpu: u32,
    events: Vec<u8>,
    first: u64,
    last: u64,
}

impl Stream {
    /// The most processors that Linux supports.
    pub(super) const MOST: u32 = 8192;

    pub(super) fn new(folder: &Path, cpu: u32) -> Self {
        Self { path: folder.join(format!("perf_stream_{cpu}")), cpu, events: Vec::new(), first: 0, last: 0 }
    }

    pub(super) fn add(&mut self, class: u32, time: u64, fields: &[u8]) -> io::Result<()> {
        // Readers refuse a stream that goes back in time, as a record without a timestamp would.
        self.last = self.last.max(time);
        if self.events.is_empty() {
            self.first = self.last;
        }
        for part in [&class.to_le_bytes()[..], &self.last.to_le_bytes(), fields] {
            self.events.extend_from_slice(part);
        }
        if self.events.len() >= PACKET_SIZE { self.flush() } else { Ok(()) }
    }

    /// Ends the packet. The file is opened each time, because there may be more processors than descriptors.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.events.is_empty() {
            return Ok(());
        }
        let bits = 8 * (HEAD_SIZE + self.events.len()) as u64;
        let mut packet = [MAGIC, 0].map(u32::to_le_bytes).concat();
        packet.extend([self.first, self.last, bits, bits].map(u64::to_le_bytes).as_flattened());
        packet.extend(self.cpu.to_le_bytes());
        packet.append(&mut self.events);
        File::options().append(true).create(true).open(&self.path)?.write_all(&packet)
    }
}
