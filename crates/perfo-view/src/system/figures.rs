//! Spellings that several analyses share.

use perfo_stacks::{Code, Descriptions};
use perfo_timeline::{Place, Timeline};

use crate::text::{Append, printable};

/// `part` as a percentage of `whole`; 0 of nothing.
pub(super) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// Appends nanoseconds as milliseconds, rounded to three decimals.
#[inline]
pub(crate) fn push_milliseconds(out: &mut Vec<u8>, nanoseconds: u64, width: usize) -> &mut Vec<u8> {
    match nanoseconds % 1000 {
        // A tie goes where C's floating point takes it, as in perf.
        500 => out.text(format!("{:width$.3}", nanoseconds as f64 / 1e6)),
        rest => out.fixed_point(nanoseconds / 1000 + u64::from(rest > 500), width, 3),
    }
}

/// A length in the largest unit that leaves it at least one, as a number and that unit.
pub(super) fn scaled(nanoseconds: u64, decimals: usize) -> (String, &'static str) {
    match [(1e9, "s"), (1e6, "ms"), (1e3, "us")].into_iter().find(|(size, _)| nanoseconds as f64 >= *size) {
        Some((size, unit)) => (format!("{:.decimals$}", nanoseconds as f64 / size), unit),
        None => (nanoseconds.to_string(), "ns"),
    }
}

/// Spells stacks on one line, without the scheduler's and the tracer's own frames.
#[derive(Default)]
pub struct Callers {
    /// None for the frames that are left out.
    names: Descriptions<Option<Vec<u8>>>,
}

impl Callers {
    /// Appends the first `most` names of `stack`.
    pub(super) fn push(
        &mut self,
        out: &mut Vec<u8>,
        stack: impl Iterator<Item = Place>,
        most: usize,
        timeline: &Timeline,
    ) {
        let mut shown = 0;
        for place in stack {
            if shown == most {
                break;
            }
            if let Some(name) = self.names.of(&place.into(), timeline, caller_name) {
                out.text(if shown == 0 { " " } else { " <- " }).text(name);
                shown += 1;
            }
        }
    }
}

fn caller_name(code: &Code<'_>) -> Option<Vec<u8>> {
    let name = code.name().unwrap_or("[unknown]");
    let is_machinery = matches!(name, "schedule" | "__schedule" | "preempt_schedule")
        || name.starts_with("perf_trace_")
        || name.starts_with("__traceiter_");
    (!is_machinery).then(|| printable(name).as_bytes().to_vec())
}
