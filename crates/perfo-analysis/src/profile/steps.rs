//! One number for each distinct stack, given out to many threads at once.
//!
//! An [`Interner`](perfo_stacks::Interner) would do, at twice the cache misses: here a key lies in the table itself,
//! and each thread writes what it adds to memory of its own.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::StackId;

const SHARDS: usize = 64;
const RECENT: usize = 8192;
/// How many numbers a thread takes at once.
const BLOCK: usize = 1024;

/// The parent of a stack, and its innermost frame.
type Step = (StackId, u32);

/// Apart in memory, so that taking one lock does not take its neighbours from other processors.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<HashMap<Step, StackId>>);

pub(super) struct Steps {
    shards: [Shard; SHARDS],
    hasher: RandomState,
    /// Block 0 is left to the empty stack.
    blocks: AtomicU32,
}

impl Default for Steps {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Shard::default()), hasher: RandomState::default(), blocks: 1.into() }
    }
}

/// One thread's access to [`Steps`].
pub(super) struct StepWriter<'s> {
    steps: &'s Steps,
    recent: Vec<(Step, StackId)>,
    blocks: Vec<(u32, Vec<Step>)>,
}

impl<'s> StepWriter<'s> {
    pub(super) fn new(steps: &'s Steps) -> Self {
        Self { steps, recent: vec![Default::default(); RECENT], blocks: Vec::new() }
    }

    #[inline]
    pub(super) fn push(&mut self, parent: StackId, frame: u32) -> StackId {
        let step = (parent, frame);
        let hash = self.steps.hasher.hash_one(step) as usize;
        let (known, stack) = self.recent[hash % RECENT];
        if known == step && stack != StackId::EMPTY {
            return stack;
        }
        let mut shard = self.steps.shards[hash / RECENT % SHARDS].0.lock().unwrap_or_else(PoisonError::into_inner);
        let stack = *shard.entry(step).or_insert_with(|| self.add(step));
        self.recent[hash % RECENT] = (step, stack);
        stack
    }

    fn add(&mut self, step: Step) -> StackId {
        if self.blocks.last().is_none_or(|(_, steps)| steps.len() == BLOCK) {
            self.blocks.push((self.steps.blocks.fetch_add(1, Ordering::Relaxed), Vec::with_capacity(BLOCK)));
        }
        let last = self.blocks.len() - 1;
        let (block, steps) = &mut self.blocks[last];
        steps.push(step);
        StackId(*block * BLOCK as u32 + steps.len() as u32 - 1)
    }
}

/// What all writers of one [`Steps`] have added.
pub(super) struct WrittenSteps(Vec<Vec<Step>>);

impl WrittenSteps {
    pub(super) fn new<'s>(writers: impl IntoIterator<Item = StepWriter<'s>>) -> Self {
        let mut blocks: Vec<_> = writers.into_iter().flat_map(|writer| writer.blocks).collect();
        blocks.push((0, Vec::new()));
        blocks.sort_unstable_by_key(|(number, _)| *number);
        Self(blocks.into_iter().map(|(_, steps)| steps).collect())
    }

    /// A number above that of every stack.
    pub(super) fn bound(&self) -> usize {
        self.0.len() * BLOCK
    }

    /// None for the empty stack.
    pub(super) fn of(&self, stack: StackId) -> Option<Step> {
        self.0[stack.index() / BLOCK].get(stack.index() % BLOCK).copied()
    }
}
