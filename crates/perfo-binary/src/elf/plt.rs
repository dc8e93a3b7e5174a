//! Names for the stubs through which a binary calls other libraries.
//!
//! Linkers order and shape stubs as they like, so each stub is decoded to find the slot that it jumps through, and
//! the relocation of that slot gives the name.

use foldhash::{HashMap, HashSet};
use object::read::elf::{Crel, FileHeader, SectionHeader};
use object::{Endianness, elf};

use super::{Architecture, Elf, Section, by_class};
use crate::symbols::{Entry, Table, Text};

/// What the dynamic linker puts in a slot.
pub(crate) enum Target<'a> {
    Named(&'a [u8]),
    /// This address or, in the slot of a stub, the choice of the resolver function there.
    Indirect(u64),
}

pub(crate) fn is_stub_section(section: &Section) -> bool {
    section.name.starts_with(".plt") || section.name == ".iplt"
}

/// The stubs of `file`, named `function@plt`. `symbols` gives names to resolver functions.
pub(crate) fn table(file: &Elf, symbols: &Table, demangle: bool) -> Table {
    let lazy = by_class!(file.is_64, read_lazy_slots(file)).unwrap_or_default();
    let sections = file.sections.iter().filter(|section| is_stub_section(section));
    let sections = sections.filter_map(|section| Some((section, file.stored(section)?)));
    let sections: Vec<_> = sections.map(|(section, code)| (section, code, stubs(file, section, code, &lazy))).collect();
    // A large Rust program has a slot for most of its functions, and a stub for very few.
    let used: HashSet<u64> = sections.iter().flat_map(|(_, _, stubs)| stubs).map(|&(_, _, slot)| slot).collect();
    let targets = by_class!(file.is_64, read_targets(file, &|slot| used.contains(&slot))).unwrap_or_default();
    let (mut entries, mut names) = (Vec::new(), Vec::new());
    for (section, code, stubs) in sections {
        let mut add = |at: usize, size: usize, name: &[u8], suffix: &[u8]| {
            entries.push(Entry::new(section.address.wrapping_add(at as u64), size as u64, 0, names.len()));
            names.extend([name, suffix, b"\0"].concat());
        };
        let mut header_size = code.len();
        for (at, size, slot) in stubs {
            match targets.get(&slot) {
                Some(Target::Named(name)) => add(at, size, name, b"@plt"),
                Some(&Target::Indirect(resolver)) => match symbols.find(resolver) {
                    Some(index) => add(at, size, symbols.raw_name(index), b"@plt"),
                    None => add(at, size, format!("offset_{resolver:#x}").as_bytes(), b"@plt"),
                },
                None => continue,
            }
            header_size = header_size.min(at);
        }
        if section.name == ".plt" {
            add(0, header_size, b".plt", b"");
        }
    }
    Table::nested(entries, vec![Text::nul_terminated(names.into())], demangle)
}

/// What each slot of the global offset table is filled with.
pub(crate) fn targets(file: &Elf) -> HashMap<u64, Target<'_>> {
    by_class!(file.is_64, read_targets(file, &|_| true)).unwrap_or_default()
}

/// Visits the dynamic relocations in the sections whose names end with `suffix`.
fn each_relocation<H: FileHeader<Endian = Endianness>>(
    file: &Elf,
    suffix: &str,
    visit: &mut dyn FnMut(Crel),
) -> Option<()> {
    let (data, endian) = (&*file.bytes, file.endian);
    let sections = H::parse(data).ok()?.sections(endian, data).ok()?;
    let is_chosen = |section: &Section| section.flags.contains(elf::SHF_ALLOC) && section.name.ends_with(suffix);
    for (header, _) in sections.iter().zip(&file.sections).filter(|(_, section)| is_chosen(section)) {
        let rela = header.rela(endian, data).ok()?.map_or(&[][..], |(entries, _)| entries);
        let rel = header.rel(endian, data).ok()?.map_or(&[][..], |(entries, _)| entries);
        let relocations = rela.iter().map(|it| Crel::from_rela(it, endian, false));
        relocations.chain(rel.iter().map(|it| Crel::from_rel(it, endian))).for_each(&mut *visit);
    }
    Some(())
}

/// The slots of the lazily bound stubs, in the order of their relocations.
fn read_lazy_slots<H: FileHeader<Endian = Endianness>>(file: &Elf) -> Option<Vec<u64>> {
    let mut slots = Vec::new();
    each_relocation::<H>(file, ".plt", &mut |relocation| slots.push(relocation.r_offset))?;
    Some(slots)
}

fn read_targets<'a, H: FileHeader<Endian = Endianness>>(
    file: &'a Elf,
    is_wanted: &dyn Fn(u64) -> bool,
) -> Option<HashMap<u64, Target<'a>>> {
    let (data, endian) = (&*file.bytes, file.endian);
    let symbols = H::parse(data).ok()?.sections(endian, data).ok()?.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
    let tables: Vec<_> = file.sections.iter().filter(|it| it.name.starts_with(".got") || it.name == ".plt").collect();
    let mut targets = HashMap::default();
    each_relocation::<H>(file, "", &mut |relocation| {
        let slot = relocation.r_offset;
        if is_wanted(slot) && tables.iter().any(|table| table.addresses().contains(&slot)) {
            let name = relocation.symbol().and_then(|it| symbols.symbol_name(endian, symbols.symbol(it).ok()?).ok());
            targets.insert(slot, name.map_or(Target::Indirect(relocation.r_addend as u64), Target::Named));
        }
    })?;
    Some(targets)
}

/// The position, size and slot of each stub in a section.
fn stubs(file: &Elf, section: &Section, code: &[u8], lazy: &[u64]) -> Vec<(usize, usize, u64)> {
    let address = |at: usize| section.address.wrapping_add(at as u64);
    match file.architecture {
        Architecture::X86_64 => {
            // A stub that is only `jmp *slot; xchg %ax,%ax` takes half the usual room.
            let size = if matches!(code, [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]) { 8 } else { 16 };
            let stubs = (0..).step_by(size).zip(code.chunks_exact(size));
            stubs.filter_map(|(at, stub)| Some((at, size, x86_64_slot(stub, address(at), lazy)?))).collect()
        }
        Architecture::Aarch64 => {
            let words: Vec<u32> = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
            let starts = words.windows(2).enumerate().filter_map(|(index, pair)| {
                let slot = aarch64_slot(pair[0], pair[1], address(index * 4))?;
                const BTI_C: u32 = 0xd503_245f;
                Some((4 * index.checked_sub(1).filter(|&before| words[before] == BTI_C).unwrap_or(index), slot))
            });
            let starts: Vec<(usize, u64)> = starts.collect();
            let ends = starts.iter().skip(1).map(|&(next, _)| next).chain([code.len()]);
            starts.iter().zip(ends).map(|(&(at, slot), end)| (at, end - at, slot)).collect()
        }
        // Elsewhere the stubs follow a header, in the order of their relocations.
        other => {
            let (header, size) = match (other, section.name.as_str()) {
                (Architecture::X86, ".plt") => (16, 16),
                (Architecture::X86, ".plt.sec") => (0, 16),
                (Architecture::Arm, ".plt") => (20, 12),
                (Architecture::Other(machine), ".plt") if machine == elf::EM_S390.0 => (32, 32),
                _ => (32, 16),
            };
            let fits = header + size * lazy.len() == code.len();
            (header..).step_by(size).zip(lazy).filter(|_| fits).map(|(at, &slot)| (at, size, slot)).collect()
        }
    }
}

fn x86_64_slot(stub: &[u8], address: u64, lazy: &[u64]) -> Option<u64> {
    let mut rest = stub;
    loop {
        rest = match *rest {
            // endbr64; a `bnd` prefix; mold's `mov $index,%r11d`
            [0xf3, 0x0f, 0x1e, 0xfa, ref rest @ ..]
            | [0xf2, ref rest @ ..]
            | [0x41, 0xbb, _, _, _, _, ref rest @ ..] => rest,
            // jmp *slot(%rip)
            [0xff, 0x25, a, b, c, d, ref rest @ ..] => {
                let next = address.wrapping_add((stub.len() - rest.len()) as u64);
                return Some(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()));
            }
            // push $index, in the half of a split stub that only binds
            [0x68, a, b, c, d, ..] => return lazy.get(u32::from_le_bytes([a, b, c, d]) as usize).copied(),
            _ => return None,
        };
    }
}

/// The slot that `adrp x16, page; ldr x17, [x16, #offset]` at `address` reads.
fn aarch64_slot(adrp: u32, ldr: u32, address: u64) -> Option<u64> {
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = ((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3).cast_signed() << 11 >> 11;
    Some((address & !0xfff).wrapping_add_signed((i64::from(pages) << 12) + i64::from(ldr >> 10 & 0xfff) * 8))
}
