//! The output of `list`.

use std::io::{self, Write};

use perfo_events::{Category, Listed, Metric};

use crate::text::printable;

const WIDTH: usize = 78;

/// How much to say about each event and metric.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Its one-line summary.
    pub summary: bool,
    /// Its long description, where it has one.
    pub description: bool,
    /// Its encoding or formula.
    pub definition: bool,
}

fn kind(event: &Listed) -> &'static str {
    match event.category {
        Category::Tracepoint => "Tracepoint event",
        _ => "Kernel PMU event",
    }
}

/// Writes a line for something that needs no description: its name, and what it is.
pub fn write_plain(out: &mut impl Write, name: &str, kind: &str) -> io::Result<()> {
    writeln!(out, "  {:50} [{kind}]", printable(name))
}

/// Writes `text` in brackets under a name, broken between words.
fn write_note(out: &mut impl Write, text: &str) -> io::Result<()> {
    let mut line = "       [".to_owned();
    for (index, word) in text.split_whitespace().enumerate() {
        if index > 0 && line.len() + word.len() + 1 > WIDTH {
            writeln!(out, "{}", std::mem::replace(&mut line, " ".repeat(8)))?;
        } else if index > 0 {
            line.push(' ');
        }
        line += &printable(word);
    }
    writeln!(out, "{line}]")
}

fn about<'a>(detail: Detail, summary: &'a str, description: &'a str) -> Option<&'a str> {
    let text = if detail.description && !description.is_empty() { description } else { summary };
    Some(text.trim_end_matches('.')).filter(|text| (detail.summary || detail.description) && !text.is_empty())
}

/// Writes `events`, which are sorted by topic.
pub fn write_events(out: &mut impl Write, events: &[Listed], detail: Detail) -> io::Result<()> {
    for topic in events.chunk_by(|a, b| a.topic == b.topic) {
        if let Some(first) = topic.first().filter(|first| !first.topic.is_empty()) {
            writeln!(out, "\n{}:", printable(&first.topic))?;
        }
        for event in topic {
            if event.topic.is_empty() {
                write_plain(out, &event.name, kind(event))?;
            } else {
                writeln!(out, "  {}", printable(&event.name))?;
            }
            if let Some(text) = about(detail, &event.summary, &event.description) {
                write_note(out, &format!("{text}. Unit: {}", event.pmu))?;
            }
            if detail.definition {
                writeln!(out, "        {}", printable(&event.encoding))?;
            }
        }
    }
    Ok(())
}

/// Writes one metric.
pub fn write_metric(out: &mut impl Write, metric: &Metric, detail: Detail) -> io::Result<()> {
    writeln!(out, "  {}", printable(&metric.name))?;
    let formulas =
        [Some(&metric.expression), metric.threshold.as_ref()].into_iter().flatten().filter(|_| detail.definition);
    let mut notes = about(detail, &metric.summary, &metric.description).into_iter().chain(formulas.map(String::as_str));
    notes.try_for_each(|note| write_note(out, note))
}

/// Writes one JSON array, with the keys of the kernel's tables.
pub fn write_json(out: &mut impl Write, events: &[Listed], metrics: &[&Metric]) -> io::Result<()> {
    let scale_unit =
        |scale: f64, unit: &str| if unit.is_empty() && scale == 1.0 { String::new() } else { format!("{scale}{unit}") };
    let events = events.iter().map(|event| {
        object(&[
            ("Unit", &event.pmu),
            ("Topic", &event.topic),
            ("EventName", &event.name),
            ("ScaleUnit", &scale_unit(event.measure.scale, &event.measure.unit)),
            ("EventType", kind(event)),
            ("Deprecated", if event.deprecated { "1" } else { "" }),
            ("BriefDescription", &event.summary),
            ("PublicDescription", &event.description),
            ("Encoding", &event.encoding),
        ])
    });
    let metrics = metrics.iter().map(|metric| {
        object(&[
            ("MetricGroup", &metric.groups.join(";")),
            ("MetricName", &metric.name),
            ("MetricExpr", &metric.expression),
            ("MetricThreshold", metric.threshold.as_deref().unwrap_or_default()),
            ("ScaleUnit", &scale_unit(metric.scale, &metric.unit)),
            ("BriefDescription", &metric.summary),
            ("PublicDescription", &metric.description),
            ("Unit", metric.pmu.as_deref().unwrap_or("default_core")),
        ])
    });
    writeln!(out, "[\n{}\n]", events.chain(metrics).collect::<Vec<_>>().join(",\n"))
}

fn object(members: &[(&str, &str)]) -> String {
    let present = members.iter().filter(|(_, value)| !value.is_empty());
    let lines: Vec<String> =
        present.map(|&(key, value)| format!("\t\"{key}\": {}", serde_json::Value::from(value))).collect();
    format!("{{\n{}\n}}", lines.join(",\n"))
}
