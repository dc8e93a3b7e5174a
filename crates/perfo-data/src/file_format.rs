//! The numbers of the file's own layout, on which reading and writing must agree.

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
/// The magic number and the header's size: all the header that a pipe has.
pub(crate) const PREAMBLE_SIZE: u64 = 16;
/// Where the header's set of features starts, and so the size of a header from before there were any.
pub(crate) const FEATURE_BITS_START: u64 = 72;
pub(crate) const HEADER_SIZE: u64 = 104;
/// An offset and a size.
pub(crate) const SECTION_SIZE: u64 = 16;

/// What an `EVENT_UPDATE` record changes.
pub(crate) mod update {
    pub(crate) const UNIT: u64 = 0;
    pub(crate) const SCALE: u64 = 1;
    pub(crate) const NAME: u64 = 2;
    pub(crate) const CPUS: u64 = 3;
}
