//! All that a recording says about itself, whether in a file header or in records of a stream.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Attr, Endian, Error, Event, Features, RawRecord, Record, until_nul};

const UPDATE_NAME: u64 = 2;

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
    /// Names from the table of tracepoints that perf wrote before 3.12.
    tracepoint_names: Vec<(u64, String)>,
}

impl Header {
    /// A header in this machine's byte order, for records that come from no file.
    pub fn new(events: Vec<Event>, features: Features) -> Self {
        Self { events, features, ..Self::default() }
    }

    /// Takes in a record that describes the recording. Any other record changes nothing.
    pub(crate) fn absorb(&mut self, raw: &RawRecord<'_>) -> Result<(), Error> {
        match Record::parse(raw)? {
            Record::Attr { attr, ids } => {
                let event = Event { attr: *attr, ids: ids.iter().collect(), name: String::new() };
                // A file may repeat in records what its header says, in case it is never finished.
                if !self.events.iter().any(|known| !event.ids.is_empty() && known.ids == event.ids) {
                    self.events.push(event);
                }
            }
            Record::EventType { config, name } => self.name_tracepoint(config, name),
            Record::TracingData(bytes) => self.features.tracing_data = Some(bytes.to_vec()),
            Record::BuildId(entry) => self.features.build_ids.push(entry),
            Record::EventUpdate { kind: UPDATE_NAME, id, data } => {
                if let Some(event) = self.events.iter_mut().find(|event| event.ids.contains(&id)) {
                    event.name = String::from_utf8_lossy(until_nul(data.rest())).into_owned();
                }
            }
            // The list ends with a marker that has no data.
            Record::Feature { id, data } if !data.is_empty() => {
                self.read_feature(u32::try_from(id).unwrap_or(u32::MAX), data, self.endian)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn read_feature(&mut self, id: u32, bytes: &[u8], endian: Endian) -> Result<(), Error> {
        self.features.read(id, bytes, endian)?;
        self.feature_ids.insert(id);
        Ok(())
    }

    pub(crate) fn name_tracepoint(&mut self, config: u64, name: &[u8]) {
        self.tracepoint_names.push((config, String::from_utf8_lossy(until_nul(name)).into_owned()));
    }

    /// Gives each event that has no name yet the best one that the recording offers.
    pub(crate) fn name_events(&mut self) {
        let described = &self.features.event_descs;
        for (index, event) in self.events.iter_mut().enumerate().filter(|(_, event)| event.name.is_empty()) {
            let same = |other: &&Event| other.ids.first() == event.ids.first();
            let description = described.get(index).filter(same).or_else(|| described.iter().find(same));
            let is_tracepoint = event.attr.kind == Attr::TRACEPOINT;
            let tracepoint = self.tracepoint_names.iter().find(|(id, _)| is_tracepoint && *id == event.attr.config);
            let name = description.or(described.get(index)).map(|found| &found.name);
            event.name = name
                .or(tracepoint.map(|(_, name)| name))
                .filter(|name| !name.is_empty())
                .cloned()
                .unwrap_or_else(|| event.attr.name());
            if self.data.is_none() && event.ids.is_empty() {
                event.name = event.name_by_settings();
            }
        }
    }
}
