//! The exported symbols of a file without section headers, found as the dynamic linker finds them.

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader};
use object::{Endianness, elf, pod};

use super::Elf;

/// The symbols, and where in the file their names start.
pub(super) fn symbols<H: FileHeader<Endian = Endianness>>(file: &Elf) -> Option<(&[H::Sym], usize)> {
    let data = &*file.bytes;
    let endian = file.endian;
    let segments = H::parse(data).ok()?.program_headers(endian, data).ok()?;
    let entries = segments.iter().find_map(|segment| segment.dynamic(endian, data).ok()?)?;
    let address = |tag| entries.iter().find(|entry| entry.d_tag(endian) == tag).map(|entry| entry.d_val(endian).into());
    let table = |tag| file.loaded_from(address(tag)?);
    // Only the hash tables say how many there are.
    let by_gnu_hash = || GnuHashTable::<H>::parse(endian, table(elf::DT_GNU_HASH)?).ok()?.symbol_table_length(endian);
    let by_hash = || Some(HashTable::<H>::parse(endian, table(elf::DT_HASH)?).ok()?.symbol_table_length());
    let (symbols, _) = pod::slice_from_bytes(table(elf::DT_SYMTAB)?, by_hash().or_else(by_gnu_hash)? as usize).ok()?;
    Some((symbols, file.place_of(address(elf::DT_STRTAB)?)?))
}
