//! What code reaches through the global offset table.

use foldhash::HashMap;

use crate::elf::plt;
use crate::{Binary, demangle};

/// What the dynamic linker puts in a slot of the global offset table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The address of the symbol with this name, wherever that is found.
    Named(String),
    /// An address in the same binary.
    Address(u64),
}

impl Binary {
    /// The slots of its global offset table, by their ELF address.
    pub fn slots(&self) -> HashMap<u64, Slot> {
        let slot = |target| match target {
            plt::Target::Indirect(address) => Slot::Address(address),
            plt::Target::Named(name) => {
                let name = String::from_utf8_lossy(name);
                Slot::Named(self.demangles().then(|| demangle(&name)).flatten().unwrap_or_else(|| name.into_owned()))
            }
        };
        let targets = self.image().map(|image| plt::targets(&image.elf)).unwrap_or_default();
        targets.into_iter().map(|(address, target)| (address, slot(target))).collect()
    }

    /// The name of the section of code that holds an ELF address.
    pub fn section_at(&self, address: u64) -> Option<&str> {
        Some(&self.image()?.elf.code_section_at(address)?.name)
    }
}
