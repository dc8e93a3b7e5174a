//! Sorting items into numbered groups, so that each group can be worked on by one thread, within its cache.

use std::ops::Range;

use rayon::prelude::*;

/// Fewer inputs than this are not worth another thread.
pub(super) const CHUNK: usize = 4096;

/// The items of all groups, one group after another.
pub(super) struct Groups<T> {
    all: Vec<T>,
    ends: Vec<u32>,
}

impl<T: Copy + Default> Groups<T> {
    /// Of `items` that each come with the number of their group. Their order within it is kept.
    pub(super) fn new(items: &[(u32, T)], groups: usize) -> Self {
        let mut ends = vec![0; if items.is_empty() { 0 } else { groups }];
        items.iter().for_each(|&(group, _)| ends[group as usize] += 1);
        let mut start = 0;
        for count in &mut ends {
            start += std::mem::replace(count, start);
        }
        let mut all = vec![T::default(); items.len()];
        for &(group, item) in items {
            all[ends[group as usize] as usize] = item;
            ends[group as usize] += 1;
        }
        Self { all, ends }
    }

    pub(super) fn of(&self, group: u32) -> &[T] {
        let end_of = |group: u32| self.ends.get(group as usize).map_or(0, |&end| end as usize);
        &self.all[group.checked_sub(1).map_or(0, end_of)..end_of(group)]
    }
}

/// Items that many threads have sorted into a few shards.
pub(super) struct Shards<T>(Vec<Groups<T>>);

impl<T: Copy + Default + Send> Shards<T> {
    /// Of the items that `emit` makes of each range of the `inputs`.
    pub(super) fn new(inputs: usize, shards: usize, emit: impl Fn(Range<usize>, &mut Vec<(u32, T)>) + Sync) -> Self {
        let chunk = |items: &mut Vec<_>, number: usize| {
            items.clear();
            emit(number * CHUNK..inputs.min((number + 1) * CHUNK), items);
            Groups::new(items, shards)
        };
        Self((0..inputs.div_ceil(CHUNK)).into_par_iter().map_init(Vec::new, chunk).collect())
    }

    /// The items of one shard, in the order of their inputs.
    pub(super) fn of(&self, shard: u32) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(move |chunk| chunk.of(shard))
    }

    pub(super) fn len_of(&self, shard: u32) -> usize {
        self.0.iter().map(|chunk| chunk.of(shard).len()).sum()
    }
}
