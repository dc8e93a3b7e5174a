//! Keeps the binaries of a recording, so that it has names after they are deleted or replaced.
//!
//! A binary is held open from when it is mapped, which saves it from deletion. It is copied to the build-id cache,
//! on another thread, once a sample falls in it.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_binary::{BuildIdCache, Debuginfod, Library, Stamp, build_id_of, running};
use perfo_data::{BuildId, BuildIdEntry, CpuMode, FileIdentity};

use super::copier::{Copier, Original};
use super::holds::Holds;
use super::mapped::{Mapped, Witness};
use super::stacks::Stacks;
use crate::Notice;

/// Mappings are indexed by the aligned pieces of address space, of this many bits, that they touch.
const PIECE_BITS: u32 = 22;
/// A binary that has been mapped this often is kept without a sample, so that its mappings need not be remembered.
const MOST_MAPPINGS: u32 = 256;
const KERNEL: &[u8] = b"[kernel.kallsyms]";
pub(super) const VDSO: &[u8] = b"[vdso]";

/// What becomes of the binaries that a recording refers to.
#[derive(Clone, Debug, Default)]
pub struct Keeping {
    /// Where to put copies; none for nowhere.
    pub cache: Option<BuildIdCache>,
    /// Takes every binary that is mapped, whether or not a sample falls in it.
    pub all: bool,
    /// Where to ask for the debug files of the binaries that are kept, to keep those too.
    pub debuginfod: Option<Debuginfod>,
}

/// What tells a binary from its other versions.
#[derive(Clone, Copy)]
pub(super) enum Version {
    BuildId(BuildId),
    Stamp(Stamp),
}

/// Where a binary can be copied from.
enum Source {
    /// A file, which this process had mapped last.
    File(Stamp, Witness),
    Vdso,
    Kernel,
    /// Its symbols are among the kernel's.
    KernelModule,
}

struct Seen {
    entry: BuildIdEntry,
    source: Source,
    is_hit: bool,
    mappings: u32,
}

impl Seen {
    fn stamp(&self) -> Option<Stamp> {
        if let Source::File(stamp, _) = self.source { Some(stamp) } else { None }
    }

    /// What the cache knows its file by, if it is a file.
    fn key(&self) -> Option<BuildId> {
        let stamp = self.stamp()?;
        self.entry.build_id.or(stamp.key())
    }

    /// Its file, if that can still be reached and is still this version.
    fn reopen(&self) -> Option<File> {
        let Source::File(stamp, witness) = &self.source else { return None };
        witness
            .open()
            .filter(|file| self.entry.build_id.is_some() || file.metadata().is_ok_and(|it| Stamp::of(&it) == *stamp))
    }
}

/// What came of looking at a binary that is new.
enum Sighting {
    Found(Seen, Option<File>),
    /// It is no ELF file, or nothing identifies it.
    Unusable,
    /// It has been overwritten since it was mapped.
    Overwritten,
    Unreachable,
}

pub(crate) struct Keeper {
    keeping: Keeping,
    seen: Vec<Seen>,
    /// None for what is not worth another look.
    known: HashMap<(FileIdentity, Vec<u8>), Option<usize>>,
    /// The mappings of binaries without a sample yet. Processes are not told apart: at worst a copy is wasted.
    unhit: HashMap<u64, Vec<(Range<u64>, usize)>>,
    pub(super) holds: Holds,
    copier: Option<Copier>,
}

impl Keeper {
    pub(crate) fn new(keeping: Keeping) -> Self {
        let (seen, known, unhit) = Default::default();
        Self { keeping, seen, known, unhit, holds: Holds::new(), copier: None }
    }

    /// Takes note of a mapping, and says which version of its binary it has. A file that is held is offered to `library`.
    pub(super) fn see(&mut self, mapped: &Mapped<'_>, library: Option<&Library>) -> Option<Version> {
        let map = mapped.map;
        // The vDSO of a 32-bit program has the same name, and is another file.
        let is_our_vdso = map.path == VDSO && map.start >> 32 != 0;
        let is_file = map.path.starts_with(b"/") && !map.path.starts_with(b"//");
        if !map.is_executable() || !(is_file || is_our_vdso || mapped.mode == CpuMode::Kernel) {
            return None;
        }
        let key = (map.identity, map.path.to_vec());
        let (index, file) = match self.known.get(&key).copied() {
            Some(None) => return None,
            Some(Some(index)) if self.seen[index].stamp().is_none_or(|stamp| !mapped.differs_from(stamp)) => {
                (index, None)
            }
            _ => match look_at(mapped) {
                Sighting::Found(seen, file) => {
                    self.known.insert(key, Some(self.seen.len()));
                    self.seen.push(seen);
                    (self.seen.len() - 1, file)
                }
                Sighting::Unusable => {
                    self.known.insert(key, None);
                    return None;
                }
                Sighting::Overwritten => return Some(Version::Stamp(Stamp::LOST)),
                Sighting::Unreachable => return None,
            },
        };
        self.hold(index, mapped.witness(), file, library);
        self.watch_for_hits(index, map.start..map.start.saturating_add(map.length));
        let seen = &self.seen[index];
        seen.entry.build_id.map(Version::BuildId).or(seen.stamp().map(Version::Stamp))
    }

    fn hold(&mut self, index: usize, witness: Witness, opened: Option<File>, library: Option<&Library>) {
        let seen = &mut self.seen[index];
        let (Some(key), Source::File(_, latest)) = (seen.key(), &mut seen.source) else { return };
        *latest = witness.clone();
        let cache = self.keeping.cache.as_ref();
        if library.is_none() && (cache.is_none() || seen.is_hit) {
            return;
        }
        self.holds.add(key, witness, || {
            let file = (!cache.is_some_and(|cache| cache.holds(&key))).then(|| opened.or_else(|| seen.reopen()))??;
            // Without it, the unwinder looks for the file by itself.
            _ = library.map(|library| library.offer(key, &file));
            Some(file)
        });
    }

    /// Ends a round: closes the files that have been copied or are no longer mapped, and has `stacks` unmap them.
    pub(super) fn let_go(&mut self, stacks: Option<&mut Stacks>) {
        let mut closed = self.copier.as_mut().map(Copier::take_copied).unwrap_or_default();
        closed.retain(|key| self.holds.file(key).is_some());
        closed.iter().for_each(|key| self.holds.close(key));
        let (released, is_patrol) = self.holds.release();
        closed.extend(released);
        // A patrol also finds the binaries that the unwinder opened by itself.
        if let Some(stacks) = stacks.filter(|_| is_patrol || !closed.is_empty()) {
            closed.iter().for_each(|key| stacks.library().withdraw(key));
            stacks.release_binaries(|key| self.holds.contains(key) && !closed.contains(key));
        }
    }

    fn watch_for_hits(&mut self, index: usize, place: Range<u64>) {
        let seen = &mut self.seen[index];
        seen.mappings = seen.mappings.saturating_add(1);
        if self.keeping.all || seen.mappings > MOST_MAPPINGS {
            self.keep(index);
        } else if !seen.is_hit {
            for piece in place.start >> PIECE_BITS..=place.end >> PIECE_BITS {
                let (mappings, new) = (self.unhit.entry(piece).or_default(), (place.clone(), index));
                if !mappings.contains(&new) {
                    mappings.push(new);
                }
            }
        }
    }

    /// Takes note of an address of code in a sample.
    #[inline]
    pub(crate) fn hit(&mut self, address: u64) {
        let Some(mappings) = self.unhit.get_mut(&(address >> PIECE_BITS)) else { return };
        if mappings.iter().any(|(place, _)| place.contains(&address)) {
            let hit: Vec<_> = mappings.extract_if(.., |(place, _)| place.contains(&address)).collect();
            hit.into_iter().for_each(|(_, index)| self.keep(index));
        }
    }

    #[cold]
    fn keep(&mut self, index: usize) {
        let seen = &mut self.seen[index];
        if std::mem::replace(&mut seen.is_hit, true) {
            return;
        }
        let seen = &self.seen[index];
        let key = seen.key();
        let original = match seen.source {
            Source::File(..) if self.keeping.cache.is_none() => return,
            Source::File(stamp, _) => {
                let held = key.and_then(|key| self.holds.file(&key));
                let Some(file) = held.or_else(|| seen.reopen().map(Arc::new)) else { return };
                match seen.entry.build_id {
                    Some(id) => Original::Built(id, file),
                    None => Original::Stamped(stamp, file),
                }
            }
            Source::Vdso => Original::Vdso,
            Source::Kernel => Original::Kernel,
            Source::KernelModule => {
                let kernel = self.seen.iter().position(|seen| seen.entry.path == KERNEL);
                return kernel.into_iter().for_each(|kernel| self.keep(kernel));
            }
        };
        if let (None, Some(cache)) = (&self.copier, &self.keeping.cache) {
            self.copier = Copier::start(cache.clone(), self.keeping.debuginfod.clone()).ok();
        }
        if let Some(copier) = &mut self.copier {
            copier.add(OsStr::from_bytes(&seen.entry.path).into(), key, original);
        }
    }

    /// The binaries with build-ids that samples fell in.
    pub(crate) fn build_ids(&self) -> Vec<BuildIdEntry> {
        let mut rows: Vec<_> = self.seen.iter().filter(|seen| seen.is_hit).map(|seen| seen.entry.clone()).collect();
        rows.sort_by(|a, b| (a.mode, &a.path, a.build_id).cmp(&(b.mode, &b.path, b.build_id)));
        rows.dedup();
        // The table goes by path, so it cannot speak of a path that held several builds.
        let unambiguous = rows.chunk_by(|a, b| a.path == b.path).filter(|builds| builds.len() == 1).flatten();
        unambiguous.filter(|row| row.build_id.is_some()).cloned().collect()
    }

    /// Closes every file, waits for the copies unless it `is_urged` not to, and says what went wrong.
    pub(crate) fn finish(&mut self, is_urged: &mut dyn FnMut() -> bool) -> Option<Notice> {
        self.holds = Holds::new();
        self.copier.take()?.finish(is_urged)
    }
}

fn look_at(mapped: &Mapped<'_>) -> Sighting {
    let Mapped { map, mode, .. } = *mapped;
    let found = |path: &[u8], build_id, source, file| {
        let entry = BuildIdEntry { mode, machine: -1, build_id, path: path.to_vec() };
        Sighting::Found(Seen { entry, source, is_hit: false, mappings: 0 }, file)
    };
    if map.path == VDSO {
        return running::vdso_build_id().map_or(Sighting::Unusable, |id| found(VDSO, Some(id), Source::Vdso, None));
    }
    match (mode, map.identity) {
        (CpuMode::Kernel, FileIdentity::BuildId(id @ Some(_))) if map.path.starts_with(KERNEL) => {
            return found(KERNEL, id, Source::Kernel, None);
        }
        (CpuMode::Kernel, FileIdentity::BuildId(id @ Some(_))) => {
            return found(map.path, id, Source::KernelModule, None);
        }
        (CpuMode::Kernel, _) => return Sighting::Unusable,
        _ => {}
    }

    let witness = mapped.witness();
    let Some((about, file)) = witness.open().and_then(|file| Some((file.metadata().ok()?, file))) else {
        return Sighting::Unreachable;
    };
    let Ok(build_id) = build_id_of(&file) else { return Sighting::Unusable };
    if mapped.has_inode(&about) && mapped.is_older_than(&about) {
        return Sighting::Overwritten;
    }
    found(map.path, build_id, Source::File(Stamp::of(&about), witness), Some(file))
}
