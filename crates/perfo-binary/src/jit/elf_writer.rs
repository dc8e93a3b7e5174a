//! Writes a 64-bit little-endian shared object whose addresses equal its file offsets.

use std::ops::Range;

use object::LittleEndian;
use object::elf::{self, FileHeader64, NoteHeader64, ProgramHeader64, SectionHeader64, Sym64, SymbolSection};
use object::pod::{bytes_of, bytes_of_slice};
use perfo_data::BuildId;

type Header = FileHeader64<LittleEndian>;
type Note = NoteHeader64<LittleEndian>;
type Section = SectionHeader64<LittleEndian>;
type Segment = ProgramHeader64<LittleEndian>;

const PAGE: u64 = 0x1000;
/// The headers come before it.
const NOTE_START: usize = size_of::<Header>() + 2 * size_of::<Segment>();
const NOTE_OWNER: &[u8] = b"GNU\0";
const BUILD_ID_START: usize = NOTE_START + size_of::<Note>() + NOTE_OWNER.len();
/// Where the build-id lies in the file.
pub(super) const BUILD_ID: Range<usize> = BUILD_ID_START..BUILD_ID_START + BuildId::MAX_LEN;

/// A file whose sections are appended one by one.
pub(super) struct ElfWriter {
    pub(super) bytes: Vec<u8>,
    /// All but the null one, which comes first.
    sections: Vec<Section>,
    names: Vec<u8>,
}

impl ElfWriter {
    /// Starts with a build-id of zeros.
    pub(super) fn new() -> Self {
        let note = Note {
            n_namesz: (NOTE_OWNER.len() as u32).into(),
            n_descsz: (BUILD_ID.len() as u32).into(),
            n_type: elf::NT_GNU_BUILD_ID.into(),
        };
        let bytes = [&[0; NOTE_START], bytes_of(&note), NOTE_OWNER, &[0; BuildId::MAX_LEN]].concat();
        let mut file = Self { bytes, sections: Vec::new(), names: vec![0] };
        file.end_section(".note.gnu.build-id", elf::SHT_NOTE, elf::SHF_ALLOC, NOTE_START);
        file
    }

    /// Declares that the bytes from `start` on are a section.
    pub(super) fn end_section(
        &mut self,
        name: &str,
        kind: elf::SectionType,
        flags: elf::SectionFlags,
        start: usize,
    ) -> SymbolSection {
        let (start, size) = (start as u64, (self.bytes.len() - start) as u64);
        // A symbol table follows its strings, and its first global symbol follows the null one.
        let (link, info, entry_size) = match kind {
            elf::SHT_SYMTAB => (self.sections.len() as u32, 1, size_of::<Sym64<LittleEndian>>() as u64),
            _ => (0, 0, 0),
        };
        self.sections.push(Section {
            sh_name: (self.names.len() as u32).into(),
            sh_type: kind.into(),
            sh_flags: flags.into(),
            sh_addr: (if flags.contains(elf::SHF_ALLOC) { start } else { 0 }).into(),
            sh_offset: start.into(),
            sh_size: size.into(),
            sh_link: link.into(),
            sh_info: info.into(),
            sh_addralign: 4.into(),
            sh_entsize: entry_size.into(),
        });
        self.names.extend(name.bytes().chain([0]));
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        SymbolSection(self.sections.len() as u16)
    }

    /// Appends a section that is not loaded.
    pub(super) fn section(&mut self, name: &str, kind: elf::SectionType, contents: &[u8]) -> SymbolSection {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(contents);
        self.end_section(name, kind, elf::SectionFlags(0), start)
    }

    /// The file, of which the first `loaded` bytes are read and executed.
    pub(super) fn finish(mut self, machine: u16, loaded: u64) -> Vec<u8> {
        let names = [&self.names[..], b".shstrtab\0"].concat();
        let names = self.section(".shstrtab", elf::SHT_STRTAB, &names);
        let table = self.bytes.len() as u64;
        self.bytes.extend([&[0; size_of::<Section>()], bytes_of_slice(&self.sections)].concat());

        let segments = [
            segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0..loaded, PAGE),
            segment(elf::PT_NOTE, elf::PF_R, NOTE_START as u64..BUILD_ID.end as u64, 4),
        ];
        let header = Header {
            e_ident: elf::Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                os_abi: elf::ELFOSABI_NONE,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: elf::ET_DYN.into(),
            e_machine: elf::Machine(machine).into(),
            e_version: u32::from(elf::EV_CURRENT.0).into(),
            e_entry: 0.into(),
            e_phoff: (size_of::<Header>() as u64).into(),
            e_shoff: table.into(),
            e_flags: elf::FileFlags(0).into(),
            e_ehsize: (size_of::<Header>() as u16).into(),
            e_phentsize: (size_of::<Segment>() as u16).into(),
            e_phnum: (segments.len() as u16).into(),
            e_shentsize: (size_of::<Section>() as u16).into(),
            e_shnum: (self.sections.len() as u16 + 1).into(),
            e_shstrndx: names.into(),
        };
        let head = [bytes_of(&header), bytes_of_slice(&segments)].concat();
        self.bytes[..head.len()].copy_from_slice(&head);
        self.bytes
    }
}

fn segment(kind: elf::ProgramType, flags: elf::ProgramFlags, place: Range<u64>, align: u64) -> Segment {
    let (start, size) = (place.start.into(), (place.end - place.start).into());
    Segment {
        p_type: kind.into(),
        p_flags: flags.into(),
        p_offset: start,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: size,
        p_memsz: size,
        p_align: align.into(),
    }
}
