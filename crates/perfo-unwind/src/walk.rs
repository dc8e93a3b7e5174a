//! Walks from frame to frame.

use perfo_binary::Architecture;

use crate::instructions::{self, Preceding};
use crate::machine::{Machine, Registers};
use crate::rule::Rule;
use crate::rules::{Rules, Sources, is_compiled};
use crate::stack::Stack;
use crate::{AddressSpace, Caller, Code, End, Exit, FrameAddress, GeneratedFrame, Precision, Snapshot, go};

/// More than the largest copy of a stack can hold. Only forged signal frames get this far.
const MOST_FRAMES: usize = 20_000;

/// The kernel follows 127 frames by default, its own among them.
const LONG_CHAIN: usize = 100;

/// Unwinds stacks, and remembers the rules that it has looked up. Keep one for each thread.
#[derive(Default)]
pub struct Unwinder {
    pub(crate) rules: Rules,
    pub(crate) stack_in_use: Option<u64>,
    pub(crate) cut_frame_end: Option<u64>,
    pub(crate) frame_registers: Vec<Registers>,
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
        self.frame_registers.clear();
        let first = frames.len();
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
        // A signal handler has a stack of its own, and the interrupted one was not copied.
        let mut has_switched = false;
        for _ in 0..MOST_FRAMES {
            let (rule, sources) = self.rules.at(machine, code, frame);
            let is_trampoline =
                matches!(rule, Rule::SignalReturn) || matches!(rule, Rule::Dwarf(rule) if rule.is_signal);
            let is_exact = is_trampoline || matches!(rule, Rule::Planted);
            frames.push(if is_exact { FrameAddress::InstructionPointer(frame.address()) } else { frame });
            let is_guided = space.has_runtime() && beyond.is_none() && !has_switched;
            if is_guided && self.frame_registers.len() + 1 == frames.len() - first {
                self.frame_registers.push(walk.registers);
            }
            let generated = GeneratedFrame { address: frame, registers: &walk.registers, stack };
            let exit =
                (is_guided && matches!(rule, Rule::Unknown | Rule::Inferred(_))).then(|| space.exit_of(&generated));
            let exit = exit.flatten();
            let (keeps_record, is_known) = match rule {
                _ if exit.is_some() => (exit == Some(Exit::ByFramePointer), false),
                Rule::Outermost | Rule::Planted => {
                    let top = walk.registers.get(machine.stack_pointer).filter(|_| beyond.is_none() && !has_switched);
                    self.stack_in_use = top.and_then(|top| top.checked_sub(start));
                    return End::Complete;
                }
                Rule::Offset(rule) => (rule.frame_record(machine).is_some(), true),
                Rule::Go(rule) => (machine.word == 8 && (beyond.is_some() || walk.has_go_record(rule)), true),
                Rule::Inferred(inferred) => (inferred.likeliest().frame_record(machine).is_some(), false),
                Rule::Switch { .. } | Rule::Unknown => (true, false),
                _ => (false, true),
            };
            if let (Rule::Offset(rule), None) = (rule, walk.registers.get(machine.frame_pointer)) {
                walk.recover_frame_pointer(rule, code, frame);
            }
            let frame_end = match rule {
                _ if !walk.stack_pointer_is_exact || has_switched => None,
                Rule::Offset(rule) => rule.cfa(&walk.registers),
                Rule::Inferred(inferred) => inferred.likeliest().cfa(&walk.registers),
                _ => None,
            };
            let step = match (rule, exit) {
                _ if beyond.is_some() || (has_switched && walk.needs_stack(rule)) => Err(End::StackCut),
                (_, Some(exit)) => walk.take_exit(exit),
                (Rule::Unknown, _) if walk.is_in_python_trampoline(code, callee) => walk.leave_python_trampoline(),
                (Rule::Unknown | Rule::Inferred(_), _) => walk.step_without_table(rule, sources, code, frame),
                (rule, _) => walk.step(rule, frame),
            };
            if step == Err(End::StackCut) && beyond.is_none() {
                self.cut_frame_end = frame_end.filter(|_| callee.is_none() || walk.may_return_to(code));
            }
            let is_switch = matches!(rule, Rule::Switch { .. });
            let cut = if is_switch || (has_switched && beyond.is_none()) { End::OtherStack } else { End::StackCut };
            let caller = match step {
                Err(End::StackCut) if keeps_record => {
                    let Some(rest) = beyond.or_else(|| walk.kernel_chain_from_here(snapshot)) else { return cut };
                    let Some((&address, rest)) = rest.split_first() else {
                        return if snapshot.callchain.len() >= LONG_CHAIN { End::ChainCut } else { cut };
                    };
                    beyond = Some(rest);
                    match walk
                        .caller(address)
                        .filter(|&(_, code)| is_known || walk.may_return_to(code) || go::is_goroutine_end(code))
                    {
                        Some(caller) => caller,
                        None => return cut,
                    }
                }
                Err(End::StackCut) => return cut,
                Err(end) => return end,
                // Thread libraries that mark no outermost frame start with a null return address.
                Ok(0) => return End::Complete,
                Ok(address) => match walk.caller(address) {
                    Some(caller) => caller,
                    None if exit.is_some() => return End::InTransit,
                    None => return End::BadTable,
                },
            };
            if let Rule::Switch { has_record: false } = rule {
                let Some(address) = walk.passed_over(caller, callee) else { return End::OtherStack };
                frames.push(FrameAddress::ReturnAddress(address));
            }
            has_switched |= is_trampoline && walk.has_left_its_stack();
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

    /// If its process has a runtime, the registers of the last stack's frames, as far as the copy showed them.
    pub fn frame_registers(&self) -> &[Registers] {
        &self.frame_registers
    }

    /// If the last copy ended inside a frame whose size its table gives, the address at which that frame ends.
    pub fn cut_frame_end(&self) -> Option<u64> {
        self.cut_frame_end
    }
}

impl<S: AddressSpace + ?Sized> Walk<'_, S> {
    fn take_exit(&mut self, exit: Exit) -> Result<u64, End> {
        let (machine, top) = (self.machine, self.registers.stack_pointer());
        let caller = match exit {
            Exit::To(caller) => caller,
            Exit::ByFramePointer => {
                let record = self.registers.frame_pointer().ok_or(End::NoRegisters)?;
                Caller::by_record(&self.stack, record).ok_or(End::StackCut)?
            }
            Exit::End(end) => return Err(end),
        };
        if Some(caller.stack_pointer) < top || caller.return_address == 0 {
            return Err(End::InTransit);
        }
        self.registers.set(machine.frame_pointer, caller.frame_pointer);
        self.registers.set(machine.stack_pointer, Some(caller.stack_pointer));
        self.stack_pointer_is_exact = machine.link_register.is_none();
        Ok(caller.return_address)
    }

    fn step_without_table(
        &mut self,
        rule: &Rule,
        sources: &mut Sources,
        code: Code<'_>,
        frame: FrameAddress,
    ) -> Result<u64, End> {
        if let (Rule::Inferred(inferred), Some(binary)) = (rule, code.binary) {
            match self.confirm(inferred, binary, &mut sources.inference) {
                Ok(rule) => return self.step(&Rule::Offset(rule), frame),
                Err(End::StackCut) => return Err(End::StackCut),
                Err(_) => {}
            }
        }
        let machine = self.machine;
        if let Some(rule) = self.search_for_caller(code, frame) {
            let return_address = self.step(&Rule::Offset(rule), frame)?;
            self.drop_implausible_frame_pointer();
            return Ok(return_address);
        }
        // Without the code, nothing shows that it keeps a frame pointer.
        if code.binary.is_some_and(|binary| binary.origin().kind.is_file() && binary.file_problem().is_some()) {
            return Err(End::NoBinary);
        }
        let failure = if code.binary.is_some_and(is_compiled) { End::NoTable } else { End::NoFramePointer };
        let word = u64::from(machine.word);
        let stack_pointer = self.registers.get(machine.stack_pointer).ok_or(failure)?;
        let record = self.registers.get(machine.frame_pointer).ok_or(failure)?;
        // No frame is as large as a whole default stack.
        if record % word != 0 || record.wrapping_sub(stack_pointer) >= 8 << 20 {
            return Err(failure);
        }
        let (outer_record, return_address) = self.stack.frame_record(record).ok_or(End::StackCut)?;
        let (return_address, caller) =
            self.caller(return_address).filter(|it| self.may_return_to(it.1)).ok_or(failure)?;
        // If that call went to a function with a table, the record is that function's, and frames would be skipped.
        if let Some(binary) = caller.binary
            && let Preceding::CallTo(offset) = instructions::preceding(machine, binary, caller.offset)
            && binary.address_of(offset).is_some_and(|address| sources.tables.rule(machine, binary, address).is_some())
            && binary.symbol(offset).is_none_or(|symbol| !symbol.raw_name().ends_with(b"@plt"))
        {
            return Err(failure);
        }
        self.registers.set(machine.frame_pointer, Some(outer_record));
        self.registers.set(machine.stack_pointer, record.checked_add(2 * word));
        self.stack_pointer_is_exact = machine.link_register.is_none();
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
            Rule::Go(rule) => {
                let record =
                    self.registers.get(machine.frame_pointer).filter(|_| machine.word == 8 && self.has_go_record(rule));
                let return_address = self.step(&Rule::Offset(*rule), frame)?;
                if let Some(record) = record {
                    self.registers.set(machine.frame_pointer, self.stack.read(record));
                }
                Ok(return_address)
            }
            Rule::Switch { .. } => self.cross_switch(),
            Rule::Outermost | Rule::Planted => Err(End::Complete),
            Rule::Unknown | Rule::Inferred(_) => Err(End::NoTable),
        }
    }

    /// Whether the stack pointer that a signal interrupted is not just beyond the handler's frames.
    fn has_left_its_stack(&self) -> bool {
        /// A signal frame with the largest vector registers is smaller.
        const NEARBY: u64 = 16 << 10;
        let top = self.registers.get(self.machine.stack_pointer);
        top.is_some_and(|top| top.wrapping_sub(self.stack.start) > self.stack.bytes.len() as u64 + NEARBY)
    }

    /// False if the return address is in a register.
    fn needs_stack(&self, rule: &Rule) -> bool {
        !matches!((rule, self.machine.link_register), (Rule::Offset(rule), Some(link)) if rule.returns_through(link))
    }

    /// CPython names each Python function by calling its interpreter through a copy of a trampoline.
    fn is_in_python_trampoline(&self, code: Code<'_>, callee: Option<Code<'_>>) -> bool {
        let is_interpreter = |callee: Code<'_>| {
            let symbol =
                callee.binary.filter(|binary| binary.origin().kind.is_file()).and_then(|it| it.symbol(callee.offset));
            symbol.is_some_and(|symbol| symbol.raw_name().starts_with(b"_PyEval_EvalFrameDefault"))
        };
        self.machine.word == 8
            && code.binary.is_some_and(|binary| !is_compiled(binary))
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
