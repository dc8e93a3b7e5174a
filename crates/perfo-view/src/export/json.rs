//! perf's JSON: the header, then each sample with its callchain and tracepoint fields.

use std::io::Write;
use std::time::SystemTime;

use foldhash::HashMap;
use perfo_analysis::profile::stack_of;
use perfo_data::{Header, SampleType};
use perfo_timeline::{Frame, Item, Place, SampleView, Session, Slice};
use perfo_tracepoint::Format;
use serde_json::{Value, json};

use super::{Error, Selection, tracepoint_formats};
use crate::text::Append;

/// Writes the chosen samples of a recording that was made at `captured`, and returns how many they are.
pub fn write_json(
    session: &mut Session,
    selection: &Selection,
    captured: SystemTime,
    out: &mut (impl Write + Send),
) -> Result<u64, Error> {
    let formats = tracepoint_formats(session.header())?;
    write!(
        out,
        "{{\n\t\"linux-perf-json-version\": 1,\n\t\"headers\": {{{}\n\t}},",
        headers(session.header(), captured)
    )?;
    write!(out, "\n\t\"samples\": [")?;

    let mut count = 0;
    let prepare = |text: &mut Text, slice: &mut Slice<'_>| {
        slice.for_each(|item| match item {
            Item::Sample(view) if selection.admits(view) => text.sample(view, formats[view.event].as_ref()),
            _ => {}
        });
    };
    session.stream(Text::default, prepare, |text, _| {
        // Every sample starts with a comma, which the first does without.
        out.write_all(text.bytes.get(usize::from(count == 0)..).unwrap_or_default())?;
        count += std::mem::take(&mut text.count);
        text.bytes.clear();
        Ok::<_, Error>(())
    })?;
    write!(out, "\n\t]\n}}\n")?;
    Ok(count)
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
struct Text {
    bytes: Vec<u8>,
    count: u64,
    frames: Vec<Frame>,
    /// What follows the address of each place.
    names: HashMap<Place, String>,
    field: Vec<u8>,
}

impl Text {
    fn sample(&mut self, view: &mut SampleView<'_, '_>, format: Option<&Format>) {
        let (out, id, timeline) = (&mut self.bytes, view.sample.id, view.timeline);
        self.count += 1;
        out.text(",\n\t\t{\n\t\t\t\"timestamp\": ").decimal(id.time);
        out.text(",\n\t\t\t\"pid\": ").decimal(id.pid).text(",\n\t\t\t\"tid\": ").decimal(id.tid);
        if view.attr.sample_type.contains(SampleType::CPU) {
            out.text(",\n\t\t\t\"cpu\": ").decimal(id.cpu);
        }
        string(out.text(",\n\t\t\t\"comm\": "), &timeline.name(view.task.thread.name));

        stack_of(view, &mut self.frames);
        let mut opening = ",\n\t\t\t\"callchain\": [";
        for &Frame { address, place, .. } in &self.frames {
            let names = self.names.entry(place).or_insert_with(|| {
                let module = timeline.module(place.module);
                module.symbol(place).map_or_else(String::new, |symbol| {
                    let (symbol, dso) = (json!(symbol.name()), json!(module.short_name));
                    format!(",\n\t\t\t\t\t\"symbol\": {symbol},\n\t\t\t\t\t\"dso\": {dso}")
                })
            });
            out.text(std::mem::replace(&mut opening, ",")).text("\n\t\t\t\t{\n\t\t\t\t\t\"ip\": \"0x").hex(address);
            out.text("\"").text(names).text("\n\t\t\t\t}");
        }
        out.text("\n\t\t\t]");

        for field in format.map(Format::fields).unwrap_or_default() {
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
