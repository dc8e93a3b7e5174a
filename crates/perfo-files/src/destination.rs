//! Where a path that a user named really leads.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::folder::{MOST_LINKS, foreign_link, is_trusted};
use crate::{Draft, Folder};

/// Who may read a file that takes another's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only we.
    Private,
    /// Whoever could read the other; without one, whoever the umask lets.
    AsBefore,
}

/// A name in a folder.
#[derive(Debug)]
pub struct Destination {
    folder: Folder,
    name: OsString,
    found: Option<Metadata>,
    /// It is a link such as `/proc/self/fd/1`, which stands for a file that is open.
    is_descriptor: bool,
}

impl Destination {
    /// The end of the links at `path`. One that is not to be trusted is the destination itself.
    pub fn behind(path: &Path) -> io::Result<Self> {
        Self::find(None, path, Some(MOST_LINKS))
    }

    /// The last name of `path`, even if it is a link.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::find(None, path, None)
    }

    fn find(start: Option<&Folder>, path: &Path, links_left: Option<u32>) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        let folder = Folder::walk(start, parent, None, MOST_LINKS)?;
        let (found, target) = folder.entry(name)?.unzip();
        let target = target.flatten();
        let is_descriptor = target.is_some() && folder.is_in_proc();
        if let (Some(link), Some(target), Some(links_left), false) = (&found, target, links_left, is_descriptor) {
            let next = Self::find(Some(&folder), &target, Some(links_left.checked_sub(1).ok_or(Errno::LOOP)?));
            if is_trusted(link, next.as_ref().ok().and_then(Self::found)) {
                return next;
            }
        }
        Ok(Self { folder, name: name.to_owned(), found, is_descriptor })
    }

    /// The folder that it is in.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// A path to it, as [`Folder::join`] gives.
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    /// What is there.
    pub fn found(&self) -> Option<&Metadata> {
        self.found.as_ref()
    }

    /// Whether it is a device, a FIFO or a descriptor, which is written to and never replaced.
    pub fn is_special(&self) -> bool {
        self.is_descriptor || self.found().is_some_and(|it| !it.is_file() && !it.is_dir() && !it.is_symlink())
    }

    /// Empties what is there, or makes a file with `mode`.
    pub fn truncate(&self, mode: u32) -> io::Result<File> {
        if self.leads_astray()? {
            fs::remove_file(self.path())?;
        }
        self.open(OFlags::TRUNC, mode)
    }

    /// Lets `fill` write a file, which takes this name only if all goes well.
    pub fn replace<T, E>(&self, access: Access, fill: impl FnOnce(&File) -> Result<T, E>) -> io::Result<Result<T, E>> {
        let mode = if access == Access::Private { 0o600 } else { 0o666 };
        if self.is_special() || self.found().is_some_and(Metadata::is_dir) {
            return Ok(fill(&self.truncate(mode)?));
        }
        let draft = Draft::new(&self.folder, mode)?;
        if let Some(before) = self.found().filter(|before| before.is_file() && access == Access::AsBefore) {
            draft.file().set_permissions(Permissions::from_mode(before.mode() & 0o777))?;
            // Only root can, and anyone else may keep what they were allowed to replace.
            _ = fchown(draft.file(), Some(before.uid()), Some(before.gid()));
        }
        let result = fill(draft.file());
        if result.is_ok() {
            draft.commit(&self.path())?;
        }
        Ok(result)
    }

    /// Whether writing into it would change a file that someone else chose: by a link of either kind.
    fn leads_astray(&self) -> io::Result<bool> {
        let Some(found) = self.found().filter(|_| !self.is_descriptor) else { return Ok(false) };
        let host = self.folder.metadata()?.uid();
        let is_planted = found.nlink() > 1 && !found.is_dir() && ![0, geteuid().as_raw(), found.uid()].contains(&host);
        Ok(found.is_symlink() || is_planted)
    }

    fn open(&self, more: OFlags, mode: u32) -> io::Result<File> {
        let follows = if self.is_descriptor { OFlags::empty() } else { OFlags::NOFOLLOW };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOCTTY | follows | more;
        Ok(rustix::fs::openat(&self.folder, &self.name, flags, Mode::from_raw_mode(mode))?.into())
    }
}

/// As [`File::create`], for output that is to be seen while it grows.
pub fn create(path: &Path) -> io::Result<File> {
    Destination::behind(path)?.truncate(0o666)
}

/// Opens a file to add to, or makes it with `mode`.
pub fn append(path: &Path, mode: u32) -> io::Result<File> {
    let destination = Destination::behind(path)?;
    if destination.leads_astray()? {
        return Err(foreign_link(&destination.name));
    }
    destination.open(OFlags::APPEND, mode)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_behind_our_own_link_is_replaced_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o662)).unwrap();
        std::os::unix::fs::symlink("file", &link).unwrap();
        let destination = Destination::behind(&link).unwrap();

        assert!(destination.replace(Access::AsBefore, |_| Err::<(), _>("midway")).unwrap().is_err());
        assert_eq!(fs::read(&file).unwrap(), b"old");
        destination.replace(Access::AsBefore, |mut out| out.write_all(b"new")).unwrap().unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert!(link.is_symlink());
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o662);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_circle_of_links_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("link", &link).unwrap();
        for path in [link.join("file"), link] {
            assert_eq!(create(&path).unwrap_err().raw_os_error(), Some(Errno::LOOP.raw_os_error()));
        }
    }
}
