//! The build-id cache, in the layout that perf uses.
//!
//! A file that was at `/PATH` is kept in the directory `PATH/BUILDID`, to which `.build-id/BU/ILDID` links.

mod add;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

pub use add::Thrifty;
use perfo_data::BuildId;

use crate::bytes::{Bytes, hex};
use crate::elf::build_id_of;
use crate::files::open_regular;
use crate::kallsyms::shows_addresses;
use crate::stamp::Stamp;

const INDEX: &str = ".build-id";
const CORES: &str = "[kernel.kcore]";

/// The files that the cache can hold for one build-id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cached {
    /// A program, library, module or vmlinux.
    Elf,
    /// Its separate debug file.
    Debug,
    /// The image of a vDSO.
    Vdso,
    /// A kernel's `/proc/kallsyms`.
    Kallsyms,
}

impl Cached {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Elf, Self::Debug, Self::Vdso, Self::Kallsyms];

    /// Its name in a build's directory.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Elf => "elf",
            Self::Debug => "debug",
            Self::Vdso => "vdso",
            Self::Kallsyms => "kallsyms",
        }
    }
}

/// One build in the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheEntry {
    /// Its build-id.
    pub build_id: BuildId,
    /// Where the file was, or a bracketed name such as `[vdso]`.
    pub name: PathBuf,
    /// Its directory, relative to the cache.
    pub directory: PathBuf,
    /// Its link in the index, relative to the cache.
    pub link: PathBuf,
}

impl CacheEntry {
    /// Where a build that was at `name` goes.
    pub fn new(name: &Path, build_id: BuildId) -> Self {
        let directory = confined(name).join(build_id.to_string());
        Self { build_id, name: name.to_owned(), directory, link: index_path(build_id.as_bytes()).into() }
    }

    /// What its link holds.
    pub fn link_target(&self) -> PathBuf {
        Path::new("../..").join(&self.directory)
    }
}

/// A directory of copies of binaries, usually `~/.debug`. Several processes may use it at once.
#[derive(Clone, Debug)]
pub struct BuildIdCache {
    root: PathBuf,
}

/// `.build-id/BU/ILDID`, as debug directories have it too.
pub(crate) fn index_path(build_id: &[u8]) -> String {
    let hex = hex(build_id);
    let (head, tail) = hex.split_at(hex.len().min(2));
    format!("{INDEX}/{head}/{tail}")
}

impl BuildIdCache {
    /// The cache at `root`, which need not exist yet.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Its directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path of a kept file. perf keeps hard links, so an ELF file may since have been overwritten.
    pub fn find(&self, build_id: &BuildId, what: Cached) -> Option<PathBuf> {
        let link = self.root.join(index_path(build_id.as_bytes()));
        // Before perf 4.8 the link led to the file itself.
        [link.join(what.file_name()), link].into_iter().find(|path| path.is_file())
    }

    /// Whether a sound file of any kind is kept for this build.
    pub fn holds(&self, build_id: &BuildId) -> bool {
        Cached::ALL.into_iter().any(|what| self.has_sound(build_id, what))
    }

    fn has_sound(&self, build_id: &BuildId, what: Cached) -> bool {
        self.find(build_id, what)
            .and_then(|kept| open_regular(&kept).ok())
            .is_some_and(|kept| is_sound(&kept, build_id, what))
    }

    /// The directory whose subdirectories each hold `kcore`, `kallsyms` and `modules` from one boot of a kernel.
    pub fn core_directory(&self, build_id: &BuildId) -> PathBuf {
        self.root.join(CORES).join(build_id.to_string())
    }

    /// Deletes every copy of a kernel's memory.
    pub fn remove_cores(&self) -> io::Result<()> {
        let cores = self.root.join(CORES);
        if cores.exists() { fs::remove_dir_all(cores) } else { Ok(()) }
    }

    /// When an entry was last read or written, as far as the file system tracks that, and its bytes apart from holes.
    pub fn usage(&self, entry: &CacheEntry) -> (SystemTime, u64) {
        let files = fs::read_dir(self.root.join(&entry.directory)).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).fold((SystemTime::UNIX_EPOCH, 0), |(last_used, size), about| {
            let times = [about.accessed(), about.modified()].into_iter().flatten();
            (times.fold(last_used, Ord::max), size + about.len().min(about.blocks() * 512))
        })
    }

    /// The entry for a build-id. One whose link leaves the cache does not count.
    pub fn entry(&self, build_id: &BuildId) -> Option<CacheEntry> {
        let link = PathBuf::from(index_path(build_id.as_bytes()));
        let directory = fs::read_link(self.root.join(&link)).ok()?.strip_prefix("../..").ok()?.to_owned();
        if directory != confined(&directory) || directory.file_name()? != build_id.to_string().as_str() {
            return None;
        }
        let name = directory.parent()?;
        let name = if name.to_string_lossy().starts_with('[') { name.to_owned() } else { Path::new("/").join(name) };
        Some(CacheEntry { build_id: *build_id, name, directory, link })
    }

    /// Every entry, by build-id.
    pub fn list(&self) -> io::Result<Vec<CacheEntry>> {
        let heads = match fs::read_dir(self.root.join(INDEX)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            heads => heads?,
        };
        let mut entries = Vec::new();
        for head in heads {
            let head = head?;
            for tail in fs::read_dir(head.path()).into_iter().flatten() {
                let hex = format!("{}{}", head.file_name().display(), tail?.file_name().display());
                entries.extend(hex.parse().ok().and_then(|build_id| self.entry(&build_id)));
            }
        }
        entries.sort_by(|a, b| a.link.cmp(&b.link));
        Ok(entries)
    }

    /// Deletes an entry and the directories that it leaves empty.
    pub fn remove(&self, entry: &CacheEntry) -> io::Result<()> {
        fs::remove_file(self.root.join(&entry.link))?;
        let directory = self.root.join(&entry.directory);
        match fs::symlink_metadata(&directory) {
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(&directory)?,
            Ok(_) => fs::remove_file(&directory)?,
            Err(_) => {}
        }
        for removed in [&entry.link, &entry.directory] {
            let parents = removed.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
            parents.map(|parent| fs::remove_dir(self.root.join(parent))).find(Result::is_err);
        }
        Ok(())
    }
}

fn is_sound(file: &File, build_id: &BuildId, what: Cached) -> bool {
    match what {
        Cached::Kallsyms => Bytes::of(file).is_ok_and(|symbols| shows_addresses(&symbols)),
        _ => {
            build_id_of(file).is_ok_and(|found| found.map_or(Stamp::is_key(build_id), |found| found.matches(build_id)))
        }
    }
}

/// A name from a recording as a relative path that can neither leave the cache nor enter its index.
fn confined(name: &Path) -> PathBuf {
    let parts = name.components().filter(|part| matches!(part, Component::Normal(part) if *part != INDEX));
    parts.collect()
}
