//! The call chain of one sample, as runtimes add to it.

use perfo_unwind::{End, FrameAddress, Registers, Stack};

use crate::{Glimpse, Location};

/// One frame.
#[derive(Clone)]
pub struct Link<'a> {
    /// Where it is; nowhere if it is interpreted.
    pub address: FrameAddress,
    /// Its registers, if it lies in the copy of the stack.
    pub registers: Option<&'a Registers>,
    /// Its function, if it is interpreted.
    pub location: Option<Location>,
}

/// A sample that has been unwound.
pub struct Chain<'a> {
    /// Innermost first.
    pub links: Vec<Link<'a>>,
    /// Why there are no more.
    pub end: End,
    /// The sample's copy.
    pub stack: Stack<'a>,
    /// What the runtime had on its heap at about that time.
    pub glimpse: Option<Glimpse>,
    /// Some of its frames were left out, for not fitting the copy.
    pub has_gaps: bool,
}

impl<'a> Link<'a> {
    /// One that the unwinder found.
    pub fn native(address: FrameAddress, registers: Option<&'a Registers>) -> Self {
        Self { address, registers, location: None }
    }

    pub(crate) fn interpreted(location: Location) -> Self {
        Self { address: FrameAddress::ReturnAddress(0), registers: None, location: Some(location) }
    }

    pub(crate) fn stack_pointer(&self) -> Option<u64> {
        self.registers?.stack_pointer()
    }

    pub(crate) fn frame_pointer(&self) -> Option<u64> {
        self.registers?.frame_pointer()
    }

    /// Whether it was running, and not waiting for a callee.
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.address, FrameAddress::InstructionPointer(_))
    }
}

impl Chain<'_> {
    /// Says that the interpreter at a link is running `location`. A caller's link is replaced, since it says no more
    /// than that. Later links may move.
    pub(crate) fn interpret(&mut self, index: usize, location: Location) {
        let kept = usize::from(self.links[index].is_running());
        self.links.splice(index + kept..index + 1, [Link::interpreted(location)]);
    }
}
