//! Metrics side by side, one line for each bucket.

use std::collections::{BTreeMap, HashMap};

use perfo_analysis::stat::{Count, Figure, Row};

use super::{Format, Page, csv, figure_text, figure_title, json, text};
use crate::text::printable;

const NARROWEST: usize = 20;

/// The metrics of one bucket and control group, by title.
type Line<'a> = (&'a Row<'a>, HashMap<String, &'a Figure<'a>>);

pub(super) fn lines(page: &Page<'_>) -> Vec<String> {
    let mut titles: Vec<String> = Vec::new();
    let mut by_scope: BTreeMap<_, Line<'_>> = BTreeMap::new();
    let supported = page.rows.iter().filter(|row| row.count != Some(Count::NotSupported));
    for (row, figure) in supported.flat_map(|&row| row.figures.iter().map(move |figure| (row, figure))) {
        let title = figure_title(figure) + &figure.of.pmu.as_ref().map_or(String::new(), |pmu| format!(" [{pmu}]"));
        if !titles.contains(&title) {
            titles.push(title.clone());
        }
        by_scope.entry((row.bucket, row.cgroup)).or_insert_with(|| (row, HashMap::new())).1.insert(title, figure);
    }
    let has_cgroups = page.has_cgroups();
    let cgroup = |row: &Row<'_>| has_cgroups.then(|| printable(row.cgroup.unwrap_or_default()).into_owned());
    let values =
        |(_, figures): &Line<'_>| -> Vec<_> { titles.iter().map(|title| figure_text(figures.get(title)?)).collect() };
    let mut lines = Vec::new();
    match &page.printer.format {
        Format::Text => {
            let width = |title: &String| title.chars().count().max(NARROWEST);
            let heading: String = titles.iter().map(|title| format!("{title:>0$} ", width(title))).collect();
            lines.extend(page.heading.then(|| text::prefix_heading(page) + &heading));
            for (row, figures) in by_scope.values() {
                let cell = |title| {
                    figures
                        .get(title)
                        .map_or(" ".repeat(width(title)), |figure| page.printer.figure(figure, width(title)))
                };
                let cells: Vec<String> = titles.iter().map(cell).chain(cgroup(row)).collect();
                lines.push(text::prefix(page, row) + &cells.join(" "));
            }
            lines.extend(page.time().is_none().then(String::new));
        }
        Format::Csv(separator) => {
            let line = |fields: Vec<String>| fields.join(separator) + separator;
            let counters = page.aggregation.spans_cpus().then_some("ctrs");
            let names = [
                page.time().map(|_| "time"),
                page.bucket_column().map(|(name, _)| name),
                counters,
                has_cgroups.then_some("cgroup"),
            ];
            let names = names.into_iter().flatten().chain(titles.iter().map(String::as_str));
            lines.extend(page.heading.then(|| line(names.map(|name| csv::quoted(name, separator)).collect())));
            for scope in by_scope.values() {
                let mut fields = csv::prefix(page, scope.0, separator);
                fields.extend(cgroup(scope.0).map(|name| csv::foreign(&name, separator)));
                fields.extend(values(scope).into_iter().map(Option::unwrap_or_default));
                lines.push(line(fields));
            }
        }
        Format::Json => {
            for scope in by_scope.values() {
                let mut members = json::prefix(page, scope.0);
                members.extend(cgroup(scope.0).map(|name| json::string("cgroup", &name)));
                let pairs = titles.iter().zip(values(scope));
                members.extend(pairs.map(|(title, value)| json::string(title, value.as_deref().unwrap_or("none"))));
                lines.push(json::object(&members));
            }
        }
    }
    lines
}
