//! Keeps the binaries of a recording, so that it has names after they are deleted or replaced.
//!
//! A binary is opened as soon as it is mapped, which saves it from deletion. It is copied to the build-id cache,
//! on another thread, once a sample falls in it.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use perfo_binary::{BuildIdCache, Debuginfod, Library, Stamp, build_id_of, running};
use perfo_data::{BuildId, BuildIdEntry, CpuMode, FileIdentity};

use super::copier::{Copier, Original};
use super::mapped::Mapped;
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
    /// Deletes jitdumps once the recording holds them, for they were written only because we asked.
    pub tidies_jitdumps: bool,
    /// Where to ask for the debug files of the binaries that are kept, to keep those too.
    pub debuginfod: Option<Debuginfod>,
}

/// What tells a binary from its other versions.
#[derive(Clone, Copy)]
pub(super) enum Version {
    BuildId(BuildId),
    Stamp(Stamp),
}

struct Seen {
    entry: BuildIdEntry,
    /// That of its file, if it has one.
    stamp: Option<Stamp>,
    /// Until it is handed to the copier.
    original: Option<Original>,
    is_hit: bool,
    mappings: u32,
}

/// What came of looking at a binary that is new.
enum Sighting {
    Found(Seen),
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
    copier: Option<Copier>,
}

impl Keeper {
    pub(crate) fn new(keeping: Keeping) -> Self {
        Self { keeping, seen: Vec::new(), known: HashMap::default(), unhit: HashMap::default(), copier: None }
    }

    /// Takes note of a mapping, and says which version of its binary it has. A new one is offered to `library`.
    pub(super) fn see(&mut self, mapped: &Mapped<'_>, library: Option<&Library>) -> Option<Version> {
        let map = mapped.map;
        // The vDSO of a 32-bit program has the same name, and is another file.
        let is_our_vdso = map.path == VDSO && map.start >> 32 != 0;
        let is_file = map.path.starts_with(b"/") && !map.path.starts_with(b"//");
        if !map.is_executable() || !(is_file || is_our_vdso || mapped.mode == CpuMode::Kernel) {
            return None;
        }
        let key = (map.identity, map.path.to_vec());
        let index = match self.known.get(&key).copied() {
            Some(None) => return None,
            Some(Some(index)) if self.seen[index].stamp.is_none_or(|stamp| !mapped.differs_from(stamp)) => index,
            _ => match look_at(mapped, library) {
                Sighting::Found(seen) => {
                    self.known.insert(key, Some(self.seen.len()));
                    self.seen.push(seen);
                    self.seen.len() - 1
                }
                Sighting::Unusable => {
                    self.known.insert(key, None);
                    return None;
                }
                Sighting::Overwritten => return Some(Version::Stamp(Stamp::LOST)),
                Sighting::Unreachable => return None,
            },
        };
        self.watch_for_hits(index, map.start..map.start.saturating_add(map.length));
        let seen = &self.seen[index];
        seen.entry.build_id.map(Version::BuildId).or(seen.stamp.map(Version::Stamp))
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
        let Some(original) = seen.original.take() else {
            // A module's symbols are kept with the kernel's.
            if let Some(kernel) = self.seen.iter().position(|seen| seen.entry.path == KERNEL) {
                self.keep(kernel);
            }
            return;
        };
        if let (None, Some(cache)) = (&self.copier, &self.keeping.cache) {
            self.copier = Copier::start(cache.clone(), self.keeping.debuginfod.clone()).ok();
        }
        if let Some(copier) = &self.copier {
            copier.add(OsStr::from_bytes(&seen.entry.path).into(), original);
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

    /// Waits for the copies, and says what went wrong.
    pub(crate) fn finish(&mut self) -> Option<Notice> {
        self.copier.take()?.finish()
    }
}

fn look_at(mapped: &Mapped<'_>, library: Option<&Library>) -> Sighting {
    let (map, mode) = (mapped.map, mapped.mode);
    let found = |path: &[u8], build_id, stamp, original| {
        let entry = BuildIdEntry { mode, machine: -1, build_id, path: path.to_vec() };
        Sighting::Found(Seen { entry, stamp, original, is_hit: false, mappings: 0 })
    };
    if map.path == VDSO {
        return running::vdso_build_id()
            .map_or(Sighting::Unusable, |id| found(VDSO, Some(id), None, Some(Original::Vdso)));
    }
    match (mode, map.identity) {
        (CpuMode::Kernel, FileIdentity::BuildId(id @ Some(_))) if map.path.starts_with(KERNEL) => {
            return found(KERNEL, id, None, Some(Original::Kernel));
        }
        (CpuMode::Kernel, FileIdentity::BuildId(id @ Some(_))) => return found(map.path, id, None, None),
        (CpuMode::Kernel, _) => return Sighting::Unusable,
        _ => {}
    }

    let Some((about, file)) = mapped.open().and_then(|file| Some((file.metadata().ok()?, file))) else {
        return Sighting::Unreachable;
    };
    let Ok(build_id) = build_id_of(&file) else { return Sighting::Unusable };
    if mapped.has_inode(&about) && mapped.is_older_than(&about) {
        return Sighting::Overwritten;
    }
    let stamp = Stamp::of(&about);
    if let Some((library, key)) = library.zip(build_id.or(stamp.key())) {
        // Without it, the unwinder looks for the file by itself.
        _ = library.offer(key, &file);
    }
    let original = match build_id {
        Some(id) => Original::Built(id, file),
        None => Original::Stamped(stamp, file),
    };
    found(map.path, build_id, Some(stamp), Some(original))
}
