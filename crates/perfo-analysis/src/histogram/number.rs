//! Numbering values by sorting, which is kinder to caches than hashing when most values are distinct.

use rayon::prelude::*;

/// Below this, sharing a sort among threads costs more than it saves.
const PARALLEL_ITEMS: usize = 8192;

pub(super) fn sort<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> std::cmp::Ordering + Sync) {
    if items.len() < PARALLEL_ITEMS { items.sort_unstable_by(compare) } else { items.par_sort_unstable_by(compare) }
}

/// The distinct values in ascending order, and for each of `values` its index among them.
pub(super) fn distinct<T: Ord + Copy + Send>(values: impl Iterator<Item = T>) -> (Vec<T>, Vec<u32>) {
    let mut placed: Vec<(T, u32)> = values.zip(0..).collect();
    sort(&mut placed, |left, right| left.0.cmp(&right.0));
    let (mut distinct, mut indexes) = (Vec::new(), vec![0; placed.len()]);
    for (value, place) in placed {
        if distinct.last() != Some(&value) {
            distinct.push(value);
        }
        indexes[place as usize] = distinct.len() as u32 - 1;
    }
    (distinct, indexes)
}
