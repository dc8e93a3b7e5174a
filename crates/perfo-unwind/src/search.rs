//! Finds a frame's return address by looking at the stack, where no table and no register leads to it.
//!
//! A stack also holds the return addresses of calls that are long over, so one counts only if the call before it can
//! have been to the function in question.

use perfo_binary::{Architecture, Binary, Symbol};

use crate::instructions::{self, Preceding};
use crate::rule::OffsetRule;
use crate::walk::Walk;
use crate::{AddressSpace, Code, FrameAddress};

/// How many words of a frame are searched: in assembly without a table, and in compiled code.
const MOST_IN_ASSEMBLY: u64 = 64;
const MOST_IN_COMPILED: u64 = 2048;

fn function_at(code: Code<'_>, frame: FrameAddress) -> Option<(&Binary, Symbol<'_>)> {
    let binary = code.binary.filter(|binary| binary.architecture().is_some())?;
    Some((binary, binary.symbol(code.offset.wrapping_sub(frame.address().wrapping_sub(frame.lookup_address())))?))
}

impl<S: AddressSpace + ?Sized> Walk<'_, S> {
    /// Whether `address` follows a direct call to `function`, perhaps through a stub.
    fn returns_from(&self, address: u64, (binary, function): (&Binary, Symbol<'_>)) -> bool {
        let Some((_, Code { binary: Some(caller), offset })) = self.caller(address) else { return false };
        let Preceding::CallTo(target) = instructions::preceding(self.machine, caller, offset) else { return false };
        let stub_for = |stub: Symbol<'_>| {
            let named = stub.raw_name().strip_suffix(b"@plt");
            named.is_some_and(|name| {
                binary.names_at(function.start).any(|alias| alias.split(|&it| it == b'@').next() == Some(name))
            })
        };
        (caller.id() == binary.id() && target == function.start) || caller.symbol(target).is_some_and(stub_for)
    }

    /// The distance from the stack pointer, among `distances`, of a return address from `function`.
    fn find_return(&self, function: (&Binary, Symbol<'_>), distances: impl Iterator<Item = u64>) -> Option<u64> {
        let stack_pointer = self.registers.get(self.machine.stack_pointer)?;
        let mut words = distances.map_while(|at| Some((at, self.stack.read(stack_pointer.wrapping_add(at))?)));
        words.find(|&(_, address)| self.returns_from(address, function)).map(|(at, _)| at)
    }

    /// A rule for assembly without a table.
    pub(crate) fn search_for_caller(&self, code: Code<'_>, frame: FrameAddress) -> Option<OffsetRule> {
        let (machine, function) = (self.machine, function_at(code, frame)?);
        if let Some(link) = machine.link_register {
            let is_leaf = matches!(frame, FrameAddress::InstructionPointer(_))
                && self.returns_from(self.registers.get(link)?, function);
            return is_leaf.then(|| OffsetRule::at_entry(machine, 0));
        }
        // From a frame record on, the frame pointer tells more: it also restores the caller's.
        let record = self.registers.get(machine.frame_pointer).zip(self.registers.get(machine.stack_pointer));
        let record = record.map(|(record, stack_pointer)| record.wrapping_sub(stack_pointer));
        let distances = (0..MOST_IN_ASSEMBLY).map(|index| index * u64::from(machine.word));
        let at = self.find_return(function, distances.take_while(|&at| record != Some(at)))?;
        Some(OffsetRule::at_entry(machine, at as i32))
    }

    /// The CFA, from a pointer to its return address. OpenSSL's hashes keep one where their tables say,
    /// which is below the stack pointer and so not copied, and another in the frame.
    pub(crate) fn search_for_saved_stack_pointer(&self) -> Option<u64> {
        let (word, stack_pointer) = (u64::from(self.machine.word), self.registers.get(self.machine.stack_pointer)?);
        let slots = (0..MOST_IN_COMPILED).map(|index| stack_pointer.wrapping_add(index * word));
        let mut pointers = slots.map_while(|slot| Some((slot, self.stack.read(slot)?)));
        pointers.find(|&(slot, pointer)| pointer > slot && self.holds_return_address(pointer))?.1.checked_add(word)
    }

    fn holds_return_address(&self, slot: u64) -> bool {
        self.stack.read(slot).and_then(|address| self.caller(address)).is_some_and(|(_, code)| self.may_return_to(code))
    }

    /// Assembly without a table may have saved the frame pointer anywhere, and then used the register.
    pub(crate) fn drop_implausible_frame_pointer(&mut self) {
        let (machine, top) = (self.machine, self.registers.get(self.machine.stack_pointer));
        let record = self.registers.get(machine.frame_pointer).filter(|&record| Some(record) >= top);
        let is_plausible = |record: &u64| self.holds_return_address(record.wrapping_add(machine.word.into()));
        if machine.link_register.is_none() {
            self.registers.set(machine.frame_pointer, record.filter(is_plausible));
        }
    }

    /// Works out the frame pointer if `rule` needs it and it is unknown: above such assembly, and in a thread that was
    /// not sampled but found asleep.
    pub(crate) fn recover_frame_pointer(
        &mut self,
        rule: &OffsetRule,
        code: Code<'_>,
        frame: FrameAddress,
    ) -> Option<()> {
        let machine = self.machine;
        if machine.architecture != Architecture::X86_64 || rule.cfa(&self.registers).is_some() {
            return None;
        }
        let (function, stack_pointer) = (function_at(code, frame)?, self.registers.get(machine.stack_pointer)?);
        let pushed = rule.frame_record(machine).and(rule.saved_size().checked_sub(8))?;
        let stated = pushed + instructions::x86_64_locals_size(function.0.code(function.1.start)?);
        // Where the prologue says that it is, an indirect call will do. Otherwise the frame grew later.
        let is_indirect =
            self.stack.read(stack_pointer.wrapping_add(stated)).and_then(|it| self.caller(it)).is_some_and(
                |(_, to)| {
                    to.binary.is_some_and(|binary| {
                        instructions::preceding(machine, binary, to.offset) == Preceding::IndirectCall
                    })
                },
            );
        let distances = (0..MOST_IN_COMPILED).map(|index| stated + 8 * index);
        let at = if is_indirect { stated } else { self.find_return(function, distances)? };
        self.registers.set(machine.frame_pointer, Some(stack_pointer.wrapping_add(at).wrapping_sub(8)));
        Some(())
    }
}
