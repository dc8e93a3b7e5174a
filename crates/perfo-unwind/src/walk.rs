//! Walks from frame to frame.

use foldhash::HashMap;
use perfo_binary::{Architecture, Binary};

use crate::instructions::{self, Preceding};
use crate::machine::{Machine, Registers};
use crate::rule::Rule;
use crate::stack::Stack;
use crate::tables::Tables;
use crate::{AddressSpace, Code, End, FrameAddress, Precision, Snapshot};

/// More than the largest copy of a stack can hold. Only forged signal frames get this far.
const MOST_FRAMES: usize = 20_000;

/// Rules are forgotten beyond this many, so that a long recording's memory stays flat.
const MOST_RULES: usize = 100_000;

/// Unwinds stacks, and remembers the rules that it has looked up. Keep one for each thread.
#[derive(Default)]
pub struct Unwinder {
    tables: Tables,
    /// By binary, offset, and whether that is a return address.
    rules: HashMap<(u32, u64, bool), Rule>,
    pub(crate) stack_in_use: Option<u64>,
    pub(crate) cut_frame_end: Option<u64>,
    /// By how many precise samples the registers have been those of the interrupt more often than not.
    pub(crate) evidence_for_interrupt: i64,
}

/// The state of one unwinding.
pub(crate) struct Walk<'a, S: ?Sized> {
    pub(crate) machine: &'static Machine,
    space: &'a S,
    pub(crate) stack: Stack<'a>,
    pub(crate) registers: Registers,
    /// An arm64 frame record may be anywhere in its frame, so following one gives only a bound on the stack pointer.
    stack_pointer_is_exact: bool,
}

impl Unwinder {
    /// Appends the call chain to `frames`, innermost first, and says why it ends there.
    pub fn unwind(
        &mut self,
        snapshot: &Snapshot<'_>,
        space: &(impl AddressSpace + ?Sized),
        frames: &mut Vec<FrameAddress>,
    ) -> End {
        match snapshot.precision {
            Precision::Interrupt => self.walk(snapshot, space, frames),
            _ => self.unwind_precise(snapshot, space, frames),
        }
    }

    /// As [`Self::unwind`], taking the registers and the stack to be of one moment.
    pub(crate) fn walk(
        &mut self,
        snapshot: &Snapshot<'_>,
        space: &(impl AddressSpace + ?Sized),
        frames: &mut Vec<FrameAddress>,
    ) -> End {
        self.stack_in_use = None;
        self.cut_frame_end = None;
        let registers = *snapshot.registers;
        let Some(machine) = registers.machine else { return End::Unsupported };
        let (Some(address), Some(start)) =
            (registers.get(machine.instruction_pointer), registers.get(machine.stack_pointer))
        else {
            return End::NoRegisters;
        };
        let stack = Stack { start, bytes: snapshot.stack, word: machine.word };
        let mut walk = Walk { machine, space, stack, registers, stack_pointer_is_exact: true };
        let mut frame = FrameAddress::InstructionPointer(address);
        let Some(mut code) = space.code_at(address) else {
            frames.push(frame);
            return End::Unmapped;
        };
        // What is left of the kernel's chain, once the copy of the stack has run out.
        let mut beyond: Option<&[u64]> = None;
        let mut callee = None;
        for _ in 0..MOST_FRAMES {
            let rule = self.rule(machine, code, frame);
            let is_trampoline =
                matches!(rule, Rule::SignalReturn) || matches!(rule, Rule::Dwarf(rule) if rule.is_signal);
            frames.push(if is_trampoline { FrameAddress::InstructionPointer(frame.address()) } else { frame });
            let (keeps_record, is_known) = match rule {
                Rule::Outermost => {
                    let top = walk.registers.get(machine.stack_pointer).filter(|_| beyond.is_none());
                    self.stack_in_use = top.and_then(|top| top.checked_sub(start));
                    return End::Complete;
                }
                Rule::Offset(rule) => (rule.frame_record(machine).is_some(), true),
                Rule::Unknown => (true, false),
                _ => (false, true),
            };
            if let (Rule::Offset(rule), None) = (rule, walk.registers.get(machine.frame_pointer)) {
                walk.recover_frame_pointer(rule, code, frame);
            }
            let frame_end = match rule {
                Rule::Offset(rule) if walk.stack_pointer_is_exact => rule.cfa(&walk.registers),
                _ => None,
            };
            let step = match rule {
                _ if beyond.is_some() => Err(End::StackCut),
                Rule::Unknown if walk.is_in_python_trampoline(code, callee) => walk.leave_python_trampoline(),
                Rule::Unknown => self.step_without_table(&mut walk, code, frame),
                rule => walk.step(rule, frame),
            };
            if step == Err(End::StackCut) && beyond.is_none() {
                self.cut_frame_end = frame_end.filter(|_| callee.is_none() || walk.may_return_to(code));
            }
            let caller = match step {
                Err(End::StackCut) if keeps_record => {
                    let rest = beyond.or_else(|| walk.kernel_chain_from_here(snapshot));
                    let Some((&address, rest)) = rest.and_then(<[u64]>::split_first) else { return End::StackCut };
                    beyond = Some(rest);
                    match walk.caller(address).filter(|&(_, code)| is_known || walk.may_return_to(code)) {
                        Some(caller) => caller,
                        None => return End::StackCut,
                    }
                }
                Err(end) => return end,
                // Thread libraries that mark no outermost frame start with a null return address.
                Ok(0) => return End::Complete,
                Ok(address) => match walk.caller(address) {
                    Some(caller) => caller,
                    None => return End::BadTable,
                },
            };
            callee = Some(std::mem::replace(&mut code, caller.1));
            frame = if is_trampoline {
                FrameAddress::InstructionPointer(caller.0)
            } else {
                FrameAddress::ReturnAddress(caller.0)
            };
            walk.registers.set(machine.instruction_pointer, Some(caller.0));
        }
        End::BadTable
    }

    /// How many bytes of the last stack lay below its outermost frame, if that was reached within the copy.
    pub fn stack_in_use(&self) -> Option<u64> {
        self.stack_in_use
    }

    /// If the last copy ended inside a frame whose size its table gives, the address at which that frame ends.
    pub fn cut_frame_end(&self) -> Option<u64> {
        self.cut_frame_end
    }

    #[inline]
    pub(crate) fn rule(&mut self, machine: &Machine, code: Code<'_>, frame: FrameAddress) -> &Rule {
        let Some(binary) = code.binary else { return &Rule::Unknown };
        if self.rules.len() >= MOST_RULES {
            self.rules.clear();
        }
        let is_return = matches!(frame, FrameAddress::ReturnAddress(_));
        let look_up = || look_up(&mut self.tables, machine, binary, code.offset, is_return).unwrap_or(Rule::Unknown);
        self.rules.entry((binary.id(), code.offset, is_return)).or_insert_with(look_up)
    }

    fn step_without_table<S: AddressSpace + ?Sized>(
        &mut self,
        walk: &mut Walk<'_, S>,
        code: Code<'_>,
        frame: FrameAddress,
    ) -> Result<u64, End> {
        let machine = walk.machine;
        if let Some(rule) = walk.search_for_caller(code, frame) {
            let return_address = walk.step(&Rule::Offset(rule), frame)?;
            walk.drop_implausible_frame_pointer();
            return Ok(return_address);
        }
        // Without the code, nothing shows that it keeps a frame pointer.
        if code.binary.is_some_and(|binary| binary.origin().kind.is_file() && binary.file_problem().is_some()) {
            return Err(End::NoBinary);
        }
        let failure = End::NoTable;
        let word = u64::from(machine.word);
        let stack_pointer = walk.registers.get(machine.stack_pointer).ok_or(failure)?;
        let record = walk.registers.get(machine.frame_pointer).ok_or(failure)?;
        // No frame is as large as a whole default stack.
        if record % word != 0 || record.wrapping_sub(stack_pointer) >= 8 << 20 {
            return Err(failure);
        }
        let (outer_record, return_address) = walk.stack.frame_record(record).ok_or(End::StackCut)?;
        let (return_address, caller) =
            walk.caller(return_address).filter(|it| walk.may_return_to(it.1)).ok_or(failure)?;
        // If that call went to a function with a table, the record is that function's, and frames would be skipped.
        if let Some(binary) = caller.binary
            && let Preceding::CallTo(offset) = instructions::preceding(machine, binary, caller.offset)
            && binary.address_of(offset).is_some_and(|address| self.tables.rule(machine, binary, address).is_some())
            && binary.symbol(offset).is_none_or(|symbol| !symbol.raw_name().ends_with(b"@plt"))
        {
            return Err(failure);
        }
        walk.registers.set(machine.frame_pointer, Some(outer_record));
        walk.registers.set(machine.stack_pointer, record.checked_add(2 * word));
        walk.stack_pointer_is_exact = machine.link_register.is_none();
        Ok(return_address)
    }
}

/// A return address without its signature, and its code. `None` if it is not the address of code.
#[inline]
pub(crate) fn code_address<'a>(
    machine: &Machine,
    space: &'a (impl AddressSpace + ?Sized),
    address: u64,
) -> Option<(u64, Code<'a>)> {
    // Pointer authentication signs in the bits above the address, and kernels differ in how many that has.
    let widths: &[u32] = if machine.architecture == Architecture::Aarch64 { &[64, 52, 48, 47, 42, 39] } else { &[64] };
    widths.iter().map(|width| address & u64::MAX >> (64 - width)).find_map(|it| Some((it, space.code_at(it)?)))
}

fn look_up(tables: &mut Tables, machine: &Machine, binary: &Binary, offset: u64, is_return: bool) -> Option<Rule> {
    let within = binary.address_of(offset.checked_sub(is_return.into())?)?;
    if binary.architecture() != Some(machine.architecture) {
        return None;
    }
    if binary.code(offset).is_some_and(|code| instructions::is_signal_return(machine, code)) {
        return Some(Rule::SignalReturn);
    }
    tables
        .rule(machine, binary, within)
        .or_else(|| instructions::is_entry_code(binary, within).then_some(Rule::Outermost))
        .or_else(|| instructions::evident_rule(machine, binary, within).filter(|_| !is_return))
}

impl<'a, S: AddressSpace + ?Sized> Walk<'a, S> {
    /// Turns the registers into the caller's, and returns the address at which that will go on.
    fn step(&mut self, rule: &Rule, frame: FrameAddress) -> Result<u64, End> {
        let (machine, stack) = (self.machine, &self.stack);
        let is_exact = std::mem::replace(&mut self.stack_pointer_is_exact, true);
        let before = self.registers.get(machine.stack_pointer).ok_or(End::NoRegisters)?;
        // Only an interrupted function can be without a frame; any other step that does not climb would loop.
        let climbs = |to: u64| to > before || (to == before && matches!(frame, FrameAddress::InstructionPointer(_)));
        match rule {
            Rule::Offset(rule) => {
                let cfa = if is_exact {
                    rule.cfa(&self.registers).ok_or(End::NoRegisters)?
                } else {
                    let record = self.registers.get(machine.frame_pointer).zip(rule.frame_record(machine));
                    record.map(|(record, distance)| record.wrapping_add_signed(-distance)).ok_or(End::NoTable)?
                };
                if !climbs(cfa) {
                    return Err(End::BadTable);
                }
                rule.apply(machine, cfa, &mut self.registers, stack)
            }
            Rule::Dwarf(rule) => {
                let cfa = match rule.cfa(&self.registers, stack) {
                    Err(End::BadTable) => self.search_for_saved_stack_pointer().ok_or(End::BadTable)?,
                    computed => computed?,
                };
                let return_address = rule.apply(machine, cfa, &mut self.registers, stack)?;
                let is_sound = rule.is_signal || self.registers.get(machine.stack_pointer).is_some_and(climbs);
                if is_sound { Ok(return_address) } else { Err(End::BadTable) }
            }
            Rule::SignalReturn => {
                let (distance, saved) = machine.signal_context;
                for (index, &register) in (0..).zip(saved) {
                    self.registers.set(register, stack.read(before.wrapping_add(distance + index * 8)));
                }
                self.registers.get(machine.instruction_pointer).ok_or(End::StackCut)
            }
            Rule::Outermost => Err(End::Complete),
            Rule::Unknown => Err(End::NoTable),
        }
    }

    /// CPython names each Python function by calling its interpreter through a copy of a trampoline.
    fn is_in_python_trampoline(&self, code: Code<'_>, callee: Option<Code<'_>>) -> bool {
        let is_interpreter = |callee: Code<'_>| {
            let symbol =
                callee.binary.filter(|binary| binary.origin().kind.is_file()).and_then(|it| it.symbol(callee.offset));
            symbol.is_some_and(|symbol| symbol.raw_name().starts_with(b"_PyEval_EvalFrameDefault"))
        };
        self.machine.word == 8
            && code.binary.is_some_and(|binary| !binary.origin().kind.is_file())
            && callee.is_some_and(is_interpreter)
    }

    /// Its frame is the return address and one word below, which only some versions use for the frame pointer.
    fn leave_python_trampoline(&mut self) -> Result<u64, End> {
        let top = self.registers.get(self.machine.stack_pointer).ok_or(End::NoRegisters)?;
        let (saved, return_address) = self.stack.frame_record(top).ok_or(End::StackCut)?;
        if self.registers.get(self.machine.frame_pointer) == Some(top) {
            self.registers.set(self.machine.frame_pointer, Some(saved));
        }
        self.registers.set(self.machine.stack_pointer, top.checked_add(16));
        Ok(return_address)
    }

    pub(crate) fn caller(&self, address: u64) -> Option<(u64, Code<'a>)> {
        code_address(self.machine, self.space, address)
    }

    /// False if the code is at hand and is not something that a function returns to.
    pub(crate) fn may_return_to(&self, code: Code<'_>) -> bool {
        code.binary.is_none_or(|binary| {
            instructions::preceding(self.machine, binary, code.offset) != Preceding::NoCall
                || binary.code(code.offset).is_some_and(|code| instructions::is_signal_return(self.machine, code))
        })
    }

    /// The return addresses that the kernel found from the current frame record on, if its walk passed through it.
    fn kernel_chain_from_here<'s>(&self, snapshot: &Snapshot<'s>) -> Option<&'s [u64]> {
        let wanted = self.registers.get(self.machine.frame_pointer)?;
        let mut record = snapshot.registers.get(self.machine.frame_pointer)?;
        let mut rest = snapshot.callchain.get(1..)?;
        while record != wanted {
            (record, _) = self.stack.frame_record(record)?;
            rest = rest.get(1..)?;
        }
        Some(rest)
    }
}
