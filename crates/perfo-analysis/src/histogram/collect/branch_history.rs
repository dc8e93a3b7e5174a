//! The latest branches as the start of a stack, with loops taken out.

use perfo_data::Branch;
use perfo_timeline::{Frame, SampleView};

use crate::histogram::observation::HistorySums;

/// What is known of a frame that is one end of a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BranchNote {
    /// How often it was a branch's target.
    pub targets: u64,
    /// How many of those branches were predicted.
    pub predicted: u64,
    /// How many aborted a transaction.
    pub aborts: u64,
    /// How often it was a branch's source.
    pub sources: u64,
    /// The cycles of those branches.
    pub cycles: u64,
    /// How often a loop was taken out before it.
    pub loops: u64,
    /// How many more times those loops ran.
    pub iterations: u64,
    /// The cycles of those runs.
    pub loop_cycles: u64,
}

impl BranchNote {
    /// That of a frame that is no end of a branch.
    pub const NONE: Self =
        Self { targets: 0, predicted: 0, aborts: 0, sources: 0, cycles: 0, loops: 0, iterations: 0, loop_cycles: 0 };

    /// The widths in bits of the fields that one frame can have, when they are packed into a word.
    const WIDTHS: [u32; 8] = [1, 1, 1, 1, 16, 1, 12, 28];

    fn fields(&mut self) -> [&mut u64; 8] {
        let Self { targets, predicted, aborts, sources, cycles, loops, iterations, loop_cycles } = self;
        [targets, predicted, aborts, sources, cycles, loops, iterations, loop_cycles]
    }

    fn pack(mut self) -> u64 {
        let fields = self.fields().into_iter().zip(Self::WIDTHS).rev();
        fields.fold(0, |word, (field, width)| word << width | (*field).min((1 << width) - 1))
    }

    /// Adds a packed note `times` over.
    pub(crate) fn add(&mut self, mut word: u64, times: u64) {
        for (field, width) in self.fields().into_iter().zip(Self::WIDTHS) {
            *field += (word & ((1 << width) - 1)) * times;
            word >>= width;
        }
    }
}

/// Puts the branches of `view` before `frames`, and gives a packed note for each frame that it adds.
pub(super) fn prepend(
    view: &SampleView<'_>,
    limit: usize,
    frames: &mut Vec<Frame>,
    notes: &mut Vec<u64>,
) -> HistorySums {
    let mut branches: Vec<_> =
        view.sample.branches.iter().take(limit).map(|branch| (branch, BranchNote::default())).collect();
    // The stack starts with the sampled address and the calls that the branches already show.
    let mut repeated = usize::from(!branches.is_empty());
    for (branch, _) in branches.iter().skip(2) {
        let is_its_call = |caller: &Frame| (1..=8).contains(&caller.address.wrapping_sub(branch.from));
        repeated += usize::from(frames.get(repeated).is_some_and(is_its_call));
    }
    remove_loops(&mut branches);
    branches.retain(|(branch, _)| branch.from != 0 || branch.to != 0);

    let mut sums = HistorySums::default();
    notes.clear();
    for (branch, note) in &branches {
        let (predicted, aborts, cycles) = (branch.predicted.into(), branch.abort.into(), branch.cycles.into());
        notes.push(BranchNote { targets: 1, predicted, aborts, ..BranchNote::default() }.pack());
        notes.push(BranchNote { sources: 1, cycles, ..*note }.pack());
        sums.branches += 1;
        sums.predicted += predicted;
        sums.aborts += aborts;
        sums.cycles += cycles;
    }
    let ends = branches.iter().flat_map(|(branch, _)| [branch.to, branch.from]);
    frames.splice(..repeated.min(frames.len()), ends.map(|address| view.locate_anywhere(address)));
    sums
}

/// Keeps one run of each loop, and notes the others on the branch that follows.
fn remove_loops(branches: &mut Vec<(Branch, BranchNote)>) {
    let mut next = 1;
    while next < branches.len() {
        let source = |index: usize| branches[index].0.from;
        let repeats_from =
            |&first: &usize| (next..branches.len()).zip(first..next).all(|(again, once)| source(again) == source(once));
        let Some(first) = (0..next).find(|&first| source(first) == source(next)).filter(repeats_from) else {
            next += 1;
            continue;
        };
        let end = (2 * next - first).min(branches.len());
        let earlier = branches[next].1;
        let cycles: u64 = branches.drain(next..end).map(|(branch, _)| u64::from(branch.cycles)).sum();
        if let Some((_, note)) = branches.get_mut(next) {
            *note = BranchNote {
                loops: 1,
                iterations: earlier.iterations + 1,
                loop_cycles: earlier.loop_cycles + cycles,
                ..earlier
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_kept_once_and_its_other_runs_are_counted() {
        let sources = [9, 1, 2, 1, 2, 1, 2, 1, 2, 7];
        let mut branches =
            sources.map(|from| (Branch { from, cycles: 5, ..Branch::default() }, BranchNote::default())).to_vec();
        remove_loops(&mut branches);
        assert_eq!(branches.iter().map(|(branch, _)| branch.from).collect::<Vec<_>>(), [9, 1, 2, 7]);
        assert_eq!((branches[3].1.iterations, branches[3].1.loop_cycles), (3, 30));
    }
}
