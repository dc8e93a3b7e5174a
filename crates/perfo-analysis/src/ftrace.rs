//! Durations of kernel functions, from the text of ftrace's `function_graph` tracer.

use std::collections::HashMap;

/// The most rows of a latency histogram.
const MOST_BUCKETS: u64 = 22;

/// The function that a line shows the end of, if the line names it, and how many nanoseconds it took.
pub fn finished_call(line: &str) -> Option<(Option<&str>, u64)> {
    let (timing, call) = line.split_once(" us ")?;
    let microseconds: f64 = timing.rsplit([' ', ')']).next()?.parse().ok()?;
    let call = call.split_once('|')?.1.trim();
    let name = call.strip_prefix('}').map_or(Some(call), |tail| tail.trim().strip_prefix("/* "));
    Some((name.and_then(|name| name.split(['(', ' ']).next()), (microseconds * 1e3).round() as u64))
}

/// How many records a line says that the kernel dropped.
pub fn lost_records(line: &str) -> Option<u64> {
    let count = line.strip_prefix("CPU:")?.split_once("[LOST ")?.1.split(' ').next()?;
    Some(count.parse().unwrap_or(1))
}

/// The calls of one function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Durations {
    /// How many there were.
    pub count: u64,
    /// Their nanoseconds in all.
    pub total: u64,
    /// Those of the shortest.
    pub shortest: u64,
    /// Those of the longest.
    pub longest: u64,
}

impl Durations {
    fn add(&mut self, nanoseconds: u64) {
        self.shortest = if self.count == 0 { nanoseconds } else { self.shortest.min(nanoseconds) };
        self.longest = self.longest.max(nanoseconds);
        self.total = self.total.saturating_add(nanoseconds);
        self.count += 1;
    }

    /// The nanoseconds of an average call.
    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }
}

/// Durations by function.
#[derive(Clone, Debug, Default)]
pub struct FunctionTimes(pub HashMap<String, Durations>);

impl FunctionTimes {
    /// Counts one call.
    pub fn add(&mut self, function: &str, nanoseconds: u64) {
        match self.0.get_mut(function) {
            Some(durations) => durations.add(nanoseconds),
            None => self.0.entry(function.to_owned()).or_default().add(nanoseconds),
        }
    }
}

/// How many calls took how long.
#[derive(Clone, Debug)]
pub struct Latencies {
    /// The nanoseconds in the unit of the buckets.
    pub unit: u64,
    /// Where each bucket starts, and its count. The last has no end.
    pub buckets: Vec<(u64, u64)>,
    /// The buckets are equally wide. Otherwise each is twice as wide as the one before.
    pub is_linear: bool,
    /// All the calls.
    pub all: Durations,
}

impl Latencies {
    /// Buckets that end at powers of two.
    pub fn doubling(unit: u64) -> Self {
        let starts = (0..MOST_BUCKETS).map(|index| (1 << index) / 2);
        Self { unit, buckets: starts.map(|start| (start, 0)).collect(), is_linear: false, all: Durations::default() }
    }

    /// One bucket below `least`, and then buckets of `width` up to `most`, as far as the rows go.
    pub fn linear(unit: u64, width: u64, least: u64, most: Option<u64>) -> Self {
        let steps = (0..).map(|index: u64| least.saturating_add(index.saturating_mul(width)));
        let starts = (least > 0)
            .then_some(0)
            .into_iter()
            .chain(steps.take_while(|start| most.is_none_or(|most| *start <= most)));
        let buckets = starts.take(MOST_BUCKETS as usize).map(|start| (start, 0)).collect();
        Self { unit, buckets, is_linear: true, all: Durations::default() }
    }

    /// Counts one call.
    pub fn add(&mut self, nanoseconds: u64) {
        self.all.add(nanoseconds);
        if let Some((_, count)) = self.buckets.iter_mut().rfind(|(start, _)| *start <= nanoseconds / self.unit) {
            *count += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_end_a_call_have_a_duration() {
        assert_eq!(finished_call(" 1) ! 201.992 us  |    kvm_read [kvm]();"), Some((Some("kvm_read"), 201_992)));
        assert_eq!(finished_call(" 0) * 10512.26 us |  } /* do_sleep */"), Some((Some("do_sleep"), 10_512_260)));
        assert_eq!(finished_call("12)   0.500 us    |  }"), Some((None, 500)));
        assert_eq!(finished_call(" 1)               |  do_sleep() {"), None);
        assert_eq!(lost_records("CPU:1 [LOST 93 EVENTS]"), Some(93));
    }

    #[test]
    fn a_call_falls_into_the_bucket_that_starts_at_or_below_it() {
        let mut latencies = Latencies::linear(1000, 10, 5, Some(30));
        [4_999, 5_000, 24_999, 900_000].into_iter().for_each(|nanoseconds| latencies.add(nanoseconds));
        assert_eq!(latencies.buckets, [(0, 1), (5, 1), (15, 1), (25, 1)]);
    }
}
