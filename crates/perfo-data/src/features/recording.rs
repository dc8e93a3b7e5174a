//! Features that describe the recording itself.

use super::stored::{Stored, read_many, stored};
use crate::{Attr, BuildId, BuildIdEntry, Cursor, Event, RawRecord, Records, TooShort, misc};

stored! {
    /// Events that were scheduled together.
    struct Group {
        /// `{anon_group}` unless the user named it.
        name: String,
        /// The index of its first event.
        leader: u32,
        /// How many events it has, the leader included.
        members: u32,
    }

    /// The span of the samples, in nanoseconds.
    struct SampleTimes {
        /// The earliest.
        first: u64,
        /// The latest.
        last: u64,
    }

    /// How records are compressed.
    struct Compression {
        /// Always 0.
        version: u32,
        /// 1 for zstd.
        kind: u32,
        /// The level that was asked for.
        level: u32,
        /// How many times smaller the records became.
        ratio: u32,
        /// The most bytes that one compressed record expands to.
        ring_size: u32,
    }

    /// What a runtime wrote about the code that it generated.
    struct JitFile {
        /// The process.
        pid: u32,
        /// The jitdump's path, or `/tmp/perf-PID.map`.
        path: String,
        /// The contents, compressed with zstd.
        packed: std::sync::Arc<[u8]>,
    }

    /// One instant on the wall clock and on the clock of the samples.
    struct ClockReference {
        /// Always 1.
        version: u32,
        /// The clock of the samples.
        clockid: i32,
        /// Nanoseconds since 1970.
        wall_clock: u64,
        /// Nanoseconds on the other clock.
        clock: u64,
    }
}

pub(super) fn read_build_ids(fields: &mut Cursor<'_>) -> Result<Vec<BuildIdEntry>, TooShort> {
    Records::new(fields.rest(), fields.endian()).map(|record| BuildIdEntry::parse(&record)).collect()
}

impl BuildIdEntry {
    /// Appends the row as a record of type `kind`: 0 in the header's table.
    pub(crate) fn write(&self, kind: u32, out: &mut Vec<u8>) {
        const FIXED: usize = RawRecord::HEADER_SIZE + 28;
        const LONGEST_PATH: usize = 60_000;
        let path = &self.path[..self.path.len().min(LONGEST_PATH)];
        let (start, size) = (out.len(), (FIXED + path.len() + 1).next_multiple_of(8));
        kind.write(out);
        out.extend((self.mode as u16 | misc::BUILD_ID_SIZE).to_ne_bytes());
        out.extend((size as u16).to_ne_bytes());
        self.machine.write(out);
        out.extend(self.build_id.map_or([0; BuildId::MAX_LEN], |id| id.padded()));
        out.extend([self.build_id.map_or(0, |id| id.as_bytes().len() as u8), 0, 0, 0]);
        out.extend(path);
        out.resize(start + size, 0);
    }
}

pub(super) fn read_events(fields: &mut Cursor<'_>) -> Result<Vec<Event>, TooShort> {
    let (count, size) = (fields.u32()?, fields.u32()?);
    let event = |_| {
        let attr = Attr::read(&mut Cursor::new(fields.bytes(size.into())?, fields.endian()))?;
        let (ids, name) = (fields.u32()?, String::read(fields)?);
        Ok(Event { attr, ids: read_many(fields, ids.into())?, name })
    };
    (0..count).map(event).collect()
}

pub(super) fn write_events(events: &[Event], out: &mut Vec<u8>) {
    let size = crate::write::attr_size(events);
    (events.len() as u32).write(out);
    size.write(out);
    for event in events {
        out.extend(event.attr.to_bytes(size));
        (event.ids.len() as u32).write(out);
        event.name.write(out);
        event.ids.iter().for_each(|id| id.write(out));
    }
}
