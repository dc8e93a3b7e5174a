//! What stands in for the build-id of a file that has none.
//!
//! The recorder puts it in the place of a mapping's inode generation, of which the kernel uses only the lower half.
//! Recordings and the build-id cache hold stamps, so how they are made must never change.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use perfo_data::BuildId;
use ring::digest::{SHA256, digest};

const MARK: u64 = 1 << 63;
const KEY_PREFIX: &[u8] = b"perfo stamp ";

/// Tells the versions of a file apart, also one that was overwritten in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    /// For a version that was gone before anyone looked.
    pub const LOST: Self = Self(MARK);

    /// The stamp of a file. Renaming and unlinking leave it as it is.
    pub fn of(file: &Metadata) -> Self {
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        let facts = [file.ino(), file.len(), file.mtime() as u64, file.mtime_nsec() as u64, born.as_nanos() as u64];
        let hash = digest(&SHA256, facts.map(u64::to_le_bytes).as_flattened());
        Self(MARK | hash.as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes))
    }

    /// The stamp in a mapping's generation, if that is not the kernel's own.
    pub fn from_generation(generation: u64) -> Option<Self> {
        (generation & MARK != 0).then_some(Self(generation))
    }

    /// What to put in a mapping.
    pub fn generation(self) -> u64 {
        self.0
    }

    /// What the build-id cache knows the file by.
    pub fn key(self) -> Option<BuildId> {
        BuildId::new(&[KEY_PREFIX, &self.0.to_be_bytes()].concat())
    }

    pub(crate) fn is_key(id: &BuildId) -> bool {
        id.as_bytes().starts_with(KEY_PREFIX)
    }
}
