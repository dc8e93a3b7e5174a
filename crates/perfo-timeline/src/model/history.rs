//! Points in a recording, and values that change between them.

use std::ops::Range;

/// A point in a recording. Records with the same timestamp, or with none, keep their order in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    /// Nanoseconds.
    pub time: u64,
    /// The number of bytes that come before the record.
    pub position: u64,
}

impl Moment {
    /// Before every record.
    pub const START: Self = Self { time: 0, position: 0 };
    /// After every record.
    pub const END: Self = Self { time: u64::MAX, position: u64::MAX };
}

/// The values that something has had, oldest first.
#[derive(Clone, Debug)]
pub(super) struct History<T> {
    changes: Vec<(Moment, T)>,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self { changes: Vec::new() }
    }
}

impl<T> History<T> {
    /// A change that is reported after a later one takes effect with that one.
    pub(super) fn push(&mut self, since: Moment, value: T) {
        let since = self.changes.last().map_or(since, |(latest, _)| since.max(*latest));
        self.changes.push((since, value));
    }

    pub(super) fn latest(&self) -> Option<&T> {
        self.changes.last().map(|(_, value)| value)
    }

    /// The value at `moment`. Narrows `unchanged` to the span in which that answer holds.
    pub(super) fn at(&self, moment: Moment, unchanged: &mut Range<Moment>) -> Option<&T> {
        let (earlier, later) = self.split(moment);
        if let Some((until, _)) = later.first() {
            unchanged.end = unchanged.end.min(*until);
        }
        let (since, value) = earlier.last()?;
        unchanged.start = unchanged.start.max(*since);
        Some(value)
    }

    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.changes.iter().map(|(_, value)| value)
    }

    /// The values for which `key`, which never falls as time goes on, is `wanted`.
    pub(super) fn with_key(&self, wanted: u64, key: fn(&T) -> u64) -> impl DoubleEndedIterator<Item = &T> {
        let later = &self.changes[self.changes.partition_point(|(_, value)| key(value) < wanted)..];
        later[..later.partition_point(|(_, value)| key(value) == wanted)].iter().map(|(_, value)| value)
    }

    /// Drops the values that were replaced before `moment`.
    pub(super) fn forget_before(&mut self, moment: Moment) {
        self.changes.drain(..self.split(moment).0.len().saturating_sub(1));
    }

    #[expect(clippy::type_complexity, reason = "two halves of one slice")]
    fn split(&self, moment: Moment) -> (&[(Moment, T)], &[(Moment, T)]) {
        self.changes.split_at(self.changes.partition_point(|(since, _)| *since <= moment))
    }
}
