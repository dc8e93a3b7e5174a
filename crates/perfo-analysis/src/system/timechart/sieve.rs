//! Leaves out what a picture could not show, so that a long recording takes little more memory than a short one.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

/// How much a picture tells apart.
#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    /// The places along its time axis.
    pub steps: u64,
    /// Runs that are longer than this look different.
    pub long_run: u64,
    /// Calls that failed because they would have had to wait are left out.
    pub skip_eagain: bool,
    /// A shorter call counts as this long.
    pub least_transfer: u64,
    /// Like calls that are closer than this are one.
    pub merge_distance: u64,
}

/// For each row and kind of bar, up to when it is covered.
pub(super) struct Sieve<K>(HashMap<K, u64>);

impl<K> Default for Sieve<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq> Sieve<K> {
    /// Whether a bar would show. Each is at least a `step` long.
    pub(super) fn admits(&mut self, kind: K, time: &Range<u64>, step: u64) -> bool {
        let covered = self.0.entry(kind).or_default();
        let shows = time.end >= *covered || time.end.saturating_sub(time.start) >= step;
        if shows {
            *covered = time.end.max(time.start.saturating_add(step));
        }
        shows
    }
}
