//! Numbering and sorting many values, on all threads.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU32, Ordering};

use hashbrown::HashTable;
use rayon::prelude::*;

use super::groups::{CHUNK, Shards};

const RECENT: usize = 256;
const MOST_SHARDS: usize = 256;

/// Halves `items` among threads, and leaves the rest to the standard sort, which is twice as fast as rayon's.
pub(super) fn sort<T: Ord + Send>(items: &mut [T]) {
    fn halve<T: Ord + Send>(items: &mut [T], threads: usize) {
        if threads < 2 || items.len() < 2 * CHUNK {
            return items.sort_unstable();
        }
        let (low, _, high) = items.select_nth_unstable(items.len() / 2);
        rayon::join(|| halve(low, threads.div_ceil(2)), || halve(high, threads.div_ceil(2)));
    }
    halve(items, rayon::current_num_threads());
}

/// The distinct ones of `count` values in the order in which they come, and for each value its index among them.
pub(super) fn distinct<T: Eq + Hash>(count: usize, value: impl Fn(usize) -> T + Sync) -> (Vec<T>, Vec<u32>) {
    // For each value, itself or an earlier one that is equal.
    let twins: Vec<_> = (0..count as u32).map(AtomicU32::new).collect();
    let shards = (count / CHUNK).clamp(1, MOST_SHARDS);
    let hasher = foldhash::fast::RandomState::default();
    let hashed = Shards::new(count, shards, |range, items| {
        // A few values are very frequent, and would make their shards long.
        let mut recent = [None; RECENT];
        for index in range {
            let hash = hasher.hash_one(value(index));
            match &mut recent[hash as usize % RECENT] {
                Some((known, twin)) if *known == hash && value(*twin) == value(index) => {
                    twins[index].store(*twin as u32, Ordering::Relaxed);
                }
                slot => {
                    *slot = Some((hash, index));
                    items.push(((((hash >> 32) * shards as u64) >> 32) as u32, (hash as u32, index as u32)));
                }
            }
        }
    });
    (0..shards as u32).into_par_iter().for_each(|shard| {
        let widen = |&(hash, _): &(u32, u32)| u64::from(hash) << 32 | u64::from(hash);
        let mut firsts = HashTable::with_capacity(hashed.len_of(shard));
        for item @ &(hash, index) in hashed.of(shard) {
            let is_same =
                |&(known, first): &(u32, u32)| known == hash && value(first as usize) == value(index as usize);
            let (_, first) = *firsts.entry(widen(item), is_same, widen).or_insert(*item).get();
            if first != index {
                twins[index as usize].store(first, Ordering::Relaxed);
            }
        }
    });
    drop(hashed);

    let mut numbers: Vec<_> = twins.into_iter().map(AtomicU32::into_inner).collect();
    let mut distinct = Vec::with_capacity(numbers.iter().zip(0..).filter(|(twin, index)| *twin == index).count());
    for index in 0..count {
        let twin = numbers[index] as usize;
        numbers[index] = if twin == index { distinct.len() as u32 } else { numbers[twin] };
        distinct.extend((twin == index).then(|| value(index)));
    }
    (distinct, numbers)
}

/// Slices that are indexed as one.
pub(super) struct Joined<'a, T> {
    parts: Vec<&'a [T]>,
    ends: Vec<usize>,
}

impl<'a, T: Copy> Joined<'a, T> {
    pub(super) fn new(parts: impl Iterator<Item = &'a [T]>) -> Self {
        let parts: Vec<_> = parts.collect();
        let ends = parts.iter().scan(0, |end, part| {
            *end += part.len();
            Some(*end)
        });
        Self { ends: ends.collect(), parts }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> T {
        let part = self.ends.partition_point(|&end| end <= index);
        self.parts[part][index + self.parts[part].len() - self.ends[part]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_and_no_others_share_a_number() {
        let value = |index: usize| if index.is_multiple_of(3) { 7 } else { index * index % 20_011 };
        let (values, numbers) = distinct(50_000, value);
        assert!(numbers.iter().enumerate().all(|(index, &number)| values[number as usize] == value(index)));
        let mut sorted = values.clone();
        sort(&mut sorted);
        assert!(sorted.into_iter().eq(std::collections::BTreeSet::from_iter((0..50_000).map(value))));
    }
}
