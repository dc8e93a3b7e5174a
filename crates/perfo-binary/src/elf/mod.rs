//! An ELF file's layout, in one form for every class and byte order.

pub(crate) mod bounds;
mod dynamic;
pub(crate) mod essentials;
pub(crate) mod exports;
pub(crate) mod loaded;
pub(crate) mod plt;
pub(crate) mod symbols;
mod vdso;

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endian, Endianness};
use perfo_data::{BuildId, until_nul};

use crate::bytes::{self, Bytes};
use crate::{Problem, expansion, open_regular};

/// The instruction set of a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm.
    Arm,
    /// Any other, by its ELF machine number.
    Other(u16),
}

/// The contents of a section and the ELF address at which it is loaded.
#[derive(Clone, Copy)]
pub struct LoadedSection<'a> {
    /// The address of its first byte.
    pub address: u64,
    /// Its contents.
    pub bytes: &'a [u8],
}

pub(crate) struct Section {
    pub(crate) name: String,
    pub(crate) kind: elf::SectionType,
    pub(crate) flags: elf::SectionFlags,
    pub(crate) address: u64,
    pub(crate) offset: u64,
    pub(crate) size: u64,
    align: u64,
}

impl Section {
    pub(crate) fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub(crate) fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC) && self.flags.contains(elf::SHF_EXECINSTR)
    }
}

struct Segment {
    address: u64,
    offset: u64,
    file_size: u64,
    memory_size: u64,
    align: u64,
    is_writable: bool,
}

pub(crate) struct Elf {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Bytes,
    pub(crate) endian: Endianness,
    pub(crate) is_64: bool,
    /// An object file, as kernel modules are.
    pub(crate) relocatable: bool,
    pub(crate) architecture: Architecture,
    pub(crate) sections: Vec<Section>,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The address of `.eh_frame_hdr`, which is known even without section headers.
    pub(crate) eh_frame_header: Option<u64>,
    pub(crate) entry_point: u64,
    segments: Vec<Segment>,
    /// Where it starts in the archive that it was mapped from. Offsets count from the start of that.
    position: u64,
}

/// Calls a function that is generic over [`FileHeader`] with the type that fits a file.
macro_rules! by_class {
    ($is_64:expr, $($function:ident)::+($($argument:expr),*)) => {
        if $is_64 {
            $($function)::+::<object::elf::FileHeader64<object::Endianness>>($($argument),*)
        } else {
            $($function)::+::<object::elf::FileHeader32<object::Endianness>>($($argument),*)
        }
    };
}
pub(crate) use by_class;

/// The build-id of an ELF file, which may be compressed as kernel modules are. `None` if it has none.
pub fn build_id_of(file: &File) -> io::Result<Option<BuildId>> {
    let elf =
        Elf::parse(Path::new(""), Bytes::of(file)?.expanded()?).map_err(|_| io::Error::other("not an ELF file"))?;
    Ok(elf.build_id.as_deref().and_then(BuildId::new))
}

pub(crate) fn has_sections(file: &File) -> bool {
    let parsed = Bytes::of(file).ok().and_then(|bytes| Elf::parse(Path::new(""), bytes).ok());
    parsed.is_none_or(|elf| !elf.sections.is_empty())
}

/// The build-id among notes of this machine's byte order, such as `/sys/kernel/notes`.
pub(crate) fn build_id_in_notes(notes: &[u8]) -> Option<BuildId> {
    let endian = Endianness::default();
    find_build_id(NoteIterator::<FileHeader32<Endianness>>::new(endian, 4, notes).ok()?, endian).and_then(BuildId::new)
}

fn find_build_id<H: FileHeader>(notes: NoteIterator<'_, H>, endian: H::Endian) -> Option<&[u8]> {
    let mut notes = notes.map_while(Result::ok);
    notes
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)
        .map(|it| it.desc())
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Result<Self, Problem> {
        let bytes = open_regular(path).and_then(|file| Bytes::of(&file)?.expanded());
        Self::parse(path, bytes.map_err(|error| Problem::from_io(path, &error))?)
    }

    /// The library that holds `offset` of an archive. To be mapped from there, it must be stored as it is, on a page boundary.
    pub(crate) fn open_member(path: &Path, offset: u64) -> Result<Self, Problem> {
        const PAGE: usize = 4096;
        let bytes =
            open_regular(path).and_then(|file| Bytes::of(&file)).map_err(|error| Problem::from_io(path, &error))?;
        let last = usize::try_from(offset).unwrap_or(usize::MAX).min(bytes.len());
        let starts =
            (0..=last / PAGE).rev().map(|page| page * PAGE).filter(|&start| bytes[start..].starts_with(&elf::ELFMAG));
        let mut members = starts.filter_map(|start| {
            let name = format!("{}!{start:#x}", path.display());
            Some(Self { position: start as u64, ..Self::parse(Path::new(&name), bytes.tail(start)).ok()? })
        });
        let holds_offset = |member: &Self| {
            let ends = member.segments.iter().map(|segment| segment.offset.saturating_add(segment.file_size));
            ends.max().is_some_and(|end| offset - member.position < end)
        };
        members.find(holds_offset).ok_or_else(|| Problem::unreadable(path, "no library lies where it was mapped"))
    }

    pub(crate) fn parse(path: &Path, bytes: Bytes) -> Result<Self, Problem> {
        let is_64 = FileHeader64::<Endianness>::parse(&*bytes).is_ok();
        by_class!(is_64, Self::parse_class(path, &bytes)).map_err(|_| Problem::unreadable(path, "not a valid ELF file"))
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(path: &Path, bytes: &Bytes) -> object::Result<Self> {
        let data = &**bytes;
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let programs = header.program_headers(endian, data)?;
        // A program runs without section headers, so damaged ones count as none.
        let table = header.sections(endian, data).unwrap_or_default();
        let section_notes = table.iter().filter_map(|section| section.notes(endian, data).ok()?);
        let segment_notes = programs.iter().filter_map(|segment| segment.notes(endian, data).ok()?);
        let sections = table.iter().map(|section| Section {
            name: String::from_utf8_lossy(table.section_name(endian, section).unwrap_or_default()).into_owned(),
            kind: section.sh_type(endian),
            flags: section.sh_flags(endian),
            address: section.sh_addr(endian).into(),
            offset: section.sh_offset(endian).into(),
            size: section.sh_size(endian).into(),
            align: section.sh_addralign(endian).into(),
        });
        let of_type = |kind| programs.iter().filter(move |segment| segment.p_type(endian) == kind);
        let segments = of_type(elf::PT_LOAD).map(|segment| Segment {
            address: segment.p_vaddr(endian).into(),
            offset: segment.p_offset(endian).into(),
            file_size: segment.p_filesz(endian).into(),
            memory_size: segment.p_memsz(endian).into(),
            align: segment.p_align(endian).into(),
            is_writable: segment.p_flags(endian).contains(elf::PF_W),
        });
        let mut file = Self {
            path: path.to_owned(),
            bytes: bytes.clone(),
            endian,
            is_64: header.is_type_64(),
            relocatable: header.e_type(endian) == elf::ET_REL,
            architecture: match header.e_machine(endian) {
                elf::EM_X86_64 => Architecture::X86_64,
                elf::EM_386 => Architecture::X86,
                elf::EM_AARCH64 => Architecture::Aarch64,
                elf::EM_ARM => Architecture::Arm,
                other => Architecture::Other(other.0),
            },
            sections: sections.collect(),
            build_id: section_notes.chain(segment_notes).find_map(|notes| find_build_id(notes, endian)).map(Vec::from),
            eh_frame_header: of_type(elf::PT_GNU_EH_FRAME).next().map(|segment| segment.p_vaddr(endian).into()),
            entry_point: header.e_entry(endian).into(),
            segments: segments.collect(),
            position: 0,
        };
        if file.relocatable {
            file.lay_out_module();
        } else if !file.has_code() {
            file.restore_file_offsets();
        }
        Ok(file)
    }

    /// Places a module's lasting code as the kernel's loader does: in section order, from address zero.
    /// Other sections are loaded elsewhere, and lose their claim to be loaded at all.
    fn lay_out_module(&mut self) {
        let mut next = 0u64;
        for section in &mut self.sections {
            if section.is_code() && !section.name.starts_with(".init") {
                section.address = next.checked_next_multiple_of(section.align.max(1)).unwrap_or(next);
                next = section.addresses().end;
            } else if section.flags.contains(elf::SHF_ALLOC) {
                section.flags = elf::SectionFlags(0);
                section.address = u64::MAX / 2;
            }
        }
    }

    /// A debug file keeps the segments' addresses but not their offsets. Linkers put each segment at the first
    /// offset after the last one that agrees with its address modulo the alignment.
    fn restore_file_offsets(&mut self) {
        let mut next = 0u64;
        for segment in &mut self.segments {
            segment.offset = next.saturating_add(segment.address.wrapping_sub(next) % segment.align.max(1));
            segment.file_size = 0;
            next = segment.offset.saturating_add(segment.memory_size);
        }
    }

    /// A file like this one whose only contents are `bytes`, loaded at `address`.
    pub(crate) fn holding_only(self, address: u64, bytes: Bytes) -> Self {
        let size = bytes.len() as u64;
        let segments =
            vec![Segment { address, offset: 0, file_size: size, memory_size: size, align: 1, is_writable: false }];
        Self { bytes, segments, sections: Vec::new(), ..self }
    }

    /// False for a separate debug file.
    pub(crate) fn has_code(&self) -> bool {
        !self.sections.iter().any(|section| section.is_code() && section.kind == elf::SHT_NOBITS)
    }

    /// Only the kernel links a shared object this way: one read-only segment with everything in it.
    fn is_vdso(&self) -> bool {
        self.segments.len() == 1 && self.section(".data").is_none() && self.section(".dynsym").is_some()
    }

    pub(crate) fn has_symbol_table(&self) -> bool {
        self.sections.iter().any(|section| section.kind == elf::SHT_SYMTAB)
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or_else(|| self.section(".zdebug_info")).is_some()
    }

    pub(crate) fn is_build(&self, recorded: &BuildId) -> bool {
        self.build_id.as_deref().and_then(BuildId::new).is_some_and(|own| own.matches(recorded))
    }

    /// The section of this name, if its contents are in this file.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.kind != elf::SHT_NOBITS)
    }

    /// A section's bytes as they are stored.
    pub(crate) fn stored(&self, section: &Section) -> Option<&[u8]> {
        bytes::slice(&self.bytes, section.offset, section.size).filter(|_| section.kind != elf::SHT_NOBITS)
    }

    /// A section's bytes, decompressed if need be.
    pub(crate) fn contents(&self, section: &Section) -> Option<Cow<'_, [u8]>> {
        let stored = self.stored(section)?;
        let (format, size, compressed) = if section.flags.contains(elf::SHF_COMPRESSED) {
            by_class!(self.is_64, compression_header(stored, self.endian))?
        } else if section.name.starts_with(".zdebug") {
            let (size, compressed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), compressed)
        } else {
            return Some(Cow::Borrowed(stored));
        };
        let mut out = expansion::output_buffer(compressed, size).ok()?;
        match format {
            elf::ELFCOMPRESS_ZLIB => libdeflater::Decompressor::new().zlib_decompress(compressed, &mut out).ok()?,
            elf::ELFCOMPRESS_ZSTD => zstd::bulk::decompress_to_buffer(compressed, &mut out[..]).ok()?,
            _ => return None,
        };
        Some(Cow::Owned(out))
    }

    /// The file name in `.gnu_debuglink` and the CRC-32 of that file.
    pub(crate) fn debug_link(&self) -> Option<(&[u8], u32)> {
        let link = self.stored(self.section(".gnu_debuglink")?)?;
        Some((until_nul(link), self.endian.read_u32(*link.last_chunk()?)))
    }

    /// The symbol-only ELF file that `.gnu_debugdata` holds.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        let compressed = self.stored(self.section(".gnu_debugdata")?)?;
        Self::parse(&self.path, expansion::expand(compressed).ok()??.into()).ok()
    }

    /// The address at which a file offset is loaded. Offsets just past a segment's contents fall in its zeroed tail.
    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
        let offset = offset.checked_sub(self.position)?;
        let within = |size: fn(&Segment) -> u64| {
            self.segments.iter().find_map(|segment| {
                let distance = offset.checked_sub(segment.offset).filter(|&distance| distance < size(segment))?;
                segment.address.checked_add(distance)
            })
        };
        within(|segment| segment.file_size).or_else(|| within(|segment| segment.memory_size))
    }

    pub(crate) fn offset_of(&self, address: u64) -> Option<u64> {
        let (segment, distance) = self.segment_at(address)?;
        segment.offset.checked_add(distance)?.checked_add(self.position)
    }

    pub(crate) fn segment_start(&self, address: u64) -> Option<u64> {
        Some(self.segment_at(address)?.0.address)
    }

    fn segment_at(&self, address: u64) -> Option<(&Segment, u64)> {
        self.segments.iter().find_map(|segment| {
            Some((segment, address.checked_sub(segment.address).filter(|&distance| distance < segment.memory_size)?))
        })
    }

    /// What is loaded from `address` to the end of its segment.
    pub(crate) fn loaded_from(&self, address: u64) -> Option<&[u8]> {
        let (whole, distance) = if self.relocatable {
            let section = self.code_section_at(address)?;
            (self.stored(section)?, address - section.address)
        } else {
            let (segment, distance) = self.segment_at(address)?;
            (bytes::slice(&self.bytes, segment.offset, segment.file_size)?, distance)
        };
        whole.get(usize::try_from(distance).ok()?..).filter(|rest| !rest.is_empty())
    }

    /// The address and the stored contents of each segment that a program may write to.
    pub(crate) fn writable_parts(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let writable = self.segments.iter().filter(|segment| segment.is_writable);
        writable.filter_map(|segment| Some((segment.address, self.loaded_from(segment.address)?)))
    }

    /// Where in its own bytes an address is stored.
    pub(crate) fn place_of(&self, address: u64) -> Option<usize> {
        (self.offset_of(address)? - self.position).try_into().ok()
    }

    /// The inverse of that.
    pub(crate) fn address_of_place(&self, place: usize) -> Option<u64> {
        self.address_of(self.position.checked_add(place as u64)?)
    }

    pub(crate) fn code_section_at(&self, address: u64) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_code() && section.addresses().contains(&address))
    }
}

fn compression_header<H: FileHeader>(stored: &[u8], endian: H::Endian) -> Option<(elf::CompressionType, u64, &[u8])> {
    let (header, compressed) = object::pod::from_bytes::<H::CompressionHeader>(stored).ok()?;
    Some((header.ch_type(endian), header.ch_size(endian).into(), compressed))
}
