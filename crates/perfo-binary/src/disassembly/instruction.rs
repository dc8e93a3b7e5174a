//! One instruction, and where it leads.

use std::ops::Range;

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// The next instruction follows.
    #[default]
    Next,
    /// It jumps, or may.
    Jump,
    /// It calls a function.
    Call,
    /// It returns from one.
    Return,
}

/// An address that an instruction spells out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The address.
    pub address: u64,
    /// The part of the instruction's text that stands for it.
    pub span: Range<usize>,
    /// The text gives a distance from the instruction, and so means data rather than a place to go.
    pub is_relative: bool,
}

/// One machine instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub size: u32,
    /// Its assembly text, without symbols or comments.
    pub text: String,
    /// Where control goes.
    pub flow: Flow,
    /// Its direct target, or the data that it reaches relative to itself.
    pub reference: Option<Reference>,
    /// Current x86 processors can run it as one operation with the conditional jump that follows.
    pub fuses: bool,
}

impl Instruction {
    pub(super) fn new(address: u64, size: u32, text: String) -> Self {
        Self { address, size, text, ..Self::default() }
    }

    /// The first word of its text.
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Where in its text the words after the first begin.
    pub fn operands_start(&self) -> usize {
        self.text.len() - self.text[self.mnemonic().len()..].trim_start().len()
    }

    /// Where in its text the last operand is.
    pub(super) fn last_operand(&self) -> Range<usize> {
        self.text.rfind([' ', ',']).map_or(0, |before| before + 1)..self.text.len()
    }

    /// Takes its last operand to stand for `address`.
    pub(super) fn leads_to(&mut self, address: u64) {
        self.reference = Some(Reference { address, span: self.last_operand(), is_relative: false });
    }
}
