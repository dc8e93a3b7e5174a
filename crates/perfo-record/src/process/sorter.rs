//! Puts records from several rings in time order.

/// Items that wait until nothing earlier can come.
pub(super) struct Sorter<T> {
    waiting: Vec<(u64, T)>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { waiting: Vec::new() }
    }
}

impl<T> Sorter<T> {
    pub(super) fn push(&mut self, time: u64, item: T) {
        self.waiting.push((time, item));
    }

    /// The items up to `horizon`, by time and then as they came.
    pub(super) fn take_until(&mut self, horizon: u64) -> impl Iterator<Item = (u64, T)> {
        self.waiting.sort_by_key(|&(time, _)| time);
        let ready = self.waiting.partition_point(|&(time, _)| time <= horizon);
        self.waiting.drain(..ready)
    }
}
