//! The perf.data format: attributes, records and header features, read in blocks and written.
//!
//! Nothing here gives meaning to an address or puts records in order.

mod attr;
mod build_id;
mod cores;
pub mod counting;
mod cursor;
mod error;
mod event;
pub mod features;
mod file_format;
mod header;
mod marker;
mod read;
mod record;
mod registers;
pub mod schedstat;
pub mod text;
pub mod write;

pub use attr::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
pub use build_id::{BuildId, BuildIdEntry, NotABuildId};
pub use cores::{AcrossCores, without_precision};
pub use counting::{CounterValue, Place};
pub use cursor::{Cursor, Endian, TooShort, Words, until_nul};
pub use error::{Damage, Error};
pub use event::{Event, Layout};
pub use features::Features;
pub use header::Header;
pub use marker::Marker;
pub use read::{Block, Extent, Guess, Mismatch, Reader, Spill, Stripe, Verdict, prefetch, read_without_events};
pub use record::*;
pub use registers::register_names;
