//! Builds a recording's [`Header`] from its sections and records.

use foldhash::HashMap;

use crate::file_format::update;
use crate::{Attr, Error, Event, Header, RawRecord, Record, until_nul};

/// Every tracepoint and every uncore event of a large server together make a few thousand.
pub(crate) const MOST_EVENTS: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Description {
    pub(super) header: Header,
    /// The event of each counter, among the first `indexed` events.
    by_id: HashMap<u64, usize>,
    indexed: usize,
    /// Names from the table of tracepoints that perf wrote before 3.12.
    tracepoint_names: HashMap<u64, String>,
}

impl Description {
    pub(super) fn new(header: Header) -> Self {
        Self { header, ..Self::default() }
    }

    /// Takes in a record that describes the recording. Any other record changes nothing.
    pub(super) fn absorb(&mut self, raw: &RawRecord<'_>) -> Result<(), Error> {
        match Record::parse(raw)? {
            Record::Attr { attr, ids } => {
                let event = Event { attr: *attr, ids: ids.iter().collect(), name: String::new() };
                // A file may repeat in records what its header says, in case it is never finished.
                let earlier = event.ids.first().and_then(|&id| self.event_of(id));
                if earlier.is_none_or(|earlier| !earlier.ids.contains(event.ids.last().unwrap_or(&0)))
                    && self.header.events.len() <= MOST_EVENTS
                {
                    self.header.events.push(event);
                }
            }
            Record::EventType { config, name } => self.name_tracepoint(config, name),
            Record::TracingData(bytes) => self.header.features.tracing_data = Some(bytes.to_vec()),
            Record::BuildId(entry) => self.header.features.build_ids.push(entry),
            Record::EventUpdate { kind: update::NAME, id, data } => {
                if let Some(event) = self.event_of(id) {
                    event.name = text(data.rest());
                }
            }
            // The list ends with a marker that has no data.
            Record::Feature { id, data } if !data.is_empty() => {
                self.read_feature(u32::try_from(id).unwrap_or(u32::MAX), data)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Its events have got more of them.
    pub(super) fn forget_ids(&mut self) {
        self.indexed = 0;
    }

    fn event_of(&mut self, id: u64) -> Option<&mut Event> {
        let events = &mut self.header.events;
        for (index, event) in events.iter().enumerate().skip(std::mem::replace(&mut self.indexed, events.len())) {
            event.ids.iter().for_each(|&id| _ = self.by_id.entry(id).or_insert(index));
        }
        events.get_mut(*self.by_id.get(&id)?)
    }

    pub(super) fn read_feature(&mut self, id: u32, bytes: &[u8]) -> Result<(), Error> {
        self.header.features.read(id, bytes, self.header.endian)?;
        self.header.feature_ids.insert(id);
        Ok(())
    }

    pub(super) fn name_tracepoint(&mut self, config: u64, name: &[u8]) {
        self.tracepoint_names.entry(config).or_insert_with(|| text(name));
    }

    /// Gives each event that has no name yet the best one that the recording offers.
    pub(super) fn name_events(&mut self) {
        let Header { events, features, data, .. } = &mut self.header;
        let described = &features.event_descs;
        let by_first_id: HashMap<_, _> = described.iter().rev().map(|event| (event.ids.first(), event)).collect();
        for (index, event) in events.iter_mut().enumerate().filter(|(_, event)| event.name.is_empty()) {
            let (first_id, in_place) = (event.ids.first(), described.get(index));
            let same = in_place.filter(|other| other.ids.first() == first_id);
            let description = same.or_else(|| by_first_id.get(&first_id).copied()).or(in_place);
            let tracepoint =
                self.tracepoint_names.get(&event.attr.config).filter(|_| event.attr.kind == Attr::TRACEPOINT);
            let name = description.map(|found| &found.name).or(tracepoint).filter(|name| !name.is_empty());
            event.name = name.cloned().unwrap_or_else(|| event.attr.name());
            if data.is_none() && event.ids.is_empty() {
                event.name = event.name_by_settings();
            }
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into_owned()
}
