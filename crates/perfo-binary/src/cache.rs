//! The build-id cache, in the layout that perf uses.
//!
//! A file that was at `/PATH` is kept in the directory `PATH/BUILDID`, to which `.build-id/BU/ILDID` links.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Component, Path, PathBuf};

use perfo_data::BuildId;

use crate::bytes::{Bytes, hex, open_regular};
use crate::{build_id_of, kernel, running};

const INDEX: &str = ".build-id";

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

    fn file_name(self) -> &'static str {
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

    /// Keeps a copy of the ELF file that was at `name`, unless one is there. Fails if `file` is not that build.
    pub fn add_file(&self, name: &Path, build_id: &BuildId, what: Cached, mut file: &File) -> io::Result<()> {
        let is_build = |file: &File| build_id_of(file).is_ok_and(|found| found.as_ref() == Some(build_id));
        if self.find(build_id, what).is_some_and(|kept| open_regular(&kept).is_ok_and(|kept| is_build(&kept))) {
            return Ok(());
        }
        file.rewind()?;
        // The copy is checked, not the source, which may be overwritten meanwhile.
        self.store(name, build_id, what, file, is_build)
    }

    /// Keeps the running kernel's symbols, unless they are there, and returns its build-id.
    pub fn add_running_kernel(&self) -> io::Result<BuildId> {
        let build_id = running::kernel_build_id().ok_or_else(|| io::Error::other("the kernel has no build-id"))?;
        let kept = self.find(&build_id, Cached::Kallsyms).and_then(|path| Bytes::open(&path).ok());
        if !kept.is_some_and(|kept| kernel::shows_addresses(&kept)) {
            let symbols = fs::read(running::KALLSYMS)?;
            if !kernel::shows_addresses(&symbols) {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the kernel hides its addresses"));
            }
            self.store(Path::new("[kernel.kallsyms]"), &build_id, Cached::Kallsyms, &symbols[..], |_| true)?;
        }
        Ok(build_id)
    }

    /// Keeps this process's vDSO, unless it is there, and returns its build-id.
    pub fn add_running_vdso(&self) -> io::Result<BuildId> {
        let vdso = running::vdso().ok_or_else(|| io::Error::other("the vDSO cannot be read"))?;
        let build_id = vdso
            .build_id
            .as_deref()
            .and_then(BuildId::new)
            .ok_or_else(|| io::Error::other("the vDSO has no build-id"))?;
        if self.find(&build_id, Cached::Vdso).is_none() {
            self.store(&vdso.path, &build_id, Cached::Vdso, &*vdso.bytes, |_| true)?;
        }
        Ok(build_id)
    }

    /// Readers see the whole file or none, and only its owner can read it.
    fn store(
        &self,
        name: &Path,
        build_id: &BuildId,
        what: Cached,
        mut contents: impl Read,
        is_sound: impl Fn(&File) -> bool,
    ) -> io::Result<()> {
        let create = |directory: &Path| DirBuilder::new().recursive(true).mode(0o700).create(directory);
        let link = self.root.join(index_path(build_id.as_bytes()));
        let directory = match self.entry(build_id) {
            Some(entry) if link.is_dir() => entry.directory,
            _ => confined(name).join(build_id.to_string()),
        };
        let absolute = self.root.join(&directory);
        create(&absolute)?;
        let mut copy = tempfile::NamedTempFile::new_in(&absolute)?;
        io::copy(&mut contents, copy.as_file_mut())?;
        if !is_sound(copy.as_file()) {
            return Err(io::Error::other("the file has another build-id"));
        }
        copy.persist(absolute.join(what.file_name()))?;

        let index = link.parent().unwrap_or(&self.root);
        create(index)?;
        let target = Path::new("../..").join(directory);
        tempfile::Builder::new().make_in(index, |path| symlink(&target, path))?.persist(&link)?;
        Ok(())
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

/// A name from a recording as a relative path that can neither leave the cache nor enter its index.
fn confined(name: &Path) -> PathBuf {
    let parts = name.components().filter(|part| matches!(part, Component::Normal(part) if *part != INDEX));
    parts.collect()
}
