//! Fits rings to the memory that may be locked, and stack copies and the default rate to the rings.

use super::CallGraph;

/// Enough for a second or two of plain samples.
const PLAIN: usize = 512 << 10;
/// For events that fire at the pace of the program, not of a clock.
const BURSTY: usize = 4 << 20;
/// 256 of the largest stack copies.
const STACKS: usize = 16 << 20;
/// All rings together, however many processors there are, unless that would make each smaller than `PLAIN`.
const TOTAL: usize = 256 << 20;

const USUAL_FREQUENCY: u64 = 4000;
pub(super) const LOWEST_FREQUENCY: u64 = 999;
/// A ring should hold what comes in this fraction of a second, for which a busy machine may keep us waiting.
const RINGS_PER_SECOND: u64 = 64;

/// What there is to share out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RingBudget {
    /// How many rings there will be.
    pub(crate) count: usize,
    /// The bytes that they may take, with their control pages; none for no limit.
    pub(crate) allowance: Option<u64>,
}

/// The bytes of records in each ring: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingSize(pub(crate) usize);

impl RingSize {
    /// The size that suits the events, as far as `budget` allows.
    pub(crate) fn fit(copies_stacks: bool, bursty: bool, budget: RingBudget, page: usize) -> Self {
        let wanted = match (copies_stacks, bursty) {
            (true, _) => STACKS,
            (false, true) => BURSTY,
            (false, false) => PLAIN,
        };
        let rings = budget.count.max(1);
        let allowed =
            budget.allowance.map_or(usize::MAX, |bytes| ((bytes / rings as u64) as usize).saturating_sub(page));
        Self(1 << wanted.min((TOTAL / rings).max(PLAIN)).min(allowed).max(page).ilog2())
    }

    /// The bytes of stack to copy, when the user has not said. The kernel reserves all of them for every sample.
    pub(crate) fn stack_copy(self, bursty: bool) -> u32 {
        let share = if bursty { self.0 / 512 } else { self.0 / 16 };
        share.max((self.0 / 32).min(16 << 10)).min(CallGraph::LARGEST_COPY as usize) as u32
    }

    /// Samples a second, when the user has not said, for samples that copy `stack` bytes.
    pub(crate) fn frequency(self, stack: u32) -> u64 {
        let held = self.0 as u64 / u64::from(stack.max(1));
        (held * RINGS_PER_SECOND).clamp(LOWEST_FREQUENCY, USUAL_FREQUENCY)
    }

    /// The fill at which to drain a ring of stack copies: early, and while the processor's caches still have them. But
    /// a wake-up visits each of the counters that share the ring, on the program's time, so for many it comes later.
    pub(crate) fn watermark(self, sharers: usize) -> u32 {
        (self.0 / 8).min(1 << 20).max((sharers << 10).min(self.0 / 2)).min(1 << 30) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What an ordinary user has by default: 516 KiB a processor, and 8 MiB of locked memory.
    fn for_user(cpus: usize) -> RingSize {
        RingSize::fit(
            true,
            false,
            RingBudget { count: cpus, allowance: Some(cpus as u64 * (516 << 10) + (8 << 20)) },
            4096,
        )
    }

    #[test]
    fn a_small_machine_gives_an_ordinary_user_whole_stacks_at_the_usual_rate() {
        assert_eq!(for_user(2), RingSize(4 << 20));
        assert_eq!((for_user(2).stack_copy(false), for_user(2).frequency(65528)), (65528, 4000));
    }

    #[test]
    fn a_large_machine_gives_smaller_copies_at_a_lower_rate() {
        assert_eq!(for_user(64), RingSize(512 << 10));
        assert_eq!((for_user(64).stack_copy(false), for_user(64).frequency(32 << 10)), (32 << 10, 1024));
    }
}
