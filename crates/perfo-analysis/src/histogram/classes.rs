//! One number for each combination of labels, so that cells are grouped into rows without hashing.

use super::labels::Labels;
use super::number::distinct;

const NONE: u32 = u32::MAX;

/// For each context and each spot, a number that all share that agree on some keys.
pub(super) struct Classes {
    pub(super) of_contexts: Vec<u32>,
    pub(super) of_spots: Vec<u32>,
    /// The classes of spots are all below this.
    pub(super) count_of_spots: usize,
}

impl Classes {
    pub(super) fn new(keys: &[Labels], contexts: usize, spots: usize) -> Self {
        let (of_spots, of_contexts): (Vec<_>, Vec<_>) = keys.iter().partition(|labels| labels.is_of_code);
        let (of_spots, count_of_spots) = classes(&of_spots, spots);
        Self { of_contexts: classes(&of_contexts, contexts).0, of_spots, count_of_spots }
    }
}

/// For each of `count` contexts or spots, a number that stands for its labels; and how many numbers there are.
fn classes(keys: &[&Labels], count: usize) -> (Vec<u32>, usize) {
    // Most labels of the key with the most of them occur with one label of each other key, and need no sorting.
    let mut keys = keys.to_vec();
    keys.sort_by_key(|labels| std::cmp::Reverse(labels.len()));
    let Some((first, others)) = keys.split_first() else { return (vec![0; count], 1) };
    let (mut classes, mut used) = (first.indexes.clone(), first.len());
    for labels in others {
        let (mut usual, mut unusual) = (vec![NONE; used], Vec::new());
        for (number, (&class, &index)) in classes.iter().zip(&labels.indexes).enumerate() {
            match &mut usual[class as usize] {
                first @ &mut NONE => *first = index,
                first if *first == index => {}
                _ => unusual.push((number, (class, index))),
            }
        }
        let (pairs, new_classes) = distinct(unusual.len(), |index| unusual[index].1);
        unusual.iter().zip(new_classes).for_each(|((number, _), class)| classes[*number] = used as u32 + class);
        used += pairs.len();
    }
    (classes, used)
}
