//! Puts files into the cache. Readers see a whole file or none, and only its owner can read it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;

use perfo_data::BuildId;
use perfo_files::{Draft, Folder, clone_file, copy_parts, ensure_room, stored_parts};

use super::{BuildIdCache, CacheEntry, Cached, is_sound};
use crate::elf::essentials::Essentials;
use crate::elf::has_sections;
use crate::problem::Problem;
use crate::running;
use crate::stamp::Stamp;

/// A file of this name stands beside a copy that has only the [`Essentials`], so that a whole one may replace it.
const ABRIDGED: &str = "abridged";

/// Makes the copies that nobody asked for, and so only with what the disk can spare.
pub struct Thrifty<'a> {
    /// Where they go.
    pub cache: &'a BuildIdCache,
    /// Is asked before each few megabytes.
    pub may_go_on: &'a dyn Fn() -> io::Result<()>,
}

impl BuildIdCache {
    /// Keeps `contents` as a file of the build that was at `name`, unless one is there and is not to be replaced.
    pub fn add_contents(
        &self,
        name: &Path,
        build_id: &BuildId,
        what: Cached,
        mut contents: impl Read,
        replace: bool,
    ) -> io::Result<()> {
        if !replace && self.has_whole(build_id, what) {
            return Ok(());
        }
        self.add(name, build_id, what, false, |mut copy| io::copy(&mut contents, &mut copy).map(drop))
    }

    /// Deletes the copies that were under way when their writers were killed.
    pub fn remove_abandoned_copies(&self) {
        Folder::open(&self.root).iter().for_each(perfo_files::remove_abandoned_drafts);
    }

    fn has_whole(&self, build_id: &BuildId, what: Cached) -> bool {
        let is_abridged = || self.find(build_id, what).is_some_and(|kept| kept.with_file_name(ABRIDGED).exists());
        self.has_sound(build_id, what) && !(what == Cached::Elf && is_abridged())
    }

    fn add(
        &self,
        name: &Path,
        build_id: &BuildId,
        what: Cached,
        is_abridged: bool,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let root = Folder::create(&self.root, 0o700)?;
        let copy = Draft::new(&root, 0o700)?;
        fill(copy.file())?;
        // The copy is checked, not the source, which may be overwritten meanwhile.
        if !is_sound(copy.file(), build_id, what) {
            return Err(match what {
                Cached::Kallsyms => io::Error::new(io::ErrorKind::PermissionDenied, Problem::Restricted),
                _ => io::Error::other("the file has another build-id"),
            });
        }

        let existing = self.entry(build_id).filter(|entry| self.root.join(&entry.directory).is_dir());
        let entry = existing.unwrap_or_else(|| CacheEntry::new(name, *build_id));
        let directory = Folder::create(&root.join(&entry.directory), 0o700)?;
        if is_abridged {
            perfo_files::create(&directory.join(ABRIDGED))?;
        }
        copy.commit(&directory.join(what.file_name()))?;
        if what == Cached::Elf && !is_abridged {
            _ = fs::remove_file(directory.join(ABRIDGED));
        }

        let index = Folder::create(&root.join(entry.link.parent().unwrap_or(&entry.link)), 0o700)?;
        let link = tempfile::Builder::new().make_in(index.join(""), |path| symlink(entry.link_target(), path))?;
        link.persist(index.join(entry.link.file_name().unwrap_or_default()))?;
        Ok(())
    }
}

impl Thrifty<'_> {
    /// Keeps the ELF file that was at `name`, unless it is there. Fails if `file` is not that build.
    /// Where there is no room for a program, it keeps what names and unwinding need.
    pub fn add_file(&self, name: &Path, build_id: &BuildId, what: Cached, file: &File) -> io::Result<()> {
        if self.cache.has_whole(build_id, what) {
            return Ok(());
        }
        let everything = 0..file.metadata()?.len();
        let whole = |copy: &File| {
            if !clone_file(file, copy) {
                self.copy(file, copy, [everything])?;
            }
            // By this, source that was edited after the build is told from source that was not.
            copy.set_modified(file.metadata()?.modified()?)
        };
        // What was put together from memory has no sections.
        let is_abridged = what == Cached::Elf && !has_sections(file);
        match self.cache.add(name, build_id, what, is_abridged, whole) {
            Err(error) if what == Cached::Elf && is_lack_of_room(&error) => self.add_essentials(name, build_id, file),
            added => added,
        }
    }

    /// Likewise for a file without a build-id. Fails if `file` is not that version.
    pub fn add_stamped(&self, name: &Path, stamp: Stamp, file: &File) -> io::Result<()> {
        let Some(key) = stamp.key().filter(|key| !self.cache.has_whole(key, Cached::Elf)) else { return Ok(()) };
        self.add_file(name, &key, Cached::Elf, file)?;
        // Nothing in the copy shows which version it is, so the source must not have changed until now.
        if Stamp::of(&file.metadata()?) == stamp {
            return Ok(());
        }
        self.cache.entry(&key).map_or(Ok(()), |entry| self.cache.remove(&entry))?;
        Err(io::Error::other("it has been overwritten"))
    }

    /// Keeps the running kernel's symbols, unless they are there.
    pub fn add_running_kernel(&self) -> io::Result<()> {
        let build_id = running::kernel_build_id().ok_or_else(|| io::Error::other("the kernel has no build-id"))?;
        if self.cache.has_whole(&build_id, Cached::Kallsyms) {
            return Ok(());
        }
        self.add_bytes(Path::new("[kernel.kallsyms]"), &build_id, Cached::Kallsyms, &fs::read(running::KALLSYMS)?)
    }

    /// Keeps this process's vDSO, unless it is there.
    pub fn add_running_vdso(&self) -> io::Result<()> {
        let vdso = running::vdso().ok_or_else(|| io::Error::other("the vDSO cannot be read"))?;
        let build_id = vdso.build_id.as_deref().and_then(BuildId::new);
        let build_id = build_id.ok_or_else(|| io::Error::other("the vDSO has no build-id"))?;
        if self.cache.has_whole(&build_id, Cached::Vdso) {
            return Ok(());
        }
        self.add_bytes(&vdso.path, &build_id, Cached::Vdso, &vdso.bytes)
    }

    fn add_bytes(&self, name: &Path, build_id: &BuildId, what: Cached, bytes: &[u8]) -> io::Result<()> {
        self.cache.add(name, build_id, what, false, |copy| {
            ensure_room(copy, bytes.len() as u64)?;
            copy.write_all_at(bytes, 0)
        })
    }

    fn add_essentials(&self, name: &Path, build_id: &BuildId, file: &File) -> io::Result<()> {
        if self.cache.has_sound(build_id, Cached::Elf) {
            return Ok(());
        }
        let essentials = Essentials::of(file)?;
        self.cache.add(name, build_id, Cached::Elf, true, |copy| {
            self.copy(file, copy, essentials.parts)?;
            essentials.corrections.iter().try_for_each(|(offset, bytes)| copy.write_all_at(bytes, *offset))
        })
    }

    /// Makes `copy` as long as `file`, with holes wherever that has any, and outside `ranges`.
    fn copy(&self, file: &File, copy: &File, ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<()> {
        let parts: io::Result<Vec<_>> = ranges.into_iter().map(|range| stored_parts(file, range)).collect();
        copy_parts(file, copy, &parts?.concat(), self.may_go_on)?;
        copy.set_len(file.metadata()?.len())
    }
}

fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
