//! The latest branches that the processor took before a sample.

use crate::{BranchSampleType, Cursor, TooShort, Words};

/// One taken branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Branch {
    /// The branch instruction.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// The processor guessed wrong.
    pub mispredicted: bool,
    /// The processor guessed right. Neither is set where the hardware does not say.
    pub predicted: bool,
    /// It ran inside a memory transaction.
    pub in_transaction: bool,
    /// It aborted one.
    pub abort: bool,
    /// Cycles since the branch before; 0 if unknown.
    pub cycles: u16,
    /// `PERF_BR_*`.
    pub kind: u8,
    /// `PERF_BR_SPEC_*`.
    pub speculation: u8,
    /// `PERF_BR_NEW_*`, where `kind` says that it is extended.
    pub new_kind: u8,
    /// `PERF_BR_PRIV_*`.
    pub privilege: u8,
    /// A conditional branch that fell through, as hardware traces report them.
    pub not_taken: bool,
    /// Packed event counts since the branch before.
    pub counters: u64,
}

impl Branch {
    /// The name of its kind; empty if that was not recorded.
    pub fn kind_name(&self) -> &'static str {
        const KINDS: &str =
            " COND UNCOND IND CALL IND_CALL RET SYSCALL SYSRET COND_CALL COND_RET ERET IRQ SERROR NO_TX";
        const NEW_KINDS: &str = "FAULT_ALGN FAULT_DATA FAULT_INST ARCH_1 ARCH_2 ARCH_3 ARCH_4 ARCH_5";
        let (names, index) = if self.kind == 15 { (NEW_KINDS, self.new_kind) } else { (KINDS, self.kind) };
        names.split(' ').nth(index.into()).unwrap_or_default()
    }

    /// The name of its `speculation`, if that was recorded.
    pub fn speculation_name(&self) -> Option<&'static str> {
        let names = ["SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"];
        names.get(usize::from(self.speculation).checked_sub(1)?).copied()
    }
}

/// The branches of one sample, latest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct BranchStack<'a> {
    /// The hardware's index of the latest entry, if recorded.
    pub hardware_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
}

impl<'a> BranchStack<'a> {
    pub(super) fn read(fields: &mut Cursor<'a>, format: BranchSampleType) -> Result<Self, TooShort> {
        let count = fields.u64()?;
        Ok(Self {
            hardware_index: format.contains(BranchSampleType::HW_INDEX).then(|| fields.u64()).transpose()?,
            entries: fields.words(count.checked_mul(3).ok_or(TooShort)?)?,
            counters: fields.words(if format.contains(BranchSampleType::COUNTERS) { count } else { 0 })?,
        })
    }

    /// The kernel's three words for each branch.
    pub fn words(&self) -> Words<'a> {
        self.entries
    }

    /// How many branches there are.
    pub fn len(&self) -> usize {
        self.entries.len() / 3
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The branches, latest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Branch> + ExactSizeIterator + use<'a> {
        let Self { entries, counters, .. } = *self;
        (0..self.len()).map(move |index| {
            let [from, to, flags] = [0, 1, 2].map(|word| entries.get(3 * index + word).unwrap_or(0));
            let field = |start, width| entries.endian().bit_field(flags, start, width);
            Branch {
                from,
                to,
                mispredicted: field(0, 1) != 0,
                predicted: field(1, 1) != 0,
                in_transaction: field(2, 1) != 0,
                abort: field(3, 1) != 0,
                cycles: field(4, 16) as u16,
                kind: field(20, 4) as u8,
                speculation: field(24, 2) as u8,
                new_kind: field(26, 4) as u8,
                privilege: field(30, 3) as u8,
                not_taken: field(33, 1) != 0,
                counters: counters.get(index).unwrap_or(0),
            }
        })
    }
}
