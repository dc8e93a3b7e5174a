//! Reads back a recording of counts.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use perfo_data::counting::StatRecord;
use perfo_data::{Attr, Block, CounterValue, Error, Header, Place, ReadFormat, Reader};
use perfo_events::{EventSpec, Measure, PmuClass};

use super::{Aggregation, Counted};

/// Whether `stat record` made the recording. A pipe has no feature that says so, but none of its events samples.
pub fn holds_counts(header: &Header) -> bool {
    let only_counts =
        |attr: &Attr| attr.sample_period == 0 && attr.read_format.contains(ReadFormat::TOTAL_TIME_ENABLED);
    header.features.stat || header.events.iter().all(|event| only_counts(&event.attr))
}

/// The totals at one moment.
#[derive(Clone, Debug, Default)]
pub struct Round {
    /// By event, then as in [`Counted::places`].
    pub values: Vec<Vec<CounterValue>>,
    /// Since the start.
    pub time: Duration,
    /// It is the result of the whole run, not of an interval.
    pub is_final: bool,
}

/// A recording that `stat record` made. What it says about itself is known once the first round has been read.
pub struct Replay {
    reader: Reader,
    pending: VecDeque<StatRecord>,
    /// The event of each id.
    by_id: HashMap<u64, usize>,
    /// The latest totals, by event. Its places are those of the first round.
    totals: Vec<BTreeMap<Place, CounterValue>>,
    started: bool,
    measures: HashMap<u64, Measure>,
    settings: Vec<(u64, u64)>,
    /// The id and name of each thread; none if CPUs were counted.
    pub threads: Vec<(i64, Vec<u8>)>,
}

impl Replay {
    /// Starts on `reader`.
    pub fn new(reader: Reader) -> Self {
        let (by_id, measures) = (HashMap::new(), HashMap::new());
        Self {
            reader,
            pending: VecDeque::new(),
            by_id,
            totals: Vec::new(),
            started: false,
            measures,
            settings: Vec::new(),
            threads: Vec::new(),
        }
    }

    /// What it is read from.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// How the counts were summed when they were recorded.
    pub fn aggregation(&self) -> Aggregation {
        Aggregation::from_stored(
            self.setting(StatRecord::AGGREGATION).unwrap_or(1),
            self.setting(StatRecord::CACHE_LEVEL),
        )
    }

    /// Whether they were scaled for multiplexing.
    pub fn is_scaled(&self) -> bool {
        self.setting(StatRecord::SCALE) != Some(0)
    }

    fn setting(&self, tag: u64) -> Option<u64> {
        self.settings.iter().find(|(known, _)| *known == tag).map(|(_, value)| *value)
    }

    /// The events. Those that were one event on several boxes of a PMU share an origin again.
    pub fn events(&self) -> Vec<Counted> {
        let Header { events, .. } = self.reader.header();
        let mut counted: Vec<Counted> = Vec::new();
        for (index, (event, totals)) in events.iter().zip(&self.totals).enumerate() {
            let is_box =
                |earlier: &&Counted| earlier.spec.name == event.name && earlier.spec.attr.kind != event.attr.kind;
            let measure = event.ids.iter().find_map(|id| self.measures.get(id)).cloned().unwrap_or_default();
            let in_software = [Attr::SOFTWARE, Attr::TRACEPOINT, Attr::BREAKPOINT].contains(&event.attr.kind);
            let spec = EventSpec {
                name: event.name.clone(),
                attr: event.attr.clone(),
                class: if in_software { PmuClass::Software } else { PmuClass::Other },
                origin: counted.last().filter(is_box).map_or(index, |earlier| earlier.spec.origin),
                measure,
                ..EventSpec::default()
            };
            counted.push(Counted { spec, places: totals.keys().copied().collect(), ..Counted::default() });
        }
        counted
    }

    /// The next round; none at the end.
    pub fn next_round(&mut self) -> Result<Option<Round>, Error> {
        while let Some(record) = self.next_record()? {
            match record {
                StatRecord::Threads(threads) => self.threads = threads.into_iter().filter(|(id, _)| *id >= 0).collect(),
                StatRecord::Settings(settings) => self.settings = settings,
                StatRecord::Unit { id, unit } => self.measures.entry(id).or_default().unit = unit,
                StatRecord::Scale { id, scale } if scale.is_finite() => {
                    self.measures.entry(id).or_default().scale = scale
                }
                StatRecord::Reading { id, cpu, thread, totals } => {
                    let place = Place { cpu, thread: Some(thread).filter(|_| !self.threads.is_empty()) };
                    let event = self.by_id.get(&id).and_then(|&event| self.totals.get_mut(event));
                    if let Some(event) = event.filter(|event| !self.started || event.contains_key(&place)) {
                        event.insert(place, totals);
                    }
                }
                StatRecord::Round { is_final, time } => {
                    self.started = true;
                    let values = self.totals.iter().map(|event| event.values().copied().collect()).collect();
                    return Ok(Some(Round { values, time: Duration::from_nanos(time), is_final }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn next_record(&mut self) -> Result<Option<StatRecord>, Error> {
        let mut block = Block::default();
        while self.pending.is_empty() && self.reader.read_block(&mut block)? {
            let header = self.reader.header();
            for record in block.records(header.endian) {
                self.pending.extend(StatRecord::parse(&record)?);
            }
            for (index, event) in header.events.iter().enumerate().skip(self.totals.len()) {
                self.by_id.extend(event.ids.iter().map(|&id| (id, index)));
                self.totals.push(BTreeMap::new());
            }
        }
        Ok(self.pending.pop_front())
    }
}
