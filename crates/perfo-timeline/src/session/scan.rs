//! The one serial pass: it joins runs into pieces, and sets aside what samples depend on.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use perfo_data::{RawRecord, Record, RecordKind, Sample, misc};
use rayon::prelude::*;

use super::feed::Surveyed;
use super::piece::{Format, PIECE_SIZE, Piece, Readings, Store};
use super::summary::Summary;
use crate::{Moment, Timeline};

/// Where time runs backward another ring's records begin. A piece of this length ends there.
const SHORTEST_RUN: usize = 8 << 10;

const AUXTRACE_SIZE: usize = 40;

/// The user frames of deferred callchains, in the recording's byte order, by thread and cookie.
pub(super) type DeferredChains = HashMap<(i32, u64), (Moment, Box<[u8]>)>;

#[derive(Default)]
pub(super) struct Scanner {
    pub(super) pieces: Vec<Piece>,
    pub(super) summary: Summary,
    pub(super) deferred: DeferredChains,
    /// Samples whose user frames have not come yet.
    awaited: HashMap<(i32, u64), Moment>,
    /// Side-band records that the timeline has not seen, as ranges of `side_band_bytes`.
    side_band: Vec<(Moment, Range<usize>)>,
    side_band_bytes: Vec<u8>,
    readings: Readings,
    buffer: Vec<u8>,
    latest: u64,
    latest_of_last_round: u64,
    /// No later record is older than this, if rounds are kept.
    sealed: u64,
    end: u64,
}

impl Scanner {
    /// Indexes the next block.
    pub(super) fn scan(&mut self, block: &Surveyed, format: &Format, timeline: &Timeline) -> io::Result<()> {
        use RecordKind as K;
        let empty_piece = |offset: usize| Piece {
            store: block.store.clone(),
            bytes: offset..offset,
            position: block.position + offset as u64,
            first: Moment::END,
            last: Moment::START,
            stand_ins: Vec::new(),
            readings: Readings::default(),
            pending_from: Moment::START,
        };
        let is_read = |kind| match kind {
            K::SAMPLE => format.chains_samples(),
            K::LOST | K::LOST_SAMPLES | K::CALLCHAIN_DEFERRED | K::AUXTRACE => true,
            _ => timeline.wants(kind),
        };
        let mut buffer = std::mem::take(&mut self.buffer);
        let length = if block.runs.iter().any(|run| is_read(run.kind)) { block.length() } else { 0 };
        let bytes = block.store.read(0..length, &mut buffer)?;

        let mut piece = empty_piece(0);
        for run in &block.runs {
            let offset = piece.bytes.end;
            let runs_backward = run.first_time != 0 && run.first_time < piece.last.time;
            if piece.bytes.len() >= if runs_backward { SHORTEST_RUN } else { PIECE_SIZE } {
                self.pieces.push(std::mem::replace(&mut piece, empty_piece(offset)));
            }
            self.latest = self.latest.max(run.last_time);
            if run.kind == K::FINISHED_ROUND {
                self.sealed = std::mem::replace(&mut self.latest_of_last_round, self.latest);
            }
            let mut first = Moment { time: run.first_time, position: block.position + offset as u64 };
            if run.first_time == 0 && format.is_timed() {
                // It counts from the moment it arrives: after all that is certain to have come before.
                first.time = self.sealed;
                piece.stand_ins.push(first.time);
            }
            let last_position = first.position + u64::from(run.length - run.last_length);
            piece.bytes.end += run.length as usize;
            piece.first = piece.first.min(first);
            piece.last = piece.last.max(Moment { time: run.last_time.max(first.time), position: last_position });

            if run.kind == K::SAMPLE {
                self.summary.note_samples(run.records.into(), run.first_time..=run.last_time);
            }
            match is_read(run.kind).then(|| RawRecord::frame(&bytes[offset..], format.endian)) {
                Some(Ok(sample)) if run.kind == K::SAMPLE => self.note_sample(&sample, first, &mut piece, format),
                Some(Ok(record)) => self.note_other(&record, first, format, timeline),
                _ => {}
            }
        }
        self.end = block.position + piece.bytes.end as u64;
        self.pieces.push(piece);
        self.buffer = buffer;
        Ok(())
    }

    fn note_sample(&mut self, record: &RawRecord<'_>, moment: Moment, piece: &mut Piece, format: &Format) {
        for (counter, value) in format.readings(record).into_iter().flatten() {
            let before = self.readings.insert(counter, value).unwrap_or(0);
            piece.readings.entry(counter).or_insert(before);
        }
        if format.defers_callchains {
            self.await_user_frames(record, moment, format);
        }
    }

    fn note_other(&mut self, record: &RawRecord<'_>, moment: Moment, format: &Format, timeline: &Timeline) {
        use RecordKind as K;
        if timeline.wants(record.kind) {
            let start = self.side_band_bytes.len();
            self.side_band_bytes.extend_from_slice(record.as_bytes());
            self.side_band.push((moment, start..self.side_band_bytes.len()));
            return;
        }
        let summary = &mut self.summary;
        // One fork of perf 3.3 gave this number to a record of text, which has another size.
        summary.has_hardware_trace |= record.kind == K::AUXTRACE && record.body().len() == AUXTRACE_SIZE;
        match Record::parse(record) {
            Ok(Record::Lost { count, .. }) => summary.lost_records = summary.lost_records.saturating_add(count),
            Ok(Record::LostSamples { count }) if record.misc & misc::LOST_SAMPLES_BPF == 0 => {
                summary.lost_samples = summary.lost_samples.saturating_add(count);
            }
            Ok(Record::DeferredCallchain { cookie, callchain }) => {
                let key = (format.layout.trailer(record).tid, cookie);
                self.awaited.remove(&key);
                self.deferred.insert(key, (moment, callchain.as_bytes().into()));
            }
            _ => {}
        }
    }

    fn await_user_frames(&mut self, record: &RawRecord<'_>, moment: Moment, format: &Format) {
        let Some(Ok(sample)) = format.layout.event_of(record).map(|(_, attr)| Sample::parse(record, attr)) else {
            return;
        };
        if let Some(cookie) = sample.deferred_cookie()
            && !self.deferred.contains_key(&(sample.id.tid, cookie))
        {
            let earliest = self.awaited.entry((sample.id.tid, cookie)).or_insert(moment);
            *earliest = moment.min(*earliest);
        }
    }

    /// The moment before which everything has arrived. A thread may sleep in the kernel for good, so
    /// samples that await their user frames hold it back only while `patient`.
    pub(super) fn horizon(&mut self, format: &Format, patient: bool) -> Moment {
        if !patient {
            self.awaited.clear();
        }
        let position = if self.sealed > 0 || !format.is_timed() { self.end } else { 0 };
        self.awaited.values().copied().fold(Moment { time: self.sealed, position }, Moment::min)
    }

    /// Gives the timeline the side-band records before `horizon`, in order.
    pub(super) fn apply_before(&mut self, horizon: Moment, format: &Format, timeline: &mut Timeline) {
        if self.side_band.iter().all(|(moment, _)| *moment >= horizon) {
            return;
        }
        self.side_band.par_sort_by_key(|(moment, _)| *moment);
        let bytes = std::mem::take(&mut self.side_band_bytes);
        for (moment, range) in std::mem::take(&mut self.side_band) {
            let Ok(raw) = RawRecord::frame(&bytes[range], format.endian) else { continue };
            if moment >= horizon {
                self.note_other(&raw, moment, format, timeline);
                continue;
            }
            match Record::parse(&raw) {
                Ok(record) => timeline.apply(moment, raw.cpu_mode(), &record),
                Err(_) => self.summary.malformed += 1,
            }
        }
    }

    /// Lets go of all that lies before `horizon`.
    pub(super) fn retire(&mut self, horizon: Moment) {
        self.pieces.retain_mut(|piece| {
            piece.pending_from = piece.pending_from.max(horizon);
            piece.last >= horizon
        });
        self.deferred.retain(|_, (moment, _)| *moment >= horizon);
    }

    /// How much of the recording has come so far for each sample, up to the size of the largest record.
    pub(super) fn bytes_per_sample(&self) -> usize {
        (self.end / self.summary.samples.max(1)).min(u16::MAX.into()) as usize
    }

    /// The bytes of the side-band records that wait for the timeline.
    pub(super) fn side_band_size(&self) -> usize {
        self.side_band_bytes.len()
    }

    /// The bytes of records that are held in memory.
    pub(super) fn held(&self) -> usize {
        self.pieces.iter().filter(|piece| matches!(piece.store, Store::Memory(_))).map(|piece| piece.bytes.len()).sum()
    }
}
