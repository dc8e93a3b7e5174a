//! The parts of a binary that names and unwinding need.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::read::elf::FileHeader;
use object::{Endian, Endianness, elf};

use super::{Elf, Section, by_class};
use crate::bytes::Bytes;

/// Data of up to this size is kept whatever it is.
const SMALL: u64 = 64 << 10;
/// The tables among the sections of plain data.
const TABLES: [&str; 7] =
    [".eh_frame", ".debug_frame", ".zdebug_frame", ".gnu_debugdata", ".gopclntab", ".noptrdata", ".got"];
/// Where `sh_type` is in a section's header, in both classes.
const TYPE_OFFSET: u64 = 4;

/// A recipe for a copy in which everything keeps its offset, and the rest is holes.
pub(crate) struct Essentials {
    /// What to copy.
    pub(crate) parts: Vec<Range<u64>>,
    /// What to write over it, so that the sections that are left out say so.
    pub(crate) corrections: Vec<(u64, [u8; 4])>,
}

/// Where a file's two tables of headers lie.
struct Headers {
    end_of_programs: u64,
    first_section: u64,
    section_size: u64,
}

impl Essentials {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        let elf = Elf::parse(Path::new(""), Bytes::of(file)?).map_err(io::Error::other)?;
        let headers = by_class!(elf.is_64, headers(&elf.bytes)).map_err(io::Error::other)?;
        let span = |offset: u64, size| offset..offset.saturating_add(size);
        let table_size = headers.section_size * elf.sections.len() as u64;
        let mut parts = vec![0..headers.end_of_programs, span(headers.first_section, table_size)];
        if elf.sections.is_empty() {
            parts.extend(elf.segments.iter().map(|segment| span(segment.offset, segment.file_size)));
        }
        let mut corrections = Vec::new();
        for (index, section) in (0..).zip(&elf.sections).filter(|(_, section)| section.kind != elf::SHT_NOBITS) {
            if is_essential(section) {
                parts.push(span(section.offset, section.size));
            } else {
                let offset = headers.first_section + index * headers.section_size + TYPE_OFFSET;
                corrections.push((offset, elf.endian.write_u32(elf::SHT_NOBITS.0)));
            }
        }
        Ok(Self { parts, corrections })
    }
}

fn is_essential(section: &Section) -> bool {
    let is_debug = section.name.starts_with(".debug") || section.name.starts_with(".zdebug");
    let is_bulk = section.kind == elf::SHT_PROGBITS && !section.is_code() && section.size > SMALL;
    TABLES.iter().any(|table| section.name.starts_with(table)) || !(is_debug || is_bulk)
}

fn headers<H: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> object::Result<Headers> {
    let header = H::parse(bytes)?;
    let endian = header.endian()?;
    let programs = size_of_val(header.program_headers(endian, bytes)?) as u64;
    Ok(Headers {
        end_of_programs: (header.e_phoff(endian).into().saturating_add(programs)).max(size_of::<H>() as u64),
        first_section: header.e_shoff(endian).into(),
        section_size: size_of::<H::SectionHeader>() as u64,
    })
}
