//! What single instructions of generated code do to the stack and to the flow of control.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use perfo_binary::Architecture;

use crate::Memory;

const LONGEST_X86_INSTRUCTION: u64 = 15;

pub(crate) struct Step {
    pub(crate) effect: Effect,
    /// The bytes that it takes off the stack.
    pub(crate) popped: i64,
    /// The address after it.
    pub(crate) next: u64,
}

pub(crate) enum Effect {
    None,
    PushFramePointer,
    /// It points the frame pointer at a frame record so far above the stack pointer.
    SetFramePointer(i64),
    PopFramePointer,
    /// It needs a frame: it sets the stack pointer anew, or traps.
    Framed,
    /// With its target, unless that is in a register.
    Call(Option<u64>),
    /// A return, or a jump through a register.
    Leave,
    Jump(u64),
    Branch(u64),
}

pub(crate) fn decode(architecture: Architecture, memory: &mut Memory, address: u64) -> Option<Step> {
    if architecture == Architecture::Aarch64 {
        let (effect, popped) = arm64_effect(memory.u32(address)?, address);
        return Some(Step { effect, popped, next: address + 4 });
    }
    let bytes = memory.bytes(address, LONGEST_X86_INSTRUCTION, LONGEST_X86_INSTRUCTION)?;
    let instruction = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
    let popped = x86_popped(&instruction);
    let effect = if popped.is_some() { x86_effect(&instruction) } else { Effect::Framed };
    (!instruction.is_invalid()).then_some(Step { effect, popped: popped.unwrap_or(0), next: instruction.next_ip() })
}

/// None if it sets the stack pointer anew.
fn x86_popped(it: &Instruction) -> Option<i64> {
    let is_constant = matches!(it.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
    match it.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop => Some(it.stack_pointer_increment().into()),
        Mnemonic::Leave => None,
        Mnemonic::Cmp | Mnemonic::Test => Some(0),
        _ if it.op0_register() != Register::RSP => Some(0),
        Mnemonic::Add if is_constant => Some(it.immediate(1).cast_signed()),
        Mnemonic::Sub if is_constant => Some(-it.immediate(1).cast_signed()),
        _ => None,
    }
}

fn x86_effect(it: &Instruction) -> Effect {
    match (it.flow_control(), it.mnemonic(), it.op0_register()) {
        (FlowControl::Return | FlowControl::IndirectBranch, ..) => Effect::Leave,
        (FlowControl::UnconditionalBranch, ..) => Effect::Jump(it.near_branch_target()),
        (FlowControl::ConditionalBranch, ..) => Effect::Branch(it.near_branch_target()),
        (FlowControl::Call, ..) => Effect::Call(Some(it.near_branch_target())),
        (FlowControl::IndirectCall, ..) => Effect::Call(None),
        (_, Mnemonic::Push, Register::RBP) => Effect::PushFramePointer,
        (_, Mnemonic::Mov, Register::RBP) if it.op1_register() == Register::RSP => Effect::SetFramePointer(0),
        (_, Mnemonic::Lea, Register::RBP) if it.memory_base() == Register::RSP => {
            Effect::SetFramePointer(it.memory_displacement32().cast_signed().into())
        }
        (_, Mnemonic::Pop, Register::RBP) => Effect::PopFramePointer,
        (FlowControl::Next, ..) => Effect::None,
        _ => Effect::Framed,
    }
}

/// The return address is in the link register until the frame record is stored, and after it is loaded.
fn arm64_effect(word: u32, address: u64) -> (Effect, i64) {
    let signed = |low: u32, width: u32| i64::from((word << (32 - low - width)).cast_signed() >> (32 - width));
    let target = |low, width| address.wrapping_add_signed(4 * signed(low, width));
    let immediate = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    // The registers of `stp` and `ldp`: x29 and x30, at the stack pointer.
    let is_record = word & 0x7fff == 30 << 10 | 31 << 5 | 29;
    match word {
        // `add sp, sp, #N` and `sub sp, sp, #N`
        _ if word & 0xff80_03ff == 0x9100_03ff => (Effect::None, immediate),
        _ if word & 0xff80_03ff == 0xd100_03ff => (Effect::None, -immediate),
        // `stp x29, x30, [sp, #N]!`, then without the `!`, then any `ldp` of them
        _ if is_record && word & 0xffc0_0000 == 0xa980_0000 => (Effect::PushFramePointer, 8 * signed(15, 7)),
        _ if is_record && word & 0xffc0_0000 == 0xa900_0000 => (Effect::SetFramePointer(8 * signed(15, 7) + 8), 0),
        _ if is_record && word & 0xfe40_0000 == 0xa840_0000 => (Effect::Framed, 0),
        // `ret` and `br`; `b`; `bl` and `blr`; `b.cond`, `cbz` and `cbnz`
        _ if word & 0xffbf_fc1f == 0xd61f_0000 => (Effect::Leave, 0),
        _ if word >> 26 == 0b00_0101 => (Effect::Jump(target(0, 26)), 0),
        _ if word >> 26 == 0b10_0101 => (Effect::Call(Some(target(0, 26))), 0),
        _ if word & 0xffff_fc1f == 0xd63f_0000 => (Effect::Call(None), 0),
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b01_1010 => (Effect::Branch(target(5, 19)), 0),
        _ => (Effect::None, 0),
    }
}
