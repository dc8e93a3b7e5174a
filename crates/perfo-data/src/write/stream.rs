//! A recording's description in the form of records.

use std::io;

use super::encode::LARGEST_BODY;
use super::{Encoder, attr_size, push_record, words};
use crate::file_format::{MAGIC, PREAMBLE_SIZE};
use crate::{Event, Features, RecordKind};

const TRACING_DATA: u32 = 1;
const BUILD_IDS: u32 = 2;

/// All that comes before the data in a pipe.
pub(super) fn start(events: &[Event], features: &Features) -> io::Result<Vec<u8>> {
    let mut out = words([MAGIC, PREAMBLE_SIZE]);
    let size = attr_size(events);
    for event in events {
        let (attr, ids) = (event.attr.to_bytes(size), words(event.ids.iter().copied()));
        if attr.len() + ids.len() > LARGEST_BODY {
            return Err(io::Error::other("an event has more counters than a pipe can describe; write to a file"));
        }
        push_record(&mut out, RecordKind::ATTR, 0, &[&attr, &ids]);
    }
    out.extend(description(events, features));
    Ok(out)
}

/// The features that fit in a record each, the names of the events, and the formats of tracepoints.
pub(super) fn description(events: &[Event], features: &Features) -> Vec<u8> {
    let mut out = Vec::new();
    for (id, bytes) in features.sections() {
        if id != TRACING_DATA && id != BUILD_IDS && 8 + bytes.len() <= LARGEST_BODY {
            push_record(&mut out, RecordKind::FEATURE, 0, &[&u64::from(id).to_ne_bytes(), &bytes]);
        }
    }
    if let Some(formats) = &features.tracing_data {
        let size = formats.len().next_multiple_of(8);
        push_record(&mut out, RecordKind::TRACING_DATA, 0, &[&(size as u32).to_ne_bytes()]);
        let end = out.len() + size;
        out.extend_from_slice(formats);
        out.resize(end, 0);
    }
    for event in events {
        let mut encoder = Encoder::new(&mut out, &event.attr);
        event.ids.iter().take(1).for_each(|&id| encoder.event_name(id, &event.name));
    }
    features.build_ids.iter().for_each(|entry| Encoder::new(&mut out, &Default::default()).build_id(entry));
    out
}
