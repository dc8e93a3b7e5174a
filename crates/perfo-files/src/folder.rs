//! Folders that are reached one name at a time, so that each link on the way can be judged.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

/// The kernel's own limit.
pub(crate) const MOST_LINKS: u32 = 40;

/// A folder that stays the same whatever becomes of the names that led to it.
#[derive(Debug)]
pub struct Folder {
    handle: File,
    /// The way that was taken, without links.
    route: PathBuf,
}

/// Whether a link may be followed: ours and root's may, and another user's only to what is that user's own.
pub(crate) fn is_trusted(link: &Metadata, target: Option<&Metadata>) -> bool {
    [0, geteuid().as_raw()].contains(&link.uid()) || target.is_some_and(|target| target.uid() == link.uid())
}

pub(crate) fn foreign_link(name: &OsStr) -> io::Error {
    let message = format!("'{}' is another user's link to something that is not theirs", name.display());
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}

impl Folder {
    /// The folder at `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::walk(None, path, None, MOST_LINKS)
    }

    /// Likewise, but it and those above it are made with `mode` where they are missing.
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        Self::walk(None, path, Some(Mode::from_raw_mode(mode)), MOST_LINKS)
    }

    /// A path to `name` in this very folder, valid while this value lives. It is not for showing.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        let pinned = PathBuf::from(format!("/proc/self/fd/{}", self.handle.as_raw_fd()));
        // A bare chroot has no /proc.
        if pinned.is_symlink() { &pinned } else { &self.route }.join(name)
    }

    /// Follows `path` from `start`, or from the working folder.
    pub(crate) fn walk(start: Option<&Self>, path: &Path, make: Option<Mode>, links_left: u32) -> io::Result<Self> {
        let origin = if path.is_absolute() { "/" } else { "." };
        let mut folder = Self {
            handle: open_folder(start.map_or(CWD, Self::as_fd), origin.as_ref(), OFlags::empty())?,
            route: start.map_or(Path::new(""), |start| &start.route).join(origin),
        };
        for part in path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir)) {
            if let Some(mode) = make {
                // If it is neither there nor can be made, this says why better than opening it would.
                match rustix::fs::mkdirat(&folder, part.as_os_str(), mode) {
                    Err(error) if folder.entry(part.as_os_str())?.is_none() => return Err(error.into()),
                    _ => {}
                }
            }
            folder = folder.enter(part.as_os_str(), links_left)?;
        }
        Ok(folder)
    }

    fn enter(&self, name: &OsStr, links_left: u32) -> io::Result<Self> {
        let follows = if self.is_in_proc() { OFlags::empty() } else { OFlags::NOFOLLOW };
        let refusal = match open_folder(self.as_fd(), name, follows) {
            Ok(handle) => return Ok(Self { handle, route: self.route.join(name) }),
            Err(refusal) => refusal,
        };
        let Some((link, Some(target))) = self.entry(name)? else { return Err(refusal) };
        let folder = Self::walk(Some(self), &target, None, links_left.checked_sub(1).ok_or(Errno::LOOP)?)?;
        // Others share folders through each other's links, and can be led only to where they may write anyway.
        if geteuid().is_root() && !is_trusted(&link, Some(&folder.metadata()?)) {
            return Err(foreign_link(name));
        }
        Ok(folder)
    }

    /// What has this name and, if it is a link, where that leads. Both are of one moment.
    pub(crate) fn entry(&self, name: &OsStr) -> io::Result<Option<(Metadata, Option<PathBuf>)>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let entry = match rustix::fs::openat(self, name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            entry => File::from(entry?),
        };
        let about = entry.metadata()?;
        let target = about.is_symlink().then(|| rustix::fs::readlinkat(&entry, "", Vec::new())).transpose()?;
        Ok(Some((about, target.map(|target| OsStr::from_bytes(target.as_bytes()).into()))))
    }

    /// The links in /proc are the kernel's, and only it can follow them.
    pub(crate) fn is_in_proc(&self) -> bool {
        rustix::fs::fstatfs(self).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC)
    }

    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        self.handle.metadata()
    }
}

fn open_folder(parent: BorrowedFd<'_>, name: &OsStr, more: OFlags) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC | more;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?.into())
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}
