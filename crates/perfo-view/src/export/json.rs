//! perf's JSON: the header, then each sample with its callchain and tracepoint fields.

use std::io::Write;
use std::time::SystemTime;

use perfo_data::{Header, SampleType};
use perfo_stacks::{Choice, Descriptions, Detail, Lookups, Part, Sink, Step};
use perfo_tracepoint::Format;
use serde_json::{Value, json};

use super::{Error, Export, tracepoint_formats};
use crate::text::Append;

/// A document that is being written.
pub struct Json<W> {
    out: W,
    formats: Vec<Option<Format>>,
    count: u64,
}

impl<W: Write> Json<W> {
    /// Starts that of a recording that was made at `captured`.
    pub fn new(header: &Header, captured: SystemTime, mut out: W) -> Result<Self, Error> {
        let formats = tracepoint_formats(header)?;
        write!(out, "{{\n\t\"linux-perf-json-version\": 1,\n\t\"headers\": {{{}\n\t}},", headers(header, captured))?;
        write!(out, "\n\t\"samples\": [")?;
        Ok(Self { out, formats, count: 0 })
    }
}

impl<W: Write + Send> Sink for Json<W> {
    type Part = Text;
    type Error = Error;

    fn part(&self) -> Text {
        Text { formats: self.formats.clone(), ..Text::default() }
    }

    fn lookups(&self) -> Lookups {
        Lookups { stacks: Detail::SYMBOL, ..Lookups::default() }
    }

    fn commit(&mut self, text: &mut Text) -> Result<(), Error> {
        // Every sample starts with a comma, which the first does without.
        self.out.write_all(text.bytes.get(usize::from(self.count == 0)..).unwrap_or_default())?;
        self.count += std::mem::take(&mut text.count);
        text.bytes.clear();
        Ok(())
    }
}

impl<W: Write + Send> Export for Json<W> {
    fn finish(mut self) -> Result<u64, Error> {
        write!(self.out, "\n\t]\n}}\n")?;
        Ok(self.count)
    }
}

fn headers(header: &Header, captured: SystemTime) -> String {
    let (features, data) = (&header.features, header.data.clone().unwrap_or_default());
    let captured = jiff::Timestamp::try_from(captured).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%SZ");
    let text = |text: &Option<String>| Value::from(text.as_deref().unwrap_or_default());
    let cpus = features.cpu_counts.as_ref();
    let fields = [
        ("header-version", json!(1)),
        ("captured-on", json!(captured.to_string())),
        ("data-offset", json!(data.start)),
        ("data-size", json!(data.end.saturating_sub(data.start))),
        ("feat-offset", json!(data.end)),
        ("hostname", text(&features.hostname)),
        ("os-release", text(&features.os_release)),
        ("arch", text(&features.arch)),
        ("cpu-desc", text(&features.cpu_description)),
        ("cpuid", text(&features.cpuid)),
        ("nrcpus-online", json!(cpus.map_or(0, |cpus| cpus.online))),
        ("nrcpus-avail", json!(cpus.map_or(0, |cpus| cpus.available))),
        ("perf-version", text(&features.version)),
        ("cmdline", json!(features.command_line)),
    ];
    fields.map(|(name, value)| format!("\n\t\t\"{name}\": {value}")).join(",")
}

/// What one thread has written of its slice.
#[derive(Default)]
pub struct Text {
    formats: Vec<Option<Format>>,
    bytes: Vec<u8>,
    count: u64,
    /// What follows the address of each place.
    names: Descriptions<String>,
    field: Vec<u8>,
}

impl Part for Text {
    fn step(&mut self, step: Step<'_>) {
        let Step::Sample(view, Choice::Kept, stacks) = step else { return };
        let out = &mut self.bytes;
        let id = view.sample.id;
        self.count += 1;
        out.text(",\n\t\t{\n\t\t\t\"timestamp\": ").decimal(id.time);
        out.text(",\n\t\t\t\"pid\": ").decimal(id.pid).text(",\n\t\t\t\"tid\": ").decimal(id.tid);
        if view.attr.sample_type.contains(SampleType::CPU) {
            out.text(",\n\t\t\t\"cpu\": ").decimal(id.cpu);
        }
        string(out.text(",\n\t\t\t\"comm\": "), &view.timeline.name(view.task.thread.name));

        out.text(",\n\t\t\t\"callchain\": [");
        for (depth, frame) in stacks.of(view).iter().enumerate() {
            let names = self.names.of(frame, view.timeline, |code| {
                let dso = json!(code.module.short_name);
                let members = |name| format!(",\n\t\t\t\t\t\"symbol\": {},\n\t\t\t\t\t\"dso\": {dso}", json!(name));
                code.name().map_or_else(String::new, members)
            });
            out.text(if depth == 0 { "" } else { "," }).text("\n\t\t\t\t{\n\t\t\t\t\t\"ip\": \"0x").hex(frame.address);
            out.text("\"").text(names).text("\n\t\t\t\t}");
        }
        out.text("\n\t\t\t]");

        for field in self.formats[view.event].as_ref().map(Format::fields).unwrap_or_default() {
            self.field.clear();
            field.print(view.sample.raw, &mut self.field);
            string(out.text(",\n\t\t\t"), field.name());
            string(out.text(": "), &String::from_utf8_lossy(&self.field));
        }
        out.text("\n\t\t}");
    }
}

fn string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to memory cannot fail.
    drop(serde_json::to_writer(out, text));
}
