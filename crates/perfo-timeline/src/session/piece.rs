//! A short run of records: the unit of work for one thread.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::{Attr, AttrFlags, Block, Endian, Extent, Layout, RawRecord, RecordKind, Records, Sample, SampleType};

use crate::Moment;

/// Pieces are about this long, so that a slice of time reads little that it does not need.
pub(super) const PIECE_SIZE: usize = 64 << 10;

/// The latest value of each counter that samples read, by counter and, where it is inherited, thread.
pub(super) type Readings = HashMap<(u64, i32), u64>;

/// Where a piece's bytes are.
#[derive(Clone)]
pub(super) enum Store {
    File(Extent),
    Memory(Arc<Block>),
}

impl Store {
    /// A range of its bytes, for which a file may need `buffer`.
    pub(super) fn read<'a>(&'a self, range: Range<usize>, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match self {
            Self::File(extent) => extent.read(range, buffer),
            Self::Memory(block) => Ok(&block.bytes()[range]),
        }
    }
}

pub(super) struct Piece {
    pub(super) store: Store,
    /// Its bytes within the store.
    pub(super) bytes: Range<usize>,
    /// The position of its first record.
    pub(super) position: u64,
    /// Its earliest and latest records.
    pub(super) first: Moment,
    pub(super) last: Moment,
    /// The times that stand in for records that have none, in order; 0 for any beyond these.
    pub(super) stand_ins: Vec<u64>,
    /// The values that counters had before it.
    pub(super) readings: Readings,
    /// Records before this were consumed with an earlier batch.
    pub(super) pending_from: Moment,
}

/// The counter id of one member of the group that a sample reads, and its change since the sample before.
pub(super) type Member = (u64, u64);

/// How the records of one recording are decoded and put in order.
#[derive(Clone)]
pub(super) struct Format {
    pub(super) layout: Layout,
    pub(super) endian: Endian,
    is_timed: bool,
    pub(super) reads_counters: bool,
    pub(super) defers_callchains: bool,
}

impl Format {
    pub(super) fn new(layout: Layout, endian: Endian) -> Self {
        let reads_counters = layout.attrs().iter().any(|attr| attr.sample_type.contains(SampleType::READ));
        let defers_callchains = layout.attrs().iter().any(|attr| attr.flags.contains(AttrFlags::DEFER_CALLCHAIN));
        Self { is_timed: layout.is_timed(), reads_counters, defers_callchains, layout, endian }
    }

    /// Whether a sample can depend on other samples, or on later records.
    pub(super) fn chains_samples(&self) -> bool {
        self.reads_counters || self.defers_callchains
    }

    /// Whether records are ordered by their timestamps, and not by position alone.
    pub(super) fn is_timed(&self) -> bool {
        self.is_timed
    }

    /// The time by which `record` is ordered; 0 if it has none.
    #[inline(always)]
    pub(super) fn time_of(&self, record: &RawRecord<'_>) -> u64 {
        let time = if self.is_timed { self.layout.time_of(record) } else { 0 };
        if time == u64::MAX { 0 } else { time }
    }

    /// The counter, thread and value of each reading in a sample.
    pub(super) fn readings<'a>(
        &self,
        record: &RawRecord<'a>,
    ) -> Option<impl Iterator<Item = ((u64, i32), u64)> + use<'a>> {
        let reads = |(_, attr): &(usize, &Attr)| attr.sample_type.contains(SampleType::READ);
        let (_, attr) = self.layout.event_of(record).filter(reads)?;
        let sample = Sample::parse(record, attr).ok()?;
        let thread = if attr.flags.contains(AttrFlags::INHERIT) { sample.id.tid } else { 0 };
        Some(sample.counts.iter().map(move |count| ((count.id, thread), count.value)))
    }
}

impl Piece {
    /// Visits its records that are pending and in `span`. A sample that reads a group comes once for each member that moved.
    #[inline]
    pub(super) fn walk<'a>(
        &'a self,
        buffer: &'a mut Vec<u8>,
        format: &Format,
        span: &Range<Moment>,
        mut visit: impl FnMut(&RawRecord<'a>, Moment, Option<Member>),
    ) -> Result<(), perfo_data::Error> {
        let bytes = match &self.store {
            Store::File(extent) => extent.records(self.bytes.clone(), format.endian, buffer)?,
            memory => memory.read(self.bytes.clone(), buffer)?,
        };
        let span = span.start.max(self.pending_from)..span.end;
        let is_all_wanted = span.contains(&self.first) && span.contains(&self.last);
        let mut stand_ins = self.stand_ins.iter().copied();
        let mut readings = self.readings.clone();
        let mut offset = 0;
        for record in Records::new(bytes, format.endian) {
            let time = match format.time_of(&record) {
                0 => stand_ins.next().unwrap_or(0),
                time => time,
            };
            let moment = Moment { time, position: self.position + offset as u64 };
            offset += record.as_bytes().len();
            let wanted = is_all_wanted || span.contains(&moment);
            if format.reads_counters
                && record.kind == RecordKind::SAMPLE
                && let Some(values) = format.readings(&record)
            {
                for (counter, value) in values {
                    let change = value.saturating_sub(readings.insert(counter, value).unwrap_or(0));
                    if wanted && change > 0 {
                        visit(&record, moment, Some((counter.0, change)));
                    }
                }
            } else if wanted {
                visit(&record, moment, None);
            }
        }
        if offset < bytes.len() {
            return Err(perfo_data::Error::Damaged("it was cut or changed while it was being read"));
        }
        Ok(())
    }
}
