//! Puts the frames that an interpreter keeps on the heap among the native ones.
//!
//! Each call of the interpreter's loop runs a *run* of frames. They are read after the sample. If the thread has not
//! moved since, they are exact. Otherwise a run counts only if the sample's own registers and stack point to it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_unwind::{End, Stack};

use crate::{Chain, Link, Location, Memory};

/// How many different stacks of a thread are remembered.
const MOST_REMEMBERED: usize = 64;
const MOST_THREADS: usize = 4096;
/// An instruction with its inline caches is shorter.
const LONGEST_INSTRUCTION: u64 = 32;
/// The frame of an interpreter's loop is smaller.
const LARGEST_FRAME: u64 = 4096;
/// So much above an anchor holds the rest of that frame.
const ABOVE_ANCHOR: u64 = 256;

/// The frames that one thread had on the heap at one moment.
#[derive(Default)]
pub struct Glimpse {
    /// Innermost first.
    pub(crate) runs: Vec<Run>,
    /// There were too many to read.
    pub(crate) is_cut: bool,
    /// Whether the thread had not moved since its sample.
    pub(crate) is_exact: bool,
}

pub(crate) struct Run {
    /// An address in its native frame, if the interpreter tells one.
    pub(crate) anchor: Option<u64>,
    /// Innermost first.
    pub(crate) locations: Vec<Location>,
    /// Of the innermost frame: its address, its bytecode, and its instruction.
    pub(crate) frame: u64,
    pub(crate) bytecode: Range<u64>,
    pub(crate) instruction: u64,
}

/// After which link each run goes, innermost first, and whether nothing is missing.
struct Placement {
    places: Vec<(usize, usize)>,
    is_whole: bool,
}

/// Merges glimpses into chains.
#[derive(Default)]
pub(crate) struct Merger {
    /// For each thread, latest first.
    earlier: HashMap<u32, VecDeque<Arc<Glimpse>>>,
}

impl Merger {
    /// `loops` are the indexes of the links that are in the interpreter's loop.
    pub(crate) fn merge(&mut self, chain: &mut Chain<'_>, tid: u32, loops: &[usize]) {
        if self.earlier.len() > MOST_THREADS {
            self.earlier.clear();
        }
        let (own, earlier) = (Arc::new(chain.glimpse.take().unwrap_or_default()), self.earlier.entry(tid).or_default());
        let mut best = (&own, own.place(chain, loops, own.is_exact));
        if !best.1.is_whole {
            // The thread has moved on. If it has been at the same place before, the callers that it had then stand in.
            let found = earlier.iter().map(|it| (it, it.place(chain, loops, false))).find(|(_, it)| it.is_whole);
            best = found.unwrap_or(best);
        }
        let (glimpse, Placement { places, is_whole }) = best;
        chain.has_gaps |= !is_whole;
        if let Some(&(_, link)) = places.last().filter(|_| glimpse.is_cut) {
            chain.links.truncate(link + 1);
        }
        for &(run, link) in places.iter().rev() {
            let links = glimpse.runs[run].locations.iter().cloned().map(Link::interpreted);
            chain.links.splice(link + 1..link + 1, links);
        }
        if !own.runs.is_empty() {
            earlier.retain(|old| !old.is_at_same_place_as(&own));
            earlier.truncate(MOST_REMEMBERED - 1);
            earlier.push_front(own);
        }
    }
}

impl Glimpse {
    /// Finds out whether the thread has moved: any step of the interpreter changes its native frame, or those below.
    pub(crate) fn compared_with(self, memory: &mut Memory, stack: Stack<'_>) -> Self {
        let anchor = self.runs.first().and_then(|run| run.anchor?.checked_sub(stack.start()));
        let length = anchor.map_or(LARGEST_FRAME, |distance| distance + ABOVE_ANCHOR).min(stack.bytes().len() as u64);
        let now = memory.bytes(stack.start(), length, length);
        Self { is_exact: now.is_some_and(|now| !now.is_empty() && stack.bytes().starts_with(&now)), ..self }
    }

    fn is_at_same_place_as(&self, other: &Self) -> bool {
        let place = |run: &Run| (run.frame, run.instruction);
        self.runs.iter().map(place).eq(other.runs.iter().map(place))
    }

    fn place(&self, chain: &Chain<'_>, loops: &[usize], is_exact: bool) -> Placement {
        let mut places = self.pair(chain, loops, is_exact);
        if is_exact {
            return Placement { places, is_whole: true };
        }
        // A run that has changed says nothing of those that it called.
        let misfit = places.iter().rposition(|&(run, link)| self.runs[run].fits(chain, link) == Some(false));
        places.drain(..misfit.map_or(0, |index| index + 1));
        let is_whole = loops.first().is_none_or(|&innermost| places.first().is_some_and(|it| it.1 <= innermost));
        Placement { places, is_whole }
    }

    /// Gives each run its link, as far as the order of both allows.
    fn pair(&self, chain: &Chain<'_>, loops: &[usize], is_exact: bool) -> Vec<(usize, usize)> {
        let (is_complete, Some(last)) = (chain.end == End::Complete, chain.links.len().checked_sub(1)) else {
            return Vec::new();
        };
        let tops: Vec<_> =
            chain.links.iter().enumerate().filter_map(|(at, it)| Some((at, it.stack_pointer()?))).collect();
        let is_anchored = self.runs.first().is_some_and(|run| run.anchor.is_some());
        // The innermost loop may not have entered its frame yet. Under a coroutine, the outer ones have none.
        let are_ends_aligned =
            !is_anchored && is_complete && !self.is_cut && (!is_exact || loops.len() <= self.runs.len() + 1);
        let spare_runs = if are_ends_aligned { self.runs.len().saturating_sub(loops.len()) } else { 0 };
        let mut free = &loops[if are_ends_aligned { loops.len().saturating_sub(self.runs.len()) } else { 0 }..];
        let mut places: Vec<(usize, usize)> = Vec::new();
        for (index, run) in self.runs.iter().enumerate() {
            let above = run.anchor.map(|anchor| tops.partition_point(|&(_, top)| top <= anchor));
            let link = match above {
                None if index < spare_runs => is_exact.then(|| loops.first().copied().unwrap_or(0)),
                // It began after the sample.
                Some(0) => None,
                Some(above) if above < tops.len() => Some(tops[above - 1].0),
                Some(_) if is_complete => None,
                // Where native frames end early, the rest of these still follow.
                _ => {
                    let copied = above.and(tops.last()).map_or(0, |&(link, _)| link);
                    free.iter().copied().find(|&link| link >= copied).or(Some(last))
                }
            };
            if let Some(link) = link.filter(|&link| places.last().is_none_or(|&(_, inner)| inner <= link)) {
                places.push((index, link));
                free = if index < spare_runs { free } else { &free[free.partition_point(|&it| it <= link)..] };
            }
        }
        places
    }
}

impl Run {
    /// Whether the loop at a link was running its innermost frame. None if that link is not in the copy.
    fn fits(&self, chain: &Chain<'_>, index: usize) -> Option<bool> {
        let link = &chain.links[index];
        let start = link.stack_pointer()?;
        let end =
            chain.links[index + 1..].iter().find_map(Link::stack_pointer)?.min(start.saturating_add(LARGEST_FRAME));
        let slots = (start..end).step_by(8).map_while(|slot| chain.stack.read(slot));
        let words: Vec<u64> = link.registers?.values().chain(slots).collect();
        // A loop that is running may be anywhere in the function, but one that has called out is at that instruction.
        let near = self.instruction..self.instruction.saturating_add(LONGEST_INSTRUCTION);
        let code = if link.is_running() { &self.bytecode } else { &near };
        Some(words.contains(&self.frame) && words.iter().any(|word| code.contains(word)))
    }
}
