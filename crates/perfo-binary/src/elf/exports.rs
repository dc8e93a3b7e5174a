//! The symbols by which a runtime is recognised, and through which its memory is read.

use std::fs::File;
use std::path::Path;

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionTable, Sym, VersionTable};

use super::{Architecture, Elf, Section};
use crate::bytes::Bytes;

type Header = FileHeader64<Endianness>;

/// A 64-bit ELF file that a process has mapped.
pub struct Exports(Elf);

/// A function or a variable.
#[derive(Clone, Copy, Debug)]
pub struct Export {
    /// Its address in the file.
    pub address: u64,
    /// Its length in bytes.
    pub size: u64,
}

impl Exports {
    /// None for any other file.
    pub fn of(file: &File) -> Option<Self> {
        Elf::parse(Path::new(""), Bytes::of(file).ok()?).ok().filter(|elf| elf.is_64).map(Self)
    }

    fn sections(&self) -> Option<SectionTable<'_, Header>> {
        Header::parse(&*self.0.bytes).ok()?.sections(self.0.endian, &*self.0.bytes).ok()
    }

    /// Its instruction set.
    pub fn architecture(&self) -> Architecture {
        self.0.architecture
    }

    /// Whether it exports `name`. As quick as the dynamic linker, and so fit to be asked of every file.
    pub fn has(&self, name: &str) -> bool {
        let (data, endian, name) = (&*self.0.bytes, self.0.endian, name.as_bytes());
        let find = || {
            let (sections, any) = (self.sections()?, &VersionTable::default());
            let symbols = &sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
            match sections.gnu_hash(endian, data).ok()? {
                Some((table, _)) => table.find(endian, name, elf::gnu_hash(name), None, symbols, any),
                None => sections.hash(endian, data).ok()??.0.find(endian, name, elf::hash(name), None, symbols, any),
            }
        };
        find().is_some_and(|(_, symbol)| !symbol.is_undefined(endian))
    }

    /// The symbols that start with one of `prefixes`, be they exported or not.
    pub fn starting_with(&self, prefixes: &[&str]) -> Vec<(String, Export)> {
        let (data, endian) = (&*self.0.bytes, self.0.endian);
        let mut found = Vec::new();
        for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
            let Some(table) = self.sections().and_then(|it| it.symbols(endian, data, kind).ok()) else { continue };
            for symbol in table.iter().filter(|symbol| !symbol.is_undefined(endian)) {
                let name = table.symbol_name(endian, symbol).unwrap_or_default();
                if prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
                    let export = Export { address: symbol.st_value(endian), size: symbol.st_size(endian) };
                    found.push((String::from_utf8_lossy(name).into_owned(), export));
                }
            }
        }
        found
    }

    /// The section of this name.
    pub fn section(&self, name: &str) -> Option<Export> {
        self.0.section(name).map(|section| Export { address: section.address, size: section.size })
    }

    /// The file offset at which its code starts, and the extent of that.
    pub fn text(&self) -> Option<(u64, Export)> {
        let code = || self.0.sections.iter().filter(|section| section.is_code()).map(Section::addresses);
        let (address, end) = (code().map(|it| it.start).min()?, code().map(|it| it.end).max()?);
        Some((self.0.offset_of(address)?, Export { address, size: end - address }))
    }
}
