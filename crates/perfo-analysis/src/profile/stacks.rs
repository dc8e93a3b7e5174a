//! Stacks as a tree, in which each adds one frame to its parent.

use std::sync::Arc;

use perfo_timeline::{FrameKind, Place};

/// A function by its name, so that it is the same in every process, build and recording.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamedFunction {
    /// For code without a symbol, the name of its module in brackets.
    pub name: Arc<str>,
    /// The short name of its module.
    pub module: Arc<str>,
    /// Where it comes from.
    pub kind: FrameKind,
}

/// The number of a stack. It is larger than its parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

impl StackId {
    /// The stack without frames.
    pub const EMPTY: Self = Self(0);

    /// Its place in a table with an entry for every stack.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A position in one function, as finely as the query asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// An index into [`Stacks::functions`].
    pub function: u32,
    /// An index into [`Stacks::files`].
    pub file: Option<u32>,
    /// 0 if there is none.
    pub line: u32,
    /// The address, and how many calls deep this frame is inlined there.
    pub place: Option<(Place, u32)>,
}

/// Every distinct stack, and what they are made of.
#[derive(Default)]
pub struct Stacks {
    /// The functions.
    pub functions: Vec<NamedFunction>,
    /// The paths of source files.
    pub files: Vec<Arc<str>>,
    /// The frames.
    pub frames: Vec<Location>,
    /// The parent and innermost frame of each stack after the empty one.
    pub(super) steps: Vec<(StackId, u32)>,
}

impl Stacks {
    /// How many there are, with the empty one.
    pub fn count(&self) -> usize {
        self.steps.len() + 1
    }

    /// Each stack but the empty one, with its parent and the index of its innermost frame. Parents come first.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (StackId, StackId, u32)> {
        self.steps.iter().enumerate().map(|(index, &(parent, frame))| (StackId(index as u32 + 1), parent, frame))
    }

    /// The parent of `stack` and the index of its innermost frame, unless it is empty.
    pub fn step(&self, stack: StackId) -> Option<(StackId, u32)> {
        self.steps.get(stack.index().checked_sub(1)?).copied()
    }

    /// The indexes of the frames of `stack`, innermost first.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = u32> {
        std::iter::successors(self.step(stack), |&(parent, _)| self.step(parent)).map(|(_, frame)| frame)
    }

    /// The function of the frame with this index.
    pub fn function_of(&self, frame: u32) -> &NamedFunction {
        &self.functions[self.frames[frame as usize].function as usize]
    }

    /// Adds to the weight of each stack those of the stacks that start with it.
    pub fn accumulate(&self, mut weights: Vec<u64>) -> Vec<u64> {
        for (stack, parent, _) in self.steps().rev() {
            weights[parent.index()] = weights[parent.index()].saturating_add(weights[stack.index()]);
        }
        weights
    }
}
