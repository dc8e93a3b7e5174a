//! Reading and replacing the files themselves.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use perfo_files::{Access, Destination};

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
    let destination = Destination::behind(file)?;
    if destination.is_special() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // A file that may not be written may not be replaced either.
    perfo_files::append(file, 0o666)?;
    destination.replace(Access::AsBefore, |mut new| new.write_all(text.as_bytes()))?
}
