//! A perf map or a jitdump that its runtime is still writing, as a plain list of functions.

use std::fs::File;
use std::io::Read;

use super::{JitDump, Placed, perf_map};
use crate::Provenance;

/// The most that is read at a time, or that waits for the end of a record.
const MOST_UNREAD: u64 = 256 << 20;

/// Reads each function once.
pub struct CodeLog {
    file: File,
    is_jitdump: bool,
    unread: Vec<u8>,
}

impl CodeLog {
    /// For a jitdump or else a perf map.
    pub fn new(file: File, is_jitdump: bool) -> Self {
        Self { file, is_jitdump, unread: Vec::new() }
    }

    /// Gives `each` the first address, the size and the name of the functions that are new.
    pub fn read_on(&mut self, mut each: impl FnMut(u64, u64, &[u8])) {
        let room = MOST_UNREAD.saturating_sub(self.unread.len() as u64);
        if !(&self.file).take(room).read_to_end(&mut self.unread).is_ok_and(|read| read > 0) {
            return;
        }
        if self.is_jitdump {
            let dump = JitDump::parse(&mut self.unread, &mut Placed::default(), Provenance::live().architecture());
            dump.iter().flat_map(JitDump::functions).for_each(|(start, size, name)| each(start, size, name));
        } else if let Some(last) = memchr::memrchr(b'\n', &self.unread) {
            let lines = self.unread[..last].split(|&byte| byte == b'\n');
            lines.filter_map(perf_map::parse_line).for_each(|(start, size, name)| each(start, size, name));
            self.unread.drain(..=last);
        }
    }
}
