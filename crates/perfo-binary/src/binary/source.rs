//! A binary's debug information: source lines and inlined calls.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Binary;
use crate::context::lock;
use crate::dwarf::Dwarf;
use crate::elf::Elf;
use crate::{SourceFault, SourceFrame, SourceText};

impl Binary {
    /// Loads the debug information now, so that a later question need not wait.
    pub fn preload_source(&self) {
        self.dwarf();
    }

    /// The source position of `offset` in each function that is inlined there, innermost first, and last in the
    /// function that holds them. Empty without debug information.
    pub fn source_frames(&self, offset: u64) -> Vec<SourceFrame> {
        let frames = self.dwarf().and_then(|dwarf| Some(dwarf.frames(self.address_of(offset)?)));
        frames.unwrap_or_else(|| self.frames_without_dwarf(offset))
    }

    /// The first of [`Self::source_frames`] without its function. Cheaper, because it reads only a line table.
    pub fn source_line(&self, offset: u64) -> Option<SourceFrame> {
        match self.dwarf() {
            Some(dwarf) => dwarf.line(self.address_of(offset)?),
            None => self.frames_without_dwarf(offset).into_iter().next(),
        }
    }

    /// The names of the functions that are inlined at `offset`, innermost first. Cheaper than
    /// [`Self::source_frames`], because it reads no line table.
    pub fn inlined(&self, offset: u64) -> Vec<Arc<str>> {
        self.dwarf().and_then(|dwarf| Some(dwarf.inlined(self.address_of(offset)?))).unwrap_or_else(|| {
            let mut frames = self.frames_without_dwarf(offset);
            frames.pop();
            frames.into_iter().map(|frame| frame.function.unwrap_or_default()).collect()
        })
    }

    /// Whether anything says which source its code came from.
    pub fn has_source_lines(&self) -> bool {
        self.file_with_dwarf().is_some() || self.go().is_some() || self.catalog.is_some()
    }

    /// The text of the source file that it calls `named`, from `path`, unless that is another version.
    pub fn source_text(&self, named: &str, path: &Path) -> Result<SourceText, SourceFault> {
        let text = SourceText::read(path)?;
        let is_edited = match self.named_sources.checksum_of(named).flatten() {
            Some(checksum) => checksum != text.checksum,
            // A copy elsewhere has the time at which it was copied.
            None if path.canonicalize().ok() != Path::new(named).canonicalize().ok() => false,
            None => {
                let built = *self.built_by.get_or_init(|| self.find_build_time());
                text.modified.zip(built).is_some_and(|(modified, built)| modified > built)
            }
        };
        if is_edited && !self.context.search.shows_edited_source {
            lock(&self.context.edited_sources).insert(path.to_owned());
            return Err(SourceFault::Edited);
        }
        Ok(text)
    }

    /// The latest time at which it can have been built.
    fn find_build_time(&self) -> Option<SystemTime> {
        // Reproducible builds date their files back to 1970, or to 1980 in a zip.
        let is_real = |time: &SystemTime| *time > UNIX_EPOCH + Duration::from_secs(11 * 366 * 86_400);
        let image = self.image().filter(|_| self.origin.kind.is_file()).map(|image| &*image.elf);
        let original = Elf::open(&self.context.rooted(&self.origin.path)).ok();
        // A copy in the cache can be younger than the file that it was made of.
        let original =
            original.filter(|file| file.build_id.is_some() && image.is_some_and(|it| it.build_id == file.build_id));
        let times = image.into_iter().chain(&original).filter_map(|file| file.path.metadata().ok()?.modified().ok());
        times.filter(is_real).chain(self.context.provenance.recorded_at).min()
    }

    fn frames_without_dwarf(&self, offset: u64) -> Vec<SourceFrame> {
        let frames = match &self.catalog {
            Some(catalog) => catalog.source_frames(offset),
            None => self.go().and_then(|go| Some(go.source_frames(self.address_of(offset)?))).unwrap_or_default(),
        };
        frames.iter().flat_map(|frame| &frame.file).for_each(|file| self.named_sources.note(file, None));
        frames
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
        let load = || {
            Dwarf::load(
                self.file_with_dwarf()?,
                &self.origin.path,
                &self.context,
                &self.named_sources,
                self.demangles(),
            )
        };
        self.dwarf.get_or_init(load).as_ref()
    }
}
