//! Keeps stack copies from lowering `kernel.perf_event_max_sample_rate`, which holds for the whole machine.
//!
//! The kernel averages the time of the last 128 interrupts of hardware counters on each processor. When that reaches a
//! new high, it lowers the limit so that such interrupts, with a quarter to spare, take `perf_cpu_time_max_percent` of
//! the time. It takes only milliseconds, so the size of a copy has to be chosen beforehand. Timers are not measured.

use std::hint::black_box;
use std::time::Instant;

use perfo_kernel::limits;

use super::CallGraph;

/// The limit to stay above. At less, the usual 4000 Hz is throttled on a kernel with 1000 ticks a second.
const LOWEST_LIMIT: u64 = 5000;
/// Below this limit, no useful copy is sure to fit.
const CROWDED_LIMIT: u64 = 6250;
const SMALLEST_COPY: u32 = 8 << 10;
/// The kernel copies into a ring that is not in any cache, which takes about this many times as long as our trial.
const COLD_FACTOR: f64 = 4.0;

/// The kernel's settings, where it lowers the limit at all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterruptBudget {
    limit: u64,
    percent: u64,
}

impl InterruptBudget {
    pub(crate) fn of_machine() -> Option<Self> {
        let percent =
            limits::kernel_setting("perf_cpu_time_max_percent").filter(|percent| (1..100).contains(percent))?;
        Some(Self { limit: limits::max_sample_rate()?, percent })
    }

    /// The limit, if it is too low to leave time for copies.
    pub(crate) fn exhausted_limit(self) -> Option<u64> {
        (self.limit < CROWDED_LIMIT).then_some(self.limit)
    }

    /// The bytes that each of so many events, which may share an interrupt, can copy on this processor.
    pub(super) fn largest_copy(self, events: usize) -> u32 {
        self.largest_copy_at(nanoseconds_per_byte() * events as f64)
    }

    /// The limit shows the slowest that interrupts have been. Copies get half of the time that is left beyond that.
    fn largest_copy_at(self, nanoseconds_per_byte: f64) -> u32 {
        let average_at = |limit: u64| 1e9 * self.percent as f64 / (125.0 * limit.max(1) as f64);
        let bytes = (average_at(LOWEST_LIMIT) - average_at(self.limit)) / 2.0 / nanoseconds_per_byte;
        (bytes as u32 & !7).clamp(SMALLEST_COPY, CallGraph::LARGEST_COPY)
    }
}

fn nanoseconds_per_byte() -> f64 {
    let from = vec![1_u8; CallGraph::LARGEST_COPY as usize];
    let mut to = from.clone();
    let trial = |_| {
        let start = Instant::now();
        black_box(&mut to).copy_from_slice(black_box(&from));
        start.elapsed()
    };
    COLD_FACTOR * (0..8).map(trial).min().unwrap_or_default().as_nanos() as f64 / from.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit that the kernel arrives at with 1000 ticks a second, once interrupts take this many nanoseconds.
    fn limit_after(before: u64, nanoseconds: f64) -> u64 {
        before.min((250_000.0 / (1.25 * nanoseconds)) as u64 * 1000)
    }

    #[test]
    fn a_usual_machine_copies_the_most() {
        for limit in [100_000, 16_000] {
            assert_eq!(InterruptBudget { limit, percent: 25 }.largest_copy_at(0.15), CallGraph::LARGEST_COPY);
        }
    }

    #[test]
    fn no_series_of_recordings_takes_the_limit_below_the_usual_rate() {
        for (interrupt, per_byte) in [(2000.0, 0.15), (5000.0, 0.8), (25_000.0, 0.15), (20_000.0, 1.0)] {
            let mut budget = InterruptBudget { limit: 100_000, percent: 25 };
            for _ in 0..20 {
                if budget.exhausted_limit().is_none() {
                    let copying = f64::from(budget.largest_copy_at(per_byte)) * per_byte;
                    budget.limit = limit_after(budget.limit, interrupt + copying);
                }
            }
            assert!(budget.limit >= 4000, "{interrupt} ns and {per_byte} ns a byte: {budget:?}");
        }
    }
}
