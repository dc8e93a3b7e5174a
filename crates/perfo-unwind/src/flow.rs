//! Follows x86-64 code without running it, to see what it does to the stack.
//!
//! Each register holds what is known of it in terms of the registers where the walk began. Calls are stepped over, as the
//! ABI allows: they keep the stack pointer and six registers.

use std::collections::VecDeque;

use foldhash::HashSet;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use perfo_binary::Binary;

use crate::rule::{DwarfRule, OffsetRule, RegisterRule, Rule};

/// Unrolled assembly is tens of thousands of instructions long.
const MOST_INSTRUCTIONS: usize = 100_000;
/// Registers in DWARF's numbering.
const STACK_POINTER: u8 = 7;
const FRAME_POINTER: u8 = 6;
const RETURN_ADDRESS: u8 = 16;
const CALLEE_SAVED: [u8; 6] = [3, 6, 12, 13, 14, 15];
/// From the numbers in instructions.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// What a register held where the walk began, plus a constant.
type Sum = (u8, i64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    Initial(Sum),
    /// What lay in memory there.
    Loaded(Sum),
    Address(u64),
}

impl Value {
    fn plus(self, constant: i64) -> Self {
        self.sum().map_or(Self::Unknown, |(register, offset)| Self::Initial((register, offset.wrapping_add(constant))))
    }

    fn sum(self) -> Option<Sum> {
        if let Self::Initial(sum) = self { Some(sum) } else { None }
    }
}

#[derive(Clone)]
pub(crate) struct State {
    registers: [Value; 16],
    /// Where registers have been saved.
    stores: Vec<(Sum, Value)>,
}

/// Where a walk has come to.
pub(crate) enum Stop<'a> {
    /// An instruction, before it runs.
    At(u64, &'a State),
    Return(&'a State),
    /// A jump through a slot of the dynamic linker, which is a call that shares this function's return.
    TailCall(&'a State),
    /// A jump to an address that was computed.
    Dispatch,
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| DWARF_NUMBERS[register.full_register().number()].into())
}

impl State {
    fn get(&self, register: Register) -> Value {
        number(register).filter(|_| register.is_gpr64()).map_or(Value::Unknown, |number| self.registers[number])
    }

    fn load(&self, address: Value) -> Value {
        let stored = |sum| self.stores.iter().find(|(place, _)| *place == sum).map(|(_, value)| *value);
        address.sum().map_or(Value::Unknown, |sum| stored(sum).unwrap_or(Value::Loaded(sum)))
    }

    fn store(&mut self, address: Value, value: Value) {
        const MOST_STORES: usize = 32;
        let Some(sum) = address.sum() else { return };
        self.stores.retain(|(place, _)| *place != sum);
        if value != Value::Unknown && self.stores.len() < MOST_STORES {
            self.stores.push((sum, value));
        }
    }

    fn operand_address(&self, instruction: &Instruction) -> Value {
        match instruction.memory_index() {
            _ if instruction.is_ip_rel_memory_operand() => Value::Address(instruction.ip_rel_memory_address()),
            Register::None => {
                self.get(instruction.memory_base()).plus(instruction.memory_displacement64().cast_signed())
            }
            _ => Value::Unknown,
        }
    }

    fn pop(&mut self) -> Value {
        let top = self.registers[usize::from(STACK_POINTER)];
        self.registers[usize::from(STACK_POINTER)] = top.plus(8);
        self.load(top)
    }

    /// Of an instruction that goes on to the next.
    fn step(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let stack_pointer = usize::from(STACK_POINTER);
        let first = instruction.op0_register();
        let second = match instruction.op1_kind() {
            OpKind::Register => self.get(instruction.op1_register()),
            OpKind::Memory => self.load(self.operand_address(instruction)),
            _ => instruction.try_immediate(1).map_or(Value::Unknown, Value::Address),
        };
        let constant = instruction.try_immediate(1).ok().map(u64::cast_signed);
        let result = match (instruction.mnemonic(), constant) {
            (Mnemonic::Push | Mnemonic::Pushfq, _) => {
                let value = self.get(first);
                self.registers[stack_pointer] = self.registers[stack_pointer].plus(-8);
                return self.store(self.registers[stack_pointer], value);
            }
            (Mnemonic::Leave, _) => {
                self.registers[stack_pointer] = self.registers[usize::from(FRAME_POINTER)];
                self.registers[usize::from(FRAME_POINTER)] = self.pop();
                return;
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                let value = if constant.is_some() { Value::Unknown } else { second };
                return self.store(self.operand_address(instruction), value);
            }
            (Mnemonic::Pop | Mnemonic::Popfq, _) => self.pop(),
            (Mnemonic::Mov, _) => second,
            (Mnemonic::Lea, _) => self.operand_address(instruction),
            (Mnemonic::Add, Some(constant)) => self.get(first).plus(constant),
            (Mnemonic::Sub, Some(constant)) => self.get(first).plus(constant.wrapping_neg()),
            _ => {
                let used = factory.info(instruction).used_registers().iter();
                let written = used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
                return written
                    .filter_map(|it| number(it.register()))
                    .for_each(|it| self.registers[it] = Value::Unknown);
            }
        };
        if let Some(number) = number(first) {
            let is_whole = first.is_gpr64() || (first.is_gpr32() && matches!(result, Value::Address(_)));
            self.registers[number] = if is_whole { result } else { Value::Unknown };
        }
    }

    fn step_over_call(&mut self) {
        let is_kept = |number: &u8| *number == STACK_POINTER || CALLEE_SAVED.contains(number);
        (0..16)
            .filter(|number| !is_kept(number))
            .for_each(|number| self.registers[usize::from(number)] = Value::Unknown);
    }

    /// The rule here, if the walk began at the start of the function.
    pub(crate) fn rule_after_entry(&self) -> Option<OffsetRule> {
        let distance = |register: u8| self.registers[usize::from(register)].sum().filter(|sum| sum.0 == STACK_POINTER);
        let bases = [STACK_POINTER].into_iter().chain(CALLEE_SAVED).chain(0..16);
        let mut bases = bases.filter_map(|register| Some((register, distance(register)?.1)));
        let slot = |register| {
            let is_copy =
                |(place, value): &&(Sum, Value)| place.0 == STACK_POINTER && *value == Value::Initial((register, 0));
            Some(self.stores.iter().find(is_copy)?.0.1)
        };
        let nearest = bases.next()?;
        // With a frame record, the kernel's chain can go on where the copy of the stack ends.
        let has_record = distance(FRAME_POINTER) == Some((STACK_POINTER, -8)) && slot(FRAME_POINTER) == Some(-8);
        let (base, below) = if has_record { (FRAME_POINTER, -8) } else { nearest };
        rule((base, 8_i64.checked_sub(below)?), |register| slot(register)?.checked_sub(8))
    }

    /// The rule where the walk began, if it has come to a return.
    pub(crate) fn rule_before_return(&self) -> Option<OffsetRule> {
        let top = self.registers[usize::from(STACK_POINTER)];
        let Value::Loaded((base, distance)) = self.load(top) else { return None };
        rule((base, distance.checked_add(8)?), |register| match self.registers[usize::from(register)] {
            Value::Loaded((other, place)) if other == base => place.checked_sub(distance)?.checked_sub(8),
            _ => None,
        })
    }
}

/// `slot` says how far from the CFA a register is saved.
fn rule((base, offset): Sum, slot: impl Fn(u8) -> Option<i64>) -> Option<OffsetRule> {
    // A frame too large for a rule's short offsets does not keep its registers that far down.
    let saved = CALLEE_SAVED
        .into_iter()
        .filter_map(|register| Some((register, slot(register).filter(|it| (-32_000..-8).contains(it))?)));
    let registers = saved.chain([(RETURN_ADDRESS, -8)]).map(|(register, slot)| (register, RegisterRule::Offset(slot)));
    let rule = DwarfRule {
        cfa: RegisterRule::Register(base, offset),
        registers: registers.collect(),
        return_address_register: RETURN_ADDRESS,
        is_signal: false,
    };
    match rule.simplified() {
        Rule::Offset(rule) if base != STACK_POINTER || offset >= 8 => Some(rule),
        _ => None,
    }
}

/// Walks every path from the ELF address `start`, the shortest first, until `visit` gives a result. It goes on
/// after the calls that `may_return`.
pub(crate) fn explore<T>(
    binary: &Binary,
    start: u64,
    may_return: impl Fn(&Instruction) -> bool,
    mut visit: impl FnMut(Stop<'_>) -> Option<T>,
) -> Option<T> {
    let registers = std::array::from_fn(|number| Value::Initial((number as u8, 0)));
    let mut paths = VecDeque::from([(start, State { registers, stores: Vec::new() })]);
    let mut seen = HashSet::default();
    let mut factory = InstructionInfoFactory::new();
    while let Some((address, mut state)) = paths.pop_front() {
        let mut decoder =
            Decoder::with_ip(64, binary.loaded_from(address).unwrap_or_default(), address, DecoderOptions::NONE);
        while seen.len() < MOST_INSTRUCTIONS && seen.insert(decoder.ip()) {
            if let found @ Some(_) = visit(Stop::At(decoder.ip(), &state)) {
                return found;
            }
            let instruction = decoder.decode();
            let stop = match instruction.flow_control() {
                _ if matches!(instruction.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3) => None,
                FlowControl::Next | FlowControl::Interrupt => {
                    state.step(&instruction, &mut factory);
                    continue;
                }
                FlowControl::Call | FlowControl::IndirectCall if may_return(&instruction) => {
                    state.step_over_call();
                    continue;
                }
                FlowControl::ConditionalBranch => {
                    paths.push_back((instruction.near_branch_target(), state.clone()));
                    continue;
                }
                FlowControl::UnconditionalBranch => {
                    paths.push_back((instruction.near_branch_target(), state));
                    break;
                }
                FlowControl::IndirectBranch => match state.get(instruction.op0_register()) {
                    Value::Address(target) => {
                        paths.push_back((target, state));
                        break;
                    }
                    _ if instruction.is_ip_rel_memory_operand() => Some(Stop::TailCall(&state)),
                    _ => Some(Stop::Dispatch),
                },
                FlowControl::Return => Some(Stop::Return(&state)),
                _ => None,
            };
            match stop.and_then(&mut visit) {
                None => break,
                found => return found,
            }
        }
    }
    None
}
