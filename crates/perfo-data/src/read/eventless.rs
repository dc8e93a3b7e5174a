//! Reads the small files that have records but no events, which a [`Reader`](super::Reader) refuses.

use std::fs::File;
use std::io::Read;

use super::Block;
use super::file_header::{Sections, preamble};
use super::source::{Source, Step};
use super::stored::StoredFile;
use crate::file_format::PREAMBLE_SIZE;
use crate::{Error, Header};

/// The header and the records of `file`; none if it has events, or is a stream.
pub fn read_without_events(file: File) -> Result<Option<(Header, Vec<u8>)>, Error> {
    let (mut start, mut damage) = (Vec::new(), Vec::new());
    (&file).take(PREAMBLE_SIZE).read_to_end(&mut start)?;
    let (endian, size) = preamble(&start)?;
    if size == PREAMBLE_SIZE {
        return Ok(None);
    }
    let header = Sections { file: &file, length: file.metadata()?.len(), endian }.header(size, &mut damage)?.header;
    let Some(data) = header.data.clone().filter(|_| header.events.is_empty()) else { return Ok(None) };
    let (mut source, mut block, mut records) =
        (Source::file(StoredFile::new(file)?, data.start, Some(data.end)), Block::default(), Vec::new());
    loop {
        match source.fill(&mut block, endian)? {
            Step::Block { .. } if block.extent.is_some() => records.extend_from_slice(block.bytes()),
            Step::End(None) if damage.is_empty() => return Ok(Some((header, records))),
            _ => return Err(Error::Damaged("it is not whole")),
        }
    }
}
