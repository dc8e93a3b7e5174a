//! A sample as one line of JSON. Addresses are strings, because many readers keep only 53 bits of a number.

use perfo_data::{DataSource, RecordKind, Registers};
use perfo_timeline::{Frame, SampleView};
use perfo_tracepoint::{FieldValue, Format, bpf_output};

use super::fields::Fields as F;
use super::frames::{Look, Shown};
use super::line::{Start, misc_letters};
use super::{EventStyle, Worker};
use crate::text::Append;

/// Appends members and elements. Each ends with a comma, of which `close` takes back the last.
trait Json {
    fn key(&mut self, key: &str) -> &mut Self;
    fn number(&mut self, key: &str, value: impl Into<i128>) -> &mut Self;
    fn string(&mut self, key: &str, value: impl AsRef<[u8]>) -> &mut Self;
    fn pointer(&mut self, key: &str, value: u64) -> &mut Self;
    fn close(&mut self, bracket: &str) -> &mut Self;
}

impl Json for Vec<u8> {
    #[inline]
    fn key(&mut self, key: &str) -> &mut Self {
        self.text("\"").text(key).text("\":")
    }

    #[inline]
    fn number(&mut self, key: &str, value: impl Into<i128>) -> &mut Self {
        self.key(key).decimal(value.into()).text(",")
    }

    fn string(&mut self, key: &str, value: impl AsRef<[u8]>) -> &mut Self {
        // Neither a string nor a `Vec` can make this fail.
        _ = serde_json::to_writer(self.key(key), &String::from_utf8_lossy(value.as_ref()));
        self.text(",")
    }

    #[inline]
    fn pointer(&mut self, key: &str, value: u64) -> &mut Self {
        self.key(key).text("\"0x").hex(value).text("\",")
    }

    #[inline]
    fn close(&mut self, bracket: &str) -> &mut Self {
        self.pop_if(|last| *last == b',');
        self.text(bracket)
    }
}

/// The members that describe a function. What is not known is left out.
pub(super) fn function(function: &Shown<'_>, fields: F, out: &mut Vec<u8>) {
    if let Some(name) = function.name.filter(|_| fields.contains(F::SYM)) {
        out.string("sym", name);
        if fields.contains(F::SYMOFF) {
            out.number("symoff", function.offset);
        }
    }
    if fields.intersects(F::DSO | F::DSOFF) {
        out.string("dso", function.path);
    }
    if let Some(offset) = function.file_offset.filter(|_| fields.contains(F::DSOFF)) {
        out.number("dsoff", offset);
    }
    if let Some(line) = &function.line {
        out.string("srcline", line);
    }
    if function.is_inlined {
        out.key("inlined").text("true,");
    }
}

impl Worker<'_> {
    pub(super) fn record_as_json(&self, start: &Start<'_>, text: &[u8], out: &mut Vec<u8>) {
        self.start_object(start, out);
        out.string("record", start.raw.0.name().unwrap_or_default()).string("text", text).close("}\n");
    }

    fn start_object(&self, &Start { fields, id, raw, name, time }: &Start<'_>, out: &mut Vec<u8>) {
        out.push(b'{');
        if fields.contains(F::COMM) {
            out.string("comm", name);
        }
        for (field, key, value) in [(F::PID, "pid", id.pid), (F::TID, "tid", id.tid), (F::CPU, "cpu", id.cpu)] {
            if fields.contains(field) {
                out.number(key, value);
            }
        }
        if fields.contains(F::MISC) {
            out.string("misc", misc_letters(raw));
        }
        if fields.contains(F::TOD) {
            self.time_of_day(id.time, out.key("tod").text("\""));
            out.text("\",");
        }
        if fields.contains(F::TIME) {
            out.number("time", time);
        }
    }

    pub(super) fn sample_as_json(
        &mut self,
        view: &SampleView<'_>,
        stack: &[Frame],
        style: &EventStyle,
        out: &mut Vec<u8>,
    ) {
        let (sample, timeline, fields) = (view.sample, view.timeline, style.fields);
        let name = &timeline.name(view.task.thread.name);
        let start = self.start(fields, sample.id, (RecordKind::SAMPLE, sample.misc), name);
        self.start_object(&start, out);
        if fields.contains(F::EVENT) {
            out.string("event", &style.name);
        }
        let numbers = [
            (F::PERIOD, "period", sample.period),
            (F::WEIGHT, "weight", sample.weight),
            (F::INS_LAT, "ins_lat", sample.weight2.into()),
            (F::RETIRE_LAT, "retire_lat", sample.weight3.into()),
            (F::DATA_PAGE_SIZE, "data_page_size", sample.data_page_size),
            (F::CODE_PAGE_SIZE, "code_page_size", sample.code_page_size),
        ];
        for (_, key, value) in numbers.into_iter().filter(|(field, ..)| fields.contains(*field)) {
            out.number(key, value);
        }
        if let Some((format, printer)) = style.tracepoint.as_ref().filter(|_| fields.contains(F::TRACE)) {
            trace_fields(format, sample.raw, out.string("trace", self.trace_texts.of(printer, view)));
        }
        if fields.contains(F::IP) {
            out.pointer("ip", sample.ip).text(self.frames.single(&view.leaf(), Look::single(fields), timeline));
        }
        if style.shows_stack {
            out.key("stack").text("[");
            let start = |out: &mut Vec<u8>, address| _ = out.text("{").pointer("ip", address);
            self.frames.stack(stack, Look::in_stack(fields), timeline, out, start, |out| _ = out.close("},"));
            out.close("],");
        }
        self.details(view, fields, out);
        out.close("}\n");
    }

    fn details(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let sample = view.sample;
        if fields.contains(F::ADDR) {
            self.located("addr", view.locate_anywhere(sample.addr), fields - F::SRCLINE, view, out);
        }
        if fields.contains(F::PHYS_ADDR) {
            out.pointer("phys_addr", sample.phys_addr);
        }
        if fields.contains(F::DATA_SRC) {
            let source = DataSource(sample.data_src);
            out.key("data_src").text("{").pointer("raw", source.0).string("op", source.operation());
            out.string("level", source.level().trim()).string("snoop", source.snoop()).string("tlb", source.tlb());
            out.string("locked", source.locked()).string("blocked", source.blocked().trim()).close("},");
        }
        if let Some(path) = view.timeline.cgroup(sample.cgroup).filter(|_| fields.contains(F::CGROUP)) {
            out.string("cgroup", path);
        }
        if fields.contains(F::IREGS) {
            self.register_object("iregs", &sample.interrupt_registers, out);
        }
        if fields.contains(F::UREGS) {
            self.register_object("uregs", &sample.user_registers, out);
        }
        if fields.intersects(F::BRSTACK | F::BRSTACKSYM | F::BRSTACKOFF) {
            self.branch_list(view, fields, out);
        }
        if fields.contains(F::BPF_OUTPUT) && bpf_output::is_event(view.attr) {
            out.key("bpf-output").text("[");
            sample.raw.iter().for_each(|&byte| _ = out.decimal(byte).text(","));
            out.close("],");
        }
        if fields.intersects(F::INSN | F::INSNLEN | F::DISASM) {
            let mut text = Vec::new();
            self.instructions(view, fields, &mut text);
            out.string("insn", text.trim_ascii());
        }
        if fields.contains(F::SRCCODE)
            && let Some((_, Some(text))) = self.sources.at(&view.leaf(), view.timeline)
        {
            out.string("srccode", text);
        }
    }

    fn located(&mut self, key: &str, frame: Frame, fields: F, view: &SampleView<'_>, out: &mut Vec<u8>) {
        out.key(key).text("{").pointer("address", frame.address);
        out.text(self.frames.single(&frame, Look::single(fields), view.timeline)).close("},");
    }

    fn register_object(&self, key: &str, registers: &Registers<'_>, out: &mut Vec<u8>) {
        out.key(key).text("{");
        registers.iter().for_each(|(number, value)| _ = out.pointer(self.register_name(number), value));
        out.close("},");
    }

    fn branch_list(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let mut ends = fields & F::DSO;
        ends.set(F::SYM | F::SYMOFF, fields.contains(F::BRSTACKSYM));
        ends.set(F::DSOFF, fields.intersects(F::BRSTACKOFF | F::DSOFF));
        out.key("brstack").text("[");
        for branch in view.sample.branches.iter() {
            self.located("from", view.locate_anywhere(branch.from), ends, view, out.text("{"));
            self.located("to", view.locate_anywhere(branch.to), ends, view, out);
            let flags = [
                ("predicted", branch.predicted),
                ("mispredicted", branch.mispredicted),
                ("not_taken", branch.not_taken),
                ("in_transaction", branch.in_transaction),
                ("abort", branch.abort),
            ];
            flags.into_iter().filter(|(_, set)| *set).for_each(|(key, _)| _ = out.key(key).text("true,"));
            if branch.kind != 0 {
                out.string("type", branch.kind_name());
            }
            out.number("cycles", branch.cycles).close("},");
        }
        out.close("],");
    }
}

fn trace_fields(format: &Format, raw: &[u8], out: &mut Vec<u8>) {
    out.key("fields").text("{");
    let is_identifier = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    for field in format.fields().iter().filter(|field| is_identifier(field.name())) {
        let key = field.name();
        match field.value(raw) {
            None => continue,
            Some(FieldValue::Unsigned(value)) if field.is_pointer() => out.pointer(key, value),
            Some(FieldValue::Unsigned(value)) => out.number(key, value),
            Some(FieldValue::Signed(value)) => out.number(key, value),
            Some(FieldValue::Text(text)) => out.string(key, text),
            Some(_) => {
                out.key(key).text("[");
                field.elements(raw).for_each(|element| _ = out.decimal(element).text(","));
                out.close("],")
            }
        };
    }
    out.close("},");
}
