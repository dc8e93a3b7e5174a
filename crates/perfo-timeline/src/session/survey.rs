//! What one block holds, as far as that can be told without the blocks before it. Any thread can find it out.

use perfo_data::{RawRecord, RecordKind, Records};

use super::piece::{Format, PIECE_SIZE};

/// A record or, as nearly all of a recording is, samples that follow each other in the order of their times.
pub(super) struct Run {
    pub(super) kind: RecordKind,
    pub(super) records: u32,
    /// The bytes of all its records, and of the last.
    pub(super) length: u32,
    pub(super) last_length: u32,
    /// Both 0 for a record without a time.
    pub(super) first_time: u64,
    pub(super) last_time: u64,
}

/// The runs that make up `block`.
pub(super) fn survey(block: &[u8], format: &Format) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut records = Records::new(block, format.endian);
    while let Some(record) = records.next() {
        let time = format.time_of(&record);
        let length = record.as_bytes().len() as u32;
        let mut run =
            Run { kind: record.kind, records: 1, length, last_length: length, first_time: time, last_time: time };
        if record.kind == RecordKind::SAMPLE && !format.chains_samples() && (time != 0 || !format.is_timed()) {
            records = Records::new(take_rising_samples(records.rest(), &mut run, format), format.endian);
        }
        runs.push(run);
    }
    runs
}

/// Adds to `run` the samples at the start of `rest`, and gives what follows them.
#[inline]
fn take_rising_samples<'a>(mut rest: &'a [u8], run: &mut Run, format: &Format) -> &'a [u8] {
    while (run.length as usize) < PIECE_SIZE
        && let Ok(record @ RawRecord { kind: RecordKind::SAMPLE, .. }) = RawRecord::frame(rest, format.endian)
        && let time = format.time_of(&record)
        && time >= run.last_time
    {
        run.records += 1;
        run.last_length = record.as_bytes().len() as u32;
        run.length += run.last_length;
        run.last_time = time;
        rest = &rest[record.as_bytes().len()..];
    }
    rest
}
