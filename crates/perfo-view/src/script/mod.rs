//! `script`: every sample as text or JSON, in time order.
//!
//! Slices of time are formatted in parallel. The little that a line takes from the lines before it is a `Carry`.
//! A slice starts from the latest one known, and is formatted again in the rare case that this proves wrong.

mod branches;
mod counters;
mod dlfilter;
mod fields;
mod frames;
mod gate;
mod instructions;
mod json;
mod line;
mod source;

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use counters::{BranchCounters, GroupReading};
pub use dlfilter::{Filter, FilterError};
use fields::Fields;
pub use fields::{FieldChoice, FieldError};
use foldhash::HashMap;
use frames::Frames;
pub(crate) use frames::source_line;
pub use gate::Gate;
pub(crate) use gate::Keeper;
pub(crate) use instructions::Code;
use jiff::tz::TimeZone;
pub(crate) use line::addr_has_symbol;
use perfo_analysis::trace_text::TraceTexts;
use perfo_data::{Header, Layout, Record, RecordKind, SampleId, SampleType};
use perfo_events::{Catalog, EventSpec, Plan, PlanOptions, PlannedMetric};
use perfo_timeline::{Frame, Item, Moment, RecordView, SampleView, Session, Slice, Stitcher, Thread};
use perfo_tracepoint::{Format, Printer, TracingData};
pub(crate) use source::Sources;

use crate::describe::{Dump, side_band};
use crate::text::{Append, printable};

/// What times count from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeOrigin {
    /// The start of the recording's clock.
    #[default]
    Clock,
    /// The first line.
    FirstLine,
    /// The line before.
    PreviousLine,
}

/// The options of `script`.
#[derive(Default)]
pub struct Settings {
    /// The fields.
    pub fields: FieldChoice,
    /// The samples.
    pub gate: Gate,
    /// The kinds of other record that get a line.
    pub records: Vec<RecordKind>,
    /// Show call stacks.
    pub stacks: bool,
    /// Show inlined functions in them.
    pub inline: bool,
    /// The most frames of a stack.
    pub max_stack: Option<usize>,
    /// Functions whose callers are left out.
    pub stop_at: Vec<String>,
    /// The most blocks of code to show for a branch stack.
    pub max_blocks: Option<usize>,
    /// Show the folders of source files.
    pub full_source_path: bool,
    /// Show the kernel's image in place of `[kernel.kallsyms]`.
    pub kernel_path: bool,
    /// Show times to the nanosecond.
    pub nanoseconds: bool,
    /// What times count from.
    pub origin: TimeOrigin,
    /// Use the narrow columns of ftrace's latency format.
    pub narrow: bool,
    /// Write a JSON object for each line.
    pub json: bool,
    /// Restore the callers that a full ring of branch records has lost, from earlier samples.
    pub stitch: bool,
    /// Show deferred user frames where they were recorded, and not with their samples.
    pub deferred_apart: bool,
    /// Spell out each record before its line.
    pub dump: Option<Dump>,
}

/// Why the output stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Read(#[from] perfo_timeline::Error),
    /// The output cannot be written.
    #[error("cannot write the output")]
    Write(#[from] io::Error),
    /// A filter failed.
    #[error(transparent)]
    Filter(#[from] FilterError),
}

/// How the samples of one event are printed.
struct EventStyle {
    fields: Fields,
    name: String,
    /// The name as a column.
    label: Vec<u8>,
    shows_stack: bool,
    tracepoint: Option<(Format, Printer)>,
}

/// Prints one recording.
pub struct Script {
    settings: Settings,
    events: Vec<EventStyle>,
    layout: Layout,
    register_names: &'static [&'static str],
    metrics: Vec<PlannedMetric>,
    branch_counters: Option<BranchCounters>,
    /// What turns a sample's time into nanoseconds since 1970, and the local time zone.
    wall_clock: Option<(u64, TimeZone)>,
}

/// What a line takes from the lines before it.
#[derive(Clone, Default, PartialEq)]
struct Carry {
    is_on: bool,
    origin: Option<u64>,
    /// As in perf, this column is as wide as the widest so far.
    data_source_width: usize,
    /// The source line that each thread was last seen on.
    lines: HashMap<i32, source::Line>,
}

/// One thread's share of the work.
struct Worker<'s> {
    script: &'s Script,
    keeper: Keeper<'s>,
    frames: Frames<'s>,
    sources: Sources,
    code: Code,
    trace_texts: TraceTexts,
    data_sources: HashMap<u64, String>,
    stack: Vec<Frame>,
    /// What stands for the deferred part of `stack`.
    cookie: Option<u64>,
    /// Lent to the thread whose turn it is.
    stitcher: Option<Stitcher>,
    dumped: Option<Moment>,
    reading: GroupReading,
    assumed: Carry,
    carry: Carry,
    /// For each output, the text of the current slice and how many samples that is.
    texts: Vec<(Vec<u8>, u64)>,
}

impl Script {
    /// Checks `settings` against the recording that `header` describes.
    pub fn new(settings: Settings, header: &Header) -> Result<Self, FieldError> {
        let features = &header.features;
        let fields = settings.fields.resolve(header, settings.stacks)?;
        let formats = features.tracing_data.as_deref().and_then(|bytes| TracingData::parse(bytes).ok());
        let width = header.events.iter().map(|event| printable(&event.name).len()).max().unwrap_or(0);
        let wants_wall_clock = fields.iter().any(|fields| fields.contains(Fields::TOD));
        let mut metrics = Vec::new();
        if fields.iter().any(|fields| fields.contains(Fields::METRIC)) {
            let spec = |(origin, it): (usize, &perfo_data::Event)| EventSpec {
                name: it.name.clone(),
                attr: it.attr.clone(),
                origin,
                ..EventSpec::default()
            };
            let mut specs: Vec<_> = header.events.iter().enumerate().map(spec).collect();
            metrics = Plan::for_recorded(&Catalog::new(), specs.iter_mut(), PlanOptions::default()).metrics;
        }
        let events = header.events.iter().zip(fields).map(|(event, fields)| {
            let formats = formats.as_ref().filter(|_| event.attr.kind == perfo_data::Attr::TRACEPOINT);
            let has_stack = event.attr.sample_type.contains(SampleType::CALLCHAIN);
            EventStyle {
                fields,
                name: event.name.clone(),
                label: Vec::new().right(&*printable(&event.name), width).text(": ").clone(),
                shows_stack: settings.stacks && has_stack && fields.contains(Fields::IP),
                tracepoint: formats
                    .and_then(|all| all.format(event.attr.config).map(|it| (it.clone(), all.printer(it)))),
            }
        });
        let reference = features.clock_reference.as_ref().filter(|_| wants_wall_clock);
        Ok(Self {
            events: events.collect(),
            metrics,
            branch_counters: BranchCounters::of(header),
            settings,
            layout: Layout::new(&header.events),
            register_names: perfo_data::register_names(features.arch.as_deref().unwrap_or_default()),
            wall_clock: reference.map(|it| (it.wall_clock.wrapping_sub(it.clock), TimeZone::system())),
        })
    }

    /// Writes everything to one output or, given one for each event, each event to its own.
    /// Returns how many samples went to each.
    pub fn write<W: Write + Send>(&self, session: &mut Session, outputs: &mut [W]) -> Result<Vec<u64>, Error> {
        let latest = Mutex::new(Carry { is_on: self.settings.gate.switch.on.is_none(), ..Carry::default() });
        let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, mut totals) = (outputs.len(), vec![0; outputs.len()]);
        let mut stitcher = Stitcher::new(session.header()).filter(|_| self.settings.stitch);
        let is_serial = stitcher.is_some() || self.settings.origin == TimeOrigin::PreviousLine;
        let format = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            worker.assumed.clone_from(&latest());
            worker.format(slice);
        };
        let prepare = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            if !is_serial {
                format(worker, slice);
            }
        };
        let commit = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            if is_serial || worker.assumed != *latest() {
                worker.stitcher = stitcher.take();
                format(worker, slice);
                stitcher = worker.stitcher.take();
            }
            latest().clone_from(&worker.carry);
            for ((output, total), (text, samples)) in outputs.iter_mut().zip(&mut totals).zip(&worker.texts) {
                output.write_all(text)?;
                // Whoever reads a live recording wants each part as it comes.
                output.flush()?;
                *total += samples;
            }
            Ok::<_, Error>(())
        };
        session.stream(|| Worker::new(self, count), prepare, commit)?;
        Ok(totals)
    }

    /// As [`Self::write`], for the samples that `filter` keeps. It sees them in order, and may print between them.
    pub fn write_filtered<W: Write + Send>(
        &self,
        session: &mut Session,
        outputs: &mut [W],
        filter: &mut Filter,
    ) -> Result<Vec<u64>, Error> {
        let (mut worker, mut totals, mut text) = (Worker::new(self, 0), vec![0; outputs.len()], Vec::new());
        worker.stitcher = Stitcher::new(session.header()).filter(|_| self.settings.stitch);
        worker.carry.is_on = self.settings.gate.switch.on.is_none();
        filter.start()?;
        session.for_each(|item| {
            let index = event_of(&item).min(outputs.len().saturating_sub(1));
            worker.before(&item, &mut text);
            match item {
                Item::Sample(view) => {
                    let admitted = worker.keeper.admits(view, &mut worker.carry.is_on);
                    if filter.admits(view, &self.events[view.event].name, admitted)? {
                        totals[index] += u64::from(worker.sample(view, &mut text));
                    }
                }
                Item::Other(view) => worker.other(view, &mut text),
            }
            outputs[index].write_all(&text)?;
            text.clear();
            worker.frames.trim();
            Ok::<_, Error>(outputs[index].flush()?)
        })?;
        worker.reading.conclude(&self.metrics, &mut text);
        outputs.iter_mut().take(1).try_for_each(|output| output.write_all(&text).and_then(|()| output.flush()))?;
        filter.stop()?;
        Ok(totals)
    }
}

fn event_of(item: &Item<'_, '_, '_>) -> usize {
    match item {
        Item::Sample(view) => view.event,
        Item::Other(view) => view.event.unwrap_or(0),
    }
}

impl<'s> Worker<'s> {
    fn new(script: &'s Script, outputs: usize) -> Self {
        Self {
            script,
            keeper: Keeper::new(&script.settings.gate),
            frames: Frames::new(script),
            sources: Sources::default(),
            code: Code::default(),
            trace_texts: TraceTexts::default(),
            data_sources: HashMap::default(),
            stack: Vec::new(),
            cookie: None,
            stitcher: None,
            dumped: None,
            reading: GroupReading::default(),
            assumed: Carry::default(),
            carry: Carry::default(),
            texts: vec![Default::default(); outputs],
        }
    }

    fn format(&mut self, slice: &mut Slice<'_>) {
        self.carry.clone_from(&self.assumed);
        self.frames.trim();
        let mut texts = std::mem::take(&mut self.texts);
        for (text, samples) in &mut texts {
            text.clear();
            *samples = 0;
        }
        let last = texts.len().saturating_sub(1);
        self.dumped = None;
        slice.for_each(|item| {
            let Some((out, samples)) = texts.get_mut(event_of(&item).min(last)) else { return };
            self.before(&item, out);
            match item {
                Item::Sample(view) => {
                    *samples += u64::from(self.keeper.admits(view, &mut self.carry.is_on) && self.sample(view, out));
                }
                Item::Other(view) => self.other(view, out),
            }
        });
        texts.iter_mut().take(1).for_each(|(out, _)| self.reading.conclude(&self.script.metrics, out));
        self.texts = texts;
    }

    /// Appends what comes between the last line and that of `item`.
    #[inline]
    fn before(&mut self, item: &Item<'_, '_, '_>, out: &mut Vec<u8>) {
        if self.reading.moment.is_some_and(|moment| moment != item.moment()) {
            self.reading.conclude(&self.script.metrics, out);
        }
        // A sample that reads a group comes once for each member.
        if let Some(dump) = &self.script.settings.dump
            && self.dumped.replace(item.moment()) != Some(item.moment())
        {
            dump.item(item, out);
        }
    }

    fn other(&mut self, view: &RecordView<'_, '_>, out: &mut Vec<u8>) {
        let settings = &self.script.settings;
        if settings.deferred_apart && view.record.kind == RecordKind::CALLCHAIN_DEFERRED {
            self.deferred_stack(view, out);
        } else if settings.records.contains(&view.record.kind) {
            self.record(view, out);
        }
    }

    #[inline]
    fn sample(&mut self, view: &mut SampleView<'_, '_>, out: &mut Vec<u8>) -> bool {
        let style = &self.script.events[view.event];
        if style.fields.is_empty() {
            return false;
        }
        if style.shows_stack {
            if self.script.settings.deferred_apart {
                self.cookie = view.undeferred_stack(&mut self.stack);
            } else {
                view.stack(&mut self.stack);
            }
            if let Some(stitcher) = &mut self.stitcher {
                stitcher.extend(view, &mut self.stack);
            }
        }
        if self.script.settings.json {
            self.sample_as_json(view, style, out)
        } else {
            self.sample_as_text(view, style, out)
        }
        true
    }

    fn record(&mut self, view: &RecordView<'_, '_>, out: &mut Vec<u8>) {
        let Script { settings, events, layout, .. } = self.script;
        let style = &events[view.event.unwrap_or(0)];
        let (mut id, subject) = (view.id, subject(view));
        if id == SampleId::default() {
            // The record has no trailer, or is the recorder's own.
            id = SampleId { pid: subject.pid, tid: subject.tid, cpu: 0, ..id };
        } else if !self.keeper.admits_record(&id) {
            return;
        }
        let fields = if view.record.kind.is_kernel() { style.fields } else { Fields::empty() };
        let start = line::Start { fields, id, raw: &view.record, name: &view.timeline.name(subject.name) };
        if settings.json {
            let mut text = Vec::new();
            side_band(&view.record, layout, &mut text);
            self.record_as_json(&start, text.trim_ascii_end(), out);
        } else {
            self.start_line(&start, style.shows_stack, out);
            side_band(&view.record, layout, out);
        }
    }

    /// `time` as it is shown.
    #[inline]
    fn shown_time(&mut self, time: u64) -> u64 {
        match self.script.settings.origin {
            // Records that the recorder made up have no time, and start nothing.
            _ if time == 0 => 0,
            TimeOrigin::Clock => time,
            TimeOrigin::FirstLine => time.saturating_sub(*self.carry.origin.get_or_insert(time)),
            TimeOrigin::PreviousLine => time.saturating_sub(self.carry.origin.replace(time).unwrap_or(time)),
        }
    }
}

/// The thread that a record is about, which need not be the one that wrote it.
fn subject(view: &RecordView<'_, '_>) -> Thread {
    let (pid, tid) = match Record::parse(&view.record) {
        Ok(Record::Mmap(mmap)) => (mmap.pid.max(0), mmap.tid),
        Ok(Record::Comm(comm)) => (comm.pid, comm.tid),
        Ok(Record::Fork { task, .. } | Record::Exit(task)) => (task.pid, task.tid),
        Ok(Record::Namespaces { pid, tid, .. }) => (pid, tid),
        _ => (view.id.pid, view.id.tid),
    };
    view.timeline.task(pid, tid, view.moment).thread
}
