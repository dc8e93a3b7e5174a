//! How many records a recording holds, of which kinds.

use std::collections::BTreeMap;

use foldhash::HashMap;
use perfo_data::{Block, Counts, Error, Header, Layout, RawRecord, Reader, Record, RecordKind, Sample, SampleType};

/// The counts for one recording.
#[derive(Debug, Default)]
pub struct Census {
    /// The records of each kind.
    pub records: BTreeMap<RecordKind, u64>,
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
        Self { events, layout: Layout::new(&header.events), ..Self::default() }
    }

    /// Counts what is left of `reader`, without ordering or resolving anything.
    pub fn take(reader: &mut Reader) -> Result<Self, Error> {
        let (mut census, mut block) = (Self::new(reader.header()), Block::default());
        while reader.read_block(&mut block)? {
            block.records(reader.header().endian).for_each(|record| census.count(&record));
        }
        Ok(census)
    }

    /// Counts one record.
    #[inline]
    pub fn count(&mut self, record: &RawRecord<'_>) {
        *self.records.entry(record.kind).or_default() += 1;
        let layout = &self.layout;
        let has_event = matches!(record.kind, RecordKind::SAMPLE | RecordKind::LOST_SAMPLES | RecordKind::READ);
        let Some((event, attr)) = layout.event_of(record).filter(|_| has_event) else { return };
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
