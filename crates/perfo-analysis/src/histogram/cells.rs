//! Sums by distinct signature, packed into one array so that a sample touches little memory.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// A frame as a query sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    /// The number of its values for the keys that are about code.
    pub(super) spot: u32,
    /// The number of its node in call trees.
    pub(super) call: u32,
}

impl Step {
    pub(super) fn pack(self) -> u64 {
        u64::from(self.spot) << 32 | u64::from(self.call)
    }

    pub(super) fn unpack(word: u64) -> Self {
        Self { spot: (word >> 32) as u32, call: word as u32 }
    }
}

/// The observations that share their key values and their stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell<'a> {
    /// The number of its event and its values for the keys that are not about code.
    pub(super) context: u32,
    /// The spot of the instruction that ran.
    pub(super) spot: u32,
    /// Packed steps, innermost first. With a branch history, a packed note follows each.
    pub(super) stack: &'a [u64],
    pub(super) sums: &'a [u64],
}

/// Where a cell is in its histogram.
#[derive(Clone, Copy, Debug)]
pub(super) struct CellId {
    /// The place of its event among those that were asked for.
    pub(super) member: u32,
    pub(super) thread: u32,
    pub(super) start: usize,
}

/// For each spot or context, its first cell without a stack: the other half of its signature, and where it starts.
#[derive(Default)]
struct FirstCells(Vec<(u32, u32)>);

impl FirstCells {
    /// Where the first cell of `number` starts, if it is the one with `other`. A new one is to start at `end`.
    #[inline]
    fn find(&mut self, number: u32, other: u32, end: usize) -> Option<usize> {
        const NONE: u32 = u32::MAX;
        if self.0.len() <= number as usize {
            self.0.resize(number as usize + 1, (NONE, 0));
        }
        let first = &mut self.0[number as usize];
        if first.0 == NONE {
            *first = (other, end.try_into().ok()?);
        }
        (first.0 == other).then_some(first.1 as usize)
    }
}

/// The cells of one thread. Each is its stack's length, its sums, its context and spot, and its stack.
#[derive(Default)]
pub(super) struct Cells {
    words: Vec<u64>,
    /// Where each starts, and its hash.
    index: HashTable<(usize, u64)>,
    first_of_spot: FirstCells,
    first_of_context: FirstCells,
    hasher: foldhash::fast::RandomState,
    tallies: usize,
    /// For each event: where its cells start, and the sums of them all.
    by_event: Vec<(Vec<usize>, Vec<u64>)>,
}

impl Cells {
    pub(super) fn new(tallies: usize) -> Self {
        Self { tallies, ..Self::default() }
    }

    /// The sums of a cell, which start at zero.
    ///
    /// A stack that `is_novel` has a step that none had before. Such a stack seldom comes again, so its cell is not
    /// indexed, and gets a twin if it does.
    #[inline]
    pub(super) fn sums(&mut self, context: u32, spot: u32, stack: &[u64], is_novel: bool) -> &mut [u64] {
        let head = u64::from(context) << 32 | u64::from(spot);
        let start = match stack {
            [] => self.find_without_stack(head, context, spot),
            _ if is_novel => self.words.len(),
            _ => self.find(head, stack),
        };
        if start == self.words.len() {
            self.words.push(stack.len() as u64);
            self.words.resize(start + 1 + self.tallies, 0);
            self.words.push(head);
            self.words.extend(stack.iter().copied());
        }
        &mut self.words[start + 1..][..self.tallies]
    }

    /// Most spots occur in one context, or else most contexts with one spot, and then need no hashing.
    #[inline]
    fn find_without_stack(&mut self, head: u64, context: u32, spot: u32) -> usize {
        let end = self.words.len();
        let first = self.first_of_spot.find(spot, context, end);
        first.or_else(|| self.first_of_context.find(context, spot, end)).unwrap_or_else(|| self.find(head, &[]))
    }

    /// Where the cell starts, or will once it is added.
    #[inline]
    fn find(&mut self, head: u64, stack: &[u64]) -> usize {
        let Self { words, index, hasher, tallies, .. } = self;
        let hash = hasher.hash_one((head, stack));
        let is_it = |&(start, other): &(usize, u64)| {
            let signature = words[start + 1 + *tallies..].iter();
            other == hash
                && words[start] == stack.len() as u64
                && signature.zip([&head].into_iter().chain(stack)).all(|(old, new)| old == new)
        };
        index.entry(hash, is_it, |&(_, hash)| hash).or_insert((words.len(), hash)).get().0
    }

    /// Frees what only adding needs.
    pub(super) fn sealed(self) -> Self {
        Self { words: self.words, ..Self::new(self.tallies) }
    }

    /// Counts the spots of the instructions that ran from `first_spot`, replaces each step, and lists the cells of each
    /// event. `events` has the event of each context.
    pub(super) fn settle(
        &mut self,
        events: &[usize],
        first_spot: u32,
        words_per_step: usize,
        step: impl Fn(Step) -> Step,
    ) {
        let mut start = 0;
        while let Some(&length) = self.words.get(start) {
            let event = events[self.at(start).context as usize];
            self.by_event.resize_with(self.by_event.len().max(event + 1), || (Vec::new(), vec![0; self.tallies]));
            let (starts, sums) = &mut self.by_event[event];
            let head = start + 1 + self.tallies;
            starts.push(start);
            add(sums, &self.words[start + 1..head]);
            start = head + 1 + length as usize;
            self.words[head] += u64::from(first_spot);
            for word in self.words[head + 1..start].iter_mut().step_by(words_per_step) {
                *word = step(Step::unpack(*word)).pack();
            }
        }
    }

    /// Where the cells of one event start, once they are settled.
    pub(super) fn starts(&self, event: usize) -> &[usize] {
        self.by_event.get(event).map_or(&[], |(starts, _)| starts)
    }

    /// The sums of those cells.
    pub(super) fn sums_of(&self, event: usize) -> &[u64] {
        self.by_event.get(event).map_or(&[], |(_, sums)| sums)
    }

    #[inline]
    pub(super) fn at(&self, start: usize) -> Cell<'_> {
        let (sums, rest) = self.words[start + 1..].split_at(self.tallies);
        let (head, stack) = (rest[0], &rest[1..][..self.words[start] as usize]);
        Cell { context: (head >> 32) as u32, spot: head as u32, stack, sums }
    }
}

#[inline]
pub(super) fn add(sums: &mut [u64], more: &[u64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}
