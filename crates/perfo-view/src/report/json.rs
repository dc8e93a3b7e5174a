//! Histograms for programs to read.

use std::io::{self, Write};

use perfo_analysis::histogram::{Call, Column, Figure, Label, Row};
use serde_json::{Map, Value, json};

use super::{Section, Style, visible_rows, write_in_parallel};

/// Writes one JSON document: a list with an object for each section, whose rows take a line each.
pub fn write_json(out: &mut dyn Write, sections: &[Section<'_>], style: &Style) -> io::Result<()> {
    write!(out, "[")?;
    for (number, section) in sections.iter().enumerate() {
        let table = &section.table;
        let periods: Vec<_> = (0..section.events.len()).map(|member| table.total_period(member)).collect();
        let (comma, events, periods) = (if number == 0 { "" } else { "," }, json!(section.events), json!(periods));
        write!(out, r#"{comma}{{"events":{events},"samples":{},"periods":{periods},"rows":["#, table.total_samples())?;
        let rows = visible_rows(table, style.percent_limit);
        write_in_parallel(out, rows.len(), |index, text| {
            _ = write!(text, "{}\n{}", if index == 0 { "" } else { "," }, row(section, rows[index], style));
        })?;
        write!(out, "\n]}}")?;
    }
    writeln!(out, "]")
}

fn row(section: &Section<'_>, row: Row, style: &Style) -> Value {
    let (table, mut object) = (&section.table, Map::new());
    let (columns, keys) = (table.histogram().columns(), table.keys_at(row.depth as usize));
    let per_event = |value: &dyn Fn(usize) -> Value| match section.events.len() {
        1 => value(0),
        members => (0..members).map(value).collect(),
    };
    object.insert("sample".into(), per_event(&|member| table.samples(row, member).into()));
    object.insert("period".into(), per_event(&|member| table.period(row, member).into()));
    for &column in &columns.shown {
        match column {
            Column::Metric(metric) => {
                let figure = |member| match table.figure(row, metric, member) {
                    Figure::Count(count) => count.into(),
                    other => other.value().into(),
                };
                object.insert(columns.metrics[metric].name.into(), per_event(&figure));
            }
            Column::Key(key) if keys.contains(&key) && columns.keys[key].applies_to(table.arrangement().events[0]) => {
                insert_label(&mut object, &columns.keys[key].name, table.label(row, key));
            }
            Column::Key(_) => {}
        }
    }
    if table.arrangement().hierarchy {
        object.insert("depth".into(), row.depth.into());
    }
    if let Some(graph) = style.graph.as_ref().filter(|_| section.has_graphs && row.depth as usize + 1 == table.depths())
    {
        let tree = graph.tree(table, row);
        let frame = |call| match table.histogram().call(call) {
            Call::Unnamed(address) => json!({ "address": format!("{address:#x}") }),
            Call::Named(function, line) => {
                json!({ "symbol": &*function.name, "inlined": function.inlined, "srcline": line })
            }
        };
        let stacks = graph.stacks(table, &tree).map(|(weight, nodes)| {
            let frames: Value = nodes.iter().flat_map(|node| tree.calls(node)).map(|(call, _)| frame(call)).collect();
            json!({ "sample": weight.samples, "period": weight.period, "frames": frames })
        });
        object.insert("stacks".into(), stacks.collect());
    }
    object.into()
}

/// Adds a label under its key's name, and its level under that name and `_level`.
pub(crate) fn insert_label(object: &mut Map<String, Value>, key: &str, label: &Label) {
    object.insert(key.to_owned(), label.text.trim_start().into());
    object.extend(label.level.map(|level| (format!("{key}_level"), level.to_string().into())));
}
