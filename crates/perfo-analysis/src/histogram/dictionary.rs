//! What the threads of a fold number together.

use perfo_stacks::Interner;
use smallvec::SmallVec;

use super::{Function, FunctionId, Value};

/// The values of several keys.
pub(super) type Values = SmallVec<[Value; 2]>;

/// When two frames are the same node of a call tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum CallIdentity {
    Named { function: FunctionId, line: Option<u32>, offset: u64 },
    Unnamed(u64),
}

#[derive(Default)]
pub(super) struct Dictionary {
    /// An event's index, then the values of the keys that are not about code.
    pub(super) contexts: Interner<Values>,
    pub(super) functions: Interner<Function>,
    /// As the recording has them, which need not be UTF-8.
    pub(super) texts: Interner<Box<[u8]>>,
    /// The source lines of calls.
    pub(super) lines: Interner<Box<str>>,
}

impl Dictionary {
    pub(super) fn text(&self, text: &[u8]) -> Value {
        Value::Text(self.texts.intern(text, |text| text.into()))
    }

    pub(super) fn line(&self, line: &str) -> u32 {
        self.lines.intern(line, |line| line.into())
    }
}
