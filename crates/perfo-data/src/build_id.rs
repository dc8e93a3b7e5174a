//! The identity of a binary, and the table that ties identities to paths.

use std::fmt;
use std::str::FromStr;

use crate::{CpuMode, RawRecord, TooShort, misc, until_nul};

/// The GNU build-id of a binary, of which perf keeps at most 20 bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId {
    bytes: [u8; Self::MAX_LEN],
    len: u8,
}

impl BuildId {
    /// The room that records have for a build-id.
    pub const MAX_LEN: usize = 20;

    /// The first 20 of `bytes`. Nothing, or only zeros, is no build-id.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let kept = &bytes[..bytes.len().min(Self::MAX_LEN)];
        let mut id = Self { bytes: [0; Self::MAX_LEN], len: kept.len() as u8 };
        id.bytes[..kept.len()].copy_from_slice(kept);
        (id.bytes != [0; Self::MAX_LEN]).then_some(id)
    }

    /// The bytes in use.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    /// The bytes padded with zeros, as records store them.
    pub fn padded(&self) -> [u8; Self::MAX_LEN] {
        self.bytes
    }

    /// Whether both name one binary. Before 5.10 perf padded short ids and did not store the length.
    pub fn matches(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Text that is not an even number of hexadecimal digits.
#[derive(Debug, thiserror::Error)]
#[error("not a build-id")]
pub struct NotABuildId;

impl FromStr for BuildId {
    type Err = NotABuildId;

    fn from_str(text: &str) -> Result<Self, NotABuildId> {
        let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return Err(NotABuildId) };
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let bytes: Option<Vec<u8>> =
            pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect();
        bytes.as_deref().and_then(Self::new).ok_or(NotABuildId)
    }
}

/// One row of a recording's build-id table, from the header or from a record of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdEntry {
    /// Whether the binary is a kernel's or a program's, on the host or in a guest.
    pub mode: CpuMode,
    /// -1 for the host, or the process that runs the guest.
    pub machine: i32,
    /// None where the recorder could not read one.
    pub build_id: Option<BuildId>,
    /// The path at the time of recording, or a name such as `[kernel.kallsyms]`.
    pub path: Vec<u8>,
}

impl BuildIdEntry {
    /// Decodes a row, which has the shape of a record wherever it stands.
    pub fn parse(record: &RawRecord<'_>) -> Result<Self, TooShort> {
        let mut fields = record.fields();
        let machine = fields.i32()?;
        let stored: [u8; 24] = fields.array()?;
        let len = if record.misc & misc::BUILD_ID_SIZE != 0 { usize::from(stored[20]) } else { BuildId::MAX_LEN };
        let build_id = BuildId::new(&stored[..len.min(BuildId::MAX_LEN)]);
        Ok(Self { mode: record.cpu_mode(), machine, build_id, path: until_nul(fields.rest()).to_vec() })
    }
}
