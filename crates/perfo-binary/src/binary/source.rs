//! A binary's debug information: source lines and inlined calls.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::Binary;
use crate::SourceFrame;
use crate::dwarf::Dwarf;
use crate::elf::Elf;

impl Binary {
    /// Loads the debug information now, so that a later question need not wait.
    pub fn preload_source(&self) {
        self.dwarf();
    }

    /// The source position of `offset` in each function that is inlined there, innermost first, and last in the
    /// function that holds them. Empty without debug information.
    pub fn source_frames(&self, offset: u64) -> Vec<SourceFrame> {
        self.dwarf().and_then(|dwarf| Some(dwarf.frames(self.address_of(offset)?))).unwrap_or_default()
    }

    /// The first of [`Self::source_frames`] without its function. Cheaper, because it reads only a line table.
    pub fn source_line(&self, offset: u64) -> Option<SourceFrame> {
        self.dwarf()?.line(self.address_of(offset)?)
    }

    /// The names of the functions that are inlined at `offset`, innermost first. Cheaper than
    /// [`Self::source_frames`], because it reads no line table.
    pub fn inlined(&self, offset: u64) -> Vec<Arc<str>> {
        self.dwarf().and_then(|dwarf| Some(dwarf.inlined(self.address_of(offset)?))).unwrap_or_default()
    }

    /// The file that holds its DWARF.
    pub fn debug_file(&self) -> Option<&Path> {
        Some(&self.file_with_dwarf()?.path)
    }

    /// `.debug_frame`, from the binary or its debug file.
    pub fn debug_frame(&self) -> Option<&[u8]> {
        let read = |elf: &Elf| {
            elf.contents(elf.section(".debug_frame").or(elf.section(".zdebug_frame"))?).map(Cow::into_owned)
        };
        self.debug_frame.get_or_init(|| read(&self.image()?.elf).or_else(|| read(self.file_with_dwarf()?))).as_deref()
    }

    pub(super) fn file_with_dwarf(&self) -> Option<&Arc<Elf>> {
        let find = || {
            let elf = &self.image()?.elf;
            if elf.has_dwarf() {
                return Some(Arc::clone(elf));
            }
            self.context.find_debug_file(elf, &self.origin.path, Elf::has_dwarf).map(Arc::new)
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        let load = || Dwarf::load(self.file_with_dwarf()?, &self.origin.path, &self.context, self.demangles());
        self.dwarf.get_or_init(load).as_ref()
    }
}
