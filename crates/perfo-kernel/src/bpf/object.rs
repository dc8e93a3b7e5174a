//! Reads where an object's programs are meant to run, and brings one written for perf into the form that aya loads.

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{NativeEndian as Native, U32, U64, pod};

/// The four words that every old-style map definition has, and the three that aya reads as well.
const MAP_SIZES: (usize, usize) = (16, 28);

/// Whether `section` is named as perf names them, `GROUP:TRACEPOINT` or `NAME=PROBE`, and if so libbpf's name for it.
fn standard_name(section: &str) -> Option<&'static str> {
    let kind = section.split('/').next().unwrap_or(section);
    if kind.contains('=') { Some("kprobe") } else { kind.contains(':').then_some("tracepoint") }
}

/// An object that is ready to load.
pub(super) struct Prepared {
    pub(super) bytes: Vec<u8>,
    /// Each program's function, and the name that its section had.
    pub(super) programs: Vec<(String, String)>,
    /// A symbol that it uses and does not define.
    pub(super) undefined: Option<String>,
}

/// `None` if `original` is not a BPF object for this machine.
pub(super) fn prepare(original: &[u8]) -> Option<Prepared> {
    let header = FileHeader64::<Native>::parse(original)
        .ok()
        .filter(|it| it.endian().is_ok() && it.e_machine(Native) == elf::EM_BPF)?;
    let table = header.sections(Native, original).ok()?;
    let symbol_table = table.symbols(Native, original, elf::SHT_SYMTAB).ok()?;
    let mut sections: Vec<SectionHeader64<Native>> = table.iter().copied().collect();
    let mut symbols: Vec<Sym64<Native>> = symbol_table.symbols().to_vec();
    let names_index = header.shstrndx(Native, original).ok()? as usize;
    let mut names = sections.get(names_index)?.data(Native, original).ok()?.to_vec();
    let (mut programs, mut replaced) = (Vec::new(), Vec::new());

    for (index, section) in table.enumerate() {
        let name = str::from_utf8(table.section_name(Native, section).ok()?).ok()?;
        let is_here = |symbol: &&mut Sym64<Native>| symbol.st_shndx(Native).0 as usize == index.0;
        let own = symbols.iter_mut().filter(is_here).filter(|symbol| symbol.st_type() != elf::STT_SECTION);
        if section.sh_flags(Native).contains(elf::SHF_EXECINSTR) && name != ".text" {
            for function in own.filter(|symbol| symbol.st_type() == elf::STT_FUNC) {
                let function = symbol_table.symbol_name(Native, function).ok()?;
                programs.push((String::from_utf8_lossy(function).into_owned(), name.to_owned()));
            }
            if let Some(standard) = standard_name(name) {
                sections[index.0].sh_name = U32::new(Native, names.len().try_into().ok()?);
                names.extend(standard.bytes().chain([0]));
            }
        } else if name == "maps" {
            let (short, mut padded) = (section.data(Native, original).ok()?, Vec::new());
            for map in own.filter(|map| map.st_size(Native) >= MAP_SIZES.0 as u64) {
                let definition =
                    short.get(usize::try_from(map.st_value(Native)).ok()?..)?.get(..map.st_size(Native) as usize)?;
                (map.st_value, map.st_size) =
                    (U64::new(Native, padded.len() as u64), U64::new(Native, MAP_SIZES.1 as u64));
                // Loaders disagree about what follows the flags, which are the fifth word.
                padded.extend(definition.iter().copied().take(MAP_SIZES.0 + 4).chain([0; 12]).take(MAP_SIZES.1));
            }
            replaced.push((index.0, padded));
        }
    }

    // The new contents and section headers go at the end, which leaves everything else in its place.
    replaced.extend([(names_index, names), (symbol_table.section().0, pod::bytes_of_slice(&symbols).to_vec())]);
    let mut bytes = original.to_vec();
    let mut append = |contents: &[u8]| {
        let start = bytes.len().next_multiple_of(8);
        bytes.resize(start, 0);
        bytes.extend_from_slice(contents);
        U64::new(Native, start as u64)
    };
    for (index, contents) in replaced {
        let section = sections.get_mut(index)?;
        (section.sh_offset, section.sh_size) = (append(&contents), U64::new(Native, contents.len() as u64));
    }
    let header = FileHeader64 { e_shoff: append(pod::bytes_of_slice(&sections)), ..*header };
    bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    let undefined = symbols.iter().skip(1).find(|symbol| symbol.st_shndx(Native) == elf::SHN_UNDEF);
    let undefined = undefined.and_then(|symbol| symbol_table.symbol_name(Native, symbol).ok());
    Some(Prepared { bytes, programs, undefined: undefined.map(|name| String::from_utf8_lossy(name).into_owned()) })
}
