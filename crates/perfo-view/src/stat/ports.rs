//! The traffic of PCIe root ports, one line for each.

use super::{Format, Page, count_text, json};

const DIRECTIONS: [&str; 4] = ["Inbound Read(MB)", "Inbound Write(MB)", "Outbound Read(MB)", "Outbound Write(MB)"];

pub(super) fn lines(page: &Page<'_>) -> Vec<String> {
    let line = |time: Option<&str>, port: &str, cells: &[&str]| match &page.printer.format {
        Format::Text => {
            let cells: String = cells.iter().map(|cell| format!(" {cell:>20}")).collect();
            format!("{}{port:>7}{cells}", time.map_or(String::new(), |time| format!("{time:>16} ")))
        }
        Format::Csv(separator) => {
            time.iter().chain([&port]).chain(cells).flat_map(|field| [*field, separator]).collect()
        }
        Format::Json => {
            let pairs = [("port", port)].into_iter().chain(DIRECTIONS.into_iter().zip(cells.iter().copied()));
            let time = time.map(|time| json::number("interval", time));
            json::object(
                &time.into_iter().chain(pairs.map(|(key, value)| json::string(key, value))).collect::<Vec<_>>(),
            )
        }
    };
    let time = page.time();
    let mut lines = Vec::new();
    if page.heading && page.printer.format != Format::Json {
        lines.push(line(time.as_ref().map(|_| "time"), "port", &DIRECTIONS));
    }
    for rows in page.rows.chunks(DIRECTIONS.len()) {
        let counts: Vec<String> = rows.iter().map(|row| count_text(row, Some(0))).collect();
        let counts: Vec<&str> = counts.iter().map(String::as_str).collect();
        lines.extend(rows.first().map(|first| line(time.as_deref(), first.name, &counts)));
    }
    lines.extend((time.is_none() && page.printer.is_for_people()).then(String::new));
    lines
}
