//! The order of rows.

use rayon::prelude::*;

use super::arrangement::Arrangement;
use super::level::Level;
use crate::histogram::columns::metrics::Form;
use crate::histogram::groups::CHUNK;
use crate::histogram::number::sort;
use crate::histogram::{Column, Histogram};

/// How many words of its rank are kept beside each row. They nearly always decide.
const AT_HAND: usize = 7;

/// Each row of `levels` as its depth and its number in its level, depth first.
pub(super) fn rows(histogram: &Histogram, arrangement: &Arrangement, levels: &[Level<'_>]) -> Vec<(u32, u32)> {
    let sorted: Vec<_> = (0..levels.len()).map(|depth| sorted_level(histogram, arrangement, levels, depth)).collect();
    let mut rows = Vec::with_capacity(sorted.iter().map(Vec::len).sum());
    let mut open = vec![sorted[0].iter()];
    while let Some(siblings) = open.last_mut() {
        let Some(&row) = siblings.next() else {
            open.pop();
            continue;
        };
        rows.push((open.len() as u32 - 1, row));
        // Each level is sorted by parent first, so a row's children stand together.
        if let Some((below, level)) = sorted.get(open.len()).zip(levels.get(open.len())) {
            let first_of = |parent| below.partition_point(|&child| level.entry(child).parent < parent);
            open.push(below[first_of(row)..first_of(row + 1)].iter());
        }
    }
    rows
}

fn sorted_level(histogram: &Histogram, arrangement: &Arrangement, levels: &[Level<'_>], depth: usize) -> Vec<u32> {
    let (columns, level, first) = (histogram.columns(), &levels[depth], arrangement.sort_member);
    let keys = depth.checked_sub(1).map_or(0, |above| levels[above].keys)..level.keys;
    let members: Vec<_> =
        [first].into_iter().chain((1..arrangement.events.len()).filter(|&member| member != first)).collect();
    // Words that are lower for a row that comes earlier.
    let rank = |row: u32, words: &mut Vec<u32>| {
        let entry = level.entry(row);
        words.clear();
        words.extend((depth > 0).then_some(entry.parent));
        for &column in &columns.order {
            match column {
                Column::Key(key) => {
                    words.extend(keys.contains(&key).then(|| histogram.labels[key].index(entry.context, entry.spot)))
                }
                Column::Metric(metric) => {
                    for member in &members {
                        let sums = &level.sums(row)[member * columns.tallies.len()..];
                        let size = match columns.metrics[metric].form {
                            Form::Share(_) | Form::Part(_) | Form::Sum => sums[columns.slots[metric].0],
                            _ => columns.figure(metric, sums, sums).value().to_bits(),
                        };
                        words.extend([(!size >> 32) as u32, !size as u32]);
                    }
                }
            }
        }
    };

    let with_rank = |words: &mut Vec<u32>, row: u32| {
        rank(row, words);
        let word = |at: usize| u128::from(if at == AT_HAND { row } else { words.get(at).copied().unwrap_or(0) });
        [0, 4].map(|start| (start..start + 4).fold(0, |packed, at| packed << 32 | word(at)))
    };
    let mut rows = level.rows();
    let mut ranked: Vec<[u128; 2]> =
        rows.par_iter().with_min_len(CHUNK).copied().map_init(Vec::new, with_rank).collect();
    sort(&mut ranked);
    let whole_rank = |packed: &[u128; 2]| {
        let mut words = Vec::new();
        rank(packed[1] as u32, &mut words);
        words
    };
    if ranked.first().is_some_and(|first| whole_rank(first).len() > AT_HAND) {
        let ties = ranked.par_chunk_by_mut(|left, right| left[0] == right[0] && left[1] >> 32 == right[1] >> 32);
        ties.for_each(|tied| tied.sort_by_cached_key(whole_rank));
    }
    ranked.par_iter().with_min_len(CHUNK).map(|packed| packed[1] as u32).collect_into_vec(&mut rows);
    rows
}
