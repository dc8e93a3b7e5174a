//! Registers and a copy of the stack in, a call chain out.
//!
//! Each step follows the unwind table of the binary that the frame is in. Where there is none, as in assembly or generated
//! code, a step is taken only if its result can be checked, and otherwise the chain ends with a reason: an [`End`].

mod flow;
mod go;
mod guide;
mod inference;
mod instructions;
mod link_register;
mod machine;
mod rule;
mod rules;
mod search;
mod skid;
mod stack;
mod tables;
mod walk;

pub use guide::{Caller, Exit, GeneratedFrame};
pub use machine::Registers;
pub use perfo_binary::Architecture;
pub use skid::Precision;
pub use stack::Stack;
pub use walk::Unwinder;

use perfo_binary::Binary;

/// A thread's user-space state when it was sampled.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// Its registers.
    pub registers: &'a Registers,
    /// Its stack, from the stack pointer up, as far as it was copied.
    pub stack: &'a [u8],
    /// The user part of the chain that the kernel made by following frame pointers, starting with the instruction
    /// pointer. It extends a stack that is deeper than its copy. May be empty.
    pub callchain: &'a [u64],
    /// Whether the instruction pointer is older than the rest.
    pub precision: Precision,
}

/// What a process had mapped when it was sampled.
pub trait AddressSpace {
    /// The code at `address`. `None` unless the address is in an executable mapping.
    fn code_at(&self, address: u64) -> Option<Code<'_>>;

    /// Whether a runtime is read in it. The registers of each frame are then kept for that.
    fn has_runtime(&self) -> bool {
        false
    }

    /// The way out of `frame`, if that runtime knows it.
    fn exit_of(&self, _frame: &GeneratedFrame<'_>) -> Option<Exit> {
        None
    }
}

/// A place in executable memory.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    /// What is mapped there, if that is known.
    pub binary: Option<&'a Binary>,
    /// The offset in that binary.
    pub offset: u64,
}

/// One link of a call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameAddress {
    /// The next instruction to run, where a sample or a signal struck or a signal handler returns to.
    InstructionPointer(u64),
    /// The instruction after a call. It may belong to another line, or to another function.
    ReturnAddress(u64),
}

impl FrameAddress {
    /// The address as the processor had it.
    pub fn address(self) -> u64 {
        let (Self::InstructionPointer(address) | Self::ReturnAddress(address)) = self;
        address
    }

    /// An address inside the instruction that the frame is at.
    pub fn lookup_address(self) -> u64 {
        match self {
            Self::InstructionPointer(address) => address,
            Self::ReturnAddress(address) => address.wrapping_sub(1),
        }
    }
}

/// Why a call chain ends at its last frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum End {
    /// It is the thread's entry point.
    Complete,
    /// Its caller lies beyond the copy of the stack.
    StackCut,
    /// Its caller lies beyond that, and beyond the end of the kernel's chain of frame pointers.
    ChainCut,
    /// Its caller is on another stack, and no frame pointers lead there.
    OtherStack,
    /// Its binary is missing or has changed.
    NoBinary,
    /// Its code has no unwind table, and no frame pointer could be followed.
    NoTable,
    /// It is generated code, and no frame pointer could be followed.
    NoFramePointer,
    /// It is generated code, and its runtime had not finished building or leaving the frame.
    InTransit,
    /// Its unwind table leads to something that is not a caller.
    BadTable,
    /// The event was precise, so its address is of an earlier moment than its registers or its stack.
    Skid,
    /// It is in no known executable mapping.
    Unmapped,
    /// The sample lacks a register that is needed.
    NoRegisters,
    /// Stacks of this architecture are not unwound.
    Unsupported,
}

/// What a sample has of its stack, and so what a new recording could add.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// A copy alone.
    Copy,
    /// Also the kernel's chain of frame pointers, as with `-g`.
    CopyAndChain,
    /// Both, and the copy is about as large as the kernel allows.
    LargestCopyAndChain,
}

impl End {
    /// The cause and its remedy, to follow the name of the binary that the last frame is in.
    pub fn explanation(self, taken: Taken) -> &'static str {
        match self {
            Self::Complete => "the thread starts there",
            Self::StackCut if taken == Taken::CopyAndChain => {
                "the stack is deeper than its copy; use --call-graph unwind,65528"
            }
            Self::StackCut if taken == Taken::LargestCopyAndChain => {
                "the stack is deeper than the kernel can copy; build the code with frame pointers"
            }
            Self::StackCut => "the stack is deeper than its copy; use -g, which copies more",
            Self::ChainCut => "the stack has more frames than the kernel follows; raise kernel.perf_event_max_stack",
            Self::OtherStack if taken != Taken::Copy => {
                "only frame pointers lead to its callers on another stack; build the C or C++ code with them"
            }
            Self::OtherStack => "its callers are on another stack; use -g, which follows frame pointers there",
            Self::NoBinary => "the file is missing or has changed; add it with `perfo buildid-cache --add FILE`",
            Self::NoTable => {
                "the code has no unwind table, and its instructions do not show its frame; build it with one"
            }
            Self::NoFramePointer => {
                "the generated code keeps no frame pointer; record with -g, or tell its runtime to keep one"
            }
            Self::InTransit => "the runtime was between two frames, or keeps the callers on its heap",
            Self::BadTable => "its unwind table is wrong there, or it switches stacks",
            Self::Skid => {
                "the event is precise, so its address is older than the copy of the stack; record it without :p or :P"
            }
            Self::Unmapped => "the recording lacks the mapping; if records were lost, record with a larger -m",
            Self::NoRegisters => "the recording lacks registers; record without --user-regs",
            Self::Unsupported => "only x86 and arm64 stacks are unwound; record with `--call-graph fp`",
        }
    }
}
