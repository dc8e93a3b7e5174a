//! Samples by place, before anything is known of the code.

use foldhash::HashMap;
use perfo_timeline::{ModuleId, SampleView};
use rayon::prelude::*;

use super::{Binaries, BinarySymbol};
use crate::Weight;
use crate::blocks::{self, Block, Blocks, Timing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Site {
    offset: u64,
    module: ModuleId,
    event: u32,
}

/// What was seen at each instruction of a recording.
#[derive(Clone, Debug, Default)]
pub struct Hits {
    sites: HashMap<Site, Weight>,
    blocks: Blocks,
}

/// What was seen in one function.
#[derive(Clone, Debug)]
pub struct FunctionHits {
    /// The function.
    pub function: BinarySymbol,
    /// One of the modules through which it ran.
    pub module: ModuleId,
    /// Offsets, each with an event and what its samples there weigh, in no order.
    pub(super) sites: Vec<(u64, usize, Weight)>,
    /// Its timed blocks, by event and end. All have a start.
    pub blocks: Vec<(Block, Timing)>,
}

impl FunctionHits {
    /// What the samples of `event` in the function weigh.
    pub fn total(&self, event: usize) -> Weight {
        self.sites.iter().filter(|site| site.1 == event).map(|site| site.2).sum()
    }
}

impl Hits {
    /// Counts a sample.
    #[inline]
    pub fn add(&mut self, view: &SampleView<'_>) {
        let place = view.leaf().place;
        let site = Site { offset: place.offset, module: place.module, event: view.event as u32 };
        *self.sites.entry(site).or_default() += Weight { period: view.sample.period, samples: 1 };
        self.blocks.add(view);
    }

    /// The hits of both.
    pub fn merged(self, other: Self) -> Self {
        let (mut larger, smaller) = if self.sites.len() < other.sites.len() { (other, self) } else { (self, other) };
        smaller.sites.into_iter().for_each(|(site, weight)| *larger.sites.entry(site).or_default() += weight);
        larger.blocks.merge(&smaller.blocks);
        larger
    }

    /// What is left after one step of decay. Blocks are timed afresh.
    pub(crate) fn faded(&self) -> Self {
        let mut fade = Fade::default();
        let kept = self.sites.iter().filter_map(|(site, weight)| {
            let scale = fade.next(weight.samples)?;
            Some((*site, Weight { period: scale(weight.period), samples: scale(weight.samples) }))
        });
        Self { sites: kept.collect(), blocks: Blocks::default() }
    }

    /// What all samples of each event weigh, up to the last event that has any.
    pub fn totals(&self) -> Vec<Weight> {
        let mut totals = Vec::new();
        for (site, weight) in &self.sites {
            totals.resize(totals.len().max(site.event as usize + 1), Weight::default());
            totals[site.event as usize] += *weight;
        }
        totals
    }

    /// The function with the most samples among those called `name`, with or without its parameter list or the
    /// suffix of a copy.
    pub fn function_named(&self, name: &str, binaries: &Binaries) -> Option<BinarySymbol> {
        let is_named = |hits: &FunctionHits| {
            let whole = hits.function.name();
            whole.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
                || perfo_binary::original_name(whole) == Some(name)
        };
        let samples = |hits: &FunctionHits| hits.sites.iter().map(|site| site.2.samples).sum::<u64>();
        Some(self.by_function(binaries).into_iter().filter(is_named).max_by_key(samples)?.function)
    }

    /// The timed blocks.
    pub fn blocks(&self) -> &Blocks {
        &self.blocks
    }

    /// What was seen in `function`, which may be nothing.
    pub fn of(&self, function: &BinarySymbol, binaries: &Binaries) -> FunctionHits {
        // A live view may have loaded the binary anew since the function was opened.
        let is_owner =
            |module| binaries.owner(module).is_some_and(|it| it.binary.origin() == function.owner.binary.origin());
        let holds = |module, offset| function.holds(offset) && is_owner(module);
        let sites = self.sites.iter().filter(|(site, _)| holds(site.module, site.offset));
        let blocks = self.blocks.iter().filter(|(block, _)| holds(block.module, block.end));
        Gathered { sites: sites.collect(), blocks: blocks.collect() }.into_hits(function.clone())
    }

    /// The modules that have samples.
    pub fn modules(&self) -> Vec<ModuleId> {
        let mut modules: Vec<_> = self.sites.keys().map(|site| site.module).collect();
        modules.sort_unstable();
        modules.dedup();
        modules
    }

    /// Every function in which something was seen, by binary and offset.
    pub fn by_function(&self, binaries: &Binaries) -> Vec<FunctionHits> {
        self.modules().par_iter().filter_map(|&module| binaries.owner(module)).for_each(|owner| owner.binary.preload());

        let mut all: HashMap<_, (BinarySymbol, Gathered<'_>)> = HashMap::default();
        for site in &self.sites {
            if let Some(function) = binaries.function(site.0.module, site.0.offset) {
                all.entry(function.id()).or_insert((function, Gathered::default())).1.sites.push(site);
            }
        }
        for block in self.blocks.iter() {
            if let Some(function) = binaries.function(block.0.module, block.0.end) {
                all.entry(function.id()).or_insert((function, Gathered::default())).1.blocks.push(block);
            }
        }
        let mut all: Vec<_> = all.into_values().map(|(function, found)| found.into_hits(function)).collect();
        all.sort_by_key(|hits| (hits.module, hits.function.start));
        all
    }
}

#[derive(Default)]
struct Gathered<'h> {
    sites: Vec<(&'h Site, &'h Weight)>,
    blocks: Vec<(&'h Block, &'h Timing)>,
}

impl Gathered<'_> {
    fn into_hits(self, function: BinarySymbol) -> FunctionHits {
        let modules = self.sites.iter().map(|(site, _)| site.module).chain(self.blocks.iter().map(|it| it.0.module));
        FunctionHits {
            module: modules.min().unwrap_or_default(),
            sites: self.sites.iter().map(|(site, weight)| (site.offset, site.event as usize, **weight)).collect(),
            blocks: blocks::settle(
                self.blocks.iter().map(|&(block, timing)| (*block, timing)).collect(),
                function.start,
            ),
            function,
        }
    }
}

/// One step of decay: it drops every eighth sample of a series of groups.
///
/// Dropping whole samples leaves every share right on average, and bounds memory by the rate of sampling. Scaling
/// each group instead would keep every stack that was ever seen for a hundred steps.
pub(crate) struct Fade {
    /// Samples since the last one that was dropped.
    since_dropped: u64,
}

impl Default for Fade {
    fn default() -> Self {
        // With a fixed start, the first few groups would never lose a sample.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self { since_dropped: random % Self::LIFETIME }
    }
}

impl Fade {
    const LIFETIME: u64 = 8;

    /// How to scale the sums of the next group, which has this many samples; none if nothing is left of it.
    pub(crate) fn next(&mut self, samples: u64) -> Option<impl Fn(u64) -> u64 + use<>> {
        let counted = self.since_dropped + samples;
        self.since_dropped = counted % Self::LIFETIME;
        let kept = samples - counted / Self::LIFETIME;
        (kept > 0).then_some(move |sum| (u128::from(sum) * u128::from(kept) / u128::from(samples)) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::Fade;

    #[test]
    fn small_and_large_groups_fade_alike() {
        let mut fade = Fade::default();
        let mut left = |samples| fade.next(samples).map_or(0, |scale| scale(1000 * samples));
        assert_eq!((0..800).map(|_| left(1)).sum::<u64>(), 700_000);
        assert_eq!(left(800), 700_000);
    }
}
