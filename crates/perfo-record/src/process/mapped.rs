//! Finds the very file that a process has mapped, wherever that process sees it.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use perfo_binary::{Stamp, build_id_of, image_of_loaded, open_regular};
use perfo_data::{CpuMode, FileIdentity, Mmap};
use perfo_kernel::process::{self, Task, as_seen_by};
use rustix::fs::{MemfdFlags, memfd_create};

/// A mapping, with what else the recorder knows of it.
pub(super) struct Mapped<'a> {
    pub(super) map: &'a Mmap<'a>,
    pub(super) mode: CpuMode,
    /// The parent of its process.
    pub(super) parent: Option<i32>,
    /// When it was made; none if it was there before the recording.
    pub(super) time: Option<SystemTime>,
}

/// A process that had a file mapped, and so a way to that file.
#[derive(Clone)]
pub(super) struct Witness {
    pub(super) pid: u32,
    parent: Option<i32>,
    addresses: Range<u64>,
    identity: FileIdentity,
    path: Arc<Path>,
}

/// overlayfs may number its layers in the upper bits.
fn is_inode(identity: FileIdentity, file: &Metadata) -> bool {
    matches!(identity, FileIdentity::Inode { inode, .. } if file.ino() as u32 == inode as u32)
}

impl Witness {
    fn link(&self) -> PathBuf {
        format!("/proc/{}/map_files/{:x}-{:x}", self.pid, self.addresses.start, self.addresses.end).into()
    }

    pub(super) fn open(&self) -> Option<File> {
        let by_path = [as_seen_by(self.pid, &self.path), self.path.to_path_buf()];
        // These reach files that have been deleted; the parent, a container whose process has already ended.
        let links = [format!("/proc/{}/exe", self.pid).into(), self.link()];
        let paths = by_path.into_iter().chain(links).chain(self.parent.map(|parent| as_seen_by(parent, &self.path)));
        let found = paths.filter_map(|path| open_regular(&path).ok()).find(|file| match self.identity {
            FileIdentity::BuildId(_) => self.has_build_id(file),
            identity => file.metadata().is_ok_and(|about| is_inode(identity, &about)),
        });
        found.or_else(|| self.copy_from_memory())
    }

    fn has_build_id(&self, file: &File) -> bool {
        build_id_of(file).is_ok_and(|found| found.is_some() && self.identity == FileIdentity::BuildId(found))
    }

    /// What the process has loaded of a library that is deleted. Only root may open that through `map_files`.
    fn copy_from_memory(&self) -> Option<File> {
        let mappings: Vec<_> = process::mappings(Task { pid: self.pid, tid: self.pid }).into_iter().flatten().collect();
        let code = mappings
            .iter()
            .position(|mapping| mapping.end > self.addresses.start && mapping.start < self.addresses.end)?;
        let inode = mappings[code].inode;
        let first = mappings[..=code].iter().rfind(|mapping| mapping.inode == inode && mapping.offset == 0)?;
        let memory = File::open(format!("/proc/{}/mem", self.pid)).ok()?;
        let image = image_of_loaded(first.start, |address, bytes| memory.read_exact_at(bytes, address))?;
        let copy = File::from(memfd_create("library", MemfdFlags::CLOEXEC).ok()?);
        copy.write_all_at(&image, 0).ok()?;
        let is_it = match self.identity {
            FileIdentity::Inode { inode: wanted, .. } => wanted as u32 == inode as u32,
            _ => self.has_build_id(&copy),
        };
        is_it.then_some(copy)
    }

    /// Whether the process has the file where it had it.
    pub(super) fn is_still_mapped(&mut self) -> bool {
        // From here, the path may have the process's root before it, and "(deleted)" after.
        let path = self.path.as_os_str().as_bytes();
        let is_it = |found: &[u8]| found.windows(path.len()).any(|part| part == path);
        if fs::read_link(self.link()).is_ok_and(|found| is_it(found.as_os_str().as_bytes())) {
            return true;
        }
        // A loader maps all of a file with its first segment, and then cuts that mapping down.
        let mut mappings = process::mappings(Task { pid: self.pid, tid: self.pid }).into_iter().flatten();
        let found = mappings.find(|mapping| mapping.end > self.addresses.start);
        let Some(found) = found.filter(|found| found.start < self.addresses.end && is_it(&found.path)) else {
            return false;
        };
        self.addresses = found.start..found.end;
        true
    }
}

impl Mapped<'_> {
    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.map.path))
    }

    /// Its path from here, through the root directory of its process and then through ours.
    pub(super) fn paths(&self) -> [PathBuf; 2] {
        [as_seen_by(self.map.pid, self.path()), self.path().to_owned()]
    }

    /// Whether it names this inode.
    pub(super) fn has_inode(&self, file: &Metadata) -> bool {
        is_inode(self.map.identity, file)
    }

    pub(super) fn witness(&self) -> Witness {
        let Mmap { pid, start, length, identity, .. } = *self.map;
        let addresses = start..start.saturating_add(length);
        Witness { pid: pid.cast_unsigned(), parent: self.parent, addresses, identity, path: self.path().into() }
    }

    /// Whether its inode has been written to since it had the stamp `earlier`. Only a new mapping is worth the look.
    pub(super) fn differs_from(&self, earlier: Stamp) -> bool {
        if self.time.is_none() || !matches!(self.map.identity, FileIdentity::Inode { .. }) {
            return false;
        }
        let found = self.paths().into_iter().flat_map(fs::metadata).find(|about| self.has_inode(about));
        found.is_some_and(|about| Stamp::of(&about) != earlier)
    }

    /// Whether `file` has been written to since it was mapped. A time in the future says only that a clock is wrong.
    pub(super) fn is_older_than(&self, file: &Metadata) -> bool {
        self.time
            .zip(file.modified().ok())
            .is_some_and(|(mapped, written)| mapped < written && written <= SystemTime::now())
    }
}
