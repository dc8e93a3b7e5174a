//! The calls that a Python script gets.

use foldhash::HashMap;
use perfo_data::{Header, Record};
use perfo_stacks::{Instructions, SourceLines, StackBuilder};
use perfo_timeline::{Frame, Place, RecordView, SampleView};
use perfo_tracepoint::{Field, FieldValue, syscalls};

use super::pickle::{Memo, Pickle};
use super::stacks::{Entries, stack_of};
use super::{Encoder, Feed, Source, Tracepoint, script_value};

/// What the helper modules must know before the script is loaded: the config, and the names of system calls.
pub fn preamble(settings: &[(&str, &str)], header: &Header) -> Vec<u8> {
    let mut out = Pickle::default();
    out.clear();
    out.call("configure").open();
    settings.iter().for_each(|(key, value)| _ = out.text(key).text(value));
    out.end_dict().open();
    let table = syscalls::Table::new(header.features.arch.as_deref().unwrap_or(std::env::consts::ARCH));
    table.iter().for_each(|call| _ = out.int(call.number).text(&*call.name));
    out.end_dict().end_call();
    out.finish().to_vec()
}

pub(super) struct Python<'f> {
    pub(super) out: Pickle,
    pub(super) sources: &'f [Source],
    pub(super) register_names: &'static [&'static str],
    pub(super) feed: &'f Feed,
    pub(super) entries: Entries,
    /// The dictionaries of each frame in this batch.
    pub(super) frames: HashMap<(u64, Place), Vec<Memo>>,
    /// For a script that asks about the instruction and source line of samples.
    code: Option<(Instructions, SourceLines)>,
    unhandled_parameters: Option<usize>,
}

impl<'f> Python<'f> {
    pub(super) fn new(feed: &'f Feed, sources: &'f [Source], register_names: &'static [&'static str]) -> Self {
        Self {
            out: Pickle::default(),
            sources,
            register_names,
            feed,
            entries: Entries::new(feed),
            frames: HashMap::default(),
            code: feed.offer.has("describe_code").then(Default::default),
            unhandled_parameters: feed.offer.parameters("trace_unhandled"),
        }
    }

    #[inline]
    fn handled(&mut self, tracepoint: &Tracepoint, parameters: usize, view: &SampleView<'_>, stack: &[Frame]) {
        /// The name, context, processor, seconds, nanoseconds, pid, thread's name and stack.
        const COMMON: usize = 8;
        let (sample, fields) = (view.sample, tracepoint.format.fields());
        self.out.call(&tracepoint.handler).name(&tracepoint.handler).int(tracepoint.context(sample.raw));
        self.out.int(sample.id.cpu).int(sample.id.time / 1_000_000_000).int(sample.id.time % 1_000_000_000);
        self.out.int(tracepoint.pid(view)).name(&view.timeline.name(view.task.thread.name));
        // The handlers in perf's own manual are from before it passed a stack.
        if parameters + 1 != COMMON + fields.len() {
            self.callchain(stack, view.timeline);
        }
        fields.iter().for_each(|field| self.field(field, sample.raw));
        if parameters == COMMON + fields.len() + 1 {
            self.sample_dict(view, stack);
        }
    }

    fn unhandled(&mut self, tracepoint: &Tracepoint, view: &SampleView<'_>, stack: &[Frame]) {
        let (raw, id) = (view.sample.raw, view.sample.id);
        self.out.call("trace_unhandled").name(&tracepoint.handler).int(tracepoint.context(raw)).open();
        self.out.name("common_cpu").int(id.cpu).name("common_s").int(id.time / 1_000_000_000);
        self.out.name("common_ns").int(id.time % 1_000_000_000).name("common_pid").int(tracepoint.pid(view));
        self.out.name("common_comm").name(&view.timeline.name(view.task.thread.name)).name("common_callchain");
        self.callchain(stack, view.timeline);
        for field in tracepoint.format.fields() {
            self.out.name(field.name());
            self.field(field, raw);
        }
        self.out.end_dict();
        if self.unhandled_parameters == Some(4) {
            self.sample_dict(view, stack);
        }
    }

    #[inline]
    fn field(&mut self, field: &Field, raw: &[u8]) {
        match script_value(field, raw) {
            FieldValue::Signed(value) => self.out.int(value),
            FieldValue::Unsigned(value) => self.out.int(value),
            FieldValue::Text(text) => self.out.text(text),
            FieldValue::Bytes(bytes) => self.out.byte_array(bytes),
        };
    }

    fn describe_code(&mut self, view: &SampleView<'_>) {
        let Some((code, sources)) = &mut self.code else { return };
        let out = self.out.call("describe_code");
        match code.at(view.leaf().place, view.timeline) {
            Some((_, bytes)) => out.bytes(bytes),
            None => out.none(),
        };
        match sources.at(&view.leaf(), view.timeline) {
            Some(((file, line), Some(text))) => out.name(file).int(*line).text(text),
            Some(((file, line), None)) => out.name(file).int(*line).none(),
            None => out.none().int(0).none(),
        };
        out.end_call();
    }
}

impl Encoder for Python<'_> {
    fn clear(&mut self) {
        self.out.clear();
        self.frames.clear();
    }

    fn define_names(&mut self, tracepoint: &Tracepoint) {
        for names in tracepoint.printer.value_names() {
            let kind = if names.separator.is_some() { "flag" } else { "symbolic" };
            let out = self.out.call(&format!("define_{kind}_field")).name(&tracepoint.handler).name(names.field);
            names.separator.inspect(|separator| _ = out.text(separator));
            out.end_call();
            for (value, name) in names.entries {
                let out = self.out.call(&format!("define_{kind}_value")).name(&tracepoint.handler).name(names.field);
                out.int(*value).text(name).end_call();
            }
        }
    }

    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        let source = &self.sources[view.event];
        let is_handled = match &source.tracepoint {
            Some(tracepoint) => tracepoint.parameters.or(self.unhandled_parameters).is_some(),
            None => self.feed.offer.has("process_event"),
        };
        if !is_handled {
            return;
        }
        let stack = stack_of(view, stacks);
        self.describe_code(view);
        match &source.tracepoint {
            Some(tracepoint @ Tracepoint { parameters: Some(count), .. }) => {
                self.handled(tracepoint, *count, view, stack)
            }
            Some(tracepoint) => self.unhandled(tracepoint, view, stack),
            None => {
                self.out.call("process_event");
                self.sample_dict(view, stack);
            }
        }
        self.out.end_call();
    }

    fn record(&mut self, view: &RecordView<'_>) {
        let (offer, id) = (&self.feed.offer, view.id);
        match Record::parse(&view.record) {
            Ok(Record::Switch(switch)) if offer.has("context_switch") => {
                let ((pid, tid), out) = (switch.other.unwrap_or((-1, -1)), self.out.call("context_switch"));
                out.int(id.time).int(id.cpu).int(id.pid).int(id.tid).int(pid).int(tid);
                // The host, and then no guest and no virtual processor.
                out.int(-1).bool(switch.out).bool(switch.preempted).int(0).int(-1).end_call();
            }
            Ok(Record::Throttle { throttled, time, id: counter, stream_id }) => {
                let name = if throttled { "throttle" } else { "unthrottle" };
                if offer.has(name) {
                    let out = self.out.call(name).int(time).int(counter).int(stream_id);
                    out.int(id.cpu).int(id.pid).int(id.tid).end_call();
                }
            }
            _ => {}
        }
    }

    fn message(&mut self) -> &[u8] {
        self.out.finish()
    }
}
