//! How to get from a frame's registers to its caller's.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use crate::End;
use crate::inference::Inferred;
use crate::machine::{Machine, Registers};
use crate::stack::Stack;

/// arm64 preserves twelve registers across calls.
const MOST_SAVED: usize = 12;

/// Far more than any compiler or assembly author needs; a damaged expression may loop.
const MOST_OPERATIONS: u32 = 256;

/// What holds at one instruction.
pub(crate) enum Rule {
    Offset(OffsetRule),
    Dwarf(Box<DwarfRule>),
    /// Go's table gives the size of the frame, and no saved registers.
    Go(OffsetRule),
    /// The function runs its callees on another stack. It may have a frame record on the first.
    Switch {
        has_record: bool,
    },
    /// No table covers the instruction, but the code around it says something.
    Inferred(Box<Inferred>),
    /// The kernel's signal context is on the stack.
    SignalReturn,
    /// There is no caller.
    Outermost,
    /// The address was planted on a coroutine's new stack, for its first function to return to.
    Planted,
    /// Nothing is known of the instruction.
    Unknown,
}

/// The usual case: `CFA = cfa_register + cfa_offset`, and each saved register is at `CFA + its offset`.
///
/// The CFA, DWARF's canonical frame address, is the caller's stack pointer.
#[derive(Clone, Copy)]
pub(crate) struct OffsetRule {
    cfa_register: u8,
    /// Holds the return address once the saved registers are restored.
    return_address_register: u8,
    saved_count: u8,
    cfa_offset: i32,
    saved: [(u8, i16); MOST_SAVED],
}

/// Anything that DWARF can express.
pub(crate) struct DwarfRule {
    pub(crate) cfa: RegisterRule,
    pub(crate) registers: Vec<(u8, RegisterRule)>,
    pub(crate) return_address_register: u8,
    /// The caller was interrupted by a signal rather than making a call.
    pub(crate) is_signal: bool,
}

/// Where a value is found, by DWARF's names.
pub(crate) enum RegisterRule {
    Undefined,
    /// A register of this frame plus a constant.
    Register(u8, i64),
    /// The CFA plus a constant.
    ValOffset(i64),
    /// In memory at the CFA plus a constant.
    Offset(i64),
    ValExpression(Box<[u8]>),
    /// In memory at a computed address.
    Expression(Box<[u8]>),
}

impl OffsetRule {
    /// The state on entry to a function, after `pushed` more bytes have gone on the stack.
    pub(crate) fn at_entry(machine: &Machine, pushed: i32) -> Self {
        let mut rule = Self {
            cfa_register: machine.stack_pointer,
            return_address_register: 0,
            saved_count: 0,
            cfa_offset: pushed,
            saved: [(0, 0); MOST_SAVED],
        };
        rule.return_address_register = machine.link_register.unwrap_or(machine.instruction_pointer);
        if machine.link_register.is_none() {
            rule.cfa_offset += i32::from(machine.word);
            rule.saved[0] = (rule.return_address_register, -i16::from(machine.word));
            rule.saved_count = 1;
        }
        rule
    }

    fn saved(&self) -> &[(u8, i16)] {
        &self.saved[..usize::from(self.saved_count)]
    }

    /// Whether the return address is still, or again, in `register`.
    pub(crate) fn returns_through(&self, register: u8) -> bool {
        self.return_address_register == register && self.saved().iter().all(|(saved, _)| *saved != register)
    }

    /// How far below the CFA the saved registers reach.
    pub(crate) fn saved_size(&self) -> u64 {
        self.saved().iter().map(|(_, distance)| distance.min(&0).unsigned_abs().into()).max().unwrap_or(0)
    }

    /// Where the frame pointer points, relative to the CFA, if the function keeps a frame record.
    #[inline]
    pub(crate) fn frame_record(&self, machine: &Machine) -> Option<i64> {
        let slot = |wanted| self.saved().iter().find(|(register, _)| *register == wanted).map(|it| i64::from(it.1));
        let record = slot(machine.frame_pointer)?;
        let is_pair = slot(self.return_address_register)? == record + i64::from(machine.word);
        // x86 code that merely saves the register first looks the same; arm64 code saves the pair only for a record.
        let is_pointed_at = machine.link_register.is_some() || self.cfa_register == machine.frame_pointer;
        (is_pair && is_pointed_at).then_some(record)
    }

    #[inline]
    pub(crate) fn cfa(&self, registers: &Registers) -> Option<u64> {
        Some(registers.get(self.cfa_register)?.wrapping_add_signed(self.cfa_offset.into()))
    }

    /// Turns `registers` into the caller's and returns the return address. On failure they are unchanged.
    #[inline]
    pub(crate) fn apply(
        &self,
        machine: &Machine,
        cfa: u64,
        registers: &mut Registers,
        stack: &Stack<'_>,
    ) -> Result<u64, End> {
        let slot = |distance: i16| cfa.wrapping_add_signed(distance.into());
        // In an epilogue a table still names slots that were popped, and so hold what the register holds.
        let is_live = |distance: i16| slot(distance) >= stack.start;
        let return_address = match self.saved().iter().find(|it| it.0 == self.return_address_register && is_live(it.1))
        {
            Some(&(_, distance)) => stack.read(slot(distance)).ok_or(End::StackCut)?,
            None => registers.get(self.return_address_register).ok_or(End::BadTable)?,
        };
        for &(register, distance) in self.saved().iter().filter(|it| is_live(it.1)) {
            registers.set(register, stack.read(slot(distance)));
        }
        registers.set(machine.stack_pointer, Some(cfa));
        Ok(return_address)
    }
}

impl DwarfRule {
    /// The same rule in the form that is quickest to apply.
    pub(crate) fn simplified(self) -> Rule {
        if self.registers.iter().any(|(register, source)| {
            *register == self.return_address_register && matches!(source, RegisterRule::Undefined)
        }) {
            return Rule::Outermost;
        }
        self.as_offset_rule().map_or_else(|| Rule::Dwarf(Box::new(self)), Rule::Offset)
    }

    fn as_offset_rule(&self) -> Option<OffsetRule> {
        let (RegisterRule::Register(base, offset), false) = (&self.cfa, self.is_signal) else { return None };
        let mut saved = [(0, 0); MOST_SAVED];
        for (index, (register, source)) in self.registers.iter().enumerate() {
            let RegisterRule::Offset(distance) = *source else { return None };
            *saved.get_mut(index)? = (*register, distance.try_into().ok()?);
        }
        let cfa_offset = (*offset).try_into().ok()?;
        Some(OffsetRule {
            cfa_register: *base,
            return_address_register: self.return_address_register,
            saved_count: self.registers.len() as u8,
            cfa_offset,
            saved,
        })
    }

    /// Fails with [`End::BadTable`] if it is kept below the stack pointer.
    pub(crate) fn cfa(&self, registers: &Registers, stack: &Stack<'_>) -> Result<u64, End> {
        self.cfa.value(None, registers, stack)
    }

    /// Turns `registers` into the caller's and returns the return address. On failure they are unchanged.
    pub(crate) fn apply(
        &self,
        machine: &Machine,
        cfa: u64,
        registers: &mut Registers,
        stack: &Stack<'_>,
    ) -> Result<u64, End> {
        let mut caller = *registers;
        caller.set(machine.stack_pointer, Some(cfa));
        for (register, source) in &self.registers {
            match source.value(Some(cfa), registers, stack) {
                Err(end) if *register == self.return_address_register => return Err(end),
                // A popped slot, as in `OffsetRule::apply`.
                Err(End::BadTable) => {}
                value => caller.set(*register, value.ok()),
            }
        }
        let return_address = caller.get(self.return_address_register).ok_or(End::BadTable)?;
        *registers = caller;
        Ok(return_address)
    }
}

fn load(stack: &Stack<'_>, address: u64) -> Result<u64, End> {
    stack.read(address).ok_or(if address < stack.start { End::BadTable } else { End::StackCut })
}

impl RegisterRule {
    fn value(&self, cfa: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Result<u64, End> {
        let from_cfa = |distance: i64| Ok(cfa.ok_or(End::BadTable)?.wrapping_add_signed(distance));
        match self {
            Self::Undefined => Err(End::NoRegisters),
            Self::Register(register, offset) => {
                Ok(registers.get(*register).ok_or(End::NoRegisters)?.wrapping_add_signed(*offset))
            }
            Self::ValOffset(distance) => from_cfa(*distance),
            Self::Offset(distance) => load(stack, from_cfa(*distance)?),
            Self::ValExpression(program) => evaluate(program, cfa, registers, stack),
            Self::Expression(program) => load(stack, evaluate(program, cfa, registers, stack)?),
        }
    }
}

fn evaluate(program: &[u8], initial: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Result<u64, End> {
    let encoding = gimli::Encoding { address_size: stack.word, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Evaluation::new(EndianSlice::new(program, LittleEndian), encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    if let Some(value) = initial {
        evaluation.set_initial_value(value);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.or(Err(End::BadTable))? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = u8::try_from(register.0).ok().and_then(|register| registers.get(register));
                evaluation.resume_with_register(Value::Generic(value.ok_or(End::NoRegisters)?))
            }
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                evaluation.resume_with_memory(Value::Generic(load(stack, address)? & u64::MAX >> (64 - 8 * size)))
            }
            _ => return Err(End::BadTable),
        };
    }
    match evaluation.as_result() {
        [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
        _ => Err(End::BadTable),
    }
}
