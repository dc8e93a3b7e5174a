//! Finds the table in a file, and the runtime's description of the module, which says what its offsets count from.

use std::sync::Arc;

use foldhash::HashMap;
use memchr::memmem;
use object::Endian;

use super::{GoTable, word};
use crate::elf::Elf;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// The words of `runtime.moduledata` that hold the start of the code and of `go:func.*`.
const TEXT: u64 = 22;
const DATA_1_18: u64 = 38;
const DATA_1_20: u64 = 40;

impl GoTable {
    pub(crate) fn find(elf: &Arc<Elf>) -> Option<Self> {
        if let Some(section) = elf.sections.iter().find(|section| section.name.ends_with(".gopclntab")) {
            return Self::at(elf, elf.stored(section).and(section.offset.try_into().ok())?);
        }
        // The system's linker merges it into another section.
        if elf.section(".go.buildinfo").is_none() && !elf.sections.is_empty() {
            return None;
        }
        [MAGIC_1_20, MAGIC_1_18].into_iter().find_map(|magic| {
            let start = [&elf.endian.write_u32(magic)[..], &[0, 0]].concat();
            memmem::find_iter(&elf.bytes, &start).find_map(|offset| Self::at(elf, offset))
        })
    }

    fn at(elf: &Arc<Elf>, start: usize) -> Option<Self> {
        let (&[a, b, c, d, 0, 0, quantum @ (1 | 2 | 4), size], fields) = elf.bytes.get(start..)?.split_first_chunk()?
        else {
            return None;
        };
        let magic = Some(elf.endian.read_u32([a, b, c, d])).filter(|magic| [MAGIC_1_18, MAGIC_1_20].contains(magic))?;
        let size = Some(usize::from(size)).filter(|&size| size == if elf.is_64 { 8 } else { 4 })?;
        let field = |index: usize| word(fields.get(index * size..)?, elf.is_64, elf.endian);
        let length = |index| usize::try_from(field(index)?).ok().filter(|&length| length < elf.bytes.len());
        let count = length(0)?;
        let names = start + length(3)?;
        let [units, files, programs, functions] = [length(4)?, length(5)?, length(6)?, length(7)?].map(|at| start + at);

        let module = Module::find(elf, [start, names].map(|offset| elf.address_of_place(offset)));
        let of_module = |index| module.as_ref()?.word(index);
        Some(Self {
            elf: Arc::clone(elf),
            is_since_1_20: magic == MAGIC_1_20,
            quantum: quantum.into(),
            count,
            names,
            units,
            files,
            programs,
            functions,
            // The table itself stopped saying so with Go 1.26.
            text: of_module(TEXT).or(field(2)).filter(|&text| text != 0)?,
            data: of_module(if magic == MAGIC_1_20 { DATA_1_20 } else { DATA_1_18 }),
        })
    }
}

struct Module<'a> {
    elf: &'a Elf,
    address: u64,
    /// For a file that has pointers only in its relocations.
    relocated: HashMap<u64, u64>,
}

impl<'a> Module<'a> {
    /// It starts with pointers to the table and to its names.
    fn find(elf: &'a Elf, [table, names]: [Option<u64>; 2]) -> Option<Self> {
        let pointer = |address: u64| match elf.is_64 {
            true => elf.endian.write_u64(address).to_vec(),
            false => elf.endian.write_u32(address as u32).to_vec(),
        };
        let beginning = [pointer(table?), pointer(names?)].concat();
        let in_place = elf
            .writable_parts()
            .find_map(|(address, bytes)| address.checked_add(memmem::find(bytes, &beginning)? as u64));
        if let Some(address) = in_place {
            return Some(Self { elf, address, relocated: HashMap::default() });
        }
        let entries = elf.stored(elf.section(".rela.dyn").filter(|_| elf.is_64)?)?.as_chunks::<8>().0.as_chunks().0;
        let relocated: HashMap<_, _> = entries
            .iter()
            .map(|&[place, _, addend]| (elf.endian.read_u64(place), elf.endian.read_u64(addend)))
            .collect();
        let is_module = |&address: &u64| {
            relocated.get(&address).copied() == table && relocated.get(&address.wrapping_add(8)).copied() == names
        };
        Some(Self { elf, address: relocated.keys().copied().filter(is_module).min()?, relocated })
    }

    fn word(&self, index: u64) -> Option<u64> {
        let address = self.address.checked_add(index * if self.elf.is_64 { 8 } else { 4 })?;
        let stored = || word(self.elf.loaded_from(address)?, self.elf.is_64, self.elf.endian);
        self.relocated.get(&address).copied().or_else(stored)
    }
}
