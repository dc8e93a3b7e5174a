//! Finds the very file that a process has mapped, wherever that process sees it.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfo_binary::{Stamp, build_id_of, open_regular};
use perfo_data::{CpuMode, FileIdentity, Mmap};

/// A mapping, with what else the recorder knows of it.
pub(super) struct Mapped<'a> {
    pub(super) map: &'a Mmap<'a>,
    pub(super) mode: CpuMode,
    /// The parent of its process.
    pub(super) parent: Option<i32>,
    /// When it was made; none if it was there before the recording.
    pub(super) time: Option<SystemTime>,
}

impl Mapped<'_> {
    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.map.path))
    }

    /// Its path from here, through the root directory of its process and then through ours.
    pub(super) fn paths(&self) -> [PathBuf; 2] {
        [self.as_seen_by(self.map.pid), self.path().to_owned()]
    }

    fn as_seen_by(&self, pid: i32) -> PathBuf {
        Path::new(&format!("/proc/{pid}/root")).join(self.path().strip_prefix("/").unwrap_or(self.path()))
    }

    /// Whether it names this inode. overlayfs may number its layers in the upper bits.
    pub(super) fn has_inode(&self, file: &Metadata) -> bool {
        matches!(self.map.identity, FileIdentity::Inode { inode, .. } if file.ino() as u32 == inode as u32)
    }

    pub(super) fn open(&self) -> Option<File> {
        let Mmap { pid, start, length, identity, .. } = *self.map;
        // These reach files that have been deleted; the parent, a container whose process has already ended.
        let links =
            [format!("/proc/{pid}/exe"), format!("/proc/{pid}/map_files/{start:x}-{:x}", start.wrapping_add(length))];
        let others = links.map(PathBuf::from).into_iter().chain(self.parent.map(|parent| self.as_seen_by(parent)));
        self.paths().into_iter().chain(others).filter_map(|path| open_regular(&path).ok()).find(|file| match identity {
            FileIdentity::BuildId(wanted) => wanted.is_some() && build_id_of(file).ok().flatten() == wanted,
            _ => file.metadata().is_ok_and(|about| self.has_inode(&about)),
        })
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
