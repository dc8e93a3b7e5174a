//! Help from a runtime, which alone knows the frames of the code that it generates.

use crate::{End, FrameAddress, Registers, Stack};

/// A frame that no unwind table describes.
#[derive(Clone, Copy)]
pub struct GeneratedFrame<'a> {
    /// Where it is.
    pub address: FrameAddress,
    /// Its registers, as far as they are known.
    pub registers: &'a Registers,
    /// The copy of its stack.
    pub stack: Stack<'a>,
}

/// The frame that another returns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// Where it will go on.
    pub return_address: u64,
    /// Its stack pointer.
    pub stack_pointer: u64,
    /// What it has in the register of the frame pointer, which need not be one.
    pub frame_pointer: Option<u64>,
}

/// The way out of a generated frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It leads there.
    To(Caller),
    /// The frame pointer points to its frame record, so that the kernel's chain can go on where the copy ends.
    ByFramePointer,
    /// There is none.
    End(End),
}

impl Caller {
    /// That of the frame whose record is at `frame_pointer`.
    pub fn by_record(stack: &Stack<'_>, frame_pointer: u64) -> Option<Self> {
        let (outer, return_address) = stack.frame_record(frame_pointer)?;
        let stack_pointer = frame_pointer.checked_add(2 * u64::from(stack.word))?;
        Some(Self { return_address, stack_pointer, frame_pointer: Some(outer) })
    }
}
