//! Go's frames, by its own table, and its switches between a goroutine's stack and its thread's.

use perfo_binary::{Architecture, Binary};

use crate::instructions::{self, Preceding};
use crate::machine::Machine;
use crate::rule::{DwarfRule, OffsetRule, RegisterRule, Rule};
use crate::walk::Walk;
use crate::{AddressSpace, Code, End};

/// After these the goroutine may run on elsewhere, so what they call has no callers beyond them.
const LEAVE_GOROUTINE: [&[u8]; 4] = [b"runtime.mcall", b"runtime.morestack", b"runtime.gogo", b"gogo"];

pub(crate) fn rule(machine: &Machine, binary: &Binary, address: u64, is_return: bool) -> Option<Rule> {
    let frame = binary.go_frame(address)?;
    let size = i32::try_from(frame.size).ok()?;
    // To the runtime a signal handler has no caller, but the kernel has left one.
    if frame.is_outermost && frame.name != b"runtime.sigtramp" {
        return Some(Rule::Outermost);
    }
    if LEAVE_GOROUTINE.contains(&frame.name) {
        return Some(Rule::Outermost);
    }
    match machine.architecture {
        // Until it has its record, such a function has not switched.
        Architecture::X86_64 if frame.switches_stacks && (size > 0 || is_return) => {
            Some(Rule::Switch { has_record: size > 0 })
        }
        Architecture::X86_64 if frame.switches_stacks => Some(Rule::Unknown),
        Architecture::X86_64 | Architecture::X86 if !frame.switches_stacks => {
            Some(Rule::Go(OffsetRule::at_entry(machine, size)))
        }
        Architecture::Aarch64 if !frame.switches_stacks => {
            // The link register is saved at the bottom of the frame.
            let link = machine.link_register?;
            let rule = DwarfRule {
                cfa: RegisterRule::Register(machine.stack_pointer, size.into()),
                registers: Vec::from_iter((size > 0).then_some((link, RegisterRule::Offset(-i64::from(size))))),
                return_address_register: link,
                is_signal: false,
            };
            Some(rule.simplified())
        }
        _ => None,
    }
}

/// Whether it is the address that the runtime plants for a goroutine's first function to return to.
pub(crate) fn is_goroutine_end(code: Code<'_>) -> bool {
    let frame = code.binary.and_then(|binary| binary.go_frame(binary.address_of(code.offset)?));
    frame.is_some_and(|frame| frame.name == b"runtime.goexit")
}

impl<S: AddressSpace + ?Sized> Walk<'_, S> {
    /// Whether the frame pointer points just below the return address. The table does not say when it does.
    pub(crate) fn has_go_record(&self, rule: &OffsetRule) -> bool {
        let record = rule.cfa(&self.registers).map(|cfa| cfa.wrapping_sub(16));
        record >= self.registers.get(self.machine.stack_pointer)
            && record == self.registers.get(self.machine.frame_pointer)
    }

    /// The stack pointer may be of another stack than the frame is on, so only the frame pointer leads on.
    pub(crate) fn cross_switch(&mut self) -> Result<u64, End> {
        let machine = self.machine;
        let record = self.registers.get(machine.frame_pointer).ok_or(End::OtherStack)?;
        if Some(record) < self.registers.get(machine.stack_pointer) {
            return Err(End::StackCut);
        }
        let (outer, return_address) = self.stack.frame_record(record).ok_or(End::StackCut)?;
        self.caller(return_address)
            .filter(|(_, code)| self.may_return_to(*code) || is_goroutine_end(*code))
            .ok_or(End::OtherStack)?;
        self.registers.set(machine.frame_pointer, Some(outer));
        self.registers.set(machine.stack_pointer, record.checked_add(16));
        Ok(return_address)
    }

    /// Before Go 1.21 the functions that switch had no record, so the next one is their caller's, and its return address
    /// is beyond that. The call before it says which function was passed over. A goroutine's first function has no such
    /// call, but the closure that it runs on the other stack, `callee`, bears its name. Gives an address in that function.
    pub(crate) fn passed_over(&self, (address, code): (u64, Code<'_>), callee: Option<Code<'_>>) -> Option<u64> {
        let binary = code.binary?;
        let start = match instructions::preceding(self.machine, binary, code.offset) {
            Preceding::CallTo(target) => target,
            _ => {
                let closure = callee.filter(|it| it.binary.is_some_and(|other| other.id() == binary.id()))?;
                binary.symbol_named(binary.symbol(closure.offset)?.name().rsplit_once(".func")?.0)?.start
            }
        };
        Some(address.wrapping_sub(code.offset).wrapping_add(start).wrapping_add(1))
    }
}
