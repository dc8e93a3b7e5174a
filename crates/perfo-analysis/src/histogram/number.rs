//! Numbering values by sorting, which is kinder to caches than hashing when most values are distinct.

use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;

/// Below this, sharing a sort among threads costs more than it saves.
const PARALLEL_ITEMS: usize = 8192;
const RECENT: usize = 1024;

pub(super) fn sort<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> std::cmp::Ordering + Sync) {
    if items.len() < PARALLEL_ITEMS { items.sort_unstable_by(compare) } else { items.par_sort_unstable_by(compare) }
}

/// The distinct values in ascending order, and for each of the `count` `values` its index among them.
pub(super) fn distinct<T: Ord + Hash + Copy + Send>(
    values: impl Iterator<Item = T>,
    count: usize,
) -> (Vec<T>, Vec<u32>) {
    // A few values are very frequent, and need to be sorted only once.
    let (mut recent, hasher) = (vec![None; RECENT], foldhash::fast::FixedState::default());
    let (mut numbered, mut numbers) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for value in values {
        let slot = &mut recent[hasher.hash_one(value) as usize % RECENT];
        let (_, number) = *slot.insert(slot.filter(|(known, _)| *known == value).unwrap_or_else(|| {
            numbered.push((value, numbered.len() as u32));
            (value, numbered.len() as u32 - 1)
        }));
        numbers.push(number);
    }
    sort(&mut numbered, |left, right| left.0.cmp(&right.0));
    let (mut distinct, mut indexes) = (Vec::with_capacity(numbered.len()), vec![0; numbered.len()]);
    for (value, number) in numbered {
        if distinct.last() != Some(&value) {
            distinct.push(value);
        }
        indexes[number as usize] = distinct.len() as u32 - 1;
    }
    numbers.iter_mut().for_each(|number| *number = indexes[*number as usize]);
    (distinct, numbers)
}
