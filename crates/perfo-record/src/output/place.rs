//! Puts a new recording at its path without harming the one that is there.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use perfo_files::{Destination, Draft, DraftFolder, Folder};

/// The first file of a recording that is a directory.
const MAIN_FILE: &str = "data";

enum Stage {
    /// A device, a FIFO, or an empty file that was made for us.
    InPlace,
    File(Draft),
    Directory(DraftFolder),
}

/// A recording that has not taken its name yet, and vanishes if it is dropped.
pub struct Staged {
    /// Before `destination`, whose folder it is in.
    stage: Stage,
    destination: Destination,
    /// It cannot seek, and so needs the format of pipes.
    pub is_stream: bool,
}

impl Staged {
    /// Creates the file that will be `path`, for its owner's eyes only.
    pub fn file(path: &Path) -> io::Result<(Self, File)> {
        let special = Destination::behind(path).ok().filter(Destination::is_special);
        let destination = special.map_or_else(|| Destination::at(path), Ok)?;
        let is_ours = |found: &fs::Metadata| found.is_file() && found.uid() == perfo_kernel::limits::user_id();
        if destination.is_special() || destination.found().is_some_and(|found| found.len() == 0 && is_ours(found)) {
            let file = destination.truncate(0o600)?;
            let kind = file.metadata()?.file_type();
            if kind.is_file() {
                file.set_permissions(Permissions::from_mode(0o600))?;
            }
            return Ok((Self { stage: Stage::InPlace, destination, is_stream: kind.is_fifo() }, file));
        }
        refuse_foreign_directory(path)?;
        let draft = Draft::new(destination.folder(), 0o600)?;
        let file = draft.file().try_clone()?;
        Ok((Self { stage: Stage::File(draft), destination, is_stream: false }, file))
    }

    /// Creates the directory that will be `path`, and the first file in it.
    pub(super) fn directory(path: &Path) -> io::Result<(Self, File)> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        refuse_foreign_directory(path)?;
        let destination = Destination::at(path)?;
        let stage = Stage::Directory(DraftFolder::new(destination.folder(), 0o700)?);
        let staged = Self { stage, destination, is_stream: false };
        let file = staged.create(MAIN_FILE)?;
        Ok((staged, file))
    }

    /// Creates a further file in a recording that is a directory.
    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        let Stage::Directory(directory) = &self.stage else { return Err(io::ErrorKind::NotADirectory.into()) };
        let path = directory.inside().join(name);
        path.parent().map(|parent| Folder::create(parent, 0o777)).transpose()?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
    }

    /// Takes the name. What had it gets `.old` added to its own.
    pub fn commit(self) -> io::Result<()> {
        let path = self.destination.path();
        match self.stage {
            Stage::InPlace => Ok(()),
            Stage::File(draft) => move_aside(&path).and_then(|()| draft.commit(&path)),
            Stage::Directory(draft) => move_aside(&path).and_then(|()| draft.commit(&path)),
        }
    }
}

fn move_aside(path: &Path) -> io::Result<()> {
    let Ok(earlier) = fs::symlink_metadata(path) else { return Ok(()) };
    let old = path.with_added_extension("old");
    // Only a file replaces a file in one step.
    if (earlier.is_dir() || old.is_dir()) && fs::symlink_metadata(&old).is_ok() {
        remove(&old)?;
    }
    fs::rename(path, old)
}

/// Adds `extension` to the name of a recording.
pub(super) fn extend_name(path: &Path, extension: &str) -> io::Result<()> {
    let place = Destination::at(path)?;
    fs::rename(place.path(), place.path().with_added_extension(extension))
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
    let place = Destination::at(path)?;
    let is_directory = place.found().is_some_and(fs::Metadata::is_dir);
    if is_directory { fs::remove_dir_all(place.path()) } else { fs::remove_file(place.path()) }
}
