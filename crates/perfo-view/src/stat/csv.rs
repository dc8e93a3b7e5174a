//! Counts as fields with a separator between them.

use perfo_analysis::stat::{Figure, Row};

use super::{Page, Stretch, bucket_name, count_text, figure_text, figure_title};
use crate::text::printable;

/// A name that anyone on the machine can choose must not add a field, however naively lines are split.
pub(super) fn foreign(name: &str, separator: &str) -> String {
    printable(name).replace(separator, "_").replace('"', "_")
}

/// A name that the user wrote stays as it is, in quotes if it holds the separator.
pub(super) fn quoted(name: &str, separator: &str) -> String {
    let name = printable(name);
    if name.contains(separator) && !separator.trim().is_empty() {
        format!("\"{}\"", name.replace('"', "\"\""))
    } else {
        name.into_owned()
    }
}

/// The fields for the time and the bucket.
pub(super) fn prefix(page: &Page<'_>, row: &Row<'_>, separator: &str) -> Vec<String> {
    let time = page.time().or((page.stretch == Stretch::Summary).then(|| "summary".to_owned()));
    let bucket = bucket_name(row.bucket).map(|name| foreign(&name, separator));
    let counters = page.aggregation.spans_cpus().then(|| row.counters.to_string());
    [time, bucket, counters].into_iter().flatten().collect()
}

pub(super) fn lines(page: &Page<'_>, separator: &str) -> Vec<String> {
    let has_cgroups = page.has_cgroups();
    let mut lines = Vec::new();
    for row in page.rows {
        let mut event = vec![count_text(row, None), quoted(row.unit, separator), quoted(row.name, separator)];
        event.extend(has_cgroups.then(|| foreign(row.cgroup.unwrap_or_default(), separator)));
        event.extend(row.spread.map(|spread| format!("{:.2}%", spread * 100.0)));
        event.extend([row.running.to_string(), format!("{:.2}", row.share * 100.0)]);
        let fields =
            |figure: &Figure<'_>| [figure_text(figure).unwrap_or_default(), quoted(&figure_title(figure), separator)];
        let mut figures = row.figures.iter().map(fields);
        let prefix = prefix(page, row, separator);
        let mut add =
            |event: &[String], figure: [String; 2]| lines.push([&prefix, event, &figure].concat().join(separator));
        if row.count.is_some() {
            add(&event, figures.next().unwrap_or_default());
        }
        figures.for_each(|figure| add(&vec![String::new(); event.len()], figure));
    }
    lines
}
