//! The sections that DWARF is read from, in the binary's own debug file and in those that it refers to.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use gimli::{RunTimeEndian, SectionId};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionIndex, elf};

use super::Slice;
use crate::bytes::{self, Bytes};
use crate::context::Context;
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::source::NamedSources;

/// Variables' locations, types and macros are never read, so they are never decompressed.
const NEEDED: [SectionId; 12] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTuIndex,
];

/// A package's index is checked against these too.
const INDEXED: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

/// Owns every byte that the parsed DWARF of one binary borrows.
pub(super) struct Files {
    pub(super) main: Arc<Elf>,
    /// Where the binary was when it ran.
    path: PathBuf,
    context: Arc<Context>,
    pub(super) named: Arc<NamedSources>,
    kept: boxcar::Vec<Bytes>,
}

struct Sections<'a> {
    contents: Vec<(SectionId, &'a [u8])>,
    endian: RunTimeEndian,
}

impl<'a> Sections<'a> {
    fn get(&self, id: SectionId) -> gimli::Result<Slice<'a>> {
        let found = self.contents.iter().find(|(other, _)| *other == id);
        Ok(Slice::new(found.map_or(&[], |(_, bytes)| bytes), self.endian))
    }
}

impl Files {
    pub(super) fn new(main: Arc<Elf>, path: &Path, context: Arc<Context>, named: Arc<NamedSources>) -> Self {
        Self { main, path: path.to_owned(), context, named, kept: boxcar::Vec::new() }
    }

    /// The binary's own DWARF, joined to the file that it shares with others if there is one.
    pub(super) fn main_dwarf(&self) -> Option<gimli::Dwarf<Slice<'_>>> {
        let sections = self.sections(&self.main, false);
        let mut dwarf = gimli::Dwarf::load(|id| sections.get(id)).ok()?;
        if let Some(shared) = self.supplementary() {
            let sections = self.sections(&shared, false);
            dwarf.load_sup(|id| sections.get(id)).ok()?;
        }
        Some(dwarf)
    }

    /// The file that `dwz` moved common entries to.
    fn supplementary(&self) -> Option<Elf> {
        let stored = |name| self.main.stored(self.main.section(name)?);
        // The standard form has a version and a flag before the name, and no build-id.
        let (link, has_build_id) = stored(".gnu_debugaltlink")
            .map(|link| (link, true))
            .or_else(|| Some((stored(".debug_sup")?.get(3..)?, false)))?;
        let name = perfo_data::until_nul(link);
        let build_id = link.get(name.len() + 1..).filter(|_| has_build_id);
        let name = Path::new(OsStr::from_bytes(name));
        let homes = [self.main.path.canonicalize().unwrap_or_default(), self.context.rooted(&self.path)];
        let by_name = match name.is_absolute() {
            true => vec![self.context.rooted(name)],
            false => homes.iter().map(|home| home.with_file_name(name)).collect(),
        };
        let by_id = build_id.into_iter().flat_map(|build_id| self.context.debug_files_by_id(build_id));
        let mut files = by_name.into_iter().chain(by_id).filter_map(|path| Elf::open(&path).ok());
        let download = || self.context.download(build_id?, Artifact::DebugInfo, &self.path);
        files.find(|file| build_id.is_none() || file.build_id.as_deref() == build_id).or_else(download)
    }

    /// The `.dwp` files that may hold the binary's split units.
    pub(super) fn packages(&self) -> Vec<gimli::DwarfPackage<Slice<'_>>> {
        let mut paths = vec![self.context.rooted(&self.path), self.main.path.clone()];
        paths.dedup();
        let load = |path: &PathBuf| {
            let sections = self.sections(&Elf::open(&path.with_added_extension("dwp")).ok()?, true);
            gimli::DwarfPackage::load(|id| sections.get(id), Slice::new(&[], sections.endian)).ok()
        };
        paths.iter().filter_map(load).collect()
    }

    /// The `.dwo` files that may be the one that a compiler in `directory` wrote as `name`.
    pub(super) fn split_files(&self, directory: &[u8], name: &[u8]) -> impl Iterator<Item = gimli::Dwarf<Slice<'_>>> {
        let [directory, name] = [directory, name].map(|bytes| Path::new(OsStr::from_bytes(bytes)));
        let beside = |name: &OsStr| self.path.with_file_name(name);
        let paths = [directory.join(name), beside(name.as_os_str()), beside(name.file_name().unwrap_or_default())];
        paths.into_iter().filter_map(|path| {
            let sections = self.sections(&Elf::open(&self.context.rooted(path)).ok()?, true);
            gimli::Dwarf::load(|id| sections.get(id)).ok()
        })
    }

    fn keep(&self, bytes: Bytes) -> &[u8] {
        &self.kept[self.kept.push(bytes)]
    }

    fn sections(&self, file: &Elf, split: bool) -> Sections<'_> {
        let whole = self.keep(file.bytes.clone());
        let position = |id: SectionId| {
            let name = if split { id.dwo_name()? } else { id.name() };
            let old_name = name.replacen('.', ".z", 1);
            file.sections.iter().position(|section| section.name == name || section.name == old_name)
        };
        let read = |id: SectionId| {
            let index = position(id)?;
            let section = &file.sections[index];
            let mut contents = file.contents(section)?;
            if file.relocatable && !split {
                relocate(file, index, &mut contents);
            }
            match contents {
                Cow::Borrowed(_) => Some((id, bytes::slice(whole, section.offset, section.size)?)),
                Cow::Owned(contents) => Some((id, self.keep(contents.into()))),
            }
        };
        // `.debug_info` is about as large as the rest together. A plain thread cannot be drawn into other work that
        // waits for this very file, as a pool's could.
        let [info, rest @ ..] = NEEDED;
        let is_slow = position(info).is_some_and(|index| {
            let section = &file.sections[index];
            section.size > 1 << 16 && (section.flags.contains(elf::SHF_COMPRESSED) || section.name.starts_with(".z"))
        });
        let indexed = INDEXED.into_iter().filter(|_| position(SectionId::DebugCuIndex).is_some());
        let read_rest = || rest.into_iter().chain(indexed.clone()).filter_map(read).collect::<Vec<_>>();
        let contents = thread::scope(|scope| {
            let helper = is_slow.then(|| thread::Builder::new().spawn_scoped(scope, read_rest).ok()).flatten();
            let info = read(info);
            let rest = helper.and_then(|helper| helper.join().ok()).unwrap_or_else(read_rest);
            rest.into_iter().chain(info).collect()
        });
        Sections { contents, endian: file.dwarf_endian() }
    }
}

/// Fills in the addresses and offsets that a kernel module leaves open, since it was never linked.
fn relocate(file: &Elf, index: usize, contents: &mut Cow<'_, [u8]>) -> Option<()> {
    let object = object::File::parse(&*file.bytes).ok()?;
    for (offset, relocation) in object.section_by_index(SectionIndex(index)).ok()?.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = object.symbol_by_index(symbol).ok()?;
        let Some(section) = symbol.section_index().and_then(|index| file.sections.get(index.0)) else { continue };
        let size = usize::from(relocation.size() / 8);
        if relocation.kind() != RelocationKind::Absolute || relocation.has_implicit_addend() || size > 8 {
            continue;
        }
        let value = section.address.wrapping_add(symbol.address()).wrapping_add_signed(relocation.addend());
        let place = contents.to_mut().get_mut(usize::try_from(offset).ok()?..)?.get_mut(..size)?;
        place.copy_from_slice(&value.to_le_bytes()[..size]);
        if file.endian == Endianness::Big {
            place.reverse();
        }
    }
    Some(())
}
