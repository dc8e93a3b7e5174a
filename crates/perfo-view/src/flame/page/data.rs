//! The profile as `data.js` reads it: tables of names in JSON, then columns of LEB128 numbers.

use perfo_analysis::profile::{Measure, Profile, Sample};
use perfo_stacks::short_name;
use prost::encoding::encode_varint;
use serde_json::{Value, json};

use super::Page;
use crate::flame::{KINDS, style_of};
use crate::text::printable;

pub(super) fn encode(page: &Page<'_>) -> Vec<u8> {
    let (tables, columns) = rayon::join(|| tables(page).to_string(), || columns(page.profile));
    let mut out = Vec::new();
    encode_varint(tables.len() as u64, &mut out);
    out.extend_from_slice(tables.as_bytes());
    out.extend_from_slice(&columns);
    out
}

fn columns(profile: &Profile) -> Vec<u8> {
    let stacks = &profile.stacks;
    let mut out = Vec::new();
    let frames = || stacks.frames.iter();
    column(&mut out, frames().len(), frames().map(|frame| frame.function));
    column(&mut out, frames().len(), frames().map(|frame| frame.file.map_or(0, |file| file + 1)));
    column(&mut out, frames().len(), frames().map(|frame| frame.line));
    column(
        &mut out,
        stacks.count(),
        [0].into_iter().chain(stacks.steps().map(|(stack, parent, _)| stack.0 - parent.0)),
    );
    column(&mut out, stacks.count(), [0].into_iter().chain(stacks.steps().map(|(.., frame)| frame)));
    for samples in [&profile.samples].into_iter().chain(&profile.baseline) {
        sample_columns(&mut out, samples);
    }
    out
}

fn tables(page: &Page<'_>) -> Value {
    let profile = page.profile;
    let measures = profile.measures.iter().map(|Measure { name, is_time, events }| {
        let waits = profile.samples.iter().any(|sample| sample.is_waiting && events.contains(&sample.event));
        json!({ "name": printable(name), "isTime": is_time, "events": events, "waits": waits })
    });
    let threads = profile
        .threads
        .iter()
        .map(|thread| json!({ "pid": thread.pid, "tid": thread.tid, "name": printable(&*thread.name) }));
    let functions = profile.stacks.functions.iter().map(|function| {
        let (name, module) = (printable(&*function.name), printable(&*function.module));
        let short = Some(short_name(&name)).filter(|short| *short != name);
        json!({ "name": name, "short": short, "module": module, "kind": style_of(function.kind).0 })
    });
    json!({
        "title": printable(page.title),
        "warnings": page.warnings,
        "hues": KINDS.into_iter().map(|(_, name, hue, saturation)| (name, json!([hue, saturation]))).collect::<Value>(),
        "measures": measures.collect::<Value>(),
        "threads": threads.collect::<Value>(),
        "functions": functions.collect::<Value>(),
        "files": page.sources.excerpts(&profile.stacks),
    })
}

fn sample_columns(out: &mut Vec<u8>, samples: &[Sample]) {
    let microseconds = samples.iter().map(|sample| sample.moment.time / 1000);
    let earlier = microseconds.clone().take(1).chain(microseconds.clone());
    column(out, samples.len(), microseconds.zip(earlier).map(|(time, earlier)| time - earlier));
    column(out, samples.len(), samples.iter().map(|sample| sample.period));
    column(out, samples.len(), samples.iter().map(|sample| sample.stack.0));
    column(out, samples.len(), samples.iter().map(|sample| sample.thread));
    column(out, samples.len(), samples.iter().map(|sample| sample.event));
    column(out, samples.len(), samples.iter().map(|sample| sample.is_waiting));
}

fn column(out: &mut Vec<u8>, length: usize, values: impl Iterator<Item = impl Into<u64>>) {
    encode_varint(length as u64, out);
    values.for_each(|value| encode_varint(value.into(), out));
}
