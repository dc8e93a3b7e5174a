//! The calls that a Perl script gets.
//!
//! A batch is a string of two strings for each call: a template for `unpack`, and the function's name and arguments.
//! Every string comes after its 32-bit length.

use perfo_timeline::{Item, ModuleId, SampleView};
use perfo_tracepoint::FieldValue;

use super::{Encoder, Feed, Source, Stacks, Tracepoint, script_value};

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

    fn move_to(&mut self, batch: &mut Vec<u8>) {
        for part in [&mut self.template, &mut self.values] {
            push_string(batch, part);
            part.clear();
        }
    }
}

fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_ne_bytes());
    out.extend(bytes);
}

pub(super) struct Perl<'f> {
    sources: &'f [Source],
    stacks: Stacks<'f>,
    call: Packed,
    batch: Vec<u8>,
}

impl<'f> Perl<'f> {
    pub(super) fn new(feed: &'f Feed, sources: &'f [Source]) -> Self {
        Self { sources, stacks: Stacks::new(feed), call: Packed::default(), batch: Vec::new() }
    }

    fn tracepoint(&mut self, tracepoint: &Tracepoint, view: &mut SampleView<'_, '_>) {
        let (raw, id, is_handled) = (view.sample.raw, view.sample.id, tracepoint.parameters.is_some());
        if !is_handled && !self.stacks.feed.offer.has("trace_unhandled") {
            return;
        }
        let stack = self.stack(view);
        let function = if is_handled { &tracepoint.handler } else { "trace_unhandled" };
        let call = self.call.string(function).string(&tracepoint.handler).unsigned(tracepoint.context(raw));
        call.signed(id.cpu.into()).unsigned(id.time / 1_000_000_000).unsigned(id.time % 1_000_000_000);
        call.signed(tracepoint.pid(view)).string(&*view.timeline.name(view.task.thread.name)).string(stack);
        for field in tracepoint.format.fields().iter().filter(|_| is_handled) {
            match script_value(field, raw) {
                FieldValue::Signed(value) => call.signed(value),
                FieldValue::Unsigned(value) => call.unsigned(value),
                FieldValue::Text(bytes) | FieldValue::Bytes(bytes) => call.string(bytes),
            };
        }
        call.move_to(&mut self.batch);
    }

    /// The address, binary, name, start, end and binding of each frame, with empty strings for what is not known.
    fn stack(&mut self, view: &mut SampleView<'_, '_>) -> Vec<u8> {
        self.stacks.load(view);
        let mut out = Packed::default();
        for frame in self.stacks.frames.clone() {
            let is_mapped = frame.place.module != ModuleId::UNKNOWN;
            let binary = if is_mapped { &view.timeline.module(frame.place.module).long_name } else { "" };
            let functions = self.stacks.functions(frame.place, view.timeline);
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
        self.batch.clear();
        push_string(&mut self.batch, &[]);
    }

    fn define_names(&mut self, tracepoint: &Tracepoint) {
        for names in tracepoint.printer.value_names() {
            let kind = if names.separator.is_some() { "flag" } else { "symbolic" };
            let call = self.call.string(format!("define_{kind}_field")).string(&tracepoint.handler);
            call.string(names.field).string(names.separator.unwrap_or_default()).move_to(&mut self.batch);
            for (value, name) in names.entries {
                let call = self.call.string(format!("define_{kind}_value")).string(&tracepoint.handler);
                call.string(names.field).unsigned(*value).string(name).move_to(&mut self.batch);
            }
        }
    }

    fn item(&mut self, item: Item<'_, '_, '_>) {
        let Item::Sample(view) = item else { return };
        let source = &self.sources[view.event];
        if let Some(tracepoint) = &source.tracepoint {
            self.tracepoint(tracepoint, view);
        }
        if self.stacks.feed.offer.has("process_event") {
            // The start of perf's own struct of a sample, which is what scripts unpack.
            let sample = view.sample;
            let ids = [sample.id.pid, sample.id.tid].map(i32::to_ne_bytes).concat();
            let words = [sample.id.time, sample.addr, sample.id.id, sample.id.stream_id, sample.period];
            let start = [&sample.ip.to_ne_bytes()[..], &ids, words.map(u64::to_ne_bytes).as_flattened()].concat();
            let call = self.call.string("process_event").string(view.record.as_bytes()).string(&source.attr_bytes);
            call.string(start).string(sample.raw).move_to(&mut self.batch);
        }
    }

    fn message(&mut self) -> &[u8] {
        let length = (self.batch.len() - size_of::<u32>()) as u32;
        self.batch[..size_of::<u32>()].copy_from_slice(&length.to_ne_bytes());
        &self.batch
    }
}
