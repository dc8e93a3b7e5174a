//! Blocks by the cycles that they took, in one recording or against another.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Timing;
use crate::annotation::{BinarySymbol, FunctionHits};

/// A block with its function.
#[derive(Clone, Copy, Debug)]
pub struct NamedBlock<'h> {
    /// What was seen in its function.
    pub hits: &'h FunctionHits,
    /// The distance of its first instruction from the function's start.
    pub start: u64,
    /// That of its last.
    pub end: u64,
    /// How long it took.
    pub timing: &'h Timing,
}

impl<'h> NamedBlock<'h> {
    /// The blocks of `event`, those with the most cycles first.
    pub fn all(functions: &'h [FunctionHits], event: usize) -> Vec<Self> {
        let of_function = |hits: &'h FunctionHits| {
            hits.blocks.iter().filter(move |(block, _)| block.event == event).filter_map(move |(block, timing)| {
                let base = hits.function.start;
                Some(Self { hits, start: block.start?.checked_sub(base)?, end: block.end.checked_sub(base)?, timing })
            })
        };
        let mut blocks: Vec<_> = functions.iter().flat_map(of_function).collect();
        blocks.sort_by_key(|block| Reverse(block.timing.cycles));
        blocks
    }

    /// Its function.
    pub fn function(&self) -> &'h BinarySymbol {
        &self.hits.function
    }

    /// What it is known by in another recording.
    fn identity(&self) -> (&'h str, &'h str, u64, u64) {
        (&self.function().owner.short_name, self.function().name(), self.start, self.end)
    }
}

/// A block of the baseline, and how long it took elsewhere.
#[derive(Clone, Debug)]
pub struct BlockChange<'h> {
    /// The block.
    pub baseline: NamedBlock<'h>,
    /// For each other recording, its timing there.
    pub others: Vec<Option<&'h Timing>>,
}

impl<'h> BlockChange<'h> {
    /// The blocks of `baseline` that another recording has too: by the samples of `event` in their function, and
    /// then by the size of the first change.
    pub fn all(baseline: Vec<NamedBlock<'h>>, event: usize, others: &[Vec<NamedBlock<'h>>]) -> Vec<Self> {
        let by_identity =
            |blocks: &Vec<NamedBlock<'h>>| blocks.iter().rev().map(|it| (it.identity(), it.timing)).collect();
        let others: Vec<HashMap<_, _>> = others.iter().map(by_identity).collect();
        let pair = |baseline: NamedBlock<'h>| {
            let others = others.iter().map(|timings| timings.get(&baseline.identity()).copied()).collect();
            Self { baseline, others }
        };
        let mut changes: Vec<_> =
            baseline.into_iter().map(pair).filter(|it| it.others.iter().any(Option::is_some)).collect();
        changes.sort_by_cached_key(|change| {
            let (block, size) = (change.baseline, change.difference(0).map(i64::unsigned_abs));
            (
                Reverse(block.hits.total(event).period),
                block.hits.module,
                block.function().start,
                Reverse(size),
                block.start,
                block.end,
            )
        });
        changes
    }

    /// By how many cycles the mean grew in the other recording with this index.
    pub fn difference(&self, other: usize) -> Option<i64> {
        Some((*self.others.get(other)?)?.mean().cast_signed() - self.baseline.timing.mean().cast_signed())
    }

    /// The standard error of that difference, as a percentage of it. None if there is no difference.
    pub fn relative_error(&self, other: usize) -> Option<f64> {
        let difference = self.difference(other).filter(|&difference| difference != 0)?;
        let variance = self.baseline.timing.variance_of_mean() + self.others[other]?.variance_of_mean();
        Some(100.0 * variance.sqrt() / difference.unsigned_abs() as f64)
    }
}
