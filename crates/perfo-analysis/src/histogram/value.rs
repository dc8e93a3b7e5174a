//! What a sort key finds in a sample, and how that is shown.

use std::cmp::Ordering;
use std::sync::Arc;

use compact_str::CompactString;
use perfo_data::CpuMode;
use perfo_timeline::{ModuleId, NameId};

/// The number of a [`Function`] in its histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub(super) u32);

/// A symbol, or a function inlined into one. Generated code is known by its name alone: a runtime compiles a function
/// many times, and in every process.
#[derive(Clone, Debug, Eq)]
pub struct Function {
    /// Its name as it is shown.
    pub name: Arc<str>,
    /// The binary that holds it, or one of its copies.
    pub module: ModuleId,
    /// The offset of the symbol.
    pub start: u64,
    /// Whether it is only inlined into that symbol.
    pub inlined: bool,
    /// Whether a runtime generated it.
    pub is_generated: bool,
}

impl Function {
    /// What tells it from others of its name.
    pub(super) fn origin(&self) -> Option<(ModuleId, u64)> {
        (!self.is_generated).then_some((self.module, self.start))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (self.origin(), self.inlined, &self.name) == (other.origin(), other.inlined, &other.name)
    }
}

impl std::hash::Hash for Function {
    /// Names are long, and most functions are told apart without them.
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.origin(), (self.inlined || self.is_generated).then_some(&self.name)).hash(state);
    }
}

/// The value of one sort key. Samples whose values are all equal share a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// The key does not apply.
    #[default]
    None,
    /// A number, or a code that the key knows how to spell.
    Number(u64),
    /// Text, by its number in the histogram.
    Text(u32),
    /// A time in nanoseconds.
    Time(u64),
    /// The name of a thread.
    Name(NameId),
    /// A thread, by its id and birth.
    Thread(i32, u64),
    /// A binary.
    Module(ModuleId),
    /// The generated code of several processes, as one binary.
    Generated,
    /// A function.
    Function(CpuMode, FunctionId),
    /// A place in a function, by its distance from the start.
    Within(CpuMode, FunctionId, u64),
    /// An address or offset that has no symbol.
    Address(CpuMode, u64),
    /// A cache line: the letter of its kind of memory, whose that is, and its place there.
    CacheLine(u8, u32, u64),
}

/// A value as a column shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    /// For code and data, the letter that tells kernel from user space.
    pub level: Option<char>,
    /// The text. It comes from the recording, and may hold anything.
    pub text: LabelText,
    /// Labels sort by this before their text.
    pub(super) rank: u64,
}

/// Text that is cheap to make and to copy: short, or shared with other labels.
#[derive(Clone, Debug, Eq)]
pub enum LabelText {
    /// Made for this label.
    Own(CompactString),
    /// The name of a function.
    Shared(Arc<str>),
}

impl std::ops::Deref for LabelText {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl Default for LabelText {
    fn default() -> Self {
        Self::Own(CompactString::default())
    }
}

impl PartialEq for LabelText {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl std::hash::Hash for LabelText {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl Label {
    /// Text that sorts as text.
    pub(crate) fn text(text: impl Into<CompactString>) -> Self {
        Self::sorted_as_text(LabelText::Own(text.into()))
    }

    pub(super) fn sorted_as_text(text: LabelText) -> Self {
        // With its first bytes as the rank, most comparisons never look at the text.
        let mut start = [0; 8];
        start.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
        Self { level: None, rank: u64::from_be_bytes(start), text }
    }

    /// Text that sorts by `rank`, lowest first.
    pub(super) fn ranked(rank: u64, text: impl Into<CompactString>) -> Self {
        Self { level: None, rank, text: LabelText::Own(text.into()) }
    }

    pub(crate) fn at_level(self, mode: CpuMode) -> Self {
        let level = match mode {
            CpuMode::User => '.',
            CpuMode::Kernel => 'k',
            CpuMode::GuestKernel => 'g',
            CpuMode::GuestUser => 'u',
            CpuMode::Hypervisor | CpuMode::Unknown => 'H',
        };
        Self { level: Some(level), ..self }
    }
}

impl Ord for Label {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| (*self.text).cmp(&other.text)).then(self.level.cmp(&other.level))
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
