//! Samples whose address is older than their stack.
//!
//! With PEBS or IBS the processor notes an instruction, and interrupts some instructions later. The kernel copies the
//! stack and follows frame pointers at the interrupt. The registers that it reports have the noted address, and are
//! otherwise either the interrupt's or, on newer Intel processors and kernels, those just after the noted instruction.
//! Nothing says which, so each reading is tried, and the one that reaches the thread's entry point is believed.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use crate::machine::{Machine, Registers};
use crate::{AddressSpace, End, FrameAddress, Snapshot, Unwinder};

/// How the instruction pointer of a sample relates to its interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// It is the interrupt's.
    #[default]
    Interrupt,
    /// It is that of the instruction after the noted one, as for `:p`.
    Following,
    /// It is that of the noted instruction, as for `:pp`.
    Exact,
}

/// One guess at the moment that the registers are of.
#[derive(Clone, Copy)]
struct Reading<'a> {
    registers: Registers,
    stack: &'a [u8],
    /// The innermost frame's address.
    address: u64,
}

impl Unwinder {
    pub(crate) fn unwind_precise(
        &mut self,
        snapshot: &Snapshot<'_>,
        space: &(impl AddressSpace + ?Sized),
        frames: &mut Vec<FrameAddress>,
    ) -> End {
        let (Some(machine), Some(noted)) = (snapshot.registers.machine, snapshot.registers.instruction_pointer())
        else {
            return self.walk(snapshot, space, frames);
        };
        let interrupted = snapshot.callchain.first().copied();
        if interrupted == Some(noted) {
            return self.walk(snapshot, space, frames);
        }
        let mut at_interrupt = Reading { registers: *snapshot.registers, stack: snapshot.stack, address: noted };
        let at_note = match snapshot.precision {
            Precision::Exact => after_instruction(machine, at_interrupt, space),
            _ => Some(at_interrupt),
        };
        at_interrupt.address = interrupted.unwrap_or(noted);
        at_interrupt.registers.set(machine.instruction_pointer, Some(at_interrupt.address));

        // One machine always reports the same moment. Readers get no evidence, so their order does not depend on threads.
        let mut readings = [(Some(at_interrupt), 1), (at_note, -1)];
        if self.evidence_for_interrupt < 0 {
            readings.reverse();
        }
        let start = frames.len();
        let mut best = (End::Skid, vec![FrameAddress::InstructionPointer(noted)], Vec::new());
        for (attempt, (reading, vote)) in readings.into_iter().enumerate() {
            let Some(Reading { registers, stack, address }) = reading else { continue };
            let end = self.walk(&Snapshot { registers: &registers, stack, ..*snapshot }, space, frames);
            if let Some(innermost) = frames.get_mut(start) {
                *innermost = FrameAddress::InstructionPointer(address);
            }
            // What these say holds only if the reading is right, and they lead to touching or dropping memory.
            self.cut_frame_end = None;
            self.stack_in_use = self.stack_in_use.map(|bytes| bytes + (snapshot.stack.len() - stack.len()) as u64);
            if end == End::Complete {
                self.evidence_for_interrupt += if attempt > 0 && interrupted.is_some() { vote } else { 0 };
                return end;
            }
            let found = frames.split_off(start);
            if end != End::BadTable && (best.0 == End::Skid || found.len() > best.1.len()) {
                best = (end, found, std::mem::take(&mut self.frame_registers));
            }
        }
        frames.append(&mut best.1);
        self.frame_registers = best.2;
        best.0
    }
}

/// The state from which to unwind, if the registers are those after the instruction that they point to.
fn after_instruction<'a>(
    machine: &Machine,
    mut noted: Reading<'a>,
    space: &(impl AddressSpace + ?Sized),
) -> Option<Reading<'a>> {
    let code = space.code_at(noted.address)?;
    let Some(bytes) = code.binary.and_then(|binary| binary.code(code.offset)) else { return Some(noted) };
    let instruction =
        Decoder::with_ip(8 * u32::from(machine.word), bytes, noted.address, DecoderOptions::NONE).decode();
    match instruction.flow_control() {
        FlowControl::Next => noted.registers.set(machine.instruction_pointer, Some(instruction.next_ip())),
        FlowControl::Call | FlowControl::IndirectCall if instruction.is_stack_instruction() => {
            let before = noted.registers.get(machine.stack_pointer)?.checked_add(machine.word.into());
            noted.registers.set(machine.stack_pointer, before);
            noted.stack = noted.stack.get(machine.word.into()..)?;
        }
        // The return address is no longer on the stack.
        FlowControl::Return => return None,
        _ => {}
    }
    Some(noted)
}
