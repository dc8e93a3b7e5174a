//! The caller that a chain of frame pointers skips on arm64.
//!
//! A call leaves the return address in a register. Until the function has a frame record of its own, and a leaf never
//! has, the chain goes from its instruction straight to its caller's caller.

use crate::instructions::{self, Preceding};
use crate::rule::Rule;
use crate::walk::code_address;
use crate::{AddressSpace, FrameAddress, Registers, Unwinder};

impl Unwinder {
    /// The return address that belongs between the first two of `callchain`, the kernel's walk of frame pointers.
    pub fn skipped_caller(
        &mut self,
        registers: &Registers,
        callchain: &[u64],
        space: &(impl AddressSpace + ?Sized),
    ) -> Option<u64> {
        let machine = registers.machine?;
        let link_register = machine.link_register?;
        let (caller, caller_code) = code_address(machine, space, registers.get(link_register)?)?;
        if callchain.get(1) == Some(&caller) {
            return None;
        }
        let code = space.code_at(*callchain.first()?)?;
        let binary = code.binary?;
        let is_in_register = match self.rules.at(machine, code, FrameAddress::InstructionPointer(callchain[0])).0 {
            Rule::Offset(rule) => {
                rule.returns_through(link_register)
                    || binary.code(code.offset).is_some_and(instructions::arm64_makes_record)
            }
            // Without a table, the register must hold a call of this very function.
            Rule::Unknown => caller_code.binary.filter(|other| other.id() == binary.id()).is_some_and(|_| {
                let start = binary.symbol(code.offset).map(|symbol| Preceding::CallTo(symbol.start));
                start == Some(instructions::preceding(machine, binary, caller_code.offset))
            }),
            _ => false,
        };
        is_in_register.then_some(caller)
    }
}
