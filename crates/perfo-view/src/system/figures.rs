//! Spellings that several analyses share.

use perfo_timeline::{Place, Timeline};

use crate::text::Append;

/// `part` as a percentage of `whole`; 0 of nothing.
pub(super) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A time in seconds with six decimals.
pub(super) fn seconds(time: u64) -> String {
    format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000)
}

/// A length in the largest unit that leaves it at least one, as a number and that unit.
pub(super) fn scaled(nanoseconds: u64, decimals: usize) -> (String, &'static str) {
    match [(1e9, "s"), (1e6, "ms"), (1e3, "us")].into_iter().find(|(size, _)| nanoseconds as f64 >= *size) {
        Some((size, unit)) => (format!("{:.decimals$}", nanoseconds as f64 / size), unit),
        None => (nanoseconds.to_string(), "ns"),
    }
}

/// Appends the names of `stack` on one line, without the scheduler's and the tracer's own frames.
pub(super) fn push_callers(out: &mut Vec<u8>, stack: impl Iterator<Item = Place>, most: usize, timeline: &Timeline) {
    let is_machinery = |name: &str| {
        matches!(name, "schedule" | "__schedule" | "preempt_schedule")
            || name.starts_with("perf_trace_")
            || name.starts_with("__traceiter_")
    };
    let symbols = stack.map(|place| timeline.symbol(place));
    let shown = symbols.filter(|symbol| !symbol.as_ref().is_some_and(|symbol| is_machinery(symbol.name())));
    for (depth, symbol) in shown.take(most).enumerate() {
        out.text(if depth == 0 { " " } else { " <- " })
            .name(symbol.as_ref().map_or("[unknown]", |symbol| symbol.name()));
    }
}
