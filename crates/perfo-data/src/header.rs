//! All that a recording says about itself, whether in a file header or in records of a stream.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Endian, Event, Features};

/// The description of a recording.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// The byte order of every record.
    pub endian: Endian,
    /// What was recorded. Never empty in a recording that opened.
    pub events: Vec<Event>,
    /// The machine, the command line, build-ids and the like.
    pub features: Features,
    /// The numbers of the features that were read, those that hold nothing included.
    pub feature_ids: BTreeSet<u32>,
    /// Where the records lie in the file; none in the format that is written to pipes.
    pub data: Option<Range<u64>>,
}

impl Header {
    /// A header in this machine's byte order, for records that come from no file.
    pub fn new(events: Vec<Event>, features: Features) -> Self {
        Self { events, features, ..Self::default() }
    }
}
