//! What happens to a round between the rings and the recording.

mod copier;
mod holds;
mod holes;
mod jit;
mod keeper;
mod mapped;
mod runtimes;
mod sorter;
mod stacks;
mod throttles;
mod waits;
mod window;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use jit::JitKeeper;
pub use keeper::Keeping;
use keeper::{Keeper, VDSO, Version};
use mapped::Mapped;
use perfo_binary::{Library, Provenance, Search};
use perfo_data::write::{Encoder, set_build_id, set_generation, set_period};
use perfo_data::{
    AttrFlags, BuildIdEntry, Endian, Event, Layout, RawRecord, Record, RecordKind, Records, Sample, SampleId, context,
};
use perfo_kernel::clock;
use perfo_kernel::process::Task;
use runtimes::{CatalogWriter, Watch};
use stacks::Stacks;
use throttles::Throttles;
use waits::Waits;
use window::Window;

use crate::sampling::{Planned, Purpose};
use crate::{Notice, Settings};

/// What has gone by.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// Samples kept, by event.
    pub(crate) samples: Vec<u64>,
    /// Samples that a filter dropped, by event.
    pub(crate) filtered: Vec<u64>,
    /// The times of the first and last sample since this was last taken.
    pub(crate) span: Option<(u64, u64)>,
    /// Records that the kernel says it dropped.
    pub(crate) lost: u64,
    pub(crate) was_throttled: bool,
    /// An event that asks for a new file has fired since this was last taken.
    pub(crate) is_triggered: bool,
}

pub(crate) struct Processor {
    layout: Arc<Layout>,
    events: Vec<Planned>,
    keeper: Keeper,
    jit: JitKeeper,
    pub(crate) runtimes: Watch,
    catalog: CatalogWriter,
    /// Mappings are to name their files by build-id, even where the kernel could not.
    names_by_build_id: bool,
    /// The clock of timestamps.
    clock: i32,
    stacks: Option<Stacks>,
    waits: Option<Waits>,
    throttles: Throttles,
    window: Window,
    /// The parent of each recorded process that has not ended, as far as its birth was seen.
    parents: HashMap<i32, i32>,
    /// The size at which to look for those whose end was seen before their birth, on another ring.
    most_parents: usize,
    /// The latest time in the rounds so far. After one more, nothing up to it is missing.
    horizon: u64,
    kept: Vec<u8>,
    pub(crate) tally: Tally,
}

impl Processor {
    /// For `events`, which became `opened`. A flight recorder that unwinds holds `window` bytes of samples.
    pub(crate) fn new(
        layout: Arc<Layout>,
        events: Vec<Planned>,
        opened: &[Event],
        settings: &Settings,
        window: usize,
    ) -> Self {
        let mut keeping = settings.keeping.clone();
        let copies = |event: &&Planned| event.request.spec.attr.sample_stack_user > 0;
        // Which binaries a stack dump will lead to is for its reader to find.
        keeping.all |= events.iter().filter(copies).any(|event| event.unwinds.is_none());
        let search =
            Search { build_id_dir: keeping.cache.as_ref().map(|cache| cache.root().into()), ..Search::default() };
        let counts = vec![0; events.len()];
        Self {
            names_by_build_id: settings.sampling.side_band.contains(AttrFlags::BUILD_ID),
            clock: settings.sampling.clock,
            stacks: events.iter().find(copies).map(|_| Stacks::new(Library::new(search, Provenance::live()))),
            waits: settings.sampling.waiting.and_then(|waiting| Waits::new(waiting, &events, opened)),
            layout,
            events,
            jit: JitKeeper::new(),
            runtimes: Watch::new(!settings.leaves_runtimes_alone),
            catalog: CatalogWriter::new(),
            keeper: Keeper::new(keeping),
            throttles: Throttles::new(clock::tick().as_nanos() as u64),
            window: Window::new(window),
            parents: HashMap::default(),
            most_parents: 0,
            horizon: 0,
            kept: Vec::new(),
            tally: Tally { samples: counts.clone(), filtered: counts, ..Tally::default() },
        }
    }

    /// Turns what the lanes collected into what is to be recorded, which may be the round before.
    pub(crate) fn process(&mut self, round: &mut [Vec<u8>]) {
        if self.parents.len() > self.most_parents.max(4096) {
            self.parents.retain(|pid, _| Task::of_thread(pid.cast_unsigned()).is_some());
            self.most_parents = 2 * self.parents.len();
        }
        let horizon = self.horizon;
        round.iter_mut().for_each(|part| self.observe(part));
        if let Some((waits, part)) = self.waits.as_mut().zip(round.first_mut()) {
            waits.add_looks(part);
        }
        self.runtimes.catch_up();
        let (runtimes, layout) = (&*self.runtimes.runtimes, &*self.layout);
        if runtimes.are_any() {
            crate::in_parallel(round.iter_mut().filter(|part| !part.is_empty()).collect(), |part: &mut Vec<u8>| {
                runtimes.glimpse(part, layout);
                runtimes.name_code_without_stacks(part, layout);
            });
        }
        if let Some(stacks) = &mut self.stacks {
            stacks.exchange(round, horizon, &self.layout, &self.events, runtimes);
        }
        round.iter_mut().for_each(|part| self.retain(part, Self::admits));
        if let Some((waits, part)) = self.waits.as_mut().zip(round.first_mut()) {
            let start = part.len();
            waits.settle(part);
            let mut settled = part.split_off(start);
            self.retain(&mut settled, Self::is_wanted);
            part.append(&mut settled);
        }
        self.keeper.let_go(self.stacks.as_mut());
        round.iter_mut().for_each(|part| self.catalog.complete(part, &mut self.runtimes, &self.layout, &self.events));
        self.runtimes.end_round();
    }

    /// The rounds that follow go to a file that must stand alone.
    pub(crate) fn begin_file(&mut self) {
        self.catalog.begin_file();
    }

    /// Whether rounds must come as often as is bearable.
    pub(crate) fn is_urgent(&self) -> bool {
        self.waits.as_ref().is_some_and(Waits::depends_on_looks) || self.keeper.holds.is_letting_go()
    }

    /// Whether it has to be told when events are switched.
    pub(crate) fn records_waits(&self) -> bool {
        self.waits.is_some()
    }

    /// Events have been switched on for these threads or, with none, off.
    pub(crate) fn switched(&mut self, tasks: Option<&[Task]>) {
        match (&mut self.waits, tasks) {
            (Some(waits), Some(tasks)) => waits.begin(tasks),
            (Some(waits), None) => waits.end(),
            (None, _) => {}
        }
    }

    /// Describes what it makes up.
    pub(crate) fn describe(&self, encoder: &mut Encoder<'_>) {
        if let Some(waits) = &self.waits {
            waits.describe(encoder);
        }
    }

    /// Learns from the records that are not samples. Makes mappings say which version of a file they have, and samples
    /// weigh what throttling cost them.
    pub(crate) fn observe(&mut self, records: &mut [u8]) {
        let mut rest = records;
        while let Ok(record) = RawRecord::frame(rest, Endian::NATIVE) {
            let (length, time) = (record.as_bytes().len(), self.layout.time_of(&record));
            self.horizon = self.horizon.max(time);
            if record.kind != RecordKind::SAMPLE {
                let build_id = match self.learn(&record, time) {
                    Some(Version::BuildId(id)) => Some(id),
                    Some(Version::Stamp(stamp)) => {
                        set_generation(rest, stamp.generation());
                        None
                    }
                    None => None,
                };
                if let Some((stacks, record)) = self.stacks.as_mut().zip(RawRecord::frame(rest, Endian::NATIVE).ok()) {
                    stacks.observe(&record, time, build_id);
                }
                build_id.filter(|_| self.names_by_build_id).into_iter().for_each(|id| set_build_id(rest, id));
            } else if self.throttles.are_any()
                && let Some((event, attr)) = self.layout.event_of(&record)
                && let Some(period) =
                    Sample::parse(&record, attr).ok().and_then(|it| self.throttles.correct(event, attr, &it))
            {
                set_period(rest, attr, period);
            }
            rest = &mut rest[length..];
        }
    }

    fn learn(&mut self, record: &RawRecord<'_>, time: u64) -> Option<Version> {
        match Record::parse(record).ok()? {
            Record::Mmap(map) => {
                let (parent, made) = (self.parents.get(&map.pid).copied(), self.time_of_day(time));
                // The vDSO is the last thing that the kernel maps for a new program.
                if map.path == VDSO && made.is_some() && self.stacks.is_some() {
                    holes::fill_new_stack(map.pid.cast_unsigned());
                }
                let mapped = Mapped { map: &map, mode: record.cpu_mode(), parent, time: made };
                let is_jitdump = self.jit.see(&mapped);
                self.runtimes.see(&mapped, time, is_jitdump);
                return self.keeper.see(&mapped, self.stacks.as_ref().map(Stacks::library));
            }
            Record::Fork { task, .. } if task.pid == task.tid => {
                self.parents.insert(task.pid, task.parent_pid);
                self.runtimes.forked(task.parent_pid, task.pid, time);
                self.keeper.holds.forked(task.parent_pid.cast_unsigned(), task.pid.cast_unsigned());
            }
            Record::Comm(comm) if comm.exec => {
                self.keeper.holds.suspect(comm.pid.cast_unsigned());
                self.runtimes.replaced(comm.pid, time);
            }
            Record::Exit(task) => {
                self.throttles.forget(task.tid);
                if task.pid == task.tid {
                    self.parents.remove(&task.pid);
                    self.runtimes.ended(task.pid, time);
                    self.keeper.holds.suspect(task.pid.cast_unsigned());
                }
            }
            Record::Lost { count, .. } | Record::LostSamples { count } => self.tally.lost += count,
            Record::Switch(switch) => {
                if let Some(waits) = &mut self.waits {
                    waits.observe(self.layout.trailer(record), switch);
                }
            }
            Record::Throttle { throttled, time, stream_id, .. } => {
                self.tally.was_throttled = true;
                let (event, attr) = self.layout.event_of(record)?;
                let id = SampleId { time, stream_id, ..self.layout.trailer(record) };
                if throttled { self.throttles.stop(event, attr, &id) } else { self.throttles.restart(attr, &id) }
            }
            _ => {}
        }
        None
    }

    /// None for a record that has no time, as those that describe what was there before.
    fn time_of_day(&self, time: u64) -> Option<SystemTime> {
        let time = Some(Duration::from_nanos(time)).filter(|time| !time.is_zero())?;
        let age = clock::now(self.clock)?.saturating_sub(time);
        SystemTime::now().checked_sub(age)
    }

    /// Takes out the records that `keeps` does not, and copies nothing if there are none.
    fn retain(&mut self, part: &mut Vec<u8>, keeps: impl Fn(&mut Self, &RawRecord<'_>) -> bool) {
        let (mut kept, mut run, mut position) = (std::mem::take(&mut self.kept), 0, 0);
        kept.clear();
        for record in Records::new(part, Endian::NATIVE) {
            let next = position + record.as_bytes().len();
            if !keeps(self, &record) {
                kept.extend_from_slice(&part[run..position]);
                run = next;
            }
            position = next;
        }
        if run > 0 {
            part.splice(..run, kept.iter().copied());
        }
        self.kept = kept;
    }

    #[inline]
    fn admits(&mut self, record: &RawRecord<'_>) -> bool {
        let Some((index, _)) = self.layout.event_of(record).filter(|_| record.kind.is_kernel()) else { return true };
        let event = &self.events[index];
        if let Some(waits) = &mut self.waits {
            waits.take(record, index, event);
        }
        self.tally.is_triggered |= event.purpose == Purpose::Trigger && record.kind == RecordKind::SAMPLE;
        event.purpose == Purpose::Recorded && self.is_wanted(record)
    }

    /// Applies filters to a record of the recording. Counts a sample, and notes which binaries it falls in.
    #[inline]
    fn is_wanted(&mut self, record: &RawRecord<'_>) -> bool {
        let Some((index, _)) = self.layout.event_of(record) else { return true };
        let event = &self.events[index];
        let sample = match record.kind {
            RecordKind::SAMPLE => Sample::parse(record, &event.stored),
            RecordKind::CALLCHAIN_DEFERRED => {
                if let Ok(Record::DeferredCallchain { callchain, .. }) = Record::parse(record) {
                    callchain.iter().for_each(|address| self.keeper.hit(address));
                }
                return true;
            }
            _ => return true,
        };
        let Ok(sample) = sample else { return true };
        if event.filter.as_ref().is_some_and(|filter| !filter.admits(&sample)) {
            self.tally.filtered[index] += 1;
            return false;
        }
        if event.request.spec.terms.max_events.is_some_and(|most| self.tally.samples[index] >= most) {
            return false;
        }
        let callers = sample.callchain.iter().filter(|&address| address < context::FIRST);
        let branches = sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        [sample.ip].into_iter().chain(callers).chain(branches).for_each(|address| self.keeper.hit(address));
        if event.windowed {
            self.window.push(record);
            return false;
        }
        self.tally.count(index, sample.id.time);
        true
    }

    /// Takes the samples that a flight recorder holds.
    pub(crate) fn empty_window(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        self.window.empty_into(&mut records);
        for record in Records::new(&records, Endian::NATIVE) {
            let index = self.layout.event_of(&record).map_or(0, |(index, _)| index);
            self.tally.count(index, self.layout.time_of(&record));
        }
        self.catalog.complete(&mut records, &mut self.runtimes, &self.layout, &self.events);
        records
    }

    /// The processes whose birth was seen, and whose end was not.
    pub(crate) fn living(&self) -> impl Iterator<Item = u32> {
        self.parents.keys().map(|pid| pid.cast_unsigned())
    }

    /// The binaries that samples have fallen in.
    pub(crate) fn build_ids(&self) -> Vec<BuildIdEntry> {
        self.keeper.build_ids()
    }

    /// The perf maps and jitdumps of the processes so far.
    pub(crate) fn jit_files(&mut self) -> Vec<perfo_data::features::JitFile> {
        self.jit.files()
    }

    /// Lets go of every binary, waits until they are kept unless it `is_urged` not to, and says what was amiss with
    /// them or with stacks.
    pub(crate) fn close_binaries(&mut self, is_urged: &mut dyn FnMut() -> bool) -> Vec<Notice> {
        let cut = self.stacks.take().and_then(|stacks| stacks.verdict());
        self.keeper.finish(is_urged).into_iter().chain(cut).collect()
    }

    /// Says what else was amiss.
    pub(crate) fn finish(&mut self) -> Vec<Notice> {
        let refused = self.waits.as_ref().filter(|waits| waits.was_refused).map(|_| Notice::WaitsHidden);
        refused.into_iter().chain(self.jit.finish()).chain(self.runtimes.finish()).collect()
    }
}

impl Tally {
    #[inline]
    fn count(&mut self, event: usize, time: u64) {
        self.samples[event] += 1;
        self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
    }
}
