//! Finds out whether generated code was interrupted before its frame was built, or after it was taken down.
//!
//! The instructions that come next tell: they lead to the building of a frame or to a return, or else there is one.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use perfo_binary::Architecture;
use perfo_unwind::{Caller, Exit, FrameAddress, GeneratedFrame};

use crate::Memory;

const MOST_STEPS: usize = 96;
const MOST_KNOWN: usize = 100_000;
const LONGEST_X86_INSTRUCTION: u64 = 15;

/// Where the caller's state is, at an instruction that has no whole frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frameless {
    /// How many bytes the function has on the stack, apart from a return address.
    pub(crate) depth: u64,
    /// Where among them the caller's frame pointer is, unless it is in its register.
    pub(crate) saved_frame_pointer: Option<u64>,
}

impl Frameless {
    pub(crate) fn caller(self, frame: &GeneratedFrame<'_>) -> Option<Caller> {
        let top = frame.registers.stack_pointer()?;
        let frame_pointer = match self.saved_frame_pointer {
            Some(distance) => frame.stack.read(top.checked_add(distance)?),
            None => frame.registers.frame_pointer(),
        };
        let end = top.checked_add(self.depth)?;
        Some(match frame.registers.link() {
            Some(return_address) => Caller { return_address, stack_pointer: end, frame_pointer },
            None => Caller { return_address: frame.stack.read(end)?, stack_pointer: end + 8, frame_pointer },
        })
    }
}

/// What one instruction means for the frame.
enum Effect {
    /// It takes this many bytes off the stack.
    Pop(i64),
    PopFramePointer,
    /// The function has no frame here, and its return address is so far above the stack pointer.
    Bare(i64),
    /// It could not run without a frame.
    Framed,
    Jump(u64),
}

/// Follows instructions, and remembers what they showed.
pub(crate) struct Prologues {
    architecture: Architecture,
    /// By address and function.
    known: HashMap<(u64, u64), Option<Frameless>>,
}

impl Prologues {
    pub(crate) fn new(architecture: Architecture) -> Self {
        Self { architecture, known: HashMap::default() }
    }

    /// None if the function has its frame at `address`. `function` tells the code there from any that came before.
    pub(crate) fn frameless(&mut self, memory: &mut Memory, address: u64, function: u64) -> Option<Frameless> {
        if self.known.len() >= MOST_KNOWN {
            self.known.clear();
        }
        *self.known.entry((address, function)).or_insert_with(|| follow(self.architecture, memory, address))
    }

    /// The way out of code that keeps frame pointers. `is_code` judges a return address.
    pub(crate) fn exit_of(
        &mut self,
        memory: &mut Memory,
        frame: &GeneratedFrame<'_>,
        function: u64,
        is_code: impl FnOnce(&mut Memory, u64) -> bool,
    ) -> Exit {
        let FrameAddress::InstructionPointer(address) = frame.address else { return Exit::ByFramePointer };
        let caller = self.frameless(memory, address, function).and_then(|frameless| frameless.caller(frame));
        // A jump through a table looks like a call at the tail.
        caller.filter(|caller| is_code(memory, caller.return_address)).map_or(Exit::ByFramePointer, Exit::To)
    }

    /// How many bytes the instructions in `code` put on the stack.
    pub(crate) fn pushed_by(&self, memory: &mut Memory, mut code: std::ops::Range<u64>) -> Option<u64> {
        let mut pushed = 0_i64;
        for _ in 0..MOST_STEPS {
            if code.is_empty() {
                return pushed.try_into().ok();
            }
            let (_, popped, length) = decode(self.architecture, memory, code.start)?;
            pushed -= popped;
            code.start += length;
        }
        None
    }
}

fn follow(architecture: Architecture, memory: &mut Memory, mut address: u64) -> Option<Frameless> {
    let (mut depth, mut saved) = (0_i64, None);
    for _ in 0..MOST_STEPS {
        let (effect, _, length) = decode(architecture, memory, address)?;
        address += length;
        match effect {
            Effect::Pop(bytes) => depth += bytes,
            Effect::PopFramePointer => (saved, depth) = (Some(depth.try_into().ok()?), depth + 8),
            Effect::Bare(above) => {
                return Some(Frameless { depth: (depth + above).try_into().ok()?, saved_frame_pointer: saved });
            }
            Effect::Framed => return None,
            Effect::Jump(target) => address = target,
        }
    }
    None
}

/// The effect of the instruction at `address`, the bytes that it takes off the stack, and its length.
fn decode(architecture: Architecture, memory: &mut Memory, address: u64) -> Option<(Effect, i64, u64)> {
    if architecture == Architecture::Aarch64 {
        let (effect, popped) = arm64_effect(memory.u32(address)?, address);
        return Some((effect, popped, 4));
    }
    let bytes = memory.bytes(address, LONGEST_X86_INSTRUCTION, LONGEST_X86_INSTRUCTION)?;
    let instruction = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
    let popped = x86_popped(&instruction);
    (!instruction.is_invalid())
        .then(|| (x86_effect(&instruction, popped), popped.unwrap_or(0), instruction.len() as u64))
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

fn x86_effect(it: &Instruction, popped: Option<i64>) -> Effect {
    match (it.flow_control(), it.mnemonic(), it.op0_register()) {
        (FlowControl::Return | FlowControl::IndirectBranch, ..) | (_, Mnemonic::Push, Register::RBP) => Effect::Bare(0),
        (FlowControl::UnconditionalBranch, ..) => Effect::Jump(it.near_branch_target()),
        (_, Mnemonic::Mov, Register::RBP) if it.op1_register() == Register::RSP => Effect::Bare(8),
        (_, Mnemonic::Lea, Register::RBP) if it.memory_base() == Register::RSP => {
            Effect::Bare(i64::from(it.memory_displacement32().cast_signed()) + 8)
        }
        (_, Mnemonic::Pop, Register::RBP) => Effect::PopFramePointer,
        (FlowControl::Next | FlowControl::ConditionalBranch, ..) => popped.map_or(Effect::Framed, Effect::Pop),
        _ => Effect::Framed,
    }
}

/// The return address is in the link register until the frame record is stored, and after it is loaded.
fn arm64_effect(word: u32, address: u64) -> (Effect, i64) {
    let signed = |low: u32, width: u32| i64::from((word << (32 - low - width)).cast_signed() >> (32 - width));
    let immediate = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    // The registers of `stp` and `ldp`: x29 and x30, at the stack pointer.
    let is_record = word & 0x7fff == 30 << 10 | 31 << 5 | 29;
    match word {
        // `add sp, sp, #N` and `sub sp, sp, #N`
        _ if word & 0xff80_03ff == 0x9100_03ff => (Effect::Pop(immediate), immediate),
        _ if word & 0xff80_03ff == 0xd100_03ff => (Effect::Pop(-immediate), -immediate),
        // `stp x29, x30, [sp, #N]!`, then without the `!`, then any `ldp` of them
        _ if is_record && word & 0xffc0_0000 == 0xa980_0000 => (Effect::Bare(0), 8 * signed(15, 7)),
        _ if is_record && word & 0xffc0_0000 == 0xa900_0000 => (Effect::Bare(8 * signed(15, 7) + 16), 0),
        _ if is_record && word & 0xfe40_0000 == 0xa840_0000 => (Effect::Framed, 0),
        // `ret` and `br`; `b`; `bl` and `blr`
        _ if word & 0xffbf_fc1f == 0xd61f_0000 => (Effect::Bare(0), 0),
        _ if word >> 26 == 0b00_0101 => (Effect::Jump(address.wrapping_add_signed(4 * signed(0, 26))), 0),
        _ if word >> 26 == 0b10_0101 || word & 0xffff_fc1f == 0xd63f_0000 => (Effect::Framed, 0),
        _ => (Effect::Pop(0), 0),
    }
}
