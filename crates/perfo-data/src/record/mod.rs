//! Records: their framing here, their contents in the modules below.

mod branch;
pub(crate) mod catalog;
mod counts;
mod data_source;
mod kind;
mod sample;
mod side_band;

pub use branch::{Branch, BranchStack};
pub use catalog::{CATALOG_ADDRESSES, CatalogMap, Definition, Definitions, SourceLine};
pub use counts::{Count, Counts};
pub use data_source::{DataSource, MemoryLevel, Operation, Snoop, Translation};
pub use kind::RecordKind;
pub use sample::{Registers, Sample, SampleId, context};
pub use side_band::{Comm, FileIdentity, Ksymbol, Mmap, Record, Switch, TaskChange};

use crate::{Cursor, Endian};

/// The bits of a record's `misc` field. Their meaning depends on the kind of record.
pub mod misc {
    /// Any record: the [`CpuMode`](crate::CpuMode).
    pub const CPU_MODE: u16 = 7;
    /// A mapping: reading /proc took too long, and later mappings are missing.
    pub const PROC_MAP_PARSE_TIMEOUT: u16 = 1 << 12;
    /// A mapping: it is not executable.
    pub const MMAP_DATA: u16 = 1 << 13;
    /// A name: it comes from an exec.
    pub const COMM_EXEC: u16 = 1 << 13;
    /// A fork: the recorder made it up for a task that was already running.
    pub const FORK_EXEC: u16 = 1 << 13;
    /// A switch: the task leaves the processor.
    pub const SWITCH_OUT: u16 = 1 << 13;
    /// A sample: its address has no skid.
    pub const EXACT_IP: u16 = 1 << 14;
    /// A switch out: the task could have gone on running.
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    /// A mapping: it holds a build-id in place of an inode.
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// A build-id entry: it holds the id's length.
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// Lost samples: a filter dropped them on purpose.
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;
}

/// The privilege level at which something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CpuMode {
    /// Not recorded.
    #[default]
    Unknown = 0,
    /// The host's kernel.
    Kernel = 1,
    /// A program on the host.
    User = 2,
    /// The hypervisor below the kernel.
    Hypervisor = 3,
    /// A guest's kernel.
    GuestKernel = 4,
    /// A program in a guest.
    GuestUser = 5,
}

impl CpuMode {
    /// The mode in a record's `misc` field.
    #[inline]
    pub fn from_misc(misc: u16) -> Self {
        match misc & misc::CPU_MODE {
            1 => Self::Kernel,
            2 => Self::User,
            3 => Self::Hypervisor,
            4 => Self::GuestKernel,
            5 => Self::GuestUser,
            _ => Self::Unknown,
        }
    }

    /// Whether it is inside a virtual machine.
    #[inline]
    pub fn is_guest(self) -> bool {
        matches!(self, Self::GuestKernel | Self::GuestUser)
    }
}

/// A record whose extent is known and whose contents are not decoded.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    /// What it is.
    pub kind: RecordKind,
    /// See [`misc`].
    pub misc: u16,
    /// The byte order of its fields.
    pub endian: Endian,
    size: u16,
    bytes: &'a [u8],
}

/// Why bytes do not start with a whole record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unframed {
    /// More bytes are needed.
    Incomplete,
    /// The header gives an impossible size, so nothing after it can be found.
    BadSize,
}

impl<'a> RawRecord<'a> {
    /// The bytes of type, misc and size with which every record starts.
    pub const HEADER_SIZE: usize = 8;

    /// The record at the start of `bytes`.
    #[inline]
    pub fn frame(bytes: &'a [u8], endian: Endian) -> Result<Self, Unframed> {
        let &[a, b, c, d, e, f, g, h] = bytes.first_chunk().ok_or(Unframed::Incomplete)?;
        let (kind, misc, size) = (RecordKind(endian.u32([a, b, c, d])), endian.u16([e, f]), endian.u16([g, h]));
        if usize::from(size) < Self::HEADER_SIZE {
            return Err(Unframed::BadSize);
        }
        let length = if kind.is_kernel() { size.into() } else { length_with_payload(kind, size, bytes, endian)? };
        Ok(Self { kind, misc, endian, size, bytes: bytes.get(..length).ok_or(Unframed::Incomplete)? })
    }

    /// What the header at the start of `bytes` says, be the rest there or not.
    pub(crate) fn kind_and_size(bytes: &[u8], endian: Endian) -> Option<(RecordKind, u16)> {
        let &[a, b, c, d, _, _, g, h] = bytes.first_chunk()?;
        Some((RecordKind(endian.u32([a, b, c, d])), endian.u16([g, h])))
    }

    /// Every byte, with the header and any payload.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What follows the header, up to the size that the header gives.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[Self::HEADER_SIZE..self.size.into()]
    }

    /// The hardware trace or tracing data that lies beyond the size that the header gives.
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[self.size.into()..]
    }

    /// A cursor at the start of the body.
    #[inline]
    pub fn fields(&self) -> Cursor<'a> {
        Cursor::new(self.body(), self.endian)
    }

    /// The privilege level.
    #[inline]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }
}

#[cold]
fn length_with_payload(kind: RecordKind, size: u16, bytes: &[u8], endian: Endian) -> Result<usize, Unframed> {
    /// Buffers of hardware trace are a few hundred megabytes at most.
    const LARGEST_PAYLOAD: u64 = 1 << 30;
    const AUXTRACE_SIZE: u16 = 48;
    let mut fields = Cursor::new(bytes.get(RawRecord::HEADER_SIZE..size.into()).ok_or(Unframed::Incomplete)?, endian);
    let payload = match kind {
        // Before perf had this kind, a fork of it gave the number to a record of another size.
        RecordKind::AUXTRACE if size == AUXTRACE_SIZE => fields.u64().unwrap_or(0),
        RecordKind::TRACING_DATA => fields.u32().map_or(0, u64::from),
        _ => 0,
    };
    if payload > LARGEST_PAYLOAD { Err(Unframed::BadSize) } else { Ok(payload as usize + usize::from(size)) }
}

/// The whole records at the start of a slice.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Records<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    /// The bytes after the records given so far.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = RawRecord<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawRecord<'a>> {
        let record = RawRecord::frame(self.rest, self.endian).ok()?;
        self.rest = &self.rest[record.bytes.len()..];
        Some(record)
    }
}
