//! One thread's share of the formatting: which record gets a line, and in which output.

use std::io::{self, Write};

use foldhash::HashMap;
use perfo_analysis::trace_text::TraceTexts;
use perfo_data::{Record, SampleId};
use perfo_stacks::{Choice, Instructions, Part, SourceLine, SourceLines, StackBuilder, Step};
use perfo_timeline::{Item, Moment, RecordView, SampleView, Thread};

use super::counters::GroupReading;
use super::fields::Fields;
use super::frames::Frames;
use super::{Script, TimeOrigin};
use crate::describe::side_band;

/// What a line takes from the lines before it.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Carry {
    pub(super) origin: Option<u64>,
    /// As in perf, this column is as wide as the widest so far.
    pub(super) data_source_width: usize,
    /// The source line that each thread was last seen on.
    pub(super) lines: HashMap<i32, SourceLine>,
}

/// One thread's share of the work.
pub struct Worker<'s> {
    pub(super) script: &'s Script,
    pub(super) frames: Frames<'s>,
    pub(super) sources: SourceLines,
    pub(super) code: Instructions,
    pub(super) trace_texts: TraceTexts,
    pub(super) data_sources: HashMap<u64, String>,
    dumped: Option<Moment>,
    pub(super) reading: GroupReading,
    pub(super) assumed: Carry,
    pub(super) carry: Carry,
    /// For each output, the text that is not yet delivered and how many samples that is.
    texts: Vec<(Vec<u8>, u64)>,
}

impl<'s> Worker<'s> {
    pub(super) fn new(script: &'s Script, outputs: usize) -> Self {
        Self {
            script,
            frames: Frames::new(script),
            sources: SourceLines::default(),
            code: Instructions::default(),
            trace_texts: TraceTexts::default(),
            data_sources: HashMap::default(),
            dumped: None,
            reading: GroupReading::default(),
            assumed: Carry::default(),
            carry: Carry::default(),
            texts: vec![Default::default(); outputs.max(1)],
        }
    }

    /// Drops what is not yet delivered, and starts from `carry`.
    pub(super) fn restart(&mut self, carry: &Carry) {
        self.carry.clone_from(carry);
        self.clear();
        self.dumped = None;
    }

    /// Writes each text to its output, and adds its samples to that output's total.
    pub(super) fn deliver(&mut self, outputs: &mut [impl Write], totals: &mut [u64]) -> io::Result<()> {
        for ((output, total), (text, samples)) in outputs.iter_mut().zip(totals).zip(&self.texts) {
            output.write_all(text)?;
            // Whoever reads a live recording wants each part as it comes.
            output.flush()?;
            *total += samples;
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.frames.trim();
        for (text, samples) in &mut self.texts {
            text.clear();
            *samples = 0;
        }
    }

    /// Appends the lines of `item` to the text of its event.
    #[inline]
    fn append(&mut self, item: Item<'_>, choice: Choice, stacks: &mut StackBuilder) {
        if self.reading.moment.is_some_and(|moment| moment != item.moment()) {
            self.conclude_reading();
        }
        let output = self.output_of(match &item {
            Item::Sample(view) => view.event,
            Item::Other(view) => view.event.unwrap_or(0),
        });
        let (mut text, mut samples) = std::mem::take(&mut self.texts[output]);
        // A sample that reads a group comes once for each member.
        if let Some(dump) = &self.script.settings.dump
            && self.dumped.replace(item.moment()) != Some(item.moment())
        {
            dump.item(item, &mut text);
        }
        match item {
            _ if choice != Choice::Kept => {}
            Item::Sample(view) => samples += u64::from(self.sample(view, stacks, &mut text)),
            Item::Other(view) => match stacks.deferred(view) {
                Some((cookie, stack)) => self.deferred_stack(view, cookie, stack, &mut text),
                None if self.script.settings.records.contains(&view.record.kind) => self.record(view, &mut text),
                None => {}
            },
        }
        self.texts[output] = (text, samples);
    }

    /// Appends the metrics of the group that was read last, after the line of its last member.
    fn conclude_reading(&mut self) {
        let output = self.output_of(self.reading.last_member);
        self.reading.conclude(&self.script.settings.metrics, &mut self.texts[output].0);
    }

    fn output_of(&self, event: usize) -> usize {
        event.min(self.texts.len() - 1)
    }

    #[inline]
    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder, out: &mut Vec<u8>) -> bool {
        let style = &self.script.events[view.event];
        if style.fields.is_empty() {
            return false;
        }
        let cookie = stacks.cookie(view);
        let stack = if style.shows_stack { stacks.of(view) } else { &[] };
        if self.script.settings.json {
            self.sample_as_json(view, stack, style, out)
        } else {
            self.sample_as_text(view, stack, cookie, style, out)
        }
        true
    }

    fn record(&mut self, view: &RecordView<'_>, out: &mut Vec<u8>) {
        let Script { settings, events, layout, .. } = self.script;
        let style = &events[view.event.unwrap_or(0)];
        let (mut id, subject) = (view.id, subject(view));
        if id == SampleId::default() {
            // The record has no trailer, or is the recorder's own.
            id = SampleId { pid: subject.pid, tid: subject.tid, cpu: 0, ..id };
        }
        let fields = if view.record.kind.is_kernel() { style.fields } else { Fields::empty() };
        let name = view.timeline.name(subject.name);
        let start = self.start(fields, id, (view.record.kind, view.record.misc), &name);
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
    pub(super) fn shown_time(&mut self, time: u64) -> u64 {
        match self.script.settings.origin {
            // Records that the recorder made up have no time, and start nothing.
            _ if time == 0 => 0,
            TimeOrigin::Clock => time,
            TimeOrigin::FirstLine => time.saturating_sub(*self.carry.origin.get_or_insert(time)),
            TimeOrigin::PreviousLine => time.saturating_sub(self.carry.origin.replace(time).unwrap_or(time)),
        }
    }
}

impl Part for Worker<'_> {
    #[inline]
    fn step(&mut self, step: Step<'_>) {
        let (item, choice, stacks) = match step {
            Step::Sample(view, choice, stacks) => (Item::Sample(view), choice, stacks),
            Step::Record(view, choice, stacks) => (Item::Other(view), choice, stacks),
            Step::Pause => return self.conclude_reading(),
        };
        self.append(item, choice, stacks);
    }
}

/// The thread that a record is about, which need not be the one that wrote it.
fn subject(view: &RecordView<'_>) -> Thread {
    let (pid, tid) = match Record::parse(&view.record) {
        Ok(Record::Mmap(mmap)) => (mmap.pid.max(0), mmap.tid),
        Ok(Record::Comm(comm)) => (comm.pid, comm.tid),
        Ok(Record::Fork { task, .. } | Record::Exit(task)) => (task.pid, task.tid),
        Ok(Record::Namespaces { pid, tid, .. }) => (pid, tid),
        _ => (view.id.pid, view.id.tid),
    };
    view.timeline.task(pid, tid, view.moment).thread
}
