//! Reading and replacing the files themselves.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// A file that sets every key has a few kilobytes.
const LARGEST: usize = 1 << 20;

pub(crate) fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > LARGEST {
        return Err(io::Error::other(format!("it is larger than {} MB", LARGEST >> 20)));
    }
    Ok(bytes)
}

/// Replaces the file in one step, so that a full disk loses nothing. A link to it stays a link.
pub(crate) fn replace(file: &Path, text: &str) -> io::Result<()> {
    File::options().append(true).create(true).open(file)?;
    let file = fs::canonicalize(file)?;
    let old = fs::metadata(&file)?;
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(fs::Permissions::from_mode(old.mode()))?;
    if new.as_file().metadata()?.uid() != old.uid() {
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
    }
    new.persist(file)?;
    Ok(())
}
