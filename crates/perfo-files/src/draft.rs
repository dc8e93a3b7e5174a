//! Files and folders that have not taken their names yet.
//!
//! A draft is locked for as long as its writer lives. One that is not was left by a writer that was killed, and the next
//! writer in the same folder deletes it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use tempfile::{Builder, NamedTempFile, TempDir};

use crate::Folder;

const PREFIX: &str = ".perfo-";
const SUFFIX: &str = ".partial";
/// An empty draft that is younger than this may be about to be locked.
const YOUTH: Duration = Duration::from_secs(60);

/// A file that vanishes if it is dropped. Its folder must outlive it.
#[derive(Debug)]
pub struct Draft(NamedTempFile);

/// Likewise, a folder.
#[derive(Debug)]
pub struct DraftFolder {
    entry: TempDir,
    inside: Folder,
    _lock: File,
}

impl Draft {
    /// An empty file in `folder`.
    pub fn new(folder: &Folder, mode: u32) -> io::Result<Self> {
        let file = make(folder, mode, |builder, place| builder.tempfile_in(place))?;
        // Where nothing can be locked, nothing is taken for abandoned either.
        _ = file.as_file().lock();
        Ok(Self(file))
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    /// Takes the place of whatever is at `path`.
    pub fn commit(self, path: &Path) -> io::Result<()> {
        // Copies of the descriptor may live on.
        _ = self.0.persist(path)?.unlock();
        Ok(())
    }
}

impl DraftFolder {
    /// An empty folder in `folder`.
    pub fn new(folder: &Folder, mode: u32) -> io::Result<Self> {
        let entry = make(folder, mode, |builder, place| builder.tempdir_in(place))?;
        let (inside, lock) = (Folder::open(entry.path())?, open_entry(entry.path())?);
        _ = lock.lock();
        Ok(Self { entry, inside, _lock: lock })
    }

    /// Where its files go.
    pub fn inside(&self) -> &Folder {
        &self.inside
    }

    /// Takes the name `path`, which must be free or an empty folder's.
    pub fn commit(mut self, path: &Path) -> io::Result<()> {
        fs::rename(self.entry.path(), path)?;
        self.entry.disable_cleanup(true);
        Ok(())
    }
}

fn make<T>(folder: &Folder, mode: u32, create: impl FnOnce(&Builder<'_, '_>, &Path) -> io::Result<T>) -> io::Result<T> {
    remove_abandoned_drafts(folder);
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX).permissions(Permissions::from_mode(mode));
    // The library's errors name the draft, which means nothing to the user.
    create(&builder, &folder.join("")).map_err(|error| error.kind().into())
}

/// Deletes what our killed writers left in `folder`.
pub fn remove_abandoned_drafts(folder: &Folder) {
    for entry in fs::read_dir(folder.join("")).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX)) {
            _ = remove_if_abandoned(&entry.path());
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let about = fs::symlink_metadata(path)?;
    let is_empty = if about.is_dir() { fs::read_dir(path)?.next().is_none() } else { about.len() == 0 };
    let is_young = is_empty && about.modified()?.elapsed().is_ok_and(|age| age < YOUTH);
    if is_young || about.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    open_entry(path)?.try_lock_shared()?;
    if about.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

fn open_entry(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed()).open(path)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_drafts_without_a_writer_are_deleted() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::open(place.path()).unwrap();
        let (living, living_folder) = (Draft::new(&folder, 0o600).unwrap(), DraftFolder::new(&folder, 0o700).unwrap());
        living.file().write_all(b"half").unwrap();
        fs::write(living_folder.inside().join("part"), "half").unwrap();
        for name in [".perfo-killed.partial", "download.partial"] {
            fs::write(folder.join(name), "half").unwrap();
        }

        remove_abandoned_drafts(&folder);
        assert!(!folder.join(".perfo-killed.partial").exists() && folder.join("download.partial").exists());
        living.commit(&folder.join("file")).unwrap();
        living_folder.commit(&folder.join("folder")).unwrap();
        assert_eq!(fs::read(place.path().join("folder/part")).unwrap(), fs::read(place.path().join("file")).unwrap());
    }
}
