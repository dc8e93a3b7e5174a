//! A short run of records: the unit of work for one thread.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::{Attr, AttrFlags, Block, Endian, Extent, Layout, RawRecord, RecordKind, Records, Sample, SampleType};

use crate::Moment;

/// The latest value of each counter that samples read, by counter and, where it is inherited, thread.
pub(super) type Readings = HashMap<(u64, i32), u64>;

/// Where a piece's bytes are.
#[derive(Clone)]
pub(super) enum Store {
    File(Extent),
    Memory(Arc<Block>),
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

/// One thing to hand to a consumer. A sample that reads a group gives one for each member that moved.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) moment: Moment,
    /// Where the record starts in the bytes that were walked.
    pub(super) offset: usize,
    /// The member's counter id and its change since the sample before.
    pub(super) member: Option<(u64, u64)>,
}

/// How the records of one recording are decoded and put in order.
#[derive(Clone)]
pub(super) struct Format {
    pub(super) layout: Layout,
    pub(super) endian: Endian,
    is_timed: bool,
    pub(super) reads_counters: bool,
}

impl Format {
    pub(super) fn new(layout: Layout, endian: Endian) -> Self {
        let reads_counters = layout.attrs().iter().any(|attr| attr.sample_type.contains(SampleType::READ));
        Self { is_timed: layout.is_timed(), reads_counters, layout, endian }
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
    /// Copies its records into `bytes`, which must be as long.
    pub(super) fn read_into(&self, bytes: &mut [u8]) -> io::Result<()> {
        match &self.store {
            Store::File(extent) => extent.read(self.bytes.start as u64, bytes)?,
            Store::Memory(block) => bytes.copy_from_slice(&block.bytes()[self.bytes.clone()]),
        }
        Ok(())
    }

    /// Visits the entries in `bytes`, as [`read_into`](Self::read_into) filled it, that are pending and in `span`.
    #[inline]
    pub(super) fn walk<'a>(
        &self,
        bytes: &'a [u8],
        format: &Format,
        span: &Range<Moment>,
        mut visit: impl FnMut(&RawRecord<'a>, Entry),
    ) {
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
            let entry =
                Entry { moment: Moment { time, position: self.position + offset as u64 }, offset, member: None };
            offset += record.as_bytes().len();
            let wanted = is_all_wanted || span.contains(&entry.moment);
            if format.reads_counters
                && record.kind == RecordKind::SAMPLE
                && let Some(values) = format.readings(&record)
            {
                for (counter, value) in values {
                    let change = value.saturating_sub(readings.insert(counter, value).unwrap_or(0));
                    if wanted && change > 0 {
                        visit(&record, Entry { member: Some((counter.0, change)), ..entry });
                    }
                }
            } else if wanted {
                visit(&record, entry);
            }
        }
    }
}
