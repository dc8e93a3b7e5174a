//! The hits in a function, laid over its instructions.

use foldhash::HashMap;
use perfo_timeline::Timeline;
use rayon::prelude::*;

use super::{Annotator, Binaries, FunctionHits, Hits, Listing};
use crate::Weight;
use crate::blocks::Timing;

/// The block that most often ended with an instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockCost {
    /// How many instructions it has.
    pub instructions: usize,
    /// How long it took.
    pub timing: Timing,
}

impl BlockCost {
    /// Instructions per cycle.
    pub fn ipc(&self) -> f64 {
        self.instructions as f64 * self.timing.runs as f64 / self.timing.cycles as f64
    }
}

/// How well a function kept the processor busy, in the blocks that were timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Throughput {
    /// Instructions per cycle.
    pub ipc: f64,
    /// The percentage of the function's instructions that lie in those blocks.
    pub coverage: f64,
}

impl Throughput {
    /// That of each function that has timed blocks and whose code is at hand, by its binary's id and its offset.
    pub(crate) fn of_functions(hits: &Hits, timeline: &Timeline) -> HashMap<(u32, u64), Self> {
        let (annotator, functions) = (Annotator::default(), hits.by_function(&Binaries::new(timeline)));
        let measure = |hits: &FunctionHits| {
            let mut events: Vec<_> = hits.blocks.iter().map(|(block, _)| block.event).collect();
            events.dedup();
            let listing = annotator.listing(&hits.function, false).ok()?;
            Some((
                (hits.function.owner.binary.id(), hits.function.start),
                Costs::new(&listing, hits, &events, &[]).throughput?,
            ))
        };
        functions.par_iter().filter(|hits| !hits.blocks.is_empty()).filter_map(measure).collect()
    }
}

/// What each instruction of a [`Listing`] cost, for the events that are shown together.
#[derive(Clone, Debug, Default)]
pub struct Costs {
    /// For each event, what its samples in the function weigh.
    pub in_function: Vec<Weight>,
    /// For each event, what all its samples weigh.
    pub overall: Vec<Weight>,
    /// None unless branch stacks timed some of its blocks.
    pub throughput: Option<Throughput>,
    weights: Vec<Weight>,
    blocks: Vec<Option<BlockCost>>,
}

impl Costs {
    /// `events` are the indexes of the events to show, and `totals` what all samples of each event weigh.
    pub fn new(listing: &Listing, hits: &FunctionHits, events: &[usize], totals: &[Weight]) -> Self {
        let mut costs = Self {
            in_function: events.iter().map(|&event| hits.total(event)).collect(),
            overall: events.iter().map(|&event| totals.get(event).copied().unwrap_or_default()).collect(),
            weights: vec![Weight::default(); listing.code.instructions.len() * events.len()],
            ..Self::default()
        };
        let member_of = |event| events.iter().position(|&shown| shown == event);
        for &(offset, event, weight) in &hits.sites {
            if let Some((index, member)) = listing.index_at(offset).zip(member_of(event)) {
                costs.weights[index * events.len() + member] += weight;
            }
        }

        let count = listing.code.instructions.len();
        let (mut covered, mut instructions, mut cycles) = (Vec::new(), 0.0, 0.0);
        for (block, timing) in hits.blocks.iter().filter(|(block, _)| member_of(block.event).is_some()) {
            let start = block.start.and_then(|start| listing.index_at(start));
            let Some((start, end)) = start.zip(listing.index_at(block.end)) else { continue };
            covered.resize(count, false);
            covered[start..=end].fill(true);
            instructions += (end - start + 1) as f64 * timing.runs as f64;
            cycles += timing.cycles as f64;
            costs.blocks.resize(count, None);
            if costs.blocks[end].as_ref().is_none_or(|other| other.timing.runs < timing.runs) {
                costs.blocks[end] = Some(BlockCost { instructions: end - start + 1, timing: timing.clone() });
            }
        }
        costs.throughput = (cycles > 0.0).then(|| Throughput {
            ipc: instructions / cycles,
            coverage: 100.0 * covered.iter().filter(|&&is_covered| is_covered).count() as f64 / count as f64,
        });
        costs
    }

    /// For each event, what its samples at the instruction with this index weigh.
    pub fn at(&self, index: usize) -> &[Weight] {
        let events = self.overall.len();
        self.weights.get(index * events..(index + 1) * events).unwrap_or_default()
    }

    /// The timed block that ends with that instruction.
    pub fn block_ending_at(&self, index: usize) -> Option<&BlockCost> {
        self.blocks.get(index)?.as_ref()
    }
}
