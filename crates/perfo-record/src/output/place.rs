//! Puts a new recording at its path without harming the one that is there.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags};
use tempfile::{TempDir, TempPath};

/// The first file of a recording that is a directory.
const MAIN_FILE: &str = "data";

enum Stage {
    /// A device, a FIFO, or an empty file that was made for us.
    InPlace,
    File(TempPath),
    Directory(TempDir),
}

/// A recording that has not taken its name yet, and vanishes if it is dropped.
pub struct Staged {
    path: PathBuf,
    stage: Stage,
    /// It cannot seek, and so needs the format of pipes.
    pub is_stream: bool,
}

impl Staged {
    /// Creates the file that will be `path`, for its owner's eyes only.
    pub fn file(path: &Path) -> io::Result<(Self, File)> {
        let (found, link) = (fs::metadata(path).ok(), fs::symlink_metadata(path).ok());
        // Such as /dev/stdout, which must never be replaced, whatever it leads to.
        let is_system_link = link.as_ref().is_some_and(|link| link.is_symlink())
            && ["/dev", "/proc"].iter().any(|root| path.starts_with(root) && !path.starts_with("/dev/shm"));
        let is_special = found.as_ref().is_some_and(|found| !found.is_file() && !found.is_dir());
        let is_ours = |link: &fs::Metadata| link.is_file() && link.uid() == perfo_kernel::limits::user_id();
        if is_special || is_system_link || link.is_some_and(|link| link.len() == 0 && is_ours(&link)) {
            let file = OpenOptions::new().write(true).truncate(!is_special).open(path)?;
            let is_stream = file.metadata()?.file_type().is_fifo();
            if !is_special {
                file.set_permissions(Permissions::from_mode(0o600))?;
            }
            return Ok((Self { path: path.to_owned(), stage: Stage::InPlace, is_stream }, file));
        }
        refuse_foreign_directory(path)?;
        let (file, temporary) = beside(path, |builder, folder| builder.tempfile_in(folder))?.into_parts();
        Ok((Self { path: path.to_owned(), stage: Stage::File(temporary), is_stream: false }, file))
    }

    /// Creates the directory that will be `path`, and the first file in it.
    pub(super) fn directory(path: &Path) -> io::Result<(Self, File)> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        refuse_foreign_directory(path)?;
        let private = Permissions::from_mode(0o700);
        let directory = beside(path, |builder, folder| builder.permissions(private).tempdir_in(folder))?;
        let staged = Self { path: path.to_owned(), stage: Stage::Directory(directory), is_stream: false };
        let file = staged.create(MAIN_FILE)?;
        Ok((staged, file))
    }

    /// Creates a further file in a recording that is a directory.
    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        let Stage::Directory(directory) = &self.stage else { return Err(io::ErrorKind::NotADirectory.into()) };
        let path = directory.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
    }

    /// Takes the name. What had it gets `.old` added to its own.
    pub fn commit(self) -> io::Result<()> {
        if matches!(self.stage, Stage::InPlace) {
            return Ok(());
        }
        if let Ok(earlier) = fs::symlink_metadata(&self.path) {
            let old = self.path.with_added_extension("old");
            // Only a file replaces a file in one step.
            if (earlier.is_dir() || old.is_dir()) && fs::symlink_metadata(&old).is_ok() {
                remove(&old)?;
            }
            fs::rename(&self.path, old)?;
        }
        match self.stage {
            Stage::File(temporary) => Ok(temporary.persist(&self.path)?),
            Stage::Directory(directory) => fs::rename(directory.keep(), &self.path),
            Stage::InPlace => Ok(()),
        }
    }
}

fn beside<T>(
    path: &Path,
    create: impl FnOnce(&mut tempfile::Builder<'_, '_>, &Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The library's errors name the temporary file, which means nothing to the user.
    rustix::fs::accessat(rustix::fs::CWD, folder, Access::WRITE_OK, AtFlags::EACCESS)?;
    create(tempfile::Builder::new().prefix(".perf-new-"), folder).map_err(|error| error.kind().into())
}

/// A directory may be moved or deleted only if it is a recording and nothing else.
fn refuse_foreign_directory(path: &Path) -> io::Result<()> {
    let is_part = |name: &str| {
        let numbered = name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok());
        name == MAIN_FILE || name == "kcore_dir" || numbered
    };
    let foreign = |path: &Path| {
        let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
        path.join(MAIN_FILE).is_dir() || entries.any(|entry| !entry.file_name().to_str().is_some_and(is_part))
    };
    let old = path.with_added_extension("old");
    match [path, &old].into_iter().find(|path| foreign(path)) {
        Some(path) => Err(io::Error::other(format!("{} is a directory, and not a recording", path.display()))),
        None => Ok(()),
    }
}

/// Deletes a recording of either shape.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
