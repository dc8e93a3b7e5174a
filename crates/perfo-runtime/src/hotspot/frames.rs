//! Steps from one frame of generated code to the next.
//!
//! A compiled frame has a fixed size, and the register of the frame pointer is free for other uses in it. The
//! interpreter and most stubs do keep frame pointers.

use perfo_binary::Architecture;
use perfo_unwind::{Caller, End, Exit, FrameAddress, GeneratedFrame};

use super::HotSpot;
use super::blobs::Blob;
use crate::prologue::Frameless;
use crate::{Location, Memory};

/// Words below the frame pointer of an interpreted frame. That of the bytecode pointer differs by version and processor.
const SENDER_STACK_POINTER: u64 = 1;
const METHOD: u64 = 3;
const BYTECODE_POINTER: std::ops::RangeInclusive<u64> = 7..=9;
/// The interpreter's bytecode pointer: `r13` and `x22`. While a frame is built, `r13` has the caller's stack pointer.
const X86_BYTECODE_REGISTER: u8 = 13;
const ARM_BYTECODE_REGISTER: u8 = 22;
const X86_ACCUMULATOR: u8 = 0;
/// `push rbp; mov rbp, rsp`
const X86_ENTER: [u8; 4] = [0x55, 0x48, 0x8b, 0xec];
const LARGEST_CODELET: u64 = 64 << 10;
/// How many callers must make sense before a guess at the first is believed.
const LOOKAHEAD: usize = 3;
/// A stub without a frame pushes no more words than this.
const MOST_PUSHED: u64 = 8;

impl HotSpot {
    pub(super) fn exit(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Exit {
        let address = frame.address.lookup_address();
        let Some(blob) = self.code.blob(&self.layout, memory, address) else { return Exit::End(End::InTransit) };
        let (top, frame_pointer) = (frame.registers.stack_pointer(), frame.registers.frame_pointer());
        let whole = top.and_then(|top| self.caller_of_whole(&blob, frame, frame.address.address(), top, frame_pointer));
        if matches!(frame.address, FrameAddress::ReturnAddress(_))
            && (blob.frame_size > 0 || self.keeps_record(address))
        {
            return whole.map_or(Exit::End(End::StackCut), Exit::To);
        }
        let mut guesses = self.guesses(memory, &blob, frame, whole);
        guesses.retain(|caller| Some(caller.stack_pointer) >= top);
        let is_from_vm = |caller: &Caller| self.layout.heap_of(caller.return_address).is_none();
        // Only the VM's own code calls a stub from outside the code cache, and nothing here can check that.
        let from_vm = whole.filter(|caller| {
            blob.compiled.is_none() && !self.layout.interpreter.contains(&address) && is_from_vm(caller)
        });
        let found = guesses.into_iter().find(|&caller| self.leads_on(memory, frame, caller));
        found.or(from_vm).map_or(Exit::End(End::InTransit), Exit::To)
    }

    fn keeps_record(&self, address: u64) -> bool {
        self.layout.interpreter.contains(&address) || address + 1 == self.layout.call_stub_return
    }

    /// The caller of a frame that is neither being built nor taken down.
    fn caller_of_whole(
        &self,
        blob: &Blob,
        frame: &GeneratedFrame<'_>,
        address: u64,
        top: u64,
        frame_pointer: Option<u64>,
    ) -> Option<Caller> {
        let stack = &frame.stack;
        if self.layout.interpreter.contains(&address) {
            // An adapter may have made room for arguments below the caller's frame.
            let stack_pointer = stack.read(frame_pointer?.checked_sub(8 * SENDER_STACK_POINTER)?)?;
            return Some(Caller { stack_pointer, ..Caller::by_record(stack, frame_pointer?)? });
        }
        Caller::by_record(
            stack,
            if blob.frame_size > 0 { top.checked_add(blob.frame_size)? - 16 } else { frame_pointer? },
        )
    }

    /// What the caller of an interrupted frame may be, likeliest first.
    fn guesses(
        &mut self,
        memory: &mut Memory,
        blob: &Blob,
        frame: &GeneratedFrame<'_>,
        whole: Option<Caller>,
    ) -> Vec<Caller> {
        let (address, function) = (frame.address.address(), blob.sites.function.key);
        if self.layout.interpreter.contains(&address) {
            return self.guesses_in_interpreter(memory, frame, whole);
        }
        let link = if self.layout.architecture == Architecture::X86_64 { 8 } else { 0 };
        let frameless = match blob.frame_complete.filter(|&complete| blob.frame_size > 0 && address < complete) {
            _ if matches!(frame.address, FrameAddress::ReturnAddress(_)) => None,
            Some(complete) => self.prologues.pushed_by(memory, address..complete).and_then(|to_come| {
                let depth = (blob.frame_size - link).checked_sub(to_come)?;
                let record = frame.registers.stack_pointer()?.checked_add(depth)?.checked_sub(16 - link)?;
                // With `PreserveFramePointer`, the register may be this frame's already.
                let is_set = depth >= 16 - link && frame.registers.frame_pointer() == Some(record);
                Some(Frameless { depth, saved_frame_pointer: is_set.then(|| depth - (16 - link)) })
            }),
            None => self.prologues.frameless(memory, address, function),
        };
        let bare = (0..if link > 0 { MOST_PUSHED } else { 1 })
            .map(|words| Frameless { depth: 8 * words, saved_frame_pointer: None });
        let first = frameless.and_then(|it| it.caller(frame)).into_iter().chain(whole);
        first.chain(bare.filter_map(|it| it.caller(frame))).collect()
    }

    fn guesses_in_interpreter(
        &mut self,
        memory: &mut Memory,
        frame: &GeneratedFrame<'_>,
        whole: Option<Caller>,
    ) -> Vec<Caller> {
        let (registers, is_x86) = (frame.registers, self.layout.architecture == Architecture::X86_64);
        let Some((stack_pointer, has_record)) = self.entry_stage(memory, frame).filter(|_| is_x86) else {
            // A method that is returning has left its frame, and the frame pointer is its caller's.
            return whole.filter(|_| self.interpreted(memory, frame).is_some()).into_iter().collect();
        };
        if has_record {
            let record = registers.frame_pointer().and_then(|record| Caller::by_record(&frame.stack, record));
            let early = record.map(|caller| Caller { stack_pointer, ..caller });
            let is_stored = registers.stack_pointer() < registers.frame_pointer();
            return if is_stored { whole } else { early }.into_iter().collect();
        }
        // The return address is taken off the stack while room is made for the locals.
        let returns = [registers.stack_pointer().and_then(|top| frame.stack.read(top)), registers.get(X86_ACCUMULATOR)];
        let caller =
            |return_address| Caller { return_address, stack_pointer, frame_pointer: registers.frame_pointer() };
        returns.into_iter().flatten().map(caller).collect()
    }

    /// While the interpreter builds a frame: the caller's stack pointer, and whether there is a frame record yet.
    fn entry_stage(&self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Option<(u64, bool)> {
        let FrameAddress::InstructionPointer(address) = frame.address else { return None };
        let entry = self.layout.method_entries.iter().find(|entry| entry.contains(&address))?;
        let before = memory.bytes(entry.start, address - entry.start, LARGEST_CODELET)?;
        Some((frame.registers.get(X86_BYTECODE_REGISTER)?, memchr::memmem::find(&before, &X86_ENTER).is_some()))
    }

    /// Whether `caller` and its own callers are in Java's code.
    fn leads_on(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>, mut caller: Caller) -> bool {
        for _ in 0..LOOKAHEAD {
            let Caller { return_address, stack_pointer, frame_pointer } = caller;
            if return_address == self.layout.call_stub_return {
                return frame_pointer > Some(stack_pointer);
            }
            let Some(blob) = self.code.blob(&self.layout, memory, return_address.wrapping_sub(1)) else { return false };
            if blob.frame_size == 0 && !self.layout.interpreter.contains(&return_address) {
                // It is a stub, of whose callers nothing can be said.
                return frame_pointer >= Some(stack_pointer);
            }
            match self.caller_of_whole(&blob, frame, return_address, stack_pointer, frame_pointer) {
                Some(next) if next.stack_pointer > stack_pointer => caller = next,
                Some(_) => return false,
                None => return blob.frame_size > 0 || frame_pointer >= Some(frame.stack.end().saturating_sub(16)),
            }
        }
        true
    }

    /// The method of a frame of the interpreter, once that is whole.
    pub(super) fn interpreted(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Option<Location> {
        let record =
            frame.registers.frame_pointer().filter(|_| self.layout.interpreter.contains(&frame.address.address()))?;
        if self.layout.architecture == Architecture::X86_64 && self.entry_stage(memory, frame).is_some_and(|it| !it.1) {
            return None;
        }
        let slot = |words: u64| {
            let address = record.checked_sub(8 * words).filter(|&it| Some(it) >= frame.registers.stack_pointer())?;
            frame.stack.read(address)
        };
        let method = self.code.methods.get(&self.layout, memory, slot(METHOD)?)?;
        let is_x86 = self.layout.architecture == Architecture::X86_64;
        let register = frame.registers.get(if is_x86 { X86_BYTECODE_REGISTER } else { ARM_BYTECODE_REGISTER });
        let live = register.filter(|_| matches!(frame.address, FrameAddress::InstructionPointer(_)));
        let pointer = live.into_iter().chain(BYTECODE_POINTER.filter_map(slot)).find(|it| method.bytecode.contains(it));
        Some(method.interpreted(pointer.map_or(0, |pointer| pointer - method.bytecode.start)))
    }

    /// The address that a compiled frame returned to, before the VM made it return to its deoptimization.
    pub(super) fn address_before_deoptimization(
        &mut self,
        memory: &mut Memory,
        frame: &GeneratedFrame<'_>,
    ) -> Option<u64> {
        let FrameAddress::ReturnAddress(address) = frame.address else { return None };
        let blob = self.code.blob(&self.layout, memory, address.wrapping_sub(1))?;
        let compiled = blob.compiled.as_ref().filter(|compiled| address >= compiled.stubs)?;
        let original = frame.stack.read(frame.registers.stack_pointer()?.checked_add(compiled.original_pc_offset)?)?;
        blob.code.contains(&original).then_some(original)
    }
}
