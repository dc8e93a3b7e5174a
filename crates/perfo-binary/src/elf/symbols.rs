//! Gathers the symbols of ELF files.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use object::read::elf::{FileHeader, Sym};
use object::{Endianness, SymbolIndex, elf};

use super::{Architecture, Elf, by_class};
use crate::go::GoTable;
use crate::symbols::{Binding, Entry, Table, Text};

/// One table of the full and the exported symbols of `files`, which all describe the same binary. `go` is of the last.
pub(crate) fn table(files: &[&Elf], go: Option<&GoTable>, demangle: bool) -> Table {
    let mut entries = Vec::new();
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        for (text, file) in files.iter().enumerate() {
            by_class!(file.is_64, gather(file, kind, text, &mut entries));
        }
    }
    if let [only] = files
        && !only.has_symbol_table()
        && only.architecture == Architecture::X86_64
    {
        // Stretched to the next symbol, it would lend its name to the functions that have lost theirs.
        for entry in entries.iter_mut().filter(|entry| entry.open_ended && entry.typed) {
            if let Some(size) =
                only.code_section_at(entry.start).and_then(|_| x86_64_length(only.loaded_from(entry.start)?))
            {
                (entry.size, entry.open_ended) = (size, false);
            }
        }
    }
    entries.extend(go.into_iter().flat_map(|go| go.symbols(files.len() - 1)));
    if let [only] = files
        && only.is_vdso()
    {
        entries.extend(super::vdso::jump_targets(only, &entries));
    }
    Table::nested(entries, files.iter().map(|file| Text::nul_terminated(file.bytes.clone())).collect(), demangle)
}

fn gather<H: FileHeader<Endian = Endianness>>(
    file: &Elf,
    kind: elf::SectionType,
    text: usize,
    entries: &mut Vec<Entry>,
) -> Option<()> {
    let (data, endian) = (&*file.bytes, file.endian);
    if file.sections.is_empty() && kind == elf::SHT_DYNSYM {
        let (symbols, strings) = super::dynamic::symbols::<H>(file)?;
        let is_function = |symbol: &&H::Sym| {
            matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC) && !symbol.is_undefined(endian)
        };
        let entry = |symbol: &H::Sym| {
            let start = symbol.st_value(endian).into() & !u64::from(file.architecture == Architecture::Arm);
            let mut entry =
                Entry::new(start, symbol.st_size(endian).into(), text, strings + symbol.st_name(endian) as usize);
            entry.binding = binding(symbol);
            entry
        };
        entries.extend(symbols.iter().filter(is_function).map(entry));
        return Some(());
    }
    let symbols = H::parse(data).ok()?.sections(endian, data).ok()?.symbols(endian, data, kind).ok()?;
    let strings = usize::try_from(file.sections.get(symbols.string_section().0)?.offset).ok()?;
    let holds_labels: Vec<bool> =
        file.sections.iter().map(|it| it.name.contains("text") || it.name.contains("data")).collect();
    entries.reserve(symbols.len());
    let entry = |(index, symbol): (SymbolIndex, &H::Sym)| {
        let section_index = symbols.symbol_section(endian, symbol, index).ok()??.0;
        let section = file.sections.get(section_index).filter(|it| it.flags.contains(elf::SHF_ALLOC))?;
        let name = strings.checked_add(symbol.st_name(endian) as usize).filter(|&name| name != strings)?;
        let mut start: u64 = symbol.st_value(endian).into();
        match symbol.st_type() {
            // The lowest bit marks Thumb code.
            elf::STT_FUNC if file.architecture == Architecture::Arm => start &= !1,
            elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT => {}
            // On Arm and RISC-V, labels such as `$x` only tell code from data.
            elf::STT_NOTYPE
                if holds_labels[section_index]
                    && matches!(symbol.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED)
                    && data.get(name) != Some(&b'$') => {}
            _ => return None,
        }
        if file.relocatable {
            start = start.checked_add(section.address)?;
        }
        let stated: u64 = symbol.st_size(endian).into();
        let size = if stated == 0 { section.addresses().end.saturating_sub(start) } else { stated };
        let mut entry = Entry::new(start, size, text, name);
        entry.open_ended = stated == 0;
        entry.typed = symbol.st_type() != elf::STT_NOTYPE;
        entry.binding = binding(symbol);
        Some(entry)
    };
    entries.extend(symbols.enumerate().filter_map(entry));
    Some(())
}

fn binding(symbol: &impl Sym) -> Binding {
    match symbol.st_bind() {
        elf::STB_GLOBAL => Binding::Global,
        elf::STB_WEAK => Binding::Weak,
        _ => Binding::Local,
    }
}

/// How far the function that `code` starts with reaches: to the first exit that none of its jumps passes over.
fn x86_64_length(code: &[u8]) -> Option<u32> {
    const LONGEST: usize = 4096;
    let mut furthest = 0;
    for instruction in Decoder::new(64, &code[..code.len().min(LONGEST)], DecoderOptions::NONE) {
        let flow = instruction.flow_control();
        match flow {
            FlowControl::IndirectBranch | FlowControl::Exception => return None,
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
                if instruction.near_branch_target() < LONGEST as u64 =>
            {
                furthest = instruction.near_branch_target().max(furthest);
            }
            _ => {}
        }
        if matches!(flow, FlowControl::Return | FlowControl::UnconditionalBranch) && furthest < instruction.next_ip() {
            return Some(instruction.next_ip32());
        }
    }
    None
}
