//! Basic blocks as branch stacks reveal them: the code between the target of one taken branch and the next branch.

mod ranking;
mod streams;

use foldhash::HashMap;
use perfo_timeline::{ModuleId, Moment, SampleView};
pub use ranking::{BlockChange, NamedBlock};
use smallvec::SmallVec;
pub use streams::Stream;

/// How many single timings of a block are kept.
const EXAMPLES: usize = 8;

/// Code that ran from one offset to another without a taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    /// The event whose samples showed it.
    pub event: usize,
    /// The binary.
    pub module: ModuleId,
    /// The offset of the branch that ends it.
    pub end: u64,
    /// The offset of its first instruction. The oldest branch of a stack does not say where its block began.
    pub start: Option<u64>,
}

/// How long the runs of a block took, in cycles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// The number of runs.
    pub runs: u64,
    /// Their sum.
    pub cycles: u64,
    /// The quickest.
    pub least: u16,
    /// The slowest.
    pub most: u16,
    squares: u128,
    /// The earliest runs, so that which are kept does not depend on threads.
    examples: SmallVec<[(Moment, u16); 1]>,
}

impl Timing {
    fn add_run(&mut self, moment: Moment, cycles: u16) {
        let examples = SmallVec::from_buf([(moment, cycles)]);
        let squares = u128::from(cycles).pow(2);
        self.add(&Self { runs: 1, cycles: cycles.into(), least: cycles, most: cycles, squares, examples });
    }

    /// Takes in the runs of `other`.
    pub fn add(&mut self, other: &Self) {
        self.least = if self.runs == 0 { other.least } else { self.least.min(other.least) };
        self.most = self.most.max(other.most);
        self.runs += other.runs;
        self.cycles += other.cycles;
        self.squares += other.squares;
        for &example in &other.examples {
            let place = self.examples.partition_point(|earlier| earlier.0 <= example.0);
            if place < EXAMPLES {
                self.examples.truncate(EXAMPLES - 1);
                self.examples.insert(place, example);
            }
        }
    }

    /// The mean, rounded down.
    pub fn mean(&self) -> u64 {
        self.cycles / self.runs.max(1)
    }

    /// The variance of the mean, as the spread of the runs estimates it.
    pub fn variance_of_mean(&self) -> f64 {
        let (runs, sum) = (self.runs as f64, self.cycles as f64);
        if self.runs < 2 { 0.0 } else { (self.squares as f64 - sum * sum / runs).max(0.0) / (runs - 1.0) / runs }
    }

    /// The first few runs.
    pub fn examples(&self) -> impl Iterator<Item = u16> {
        self.examples.iter().map(|&(_, cycles)| cycles)
    }
}

/// The timed blocks of a recording.
#[derive(Clone, Debug, Default)]
pub struct Blocks(HashMap<Block, Timing>);

impl Blocks {
    /// Adds the blocks of a sample's branch stack, where the hardware timed them.
    #[inline]
    pub fn add(&mut self, view: &SampleView<'_>) {
        let mut branches = view.sample.branches.iter().peekable();
        while let Some(branch) = branches.next() {
            if branch.cycles == 0 {
                continue;
            }
            let end = view.locate_anywhere(branch.from).place;
            let start = branches.peek().map(|before| view.locate_anywhere(before.to).place);
            // An interrupt or a filtered branch can come between two entries.
            let start = start.filter(|start| start.module == end.module && start.offset <= end.offset);
            let block =
                Block { event: view.event, module: end.module, end: end.offset, start: start.map(|it| it.offset) };
            self.0.entry(block).or_default().add_run(view.moment, branch.cycles);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(block, timing)| self.0.entry(*block).or_default().add(timing));
    }

    /// Every block, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&Block, &Timing)> {
        self.0.iter()
    }
}

/// Puts the blocks of one function in order, one entry for each. Runs whose start is not known, or lies before
/// `function_start`, join the block that has their end if there is just one such, and are otherwise left out.
pub(crate) fn settle(mut blocks: Vec<(Block, &Timing)>, function_start: u64) -> Vec<(Block, Timing)> {
    for (block, _) in &mut blocks {
        block.start = block.start.filter(|&start| start >= function_start);
    }
    blocks.sort_by_key(|(block, _)| (block.event, block.end, block.start));
    let mut settled = Vec::new();
    for same_end in blocks.chunk_by(|(left, _), (right, _)| (left.event, left.end) == (right.event, right.end)) {
        let known = &same_end[same_end.partition_point(|(block, _)| block.start.is_none())..];
        for same in known.chunk_by(|(left, _), (right, _)| left.start == right.start) {
            let mut sum = Timing::default();
            (if same.len() == known.len() { same_end } else { same }).iter().for_each(|(_, timing)| sum.add(timing));
            settled.push((same[0].0, sum));
        }
    }
    settled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(runs: &[u16]) -> Timing {
        let mut timing = Timing::default();
        (0..).zip(runs).for_each(|(time, &cycles)| timing.add_run(Moment { time: 99 - time, position: 0 }, cycles));
        timing
    }

    #[test]
    fn timings_sum_up_their_runs() {
        let timing = timing(&[9, 9, 2, 4, 4, 4, 5, 5, 7, 1]);
        assert_eq!((timing.least, timing.mean(), timing.most), (1, 5, 9));
        assert!((timing.variance_of_mean() - 64.0 / 9.0 / 10.0).abs() < 1e-9);
        assert!(timing.examples().eq([1, 7, 5, 5, 4, 4, 4, 2]));
    }

    #[test]
    fn runs_of_unknown_start_count_only_where_they_can_be_placed() {
        let once = timing(&[3]);
        let block = |start, end| (Block { event: 0, module: ModuleId(1), end, start }, &once);
        let blocks =
            [(None, 20), (Some(10), 20), (Some(2), 20), (None, 40), (Some(10), 40), (Some(30), 40), (None, 50)];
        let settled = settle(blocks.map(|(start, end)| block(start, end)).into(), 10);
        let runs: Vec<_> = settled.iter().map(|(block, timing)| (block.start, block.end, timing.runs)).collect();
        assert_eq!(runs, [(Some(10), 20, 3), (Some(10), 40, 1), (Some(30), 40, 1)]);
    }
}
