//! Keeps blocks on disk that cannot be read again from where they came, and are too many for memory.

use std::io::{self, Write};
use std::sync::Arc;

use super::stored::{Extent, StoredFile};

/// A file without a name, which is gone once its last block is.
#[derive(Default)]
pub struct Spill {
    file: Option<Arc<StoredFile>>,
    length: u64,
}

impl Spill {
    /// Stores a block.
    pub fn keep(&mut self, records: &[u8]) -> io::Result<Extent> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(StoredFile::new(tempfile::tempfile()?)?),
        };
        (&file.file).write_all(records)?;
        let offset = self.length;
        self.length += records.len() as u64;
        Ok(Extent { file: Arc::clone(file), offset })
    }
}
