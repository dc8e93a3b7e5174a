//! A fair choice from any number of samples.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

/// Enough to know a share to about one percent.
const MOST_KEPT: usize = 2048;

/// Which samples it keeps depends only on their keys, not on which thread offered them, or how often.
#[derive(Debug, Default)]
pub struct Reservoir<T> {
    /// A sample is kept if its hash starts with this many zeros.
    zeros: AtomicU32,
    kept: Apart<Mutex<HashMap<u64, T>>>,
}

/// Keeps what is written off the cache line that every thread reads.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Apart<T>(T);

impl<T: Copy> Reservoir<T> {
    /// Offers the sample with the unique `key`. `value` is called only for the few that are kept.
    #[inline]
    pub fn offer(&self, key: u64, value: impl FnOnce() -> T) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = key.wrapping_mul(GOLDEN_RATIO);
        let hash = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO);
        if self.admits(hash) {
            self.keep(hash, value());
        }
    }

    /// Spares it from keeping most of the first of `count` samples, only to drop them again.
    pub fn expect(&self, count: u64) {
        self.zeros.fetch_max((count / MOST_KEPT as u64).checked_ilog2().unwrap_or(0), Ordering::Relaxed);
    }

    fn admits(&self, hash: u64) -> bool {
        hash.leading_zeros() >= self.zeros.load(Ordering::Relaxed)
    }

    fn keep(&self, hash: u64, value: T) {
        let mut kept = self.kept.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(self.admits(hash).then_some((hash, value)));
        while kept.len() > MOST_KEPT {
            self.zeros.fetch_add(1, Ordering::Relaxed);
            kept.retain(|&hash, _| self.admits(hash));
        }
    }

    /// Those that are kept, in no order.
    pub fn values(&self) -> Vec<T> {
        self.kept.0.lock().unwrap_or_else(PoisonError::into_inner).values().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_is_fair_and_does_not_depend_on_the_order() {
        let choose = |step: u64| {
            let reservoir = Reservoir::default();
            (0..100_000).map(|turn| turn * step % 100_000).for_each(|index| reservoir.offer(index * 56, || index));
            std::collections::BTreeSet::from_iter(reservoir.values())
        };
        let kept = choose(1);
        assert_eq!(kept, choose(7));
        assert!((22..=28).contains(&(100 * kept.iter().filter(|&index| index % 4 == 0).count() / kept.len())));
    }
}
