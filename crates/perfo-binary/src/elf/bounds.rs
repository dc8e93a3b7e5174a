//! Functions that have lost their names. The unwind table still says where each starts and ends.

use std::io::Write;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, RunTimeEndian, UnwindSection};
use object::Endianness;

use super::{Elf, LoadedSection};
use crate::symbols::{Entry, Table, Text};

impl Elf {
    pub(crate) fn dwarf_endian(&self) -> RunTimeEndian {
        if self.endian == Endianness::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
    }

    /// `.eh_frame`, which is found even without section headers.
    pub(crate) fn eh_frame(&self) -> Option<LoadedSection<'_>> {
        if let Some(section) = self.section(".eh_frame") {
            return Some(LoadedSection { address: section.address, bytes: self.stored(section)? });
        }
        let header = self.eh_frame_header?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header);
        let parsed = EhFrameHdr::new(self.loaded_from(header)?, self.dwarf_endian()).parse(&bases, self.word_size());
        let address = parsed.ok()?.eh_frame_ptr().direct().ok()?;
        Some(LoadedSection { address, bytes: self.loaded_from(address)? })
    }

    fn word_size(&self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }
}

/// A symbol for each entry of the unwind table, called `FILE+ADDRESS`.
pub(crate) fn table(file: &Elf, file_name: &[u8]) -> Option<Table> {
    let loaded = file.eh_frame()?;
    let bases = BaseAddresses::default().set_eh_frame(loaded.address);
    let mut section = EhFrame::new(loaded.bytes, file.dwarf_endian());
    section.set_address_size(file.word_size());
    let mut symbols = Vec::new();
    let mut names = Vec::new();
    let mut entries = section.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        // Functions that the linker discarded are left at address zero.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            && entry.initial_address() != 0
        {
            symbols.push(Entry::new(entry.initial_address(), entry.len(), 0, names.len()));
            names.extend_from_slice(file_name);
            _ = write!(names, "+{:#x}\0", entry.initial_address());
        }
    }
    Some(Table::nested(symbols, vec![Text::nul_terminated(names.into())], false))
}
