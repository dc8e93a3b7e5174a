//! Sums by distinct signature, packed into one array so that a sample touches little memory.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// A frame as a query sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::histogram) struct Step {
    /// The number of its values for the keys that are about code.
    pub(in crate::histogram) spot: u32,
    /// The number of its node in call trees.
    pub(in crate::histogram) call: u32,
}

impl Step {
    pub(super) fn pack(self) -> u64 {
        u64::from(self.spot) << 32 | u64::from(self.call)
    }

    pub(in crate::histogram) fn unpack(word: u64) -> Self {
        Self { spot: (word >> 32) as u32, call: word as u32 }
    }
}

/// The observations that share their key values and their stack.
#[derive(Clone, Copy, Debug)]
pub(in crate::histogram) struct Cell<'a> {
    /// The number of its event and its values for the keys that are not about code.
    pub(in crate::histogram) context: u32,
    /// The spot of the instruction that ran.
    pub(in crate::histogram) spot: u32,
    /// Packed steps, innermost first. With a branch history, a packed note follows each.
    pub(in crate::histogram) stack: &'a [u64],
    pub(in crate::histogram) sums: &'a [u64],
}

/// The cells of one thread. Each is its stack's length, its sums, its context and spot, and its stack.
#[derive(Default)]
pub(in crate::histogram) struct Cells {
    words: Vec<u64>,
    /// Where each starts, and its hash.
    index: HashTable<(usize, u64)>,
    hasher: foldhash::fast::RandomState,
    tallies: usize,
}

impl Cells {
    pub(super) fn new(tallies: usize) -> Self {
        Self { tallies, ..Self::default() }
    }

    /// The sums of a cell, which start at zero.
    #[inline]
    pub(super) fn sums(&mut self, context: u32, spot: u32, stack: &[u64]) -> &mut [u64] {
        let Self { words, index, hasher, tallies } = self;
        let head = u64::from(context) << 32 | u64::from(spot);
        let hash = if stack.is_empty() { hasher.hash_one(head) } else { hasher.hash_one((head, stack)) };
        // Comparing an empty slice calls memcmp on a dangling pointer, which costs some processors a microcode trap.
        let is_it = |&(start, other): &(usize, u64)| {
            let signature = &words[start + 1 + *tallies..];
            other == hash
                && words[start] == stack.len() as u64
                && signature[0] == head
                && (stack.is_empty() || signature[1..].starts_with(stack))
        };
        let start = index.entry(hash, is_it, |&(_, hash)| hash).or_insert((words.len(), hash)).get().0;
        if start == words.len() {
            words.push(stack.len() as u64);
            words.resize(start + 1 + *tallies, 0);
            words.push(head);
            words.extend_from_slice(stack);
        }
        &mut words[start + 1..][..*tallies]
    }

    /// Frees what only adding needs.
    pub(super) fn sealed(self) -> Self {
        Self { index: HashTable::new(), ..self }
    }

    /// Counts the spots of the instructions that ran from `first_spot`, and replaces each step.
    pub(in crate::histogram) fn renumber(
        &mut self,
        first_spot: u32,
        words_per_step: usize,
        step: impl Fn(Step) -> Step,
    ) {
        let mut start = 0;
        while let Some(&length) = self.words.get(start) {
            let head = start + 1 + self.tallies;
            start = head + 1 + length as usize;
            self.words[head] += u64::from(first_spot);
            for word in self.words[head + 1..start].iter_mut().step_by(words_per_step) {
                *word = step(Step::unpack(*word)).pack();
            }
        }
    }

    pub(in crate::histogram) fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = &self.words[..];
        std::iter::from_fn(move || {
            let (&length, after) = rest.split_first()?;
            let (sums, after) = after.split_at(self.tallies);
            let (&head, after) = after.split_first()?;
            let (stack, after) = after.split_at(length as usize);
            rest = after;
            Some(Cell { context: (head >> 32) as u32, spot: head as u32, stack, sums })
        })
    }
}
