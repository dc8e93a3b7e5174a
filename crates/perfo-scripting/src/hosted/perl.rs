//! The calls that a Perl script gets.
//!
//! Perl is slow to take a record apart, so a batch is laid out for few `unpack`s, as five columns. Calls that have
//! much in common are of one *kind*, which is described once. Every string comes after its 32-bit length.

use perfo_analysis::Numbered;
use perfo_stacks::StackBuilder;
use perfo_timeline::{ModuleId, SampleView};
use perfo_tracepoint::FieldValue;

use super::stacks::{Entries, stack_of};
use super::{Encoder, Feed, Source, Tracepoint, script_value};

/// Values, and the template that unpacks them.
#[derive(Default)]
struct Packed {
    template: Vec<u8>,
    values: Vec<u8>,
}

impl Packed {
    fn signed(&mut self, value: i64) -> &mut Self {
        self.template.push(b'q');
        self.values.extend(value.to_ne_bytes());
        self
    }

    fn unsigned(&mut self, value: u64) -> &mut Self {
        self.template.push(b'Q');
        self.values.extend(value.to_ne_bytes());
        self
    }

    fn string(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.template.extend(b"L/a");
        push_string(&mut self.values, value.as_ref());
        self
    }
}

fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_ne_bytes());
    out.extend(bytes);
}

/// What the handlers of tracepoints get before their fields.
#[derive(Default)]
struct Common<'a> {
    event: &'a str,
    thread: &'a str,
    has_stack: bool,
}

#[derive(Default)]
struct Columns {
    /// Five strings each: the function, the template of its values, and then [`Common`].
    kinds: Numbered<Vec<u8>>,
    /// The kind of each call.
    order: Vec<u8>,
    /// For each call about a tracepoint: its context, processor, seconds, nanoseconds and pid.
    numbers: Vec<u8>,
    /// Those of their stacks that are not empty.
    stacks: Vec<u8>,
    /// The rest of the arguments of each call.
    values: Vec<u8>,
    kind: Vec<u8>,
}

impl Columns {
    /// Adds a call, and leaves `arguments` empty.
    fn call(&mut self, function: &str, common: &Common<'_>, arguments: &mut Packed) {
        let has_stack = if common.has_stack { "1" } else { "" };
        self.kind.clear();
        push_string(&mut self.kind, function.as_bytes());
        push_string(&mut self.kind, &arguments.template);
        [common.event, common.thread, has_stack].iter().for_each(|text| push_string(&mut self.kind, text.as_bytes()));
        let kind = self.kinds.get_index_of(&self.kind).unwrap_or_else(|| self.kinds.insert_full(self.kind.clone()).0);
        self.order.extend((kind as u32).to_ne_bytes());
        push_string(&mut self.values, &arguments.values);
        arguments.template.clear();
        arguments.values.clear();
    }
}

pub(super) struct Perl<'f> {
    sources: &'f [Source],
    feed: &'f Feed,
    entries: Entries,
    arguments: Packed,
    columns: Columns,
    batch: Vec<u8>,
}

impl<'f> Perl<'f> {
    pub(super) fn new(feed: &'f Feed, sources: &'f [Source]) -> Self {
        Self {
            sources,
            feed,
            entries: Entries::new(feed),
            arguments: Packed::default(),
            columns: Columns::default(),
            batch: Vec::new(),
        }
    }

    fn tracepoint(&mut self, tracepoint: &Tracepoint, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        let (raw, id, is_handled) = (view.sample.raw, view.sample.id, tracepoint.parameters.is_some());
        if !is_handled && !self.feed.offer.has("trace_unhandled") {
            return;
        }
        let stack = self.stack(view, stacks);
        let function = if is_handled { &tracepoint.handler } else { "trace_unhandled" };
        let (seconds, nanoseconds) = (id.time / 1_000_000_000, id.time % 1_000_000_000);
        let [context, seconds, nanoseconds] = [tracepoint.context(raw), seconds, nanoseconds].map(u64::cast_signed);
        let numbers = [context, id.cpu.into(), seconds, nanoseconds, tracepoint.pid(view)];
        self.columns.numbers.extend(numbers.map(i64::to_ne_bytes).as_flattened());
        if !stack.is_empty() {
            push_string(&mut self.columns.stacks, &stack);
        }
        let arguments = &mut self.arguments;
        for field in tracepoint.format.fields().iter().filter(|_| is_handled) {
            match script_value(field, raw) {
                FieldValue::Signed(value) => arguments.signed(value),
                FieldValue::Unsigned(value) => arguments.unsigned(value),
                FieldValue::Text(bytes) | FieldValue::Bytes(bytes) => arguments.string(bytes),
            };
        }
        let thread = view.timeline.name(view.task.thread.name);
        let common = Common { event: &tracepoint.handler, thread: &thread, has_stack: !stack.is_empty() };
        self.columns.call(function, &common, arguments);
    }

    /// The address, binary, name, start, end and binding of each frame, with empty strings for what is not known.
    fn stack(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) -> Vec<u8> {
        let mut out = Packed::default();
        for frame in stack_of(view, stacks) {
            let is_mapped = frame.place.module != ModuleId::UNKNOWN;
            let binary = if is_mapped { &view.timeline.module(frame.place.module).long_name } else { "" };
            let functions = self.entries.of(frame, view.timeline);
            let named = functions.iter().map(|it| (&*it.name, [it.start, it.end, it.binding.into()]));
            for (name, numbers) in named.chain(functions.is_empty().then_some(("", [0; 3]))) {
                numbers.into_iter().fold(out.unsigned(frame.address).string(binary).string(name), Packed::unsigned);
            }
        }
        out.values
    }
}

impl Encoder for Perl<'_> {
    fn clear(&mut self) {
        let Columns { kinds, order, numbers, stacks, values, .. } = &mut self.columns;
        kinds.clear();
        [order, numbers, stacks, values].into_iter().for_each(Vec::clear);
    }

    fn define_names(&mut self, tracepoint: &Tracepoint) {
        for names in tracepoint.printer.value_names() {
            let kind = if names.separator.is_some() { "flag" } else { "symbolic" };
            let field = self.arguments.string(&tracepoint.handler).string(names.field);
            let field = field.string(names.separator.unwrap_or_default());
            self.columns.call(&format!("define_{kind}_field"), &Common::default(), field);
            for (value, name) in names.entries {
                let entry =
                    self.arguments.string(&tracepoint.handler).string(names.field).unsigned(*value).string(name);
                self.columns.call(&format!("define_{kind}_value"), &Common::default(), entry);
            }
        }
    }

    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        let source = &self.sources[view.event];
        if let Some(tracepoint) = &source.tracepoint {
            self.tracepoint(tracepoint, view, stacks);
        }
        if self.feed.offer.has("process_event") {
            // The start of perf's own struct of a sample, which is what scripts unpack.
            let sample = view.sample;
            let ids = [sample.id.pid, sample.id.tid].map(i32::to_ne_bytes).concat();
            let words = [sample.id.time, sample.addr, sample.id.id, sample.id.stream_id, sample.period];
            let start = [&sample.ip.to_ne_bytes()[..], &ids, words.map(u64::to_ne_bytes).as_flattened()].concat();
            let arguments = self
                .arguments
                .string(view.record.map_or(&[][..], |record| record.as_bytes()))
                .string(&source.attr_bytes);
            self.columns.call("process_event", &Common::default(), arguments.string(start).string(sample.raw));
        }
    }

    fn message(&mut self) -> &[u8] {
        let Columns { kinds, order, numbers, stacks, values, .. } = &self.columns;
        let mut described = Vec::new();
        kinds.iter().for_each(|kind| push_string(&mut described, kind));
        self.batch.clear();
        [&described, order, numbers, stacks, values].iter().for_each(|column| push_string(&mut self.batch, column));
        &self.batch
    }
}
