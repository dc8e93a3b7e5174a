//! The events of a recording, as `evlist` shows them.

use perfo_data::features::Group;
use perfo_data::{Attr, AttrFlags, Event, Header};
use perfo_tracepoint::TracingData;

use super::attr::attr_line;
use crate::text::printable;

/// What to say of each event besides its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventDetail {
    /// Its period or frequency.
    pub frequency: bool,
    /// All of its settings.
    pub attr: bool,
    /// The names of a tracepoint's fields.
    pub trace_fields: bool,
}

/// A line for each event.
pub fn event_list(header: &Header, detail: EventDetail) -> String {
    let formats = if detail.trace_fields { TracingData::of(header).ok().flatten() } else { None };
    let line = |event: &Event| {
        let name = &if header.data.is_some() { event.name.clone() } else { event.name_by_settings() };
        let attr = &event.attr;
        let mut details = Vec::new();
        if detail.attr {
            details.push(attr_line(name, attr, header, ": "));
        } else if detail.frequency {
            let unit = if attr.flags.contains(AttrFlags::FREQ) { "freq" } else { "period" };
            details.push(format!("sample_{unit}={}", attr.sample_period));
        }
        if detail.trace_fields {
            details.push(match formats.as_ref().and_then(|formats| formats.format_of(attr)) {
                _ if attr.kind != Attr::TRACEPOINT => "(not a tracepoint)".to_owned(),
                Some(format) if !format.fields().is_empty() => {
                    let names: Vec<_> = format.fields().iter().map(|field| field.name()).collect();
                    format!("trace_fields: {}", names.join(","))
                }
                _ => "(no trace field)".to_owned(),
            });
        }
        let colon = if details.is_empty() { "" } else { ": " };
        format!("{}\n", printable(&format!("{name}{colon}{}", details.join(", "))))
    };
    header.events.iter().map(line).collect()
}

/// A line for each group, and for each event that is in none.
pub fn event_groups(header: &Header) -> String {
    let (mut text, mut index) = (String::new(), 0);
    while let Some(event) = header.events.get(index) {
        let group = header.features.groups.iter().find(|group| group.leader as usize == index && group.members > 1);
        text += &printable(&group.map_or_else(|| event.name.clone(), |group| group_name(header, group)));
        text.push('\n');
        index += group.map_or(1, |group| group.members as usize);
    }
    text
}

pub(super) fn group_name(header: &Header, group: &Group) -> String {
    let members = header.events.iter().skip(group.leader as usize).take(group.members as usize);
    let name = if group.name == "{anon_group}" { "" } else { &group.name };
    format!("{name}{{{}}}", members.map(|event| &*event.name).collect::<Vec<_>>().join(","))
}
