//! A recording that is being consumed.
//!
//! It is taken in batches. A batch ends at a horizon before which every record has arrived, so the timeline is
//! complete for its samples. A plain file is one batch whose records stay on disk; a pipe, a compressed file
//! or a live recorder gives many, and only the rounds that are still open stay in memory.

mod feed;
mod fold;
mod options;
mod piece;
mod resolver;
mod scan;
mod slice;
mod stream;
mod summary;
mod survey;
mod turn;
mod worker;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;

use feed::Feed;
pub use options::{Error, Needs, Options, Progress};
use perfo_binary::{Library, Provenance};
use perfo_data::{Attr, AttrFlags, Block, Header, Layout, Reader, Spill, Verdict};
use piece::{Format, Store};
use scan::Scanner;
pub use slice::Slice;
pub use summary::Summary;
use worker::Batch;

use crate::{ModuleKind, Moment, Timeline};

/// A batch that is held in memory is consumed once it has grown by this much.
const BATCH_SIZE: usize = 8 << 20;
/// A plain file is taken in batches too, if tasks may be forgotten and it has this much in side-band records.
const SIDE_BAND_SIZE: usize = 16 << 20;
/// The rest of a larger batch, such as that of a stream without rounds, waits in a temporary file.
const MOST_IN_MEMORY: usize = 256 << 20;
/// The most that is held for samples whose deferred callchain has not come.
const PATIENCE: usize = 256 << 20;

/// By then the first stripes have been surveyed on all threads, and what follows leaves one idle.
const BLOCKS_BEFORE_PRELOAD: usize = 8;

/// In a live recording, a binary that no process has mapped for one or two of these is freed.
const IDLE_NANOSECONDS: u64 = 60_000_000_000;

const CLOCK_MONOTONIC: i32 = 1;

/// A recording, its timeline, and the threads that consume it.
pub struct Session {
    header: Header,
    format: Format,
    timeline: Timeline,
    feed: Feed,
    scanner: Scanner,
    /// The end of the current batch; none before the first.
    horizon: Option<Moment>,
    /// The current batch has been handed to a consumer.
    consumed: bool,
    /// Records of earlier batches are gone.
    retired: bool,
    has_rounds: bool,
    size: Option<u64>,
    options: Options,
    verdict: Verdict,
    malformed: AtomicU64,
    /// When idle binaries were last looked for.
    swept: u64,
}

impl Session {
    /// Starts on a file or a pipe. Nothing beyond its header is read yet.
    pub fn open(reader: Reader, options: Options) -> Self {
        let header = reader.header().clone();
        let provenance = Provenance {
            release: header.features.os_release.clone(),
            arch: header.features.arch.clone(),
            recorded_at: reader.modified(),
            is_live: reader.size().is_none(),
            jit_files: header.features.jit_files.clone(),
            ..Provenance::default()
        };
        Self {
            has_rounds: reader.has_rounds(),
            size: reader.size(),
            verdict: reader.verdict(),
            ..Self::new(header, provenance, Feed::new(reader), options)
        }
    }

    /// Starts on a recorder that runs on this machine. Each block goes on where the one before it ended,
    /// and records are consumed once the round after theirs has finished, or the sender is dropped.
    pub fn live(header: Header, blocks: Receiver<Block>, options: Options) -> Self {
        Self::new(header, Provenance::live(), Feed::Channel(blocks, None), options)
    }

    fn new(header: Header, mut provenance: Provenance, feed: Feed, options: Options) -> Self {
        let layout = Layout::new(&header.events);
        let is_monotonic = |attr: &Attr| attr.flags.contains(AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC;
        provenance.is_monotonic = layout.is_timed() && layout.attrs().iter().all(is_monotonic);
        let mut timeline = Timeline::new(Arc::new(Library::new(options.search.clone(), provenance)));
        header.features.build_ids.iter().for_each(|entry| timeline.add_build_id(entry));
        if options.count_running_threads {
            timeline.count_running_threads(header.features.cpu_counts.as_ref().map_or(u32::MAX, |it| it.available));
        }
        timeline.follow_maps(options.needs != Needs::Tasks);
        Self {
            format: Format::new(layout, header.endian),
            header,
            timeline,
            feed,
            scanner: Scanner::default(),
            horizon: None,
            consumed: false,
            retired: false,
            has_rounds: true,
            size: None,
            options,
            verdict: Verdict::default(),
            malformed: AtomicU64::new(0),
            swept: 0,
        }
    }

    /// Replaces [`Options::needs`], for a consumer that knows them only from the header. Call it before reading on.
    pub fn set_needs(&mut self, needs: Needs) {
        self.options.needs = needs;
        self.timeline.follow_maps(needs != Needs::Tasks);
    }

    /// The description of the recording.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Tasks and maps up to the end of the current batch.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Frees the symbols and debug information of all binaries but those that are needed. They load again if used.
    pub fn release_binaries(&mut self, is_needed: impl Fn(&perfo_binary::Binary) -> bool) {
        self.timeline.release_binaries(is_needed);
    }

    /// How many threads consume it.
    pub fn threads(&self) -> usize {
        if self.options.threads == 0 { rayon::current_num_threads() } else { self.options.threads }
    }

    /// What has been seen so far.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { jit_faults: self.timeline.library().jit_faults(), ..self.scanner.summary.clone() };
        summary.malformed += self.malformed.load(Ordering::Relaxed);
        if let Feed::Ended(Some(reader)) = &self.feed {
            summary.damage = reader.damage().to_vec();
        }
        summary
    }

    /// Whether the recording is whole, once it has been consumed.
    pub fn verdict(&self) -> Verdict {
        self.verdict.clone()
    }

    /// Whether the first batch holds all of the recording, so that it can be consumed any number of times.
    pub fn is_whole(&mut self) -> Result<bool, Error> {
        if self.horizon.is_none() {
            self.next_batch()?;
        }
        Ok(!self.retired && self.feed.has_ended())
    }

    /// The times of the first and last sample, as the header states them or, failing that, as a scan finds them.
    pub fn sample_times(&mut self) -> Result<Option<RangeInclusive<u64>>, Error> {
        if let Some(times) = self.header.features.sample_times.as_ref().filter(|times| times.last > 0) {
            return Ok(Some(times.first..=times.last));
        }
        Ok(if self.is_whole()? { self.scanner.summary.sample_times.clone() } else { None })
    }

    /// Reads all side-band records and consumes no samples.
    pub fn finish_timeline(&mut self) -> Result<(), Error> {
        self.each_batch(|_| Ok::<_, Error>(()))
    }

    /// Calls `consume` for each batch in turn.
    pub fn each_batch<E: From<Error>>(&mut self, mut consume: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        if !self.is_whole()? && (self.consumed || self.retired) {
            return Err(Error::Consumed.into());
        }
        loop {
            self.consumed = true;
            consume(self)?;
            if !self.next_batch()? {
                return Ok(());
            }
        }
    }

    /// Leaves the current batch behind and waits for the next. False if there is none.
    pub fn next_batch(&mut self) -> Result<bool, Error> {
        if self.feed.has_ended() {
            return Ok(false);
        }
        let before = self.horizon.unwrap_or(Moment::START);
        if self.horizon.is_some() {
            self.retired = true;
            self.scanner.retire(before);
            if self.options.forget_the_past {
                // A task is still sampled for a moment after its exit is reported.
                self.timeline.forget_before(Moment { time: before.time.saturating_sub(1_000_000_000), position: 0 });
                if self.size.is_none() && before.time.saturating_sub(self.swept) >= IDLE_NANOSECONDS {
                    self.timeline.release_idle_binaries();
                    self.swept = before.time;
                }
            }
        }

        let mut horizon = before;
        let mut held = 0;
        let mut is_full = false;
        // What is left over is sorted again with each batch, so it must not be most of one.
        let most_side_band = SIDE_BAND_SIZE.max(2 * self.scanner.side_band_size());
        let mut blocks = 0;
        let mut spill = Spill::default();
        let patient = self.scanner.held() < PATIENCE;
        loop {
            // A file never keeps us waiting for long, but what a pipe has sent should be shown now.
            let is_ready = horizon > before && self.has_rounds;
            if is_ready && is_full {
                break;
            }
            let Some(mut block) = self.feed.next(&self.format, !is_ready || self.size.is_some())? else { break };
            if let Store::Memory(records) = &block.store {
                held += records.bytes().len();
                if held > MOST_IN_MEMORY {
                    block.store = Store::File(spill.keep(records.bytes()).map_err(Error::Spill)?);
                }
            }
            self.scanner.scan(&block, &self.format, &self.timeline)?;
            blocks += 1;
            if blocks == BLOCKS_BEFORE_PRELOAD {
                self.preload_kernel();
            }
            let is_crowded = self.options.forget_the_past && self.scanner.side_band_size() >= most_side_band;
            is_full = held >= BATCH_SIZE || is_crowded;
            if held > 0 || is_full {
                horizon = self.scanner.horizon(&self.format, patient && held < PATIENCE);
            }
        }
        if blocks < BLOCKS_BEFORE_PRELOAD {
            self.preload_kernel();
        }
        if let Feed::Ended(reader) = &self.feed {
            horizon = Moment::END;
            if let Some(reader) = reader {
                self.header.features = reader.header().features.clone();
            }
        }
        self.timeline.follow_generated_code(before);
        self.scanner.apply_before(horizon, &self.format, &mut self.timeline);
        self.timeline.advance(horizon);
        if self.horizon.is_none() && horizon == Moment::END {
            self.timeline.leaves.expect(self.scanner.summary.samples);
        }
        self.horizon = Some(horizon);
        Ok(true)
    }

    /// How many threads the current batch is worth. Each has caches of its own to fill.
    fn useful_threads(&self) -> usize {
        const SAMPLES_PER_THREAD: usize = 16 << 10;
        const BYTES_PER_THREAD: usize = 8 << 20;
        let bytes: usize = self.scanner.pieces.iter().map(|piece| piece.bytes.len()).sum();
        let samples = bytes / self.scanner.bytes_per_sample().max(1);
        (2 + samples / SAMPLES_PER_THREAD).max(2 + bytes / BYTES_PER_THREAD)
    }

    fn batch(&self) -> Batch<'_> {
        let horizon = self.horizon.unwrap_or(Moment::START);
        let pieces: Vec<_> = self.scanner.pieces.iter().filter(|piece| piece.first < horizon).collect();
        Batch {
            done: AtomicU64::new(pieces.first().map_or(0, |piece| piece.position)),
            // How far a compressed file will expand is not known.
            total: self.size.filter(|_| self.scanner.held() == 0),
            pieces,
            horizon,
            format: &self.format,
            timeline: &self.timeline,
            deferred: &self.scanner.deferred,
            malformed: &self.malformed,
            progress: self.options.progress.as_ref(),
        }
    }

    /// The kernel has the most symbols and is mapped first, so another processor reads them while this one scans.
    fn preload_kernel(&mut self) {
        if self.horizon.is_some() || self.options.needs != Needs::Names {
            return;
        }
        self.scanner.apply_before(Moment { time: 1, position: 0 }, &self.format, &mut self.timeline);
        let samples_kernel = |attr: &Attr| !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && !attr.is_dummy();
        let kernel = self.timeline.modules().iter().find(|module| matches!(module.kind, ModuleKind::Kernel { .. }));
        if self.threads() > 1
            && self.format.layout.attrs().iter().any(samples_kernel)
            && let Some(binary) = kernel.and_then(|kernel| kernel.binary().cloned())
        {
            rayon::spawn(move || binary.preload());
        }
    }
}
