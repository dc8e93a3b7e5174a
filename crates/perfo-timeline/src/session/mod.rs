//! A recording that is being consumed.
//!
//! It is taken in batches. A batch ends at a horizon before which every record has arrived, so the timeline is
//! complete for its samples. A plain file is one batch whose records stay on disk; a pipe, a compressed file
//! or a live recorder gives many, and only the rounds that are still open stay in memory.

mod feed;
mod fold;
mod piece;
mod scan;
mod stream;
mod worker;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use feed::Feed;
use perfo_binary::{Library, Provenance, Search};
use perfo_data::{Attr, AttrFlags, Block, Damage, Header, Layout, Reader};
use piece::Format;
pub(crate) use scan::DeferredChains;
use scan::Scanner;
pub use stream::Slice;
use worker::Worker;

use crate::{ModuleKind, Moment, Selection, Shortfall, Timeline};

/// A batch that is held in memory is consumed once it has grown by this much.
const BATCH_SIZE: usize = 8 << 20;
/// A plain file is taken in batches too, if tasks may be forgotten and it has this much in side-band records.
const SIDE_BAND_SIZE: usize = 16 << 20;
/// The most that is held for samples whose deferred callchain has not come.
const PATIENCE: usize = 256 << 20;

const CLOCK_MONOTONIC: i32 = 1;

/// Why a session stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Data(#[from] perfo_data::Error),
    /// A second pass was asked of records that were not kept.
    #[error("the recording can be read only once")]
    Consumed,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Data(error.into())
    }
}

/// Is told how many bytes have been consumed, and of how many if that is known.
pub type Progress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// How much of the timeline a consumer uses. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Needs {
    /// Threads and their names. Mappings are passed over, so no address has a module.
    Tasks,
    /// Which module lies at an address. Symbols load only if they are asked for.
    Maps,
    /// Symbols, of which the kernel's are read ahead.
    #[default]
    Names,
}

/// How a recording is to be read.
#[derive(Clone, Default)]
pub struct Options {
    /// Where to look for symbols.
    pub search: Search,
    /// How many threads share the work; 0 for one per processor.
    pub threads: usize,
    /// Follows context switches, for [`Timeline::running_threads`].
    pub count_running_threads: bool,
    /// Drops tasks that have ended, for consumers that make one pass and never look back.
    pub forget_the_past: bool,
    /// How much of the timeline is of use.
    pub needs: Needs,
    /// Is called from any thread as the work goes on.
    pub progress: Option<Progress>,
}

/// What a session has seen so far, apart from the records themselves.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The number of sample records.
    pub samples: u64,
    /// The times of the earliest and the latest sample.
    pub sample_times: Option<RangeInclusive<u64>>,
    /// Records of any kind that the kernel dropped because a ring was full.
    pub lost_records: u64,
    /// Samples that were reported lost. Newer recorders count the samples among `lost_records` again here.
    pub lost_samples: u64,
    /// Records that were skipped because they are too short or belong to no event.
    pub malformed: u64,
    /// There is a hardware trace, which is not decoded.
    pub has_hardware_trace: bool,
    /// Faults that cost part of the file.
    pub damage: Vec<Damage>,
    /// What was wrong with the perf maps and jitdumps that have been read.
    pub jit_faults: Vec<perfo_binary::Problem>,
}

impl Summary {
    #[inline]
    fn note_samples(&mut self, count: u64, time: u64) {
        self.samples += count;
        let (first, last) = self.sample_times.take().map_or((time, time), RangeInclusive::into_inner);
        self.sample_times = Some(first.min(time)..=last.max(time));
    }
}

/// A recording, its timeline, and the threads that consume it.
pub struct Session {
    header: Header,
    format: Format,
    timeline: Timeline,
    feed: Feed,
    scanner: Scanner,
    workers: Vec<Worker>,
    /// The end of the current batch; none before the first.
    horizon: Option<Moment>,
    /// The current batch has been handed to a consumer.
    consumed: bool,
    /// Records of earlier batches are gone.
    retired: bool,
    has_rounds: bool,
    size: Option<u64>,
    options: Options,
}

impl Session {
    /// Starts on a file or a pipe. Nothing beyond its header is read yet.
    pub fn open(reader: Reader, options: Options) -> Self {
        let (header, has_rounds, size) = (reader.header().clone(), reader.has_rounds(), reader.size());
        let (release, arch) = (header.features.os_release.clone(), header.features.arch.clone());
        let is_monotonic = Layout::new(&header.events).is_timed()
            && header.events.iter().all(|event| {
                event.attr.flags.contains(AttrFlags::USE_CLOCKID) && event.attr.clockid == CLOCK_MONOTONIC
            });
        let (recorded_at, jit_files) = (reader.modified(), header.features.jit_files.clone());
        let provenance = Provenance { release, arch, recorded_at, is_live: false, is_monotonic, jit_files };
        Self { has_rounds, size, ..Self::new(header, provenance, Feed::Direct(Box::new(reader)), options) }
    }

    /// Starts on a recorder that runs on this machine. Each block goes on where the one before it ended,
    /// and records are consumed once the round after theirs has finished, or the sender is dropped.
    pub fn live(header: Header, blocks: Receiver<Block>, options: Options) -> Self {
        Self::new(header, Provenance::live(), Feed::Channel(blocks, None), options)
    }

    fn new(header: Header, provenance: Provenance, feed: Feed, options: Options) -> Self {
        let mut timeline = Timeline::new(Arc::new(Library::new(options.search.clone(), provenance)));
        header.features.build_ids.iter().for_each(|entry| timeline.add_build_id(entry));
        if options.count_running_threads {
            timeline.count_running_threads();
        }
        timeline.follow_maps(options.needs != Needs::Tasks);
        let threads = if options.threads == 0 { rayon::current_num_threads() } else { options.threads };
        Self {
            format: Format::new(Layout::new(&header.events), header.endian),
            workers: (0..threads).map(|_| Worker::default()).collect(),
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
        self.workers.len()
    }

    /// What has been seen so far.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { jit_faults: self.timeline.library().jit_faults(), ..self.scanner.summary.clone() };
        for worker in &self.workers {
            summary.malformed += worker.scratch.malformed;
        }
        if let Feed::Ended(Some(reader)) = &self.feed {
            summary.damage = reader.damage().to_vec();
        }
        summary
    }

    /// The notable shares of the samples so far that lack a name or a whole stack.
    pub fn shortfalls(&self) -> impl Iterator<Item = Shortfall> {
        let (mut leaves, mut stack_ends) = (Selection::default(), Selection::default());
        for worker in &self.workers {
            leaves.merge(&worker.scratch.leaves);
            stack_ends.merge(&worker.scratch.stack_ends);
        }
        leaves.unnamed(&self.timeline).into_iter().chain(stack_ends.cut_stacks(&self.timeline))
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

    fn each_batch<E: From<Error>>(&mut self, mut consume: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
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
            }
        }

        let (mut block, mut horizon, mut held, mut is_full) = (Block::default(), before, 0, false);
        let patient = self.scanner.held() < PATIENCE;
        loop {
            // A file never keeps us waiting for long, but what a pipe has sent should be shown now.
            let is_ready = horizon > before && self.has_rounds;
            if (is_ready && is_full) || !self.feed.next(&mut block, !is_ready || self.size.is_some())? {
                break;
            }
            held += if block.extent.is_none() { block.bytes().len() } else { 0 };
            let is_first = self.horizon.is_none() && self.scanner.pieces.is_empty();
            self.scanner.scan(&mut block, &self.format, &self.timeline);
            if is_first && self.options.needs == Needs::Names {
                self.preload_kernel();
            }
            let is_crowded = self.options.forget_the_past && self.scanner.side_band_size() >= SIDE_BAND_SIZE;
            is_full = held >= BATCH_SIZE || is_crowded;
            if held > 0 || is_full {
                horizon = self.scanner.horizon(&self.format, patient && held < PATIENCE);
            }
        }
        if let Feed::Ended(reader) = &self.feed {
            horizon = Moment::END;
            if let Some(reader) = reader {
                self.header.features = reader.header().features.clone();
            }
        }
        self.scanner.apply_before(horizon, &self.format, &mut self.timeline);
        self.timeline.advance(horizon);
        self.horizon = Some(horizon);
        Ok(true)
    }

    /// The kernel has the most symbols and is mapped first, so another processor reads them while this one scans.
    fn preload_kernel(&mut self) {
        self.scanner.apply_before(Moment { time: 1, position: 0 }, &self.format, &mut self.timeline);
        let samples_kernel = |attr: &Attr| !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && !attr.is_dummy();
        let kernel = self.timeline.modules().iter().find(|module| matches!(module.kind, ModuleKind::Kernel { .. }));
        if self.threads() > 1
            && self.format.layout.attrs().iter().any(samples_kernel)
            && let Some(binary) = kernel.and_then(|kernel| kernel.binary().cloned())
        {
            // If it cannot be started, the first thread that needs the symbols loads them.
            _ = std::thread::Builder::new().name("preload".into()).spawn(move || binary.preload());
        }
    }
}
