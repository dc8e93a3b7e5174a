//! A running recording, as a sequence of rounds of records.

mod family;
mod live;
mod settings;
mod setup;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use family::Family;
pub use live::Live;
use perfo_data::write::{Encoder, push_record};
use perfo_data::{AttrFlags, BuildIdEntry, Event, Header, RecordKind};
use perfo_kernel::process::{self, Task};
use perfo_kernel::workload::Workload;
use perfo_kernel::{limits, scheduling};
pub use settings::Settings;
use setup::Opened;

use crate::describe::{self, TaskDescriber};
use crate::drain::Observer;
use crate::error::During;
use crate::process::Processor;
use crate::{Control, Error, Notice, Order, Outcome, Supervisor, Synthesis, Target, Wake};

/// The pause between rounds starts at the first and doubles up to the second. A binary that is deleted before the
/// round after its mapping, by a process that has ended by then, is lost.
const PAUSES: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(64));
/// The pause while waits are found by looking.
const URGENT_PAUSE: Duration = Duration::from_millis(2);
/// The longest pause while a runtime may free or move what its samples refer to.
const RUNTIME_PAUSE: Duration = Duration::from_millis(8);
/// How many bytes of samples a flight recorder that unwinds keeps for each processor, unless told.
const WINDOW_BYTES: usize = 512 << 10;

/// What comes next in a recording.
#[derive(Debug)]
pub enum Step<'a> {
    /// Whole records, a part for each lane. Once it has come, nothing older than the round before is missing.
    Round(&'a [Vec<u8>]),
    /// SIGUSR2, a command or a trigger asked for what was sampled up to now, and the rounds so far hold it.
    Snapshot,
    /// Something to tell the user.
    Notice(Notice),
    /// There are no more records. Call [`Recorder::finish`].
    End,
}

/// A step that is due.
enum Due {
    /// Takes what rings that overwrite hold too, if `true`.
    Round(bool),
    /// What the flight recorder holds and, at the end, the counts of lost samples.
    Remainder,
    Snapshot,
    Notice(Notice),
}

/// How a recording went.
#[derive(Clone, Debug)]
pub struct Summary {
    /// How it ended.
    pub outcome: Outcome,
    /// The samples recorded.
    pub samples: u64,
    /// How many rounds had records.
    pub rounds: u64,
    /// What to tell the user.
    pub notices: Vec<Notice>,
}

/// Samples a target. [`open`](Self::open) it, store its header and [`describe`](Self::describe), then
/// [`start`](Self::start) it and take each [`step`](Self::step).
pub struct Recorder {
    opened: Opened,
    supervisor: Supervisor,
    target: Target,
    family: Family,
    header: Header,
    processor: Processor,
    /// Reads what a runtime has on the heap at a sample.
    glimpse: Observer,
    synthesis: Synthesis,
    starts_disabled: bool,
    has_started: bool,
    has_ended: bool,
    due: VecDeque<Due>,
    round: Vec<Vec<u8>>,
    rounds: u64,
    pause: Duration,
    next_round: Instant,
    /// `kernel.perf_event_max_sample_rate` at the start.
    rate_limit: Option<u64>,
}

impl Recorder {
    /// Forks the workload, opens the events and maps their rings. Nothing is sampled yet.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let control = settings.control.as_deref().map(Control::open).transpose()?;
        let supervisor = Supervisor::new(settings.command.as_ref(), &settings.delay, control)?;
        if let Some(priority) = settings.real_time {
            scheduling::run_in_real_time(priority).during(format_args!("take real-time priority {priority}"))?;
        }
        let mut target = Target { workload: supervisor.workload_pid(), ..settings.target.clone() };
        target.split_by_cpu = !settings.per_thread || target.cpus.is_some() || target.is_system_wide();
        let mut notices = Vec::new();
        let opened = setup::open(&settings, &target, &mut notices)?;

        let recorded = opened.planned.iter().zip(&opened.events).filter(|(it, _)| !it.is_hidden);
        let events: Vec<Event> =
            recorded.map(|(it, event)| Event { attr: it.stored.clone(), ..event.clone() }).collect();
        let features = describe::features(&events, &opened.set, &opened.planned)?;
        let window =
            settings.ring_bytes.unwrap_or(WINDOW_BYTES) * opened.set.cpus.as_ref().map_or(1, |cpus| cpus.len());
        let layout = Arc::clone(&opened.layout);
        let processor = Processor::new(Arc::clone(&layout), opened.planned.clone(), &opened.events, &settings, window);
        let runtimes = Arc::clone(&processor.runtimes.runtimes);
        Ok(Self {
            processor,
            glimpse: Arc::new(move |records| runtimes.glimpse(records, &layout)),
            header: Header::new(events, features),
            opened,
            supervisor,
            target,
            family: Family::default(),
            synthesis: settings.synthesis,
            starts_disabled: settings.delay.starts_disabled(),
            has_started: false,
            has_ended: false,
            due: notices.into_iter().map(Due::Notice).collect(),
            round: Vec::new(),
            rounds: 0,
            pause: PAUSES.0,
            next_round: Instant::now(),
            rate_limit: limits::max_sample_rate(),
        })
    }

    /// The events as they are recorded, and the features that are known at the start.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The events as they were opened.
    pub fn events(&self) -> &crate::EventSet {
        &self.opened.set
    }

    /// Whether samples come in rounds as they are taken. Those of a flight recorder come when they are asked for.
    pub fn is_in_order(&self) -> bool {
        !self
            .opened
            .planned
            .iter()
            .any(|event| event.windowed || event.stored.flags.contains(AttrFlags::WRITE_BACKWARD))
    }

    /// Whether tasks are to be described when a file ends, not when it begins.
    pub(crate) fn describes_at_end(&self) -> bool {
        self.synthesis.at_end
    }

    /// Records for the counters, the kernel, and the tasks and maps that exist now.
    pub fn describe(&mut self) -> Vec<u8> {
        let (mut records, attr) = (Vec::new(), &self.header.events[0].attr);
        let mut encoder = Encoder::new(&mut records, attr);
        encoder.id_index(&describe::counter_places(&self.header.events, &self.opened.set));
        let in_kernel = self.header.events.iter().any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
        let side_band = self.header.events.iter().fold(AttrFlags::empty(), |all, event| all | event.attr.flags);
        let with_programs = in_kernel && self.target.is_system_wide() && side_band.contains(AttrFlags::BPF_EVENT);
        if !describe::kernel(&mut encoder, with_programs) && in_kernel && !self.has_started {
            self.due.push_back(Due::Notice(Notice::KernelHidden));
        }

        self.processor.describe(&mut encoder);

        let processes = if self.target.is_system_wide() {
            process::processes()
        } else if self.target.is_workload() && !self.has_started {
            // Its maps are still ours, and are about to go.
            if let Some(pid) = self.target.workload.map(u32::cast_signed) {
                encoder.comm(&perfo_data::Comm { pid, tid: pid, name: Workload::WAITING_NAME.to_bytes(), exec: false });
            }
            Vec::new()
        } else {
            let first = self.opened.set.tasks.iter().map(|task| task.pid);
            first.chain(self.processor.living()).collect::<BTreeSet<_>>().into_iter().collect()
        };
        let slow = TaskDescriber { attr, side_band, synthesis: self.synthesis }.describe(&processes, &mut records);
        self.due.extend(slow.into_iter().map(|pid| Due::Notice(Notice::MapsCut { pid })));
        push_record(&mut records, RecordKind::FINISHED_INIT, 0, &[]);
        self.processor.observe(&mut records);
        records
    }

    /// The rounds that follow go to a file that must stand alone.
    pub(crate) fn begin_file(&mut self) {
        self.processor.begin_file();
    }

    fn post_sentries(&mut self) {
        let are_needed = !self.has_ended && self.processor.runtimes.needs_glimpses(self.target.is_system_wide());
        self.opened.drain.post_sentries(are_needed.then_some(&self.glimpse));
    }

    /// Switches the events on, and lets the workload run.
    pub fn start(&mut self) -> Result<(), Error> {
        self.processor.runtimes.catch_up();
        self.processor.runtimes.end_round();
        self.post_sentries();
        if self.starts_disabled {
            self.due.push_back(Due::Notice(Notice::Switched { enabled: false, name: None }));
        } else if !self.target.is_workload() {
            self.switch(true, None)?;
        }
        self.family = Family::of(&self.target);
        if self.target.subprocesses {
            self.supervisor.outlast_heirs_of(&self.opened.set);
        }
        self.supervisor.start(&self.target)?;
        (self.has_started, self.next_round) = (true, Instant::now() + self.pause);
        Ok(())
    }

    /// Waits for what comes next, which is a round at least several times a second, though it may be empty.
    pub fn step(&mut self) -> Result<Step<'_>, Error> {
        let due = loop {
            match self.due.pop_front() {
                Some(due) => break due,
                None if self.has_ended => return Ok(Step::End),
                None => self.wait()?,
            }
        };
        match due {
            Due::Notice(notice) => return Ok(Step::Notice(notice)),
            Due::Snapshot => return Ok(Step::Snapshot),
            Due::Round(snapshot) => {
                self.opened.drain.collect(&mut self.round, snapshot)?;
                self.processor.process(&mut self.round);
                self.post_sentries();
                if self.due.is_empty() && std::mem::take(&mut self.processor.tally.is_triggered) {
                    self.take_snapshot();
                }
            }
            Due::Remainder => {
                self.round.iter_mut().for_each(Vec::clear);
                let mut records = self.processor.empty_window();
                if self.has_ended && self.due.is_empty() {
                    self.count_losses(&mut records);
                }
                self.round.iter_mut().take(1).for_each(|part| part.append(&mut records));
            }
        }
        self.rounds += u64::from(self.round.iter().any(|part| !part.is_empty()));
        Ok(Step::Round(&self.round))
    }

    /// Stops sampling. The steps that follow give what is left.
    pub fn stop(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.switch(false, None)?;
            self.settle();
        }
        Ok(())
    }

    /// The binaries that samples have fallen in so far.
    pub fn build_ids(&self) -> Vec<BuildIdEntry> {
        self.processor.build_ids()
    }

    /// Copies of what runtimes have written about their code so far.
    pub fn jit_files(&mut self) -> Vec<perfo_data::features::JitFile> {
        self.processor.jit_files()
    }

    /// The times of the first and last sample since this was last called.
    pub fn take_time_span(&mut self) -> Option<(u64, u64)> {
        self.processor.tally.span.take()
    }

    /// Stops sampling for good, and lets the workload run to its end unrecorded.
    pub(crate) fn abandon(&mut self) -> Result<(), Error> {
        self.stop()?;
        self.opened.set.silence();
        self.processor.close_binaries(&mut self.supervisor.urgency());
        self.supervisor.outlast_workload()
    }

    /// Whether it runs a command that has not ended.
    pub(crate) fn has_running_workload(&self) -> bool {
        self.supervisor.workload_pid().is_some_and(|pid| Task { pid, tid: pid }.is_alive())
    }

    /// Ends the workload if it still runs, and waits until binaries are kept.
    pub fn finish(mut self) -> Result<Summary, Error> {
        let outcome = self.supervisor.finish();
        let mut notices = self.processor.close_binaries(&mut self.supervisor.urgency());
        notices.extend(self.processor.finish().into_iter().chain(self.family.notice()));
        let mut outcome = outcome?;
        outcome.ending = self.supervisor.signal().unwrap_or(outcome.ending);
        let rates = self.rate_limit.zip(limits::max_sample_rate()).filter(|(before, now)| now < before);
        notices.extend(rates.map(|(before, now)| Notice::RateLimitFell { before, now }));
        let tally = &self.processor.tally;
        let (samples, lost) = (tally.samples.iter().sum(), tally.lost);
        let Opened { ring_bytes, is_limited, .. } = self.opened;
        notices.extend((lost > 0).then_some(Notice::Lost { lost, kept: samples, ring_bytes, is_limited }));
        notices.extend(tally.was_throttled.then_some(Notice::Throttled));
        Ok(Summary { outcome, samples, rounds: self.rounds, notices })
    }

    /// As [`EventSet::set_enabled`](crate::EventSet::set_enabled).
    fn switch(&mut self, enable: bool, name: Option<&str>) -> Result<bool, Error> {
        let found = self.opened.set.set_enabled(enable, name)?;
        if self.processor.records_waits() && name.is_none_or(|name| name == "offcpu-time") {
            let threads = enable.then(|| self.watched_threads());
            self.processor.switched(threads.as_deref());
        }
        Ok(found)
    }

    /// The threads that are known to be recorded. Which ones `-C` and `-G` take shows only when they run.
    fn watched_threads(&self) -> Vec<Task> {
        if self.target.is_system_wide() {
            let is_confined = self.opened.planned.iter().any(|event| event.request.cgroup.is_some());
            let all = if is_confined || self.target.cpus.is_some() { Vec::new() } else { process::all_threads() };
            return all.into_iter().filter(|task| task.pid != std::process::id()).collect();
        }
        let workload = self.target.workload.filter(|_| self.target.is_workload());
        let mut tasks: BTreeSet<_> = self.processor.living().chain(workload).flat_map(process::threads).collect();
        tasks.extend(self.target.tasks().unwrap_or_default());
        tasks.into_iter().collect()
    }

    fn wait(&mut self) -> Result<(), Error> {
        let notice = match self.supervisor.wait(Some(self.next_round), Some(self.opened.drain.bell()))? {
            Wake::Tick => {
                let longest = if self.processor.runtimes.needs_short_rounds() { RUNTIME_PAUSE } else { PAUSES.1 };
                self.pause = if self.processor.is_urgent() { URGENT_PAUSE } else { (self.pause * 2).min(longest) };
                self.next_round = Instant::now() + self.pause;
                self.due.push_back(Due::Round(false));
                None
            }
            Wake::Order(Order::Switch { enable, name }) => {
                Some(Notice::of_switch(self.switch(enable, name.as_deref())?, enable, name))
            }
            Wake::Order(Order::ListEvents(listing)) => Some(Notice::ListEvents(listing)),
            Wake::Order(Order::Unknown(line)) => Some(Notice::UnknownOrder(line)),
            Wake::Order(Order::Ping) => None,
            Wake::Order(Order::Snapshot) | Wake::UserSignal => {
                self.take_snapshot();
                None
            }
            Wake::End(_) | Wake::Order(Order::Stop) => self.stop().map(|()| None)?,
        };
        self.due.extend(notice.map(Due::Notice));
        Ok(())
    }

    /// Has everything up to now given, and then [`Step::Snapshot`].
    pub(crate) fn take_snapshot(&mut self) {
        if !self.has_ended {
            self.settle();
            self.due.push_back(Due::Snapshot);
        }
    }

    /// Each stage of processing may run a round behind.
    fn settle(&mut self) {
        self.due.extend([Due::Round(true), Due::Round(false), Due::Round(false), Due::Remainder]);
    }

    /// The kernel reports a loss only with the next record that fits, so the last is known only from the counters.
    fn count_losses(&mut self, records: &mut Vec<u8>) {
        let mut total = 0;
        for ((event, open), &filtered) in
            self.header.events.iter().zip(&self.opened.set.events).zip(&self.processor.tally.filtered)
        {
            let mut encoder = Encoder::new(records, &event.attr);
            for (counter, &id) in open.counters.iter().zip(&event.ids) {
                let values = counter.fd.read().map(|reading| reading.values).unwrap_or_default();
                // A ring that overwrites loses only what comes while it is being read.
                let counts = |count: &&perfo_data::Count| count.id == id && count.lost > 0 && self.is_in_order();
                if let Some(count) = values.iter().find(counts) {
                    encoder.id.id = id;
                    encoder.lost_samples(count.lost, false);
                    total += count.lost;
                }
            }
            if let Some(&id) = event.ids.first().filter(|_| filtered > 0) {
                encoder.id.id = id;
                encoder.lost_samples(filtered, true);
            }
        }
        self.processor.tally.lost = self.processor.tally.lost.max(total);
    }
}
