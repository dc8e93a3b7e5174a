//! How many records a recording holds, of which kinds.

use std::collections::BTreeMap;

use foldhash::HashMap;
use perfo_data::{Block, Counts, Error, Header, Layout, RawRecord, Reader, Record, RecordKind, Sample, SampleType};

/// No kind of record has a number as high as this.
const KINDS: usize = 256;

/// The counts for one recording.
#[derive(Debug, Default)]
pub struct Census {
    /// The records of each kind, by its number.
    known_kinds: Vec<u64>,
    other_kinds: u64,
    /// The samples of each event, in the order of the header.
    pub events: Vec<EventCensus>,
    /// The final count of each event, by process and thread, if the recording was made with `-s`.
    pub threads: BTreeMap<(i32, i32), Vec<u64>>,
    layout: Layout,
    /// The latest value of each counter that samples read.
    readings: HashMap<u64, u64>,
}

/// The counts for one event.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventCensus {
    /// Its samples; for a member of a group that is read, those in which it had changed.
    pub samples: u64,
    /// Those that were reported lost.
    pub lost: u64,
}

impl Census {
    /// Nothing counted yet, of the recording that `header` describes.
    pub fn new(header: &Header) -> Self {
        let events = vec![EventCensus::default(); header.events.len()];
        Self { events, known_kinds: vec![0; KINDS], layout: Layout::new(&header.events), ..Self::default() }
    }

    /// Counts what is left of `reader`, without ordering or resolving anything.
    pub fn take(reader: &mut Reader) -> Result<Self, Error> {
        let (mut census, mut block) = (Self::new(reader.header()), Block::default());
        while reader.read_block(&mut block)? {
            block.records(reader.header().endian).for_each(|record| census.count(&record));
        }
        Ok(census)
    }

    /// How many records there are, of known kinds or not.
    pub fn total(&self) -> u64 {
        self.known_kinds.iter().sum::<u64>() + self.other_kinds
    }

    /// The kinds that occur, each with its count.
    pub fn kinds(&self) -> impl Iterator<Item = (RecordKind, u64)> {
        (0..).map(RecordKind).zip(self.known_kinds.iter().copied()).filter(|(_, count)| *count > 0)
    }

    /// Counts one record.
    #[inline]
    pub fn count(&mut self, record: &RawRecord<'_>) {
        match self.known_kinds.get_mut(record.kind.0 as usize) {
            Some(count) => *count += 1,
            None => self.other_kinds += 1,
        }
        if !matches!(record.kind, RecordKind::SAMPLE | RecordKind::LOST_SAMPLES | RecordKind::READ) {
            return;
        }
        let layout = &self.layout;
        let Some((event, attr)) = layout.event_of(record) else { return };
        if record.kind != RecordKind::SAMPLE {
            match Record::parse(record) {
                Ok(Record::LostSamples { count }) => {
                    self.events[event].lost = self.events[event].lost.saturating_add(count)
                }
                Ok(Record::Read { pid, tid, mut values }) => {
                    let totals = self.threads.entry((pid, tid)).or_insert_with(|| vec![0; self.events.len()]);
                    for count in Counts::read(&mut values, attr.read_format).iter().flat_map(Counts::iter) {
                        let total = &mut totals[layout.event_of_id(count.id).unwrap_or(event)];
                        *total = total.saturating_add(count.value);
                    }
                }
                _ => {}
            }
        } else if !attr.sample_type.contains(SampleType::READ) {
            self.events[event].samples += 1;
        } else if let Ok(sample) = Sample::parse(record, attr) {
            for count in sample.counts.iter() {
                let changed = self.readings.insert(count.id, count.value).unwrap_or(0) != count.value;
                self.events[layout.event_of_id(count.id).unwrap_or(event)].samples += u64::from(changed);
            }
        }
    }
}
