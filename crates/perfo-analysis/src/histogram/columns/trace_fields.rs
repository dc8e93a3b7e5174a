//! Sort keys made from the fields of a recording's tracepoints.

use perfo_data::Header;
use perfo_tracepoint::{Field, TracingData};

use super::ColumnError;
use super::keys::{Key, Source};

/// The keys for `trace_fields` or `[EVENT.]FIELD[/raw]`: one per event that has the field. `*` is every field.
pub(super) fn keys(name: &str, header: &Header) -> Result<Vec<Key>, ColumnError> {
    let Ok(Some(formats)) = TracingData::of(header) else { return Ok(Vec::new()) };
    let (name, raw) = name.strip_suffix("/raw").map_or((name, false), |name| (name, true));
    let (only, wanted) = match name.rsplit_once('.') {
        Some((event, field)) => (Some(find_event(event, header)?), field),
        None => (None, if name == "trace_fields" { "*" } else { name }),
    };
    let mut keys = Vec::new();
    for (index, event) in header.events.iter().enumerate() {
        if let Some(format) = formats.format_of(&event.attr).filter(|_| only.is_none_or(|only| only == index)) {
            let fields =
                if wanted == "*" { format.fields().iter().collect() } else { Vec::from_iter(format.field(wanted)) };
            keys.extend(fields.into_iter().map(|field| key(index, field, raw)));
        }
    }
    Ok(keys)
}

fn key(event: usize, field: &Field, raw: bool) -> Key {
    let width = if field.is_number() { 2 * field.size() + 2 } else { field.size() };
    let source = Source::Field { event, field: Box::new(field.clone()), raw };
    let (name, header) = (format!("%{}.{}", event + 1, field.name()).into(), field.name().to_owned().into());
    Key { name, header, ..Key::new("", "", source).wide(width).right() }
}

/// An event by its whole name, a part that only it has, or `%` and its number.
fn find_event(name: &str, header: &Header) -> Result<usize, ColumnError> {
    let events = &header.events;
    let found = match name.strip_prefix('%') {
        Some(number) => {
            number.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|&index| index < events.len())
        }
        None => events.iter().position(|event| event.name == name).or_else(|| {
            let mut fitting = (0..events.len()).filter(|&index| events[index].name.contains(name));
            fitting.next().filter(|_| fitting.next().is_none())
        }),
    };
    found.ok_or_else(|| ColumnError::NoSuchEvent(name.to_owned()))
}
