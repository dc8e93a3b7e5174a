//! The source files that debug information names.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use foldhash::HashMap;
use md5::{Digest, Md5};

use crate::context::lock;
use crate::files::{open_regular, read_up_to};

/// SQLite as one file has 9 MB. Debug information can name any file.
const LARGEST_FILE: u64 = 64 << 20;

/// The MD5 sum by which DWARF 5 tells the versions of a source file apart.
pub(crate) type Checksum = [u8; 16];

/// The source files that one binary has named so far.
#[derive(Default)]
pub(crate) struct NamedSources(Mutex<HashMap<Arc<str>, Option<Checksum>>>);

impl NamedSources {
    pub(crate) fn note(&self, path: &Arc<str>, checksum: Option<Checksum>) {
        let mut named = lock(&self.0);
        let known = named.entry(Arc::clone(path)).or_default();
        *known = known.or(checksum);
    }

    /// None if it has not been named.
    pub(crate) fn checksum_of(&self, path: &str) -> Option<Option<Checksum>> {
        lock(&self.0).get(path).copied()
    }
}

/// Why the text of a source file is not shown.
#[derive(Debug, thiserror::Error)]
pub enum SourceFault {
    /// It is missing, or no regular file of a usual size.
    #[error("cannot be read")]
    Unreadable(#[from] io::Error),
    /// Its lines are no longer those that the code came from.
    #[error("has changed since it was compiled")]
    Edited,
}

/// The text of a source file, by line.
#[derive(Debug, Default)]
pub struct SourceText {
    text: String,
    /// Where each line starts.
    starts: Vec<u32>,
    pub(crate) checksum: Checksum,
    pub(crate) modified: Option<SystemTime>,
}

impl SourceText {
    /// Reads a regular file of at most 64 MB.
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        let bytes = read_up_to(&file, LARGEST_FILE)?;
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
        let starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end as u32 + 1));
        Ok(Self {
            starts: starts.collect(),
            text,
            checksum: Md5::digest(&bytes).into(),
            modified: file.metadata()?.modified().ok(),
        })
    }

    /// The line with this number, counted from one, without its end.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.text[*self.starts.get(number.checked_sub(1)? as usize)? as usize..].lines().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_without_their_ends_and_a_huge_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}one\r\n\nthree").unwrap();
        let text = SourceText::read(file.path()).unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|number| text.line(number)), [None, Some("one"), Some(""), Some("three"), None]);
        file.as_file().set_len(1 << 32).unwrap();
        assert_eq!(SourceText::read(file.path()).unwrap_err().to_string(), "it is larger than 64 MB");
    }
}
