//! The layout of a perf.data file: header, ids, attributes, a spare description, records, features.
//!
//! The header gives the size of the records after every append, so perf too reads a file that was never finished.
//! The spare description lies outside every section, where only a reader that misses the features looks.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{attr_size, words};
use crate::file_format::{FEATURE_BITS_START, HEADER_SIZE, MAGIC, SECTION_SIZE};
use crate::{Event, Features};

const DATA_SIZE_FIELD: u64 = 48;

pub(super) struct DataFile {
    file: File,
    data_start: u64,
    data_size: u64,
}

impl DataFile {
    pub(super) fn start(file: File, events: &[Event], description: &[u8]) -> io::Result<Self> {
        let size = attr_size(events);
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for event in events {
            attrs.extend(event.attr.to_bytes(size));
            attrs.extend(words([HEADER_SIZE + ids.len() as u64, 8 * event.ids.len() as u64]));
            ids.extend(words(event.ids.iter().copied()));
        }
        let attrs_start = HEADER_SIZE + ids.len() as u64;
        let data_start = attrs_start + (attrs.len() + description.len()) as u64;
        let entry_size = u64::from(size) + SECTION_SIZE;
        let mut header = words([MAGIC, HEADER_SIZE, entry_size, attrs_start, attrs.len() as u64, data_start]);
        header.resize(HEADER_SIZE as usize, 0);
        file.write_all_at(&[&header, &ids, &attrs, description].concat(), 0)?;
        Ok(Self { file, data_start, data_size: 0 })
    }

    pub(super) fn end(&self) -> u64 {
        self.data_start + self.data_size
    }

    pub(super) fn append(&mut self, records: &[u8]) -> io::Result<()> {
        self.file.write_all_at(records, self.end())?;
        self.data_size += records.len() as u64;
        self.file.write_all_at(&self.data_size.to_ne_bytes(), DATA_SIZE_FIELD)
    }

    pub(super) fn finish(self, features: &Features) -> io::Result<u64> {
        let mut sections = features.sections();
        sections.retain(|&(id, _)| id < 256);
        let (mut bits, mut table) = ([0_u64; 4], Vec::new());
        let mut end = self.end() + SECTION_SIZE * sections.len() as u64;
        for (id, bytes) in &sections {
            bits[*id as usize / 64] |= 1 << (id % 64);
            table.extend(words([end, bytes.len() as u64]));
            end += bytes.len() as u64;
        }
        table.extend(sections.iter().flat_map(|(_, bytes)| bytes));
        if let Err(error) = self.file.write_all_at(&table, self.end()) {
            // Half a table would be read as a damaged record.
            let _ = self.file.set_len(self.end());
            return Err(error);
        }
        self.file.write_all_at(&words(bits), FEATURE_BITS_START)?;
        Ok(end)
    }
}
