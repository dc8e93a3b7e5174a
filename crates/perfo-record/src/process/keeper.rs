//! Keeps the binaries of a recording, so that it has names after they are deleted or replaced.
//!
//! A binary is opened as soon as it is mapped, which saves it from deletion. It is copied to the build-id cache,
//! on another thread, once a sample falls in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use foldhash::HashMap;
use perfo_binary::{
    BuildIdCache, Cached, Debuginfod, Kind, Library, Origin, Provenance, Search, build_id_of, open_regular, running,
};
use perfo_data::{BuildId, BuildIdEntry, CpuMode, FileIdentity, Mmap};

use crate::Notice;

/// Mappings are indexed by the aligned pieces of address space, of this many bits, that they touch.
const PIECE_BITS: u32 = 22;
/// A binary that has been mapped this often is kept without a sample, so that its mappings need not be remembered.
const MOST_MAPPINGS: u32 = 256;
const KERNEL: &[u8] = b"[kernel.kallsyms]";
const VDSO: &[u8] = b"[vdso]";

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

struct Seen {
    entry: BuildIdEntry,
    /// Open until it is handed to the copier.
    file: Option<File>,
    is_hit: bool,
    mappings: u32,
}

/// The thread that copies, and the way to it.
type Copier = (Sender<(BuildIdEntry, Option<File>)>, JoinHandle<Vec<Notice>>);

pub(crate) struct Keeper {
    keeping: Keeping,
    seen: Vec<Seen>,
    /// None for a file that was opened and has no build-id.
    known: HashMap<(FileIdentity, Vec<u8>), Option<usize>>,
    /// The mappings of binaries without a sample yet. Processes are not told apart: at worst a copy is wasted.
    unhit: HashMap<u64, Vec<(Range<u64>, usize)>>,
    copier: Option<Copier>,
}

impl Keeper {
    pub(crate) fn new(keeping: Keeping) -> Self {
        Self { keeping, seen: Vec::new(), known: HashMap::default(), unhit: HashMap::default(), copier: None }
    }

    /// Takes note of a mapping, and gives its build-id. `opened` is shown each binary that is new.
    pub(crate) fn see(
        &mut self,
        map: &Mmap<'_>,
        mode: CpuMode,
        parent: Option<i32>,
        opened: impl FnOnce(BuildId, &File),
    ) -> Option<BuildId> {
        // The vDSO of a 32-bit program has the same name, and is another file.
        let is_our_vdso = map.path == VDSO && map.start >> 32 != 0;
        let is_file = map.path.starts_with(b"/") && !map.path.starts_with(b"//");
        if !map.is_executable() || !(is_file || is_our_vdso || mode == CpuMode::Kernel) {
            return None;
        }
        let key = (map.identity, map.path.to_vec());
        let index = match self.known.get(&key) {
            Some(index) => (*index)?,
            None => {
                let (build_id, file) = match map.identity {
                    _ if is_our_vdso => (running::vdso_build_id(), None),
                    FileIdentity::BuildId(id) if mode == CpuMode::Kernel => (id, None),
                    _ => open_mapped(map, parent).map(|(id, file)| (id, Some(file)))?,
                };
                self.known.insert(key, build_id.map(|_| self.seen.len()));
                let id = build_id?;
                file.iter().zip([opened]).for_each(|(file, opened)| opened(id, file));
                let path = if map.path.starts_with(KERNEL) { KERNEL } else { map.path };
                let entry = BuildIdEntry { mode, machine: -1, build_id, path: path.to_vec() };
                self.seen.push(Seen { entry, file, is_hit: false, mappings: 0 });
                self.seen.len() - 1
            }
        };
        let seen = &mut self.seen[index];
        seen.mappings = seen.mappings.saturating_add(1);
        if self.keeping.all || seen.mappings > MOST_MAPPINGS {
            self.keep(index);
        } else if !seen.is_hit {
            let place = map.start..map.start.saturating_add(map.length);
            for piece in place.start >> PIECE_BITS..=place.end >> PIECE_BITS {
                let (mappings, new) = (self.unhit.entry(piece).or_default(), (place.clone(), index));
                mappings.extend((!mappings.contains(&new)).then_some(new));
            }
        }
        self.seen[index].entry.build_id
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
        if std::mem::replace(&mut self.seen[index].is_hit, true) {
            return;
        }
        let (entry, file) = (self.seen[index].entry.clone(), self.seen[index].file.take());
        if entry.mode == CpuMode::Kernel && entry.path != KERNEL {
            // A module's symbols are kept with the kernel's.
            return self
                .seen
                .iter()
                .position(|seen| seen.entry.path == KERNEL)
                .into_iter()
                .for_each(|it| self.keep(it));
        }
        let Some(cache) = &self.keeping.cache else { return };
        if self.copier.is_none() {
            self.copier = start_copier(cache.clone(), self.keeping.debuginfod.clone()).ok();
        }
        let _ = self.copier.as_ref().map(|(jobs, _)| jobs.send((entry, file)));
    }

    /// The binaries that samples fell in.
    pub(crate) fn build_ids(&self) -> Vec<BuildIdEntry> {
        let mut rows: Vec<_> = self.seen.iter().filter(|seen| seen.is_hit).map(|seen| seen.entry.clone()).collect();
        rows.sort_by(|a, b| (a.mode, &a.path, a.build_id).cmp(&(b.mode, &b.path, b.build_id)));
        rows.dedup();
        // The table goes by path, so it cannot speak of a path that held several builds.
        rows.chunk_by(|a, b| a.path == b.path).filter(|builds| builds.len() == 1).flatten().cloned().collect()
    }

    /// Waits for the copies, and says what went wrong.
    pub(crate) fn finish(&mut self) -> Vec<Notice> {
        self.copier.take().and_then(|(jobs, thread)| (drop(jobs), thread.join().ok()).1).unwrap_or_default()
    }
}

fn start_copier(cache: BuildIdCache, debuginfod: Option<Debuginfod>) -> io::Result<Copier> {
    let (jobs, queue) = mpsc::channel::<(BuildIdEntry, Option<File>)>();
    let copy_all = move || {
        let mut failures = queue.into_iter().filter_map(|(entry, file)| {
            let path = PathBuf::from(OsStr::from_bytes(&entry.path));
            let copied = match (file, entry.build_id) {
                (Some(file), Some(id)) => cache.add_file(&path, &id, Cached::Elf, &file).and_then(|()| {
                    debuginfod.as_ref().map_or(Ok(()), |servers| keep_debug_file(&cache, servers, &path, id))
                }),
                _ if entry.path == VDSO => cache.add_running_vdso().map(drop),
                _ => cache.add_running_kernel().map(drop),
            };
            copied.err().map(|cause| (path, cause.to_string()))
        });
        let first = failures.next();
        let others = failures.count();
        first
            .map(|(path, cause)| Notice::NotKept { path, others, cache: cache.root().into(), cause })
            .into_iter()
            .collect()
    };
    Ok((jobs, thread::Builder::new().name("keep".into()).spawn(copy_all)?))
}

fn keep_debug_file(cache: &BuildIdCache, servers: &Debuginfod, path: &Path, id: BuildId) -> io::Result<()> {
    let search =
        Search { debuginfod: Some(servers.clone()), build_id_dir: Some(cache.root().into()), ..Search::default() };
    let origin = Origin { build_id: Some(id), ..Origin::new(Kind::File, path) };
    let binary = Library::new(search, Provenance::live()).binary(&origin);
    match binary.debug_file().filter(|&debug| Some(debug) != binary.file()) {
        Some(debug) => cache.add_file(path, &id, Cached::Debug, &open_regular(debug)?),
        None => Ok(()),
    }
}

/// Opens the very file that was mapped, wherever its process sees it, and reads its build-id.
fn open_mapped(map: &Mmap<'_>, parent: Option<i32>) -> Option<(Option<BuildId>, File)> {
    let (pid, path) = (map.pid, Path::new(OsStr::from_bytes(map.path)));
    let as_seen_by = |pid: i32| Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    let mapping = format!("/proc/{pid}/map_files/{:x}-{:x}", map.start, map.start.wrapping_add(map.length));
    // The last two reach files that have been deleted; the parent, a container whose process has already ended.
    let candidates = [as_seen_by(pid), path.to_owned(), format!("/proc/{pid}/exe").into(), mapping.into()];
    candidates.into_iter().chain(parent.map(as_seen_by)).find_map(|candidate| {
        let file = open_regular(&candidate).ok()?;
        let build_id = build_id_of(&file).ok().flatten();
        let is_same = match map.identity {
            FileIdentity::BuildId(wanted) => wanted.is_some() && build_id == wanted,
            // overlayfs may number its layers in the upper bits.
            FileIdentity::Inode { inode, .. } => file.metadata().ok()?.ino() as u32 == inode as u32,
            FileIdentity::Unknown => false,
        };
        is_same.then_some((build_id, file))
    })
}
