//! Generated code as one ELF file, which is then read like any other binary, by perfo and by perf.
//!
//! Every function has its own place in `.text`, where addresses equal file offsets.

use gimli::{BaseAddresses, CieOrFde, DW_EH_PE_pcrel, DW_EH_PE_sdata4, EhFrame, LittleEndian, UnwindSection};
use object::elf::{self, Sym64};
use object::pod::bytes_of;
use perfo_data::BuildId;

use super::debug_info;
use super::dump::TEXT_START;
use super::elf_writer::{BUILD_ID, ElfWriter};
use crate::Architecture;

pub(super) struct ImageFunction<'a> {
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) name: &'a [u8],
    /// Zeros stand for what is missing.
    pub(super) code: &'a [u8],
    pub(super) eh_frame: &'a [u8],
}

/// A position in source.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position<'a> {
    pub(super) file: &'a [u8],
    pub(super) line: u32,
}

/// The source of the code from one offset in a function up to the next row's.
pub(super) struct Row<'a> {
    pub(super) offset: u64,
    pub(super) position: Position<'a>,
    /// The functions that are inlined there and where each is called, outermost first.
    pub(super) inlined: Vec<(&'a [u8], Position<'a>)>,
}

/// ELF's number for an architecture that runtimes generate code for.
pub(super) fn machine(architecture: Architecture) -> u16 {
    match architecture {
        Architecture::X86_64 => elf::EM_X86_64.0,
        Architecture::Aarch64 => elf::EM_AARCH64.0,
        _ => elf::EM_NONE.0,
    }
}

/// Gives `image` a build-id that follows from its contents.
pub(super) fn identify(image: &mut [u8]) -> Option<BuildId> {
    let digest = ring::digest::digest(&ring::digest::SHA256, image);
    let id = &digest.as_ref()[..BuildId::MAX_LEN];
    image[BUILD_ID].copy_from_slice(id);
    BuildId::new(id)
}

/// The file, with symbols, unwind tables, and the `rows` of the function at each index. Its build-id is all zeros.
pub(super) fn write<'a>(
    machine: u16,
    functions: &[ImageFunction<'_>],
    rows: impl Fn(usize) -> Vec<Row<'a>>,
) -> Vec<u8> {
    let mut file = ElfWriter::new();
    let text_start = functions.first().map_or(TEXT_START, |first| first.offset) as usize;
    file.bytes.resize(text_start, 0);
    for function in functions {
        file.bytes.resize(function.offset as usize, 0);
        file.bytes.extend_from_slice(function.code);
        file.bytes.resize((function.offset + function.size) as usize, 0);
    }
    let text = file.end_section(".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, text_start);
    let loaded = file.bytes.len() as u64;

    let start = file.bytes.len();
    functions.iter().for_each(|function| _ = append_eh_frame(function, &mut file.bytes));
    if file.bytes.len() > start {
        file.bytes.extend([0; 4]);
        file.end_section(".eh_frame", elf::SHT_PROGBITS, elf::SHF_ALLOC, start);
    }

    let (mut names, mut symbols) = (vec![0], vec![0; size_of::<Sym64<object::LittleEndian>>()]);
    for function in functions {
        symbols.extend(bytes_of(&Sym64::<object::LittleEndian> {
            st_name: (names.len() as u32).into(),
            st_info: elf::STB_GLOBAL | elf::STT_FUNC,
            st_shndx: text.into(),
            st_value: function.offset.into(),
            st_size: function.size.into(),
            ..Sym64::default()
        }));
        names.extend(function.name.iter().chain(&[0]));
    }
    file.section(".strtab", elf::SHT_STRTAB, &names);
    file.section(".symtab", elf::SHT_SYMTAB, &symbols);
    // It fails only beyond the 4 GB of 32-bit DWARF, and names are worth having without lines.
    for (name, contents) in debug_info::sections(functions, rows).unwrap_or_default() {
        file.section(name, elf::SHT_PROGBITS, &contents);
    }
    file.finish(machine, loaded)
}

/// Copies a function's unwind table to the end of `image`. Runtimes write it as if it followed the code.
fn append_eh_frame(function: &ImageFunction<'_>, image: &mut Vec<u8>) -> Option<()> {
    let (bytes, base) = (function.eh_frame, image.len());
    let table = EhFrame::new(bytes, LittleEndian);
    let (size, bases) = (function.size, BaseAddresses::default().set_eh_frame(0));
    let (mut entries, mut moved) = (table.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().ok()? {
        let CieOrFde::Fde(entry) = entry else { continue };
        let entry = entry.parse(EhFrame::cie_from_offset).ok()?;
        if entry.cie().fde_address_encoding() != Some(DW_EH_PE_pcrel | DW_EH_PE_sdata4) {
            return None;
        }
        // After the entry's length and the pointer to its common part.
        let field = entry.offset() + 8;
        let within = Some(entry.initial_address().wrapping_add(size.next_multiple_of(8))).filter(|&at| at < size);
        let distance = (function.offset + within.unwrap_or(0)).wrapping_sub((base + field) as u64) as u32;
        moved.extend_from_slice(bytes.get(moved.len()..entry.offset() + 4 + entry.entry_len())?);
        moved.get_mut(field..field + 4)?.copy_from_slice(&distance.to_le_bytes());
    }
    image.append(&mut moved);
    Some(())
}
