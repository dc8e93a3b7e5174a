//! What placing probes needs of a binary, beyond what naming addresses does.

use object::{Object, ObjectSymbol, SymbolFlags, elf};

use super::{Binary, Symbol};
use crate::Kind;
use crate::dwarf::program::{self, Program};

impl Binary {
    /// Every symbol in its code, aliases too, but no stubs.
    pub fn code_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let count = self.loaded_symbols().map_or(0, |symbols| symbols.table.len());
        // The kernel's list of symbols needs no image, and a file without section headers gives no way to tell.
        let elf = (self.origin.kind == Kind::File).then(|| self.image()).flatten().map(|image| &image.elf);
        let is_code = move |symbol: &Symbol| {
            elf.filter(|elf| !elf.sections.is_empty()).is_none_or(|elf| {
                elf.address_of(symbol.start).and_then(|address| elf.code_section_at(address)).is_some()
            })
        };
        (0..count).filter_map(|index| self.symbol_at_index(index)).filter(is_code)
    }

    /// The offsets of the functions that only choose, at load time, which function does the work.
    pub fn indirect_functions(&self) -> Vec<u64> {
        let Some(file) = self.image().and_then(|image| object::File::parse(&*image.elf.bytes).ok()) else {
            return Vec::new();
        };
        let indirect = file.dynamic_symbols().chain(file.symbols()).filter(|symbol| {
            matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == elf::STT_GNU_IFUNC)
        });
        indirect.filter_map(|symbol| self.offset_of(symbol.address())).collect()
    }

    /// Lends its debug information, if it has any, to `use_it`.
    pub fn with_program<T>(&self, use_it: impl FnOnce(Option<&Program<'_>>) -> T) -> T {
        match self.file_with_dwarf() {
            Some(elf) => program::open(elf, &self.origin.path, &self.context, &self.named_sources, use_it),
            None => use_it(None),
        }
    }

    /// The byte order of its file.
    pub fn is_big_endian(&self) -> bool {
        self.image().map_or(cfg!(target_endian = "big"), |image| image.elf.endian == object::Endianness::Big)
    }
}
