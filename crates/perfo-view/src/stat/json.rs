//! Counts as one JSON object on each line.

use perfo_analysis::stat::{Bucket, Figure, Row};

use super::{Page, bucket_name, count_text, figure_title};

pub(super) fn string(key: &str, value: &str) -> String {
    format!("{} : {}", serde_json::Value::from(key), serde_json::Value::from(value))
}

pub(super) fn number(key: &str, value: impl std::fmt::Display) -> String {
    format!("\"{key}\" : {value}")
}

pub(super) fn object(members: &[String]) -> String {
    format!("{{{}}}", members.join(", "))
}

/// The members for the time and the bucket.
pub(super) fn prefix(page: &Page<'_>, row: &Row<'_>) -> Vec<String> {
    let bucket = match (row.bucket, page.bucket_column()) {
        (Bucket::Cpu(cpu), _) => Some(string("cpu", &cpu.to_string())),
        (bucket, Some(("cpu", _))) => bucket_name(bucket).map(|name| string("core", &name)),
        (bucket, column) => column.zip(bucket_name(bucket)).map(|((key, _), name)| string(key, &name)),
    };
    let counters = page.aggregation.spans_cpus().then(|| number("counters", row.counters));
    [page.time().map(|time| number("interval", time)), bucket, counters].into_iter().flatten().collect()
}

fn members(figure: &Figure<'_>) -> Option<Vec<String>> {
    let mut members =
        vec![string("metric-value", &format!("{:.6}", figure.value?)), string("metric-unit", &figure_title(figure))];
    members.extend(figure.alarming.map(|alarming| string("metric-threshold", if alarming { "bad" } else { "good" })));
    Some(members)
}

pub(super) fn lines(page: &Page<'_>) -> Vec<String> {
    let has_cgroups = page.has_cgroups();
    let mut lines = Vec::new();
    for row in page.rows {
        let mut event = vec![
            string("counter-value", &count_text(row, Some(6))),
            string("unit", row.unit),
            string("event", row.name),
        ];
        event.extend(has_cgroups.then(|| string("cgroup", row.cgroup.unwrap_or_default())));
        event.extend(row.spread.map(|spread| number("variance", format!("{:.2}", spread * 100.0))));
        event.extend([
            number("event-runtime", row.running),
            number("pcnt-running", format!("{:.2}", row.share * 100.0)),
        ]);
        let (prefix, mut figures) = (prefix(page, row), row.figures.iter().filter_map(members));
        if row.count.is_some() {
            lines.push(object(&[prefix.clone(), event, figures.next().unwrap_or_default()].concat()));
        }
        lines.extend(figures.map(|figure| object(&[prefix.clone(), figure].concat())));
    }
    lines
}
