//! Finds out whether generated code was interrupted before its frame was built, or after it was taken down.
//!
//! The instructions that come next tell: they lead to the building of a frame or to a return, or else there is one.

use foldhash::HashMap;
use perfo_binary::Architecture;
use perfo_unwind::{Caller, Exit, FrameAddress, GeneratedFrame};

use crate::Memory;
use crate::instructions::{Effect, Step, decode};

const MOST_STEPS: usize = 96;
const MOST_KNOWN: usize = 100_000;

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

    /// For a function that starts at `start` and may do without a frame pointer: what it has pushed by `address`.
    pub(crate) fn without_frame_pointer(
        &mut self,
        memory: &mut Memory,
        start: u64,
        address: u64,
        function: u64,
    ) -> Option<Frameless> {
        let architecture = Some(self.architecture).filter(|&it| it == Architecture::X86_64)?;
        *self.known.entry((address, !function)).or_insert_with(|| {
            let (mut at, mut depth, mut frame_pointer) = (start, 0_u64, None);
            for _ in 0..MOST_STEPS {
                let Step { effect, popped, next } = decode(architecture, memory, at)?;
                match effect {
                    Effect::SetFramePointer(_) => return None,
                    Effect::None | Effect::PushFramePointer if popped <= 0 => {}
                    _ => break,
                }
                if at < address {
                    depth += popped.unsigned_abs();
                    frame_pointer = frame_pointer.or(matches!(effect, Effect::PushFramePointer).then_some(depth));
                }
                at = next;
            }
            Some(Frameless { depth, saved_frame_pointer: frame_pointer.map(|pushed| depth - pushed) })
        })
    }

    /// How many bytes the instructions in `code` put on the stack.
    pub(crate) fn pushed_by(&self, memory: &mut Memory, mut code: std::ops::Range<u64>) -> Option<u64> {
        let mut pushed = 0_i64;
        for _ in 0..MOST_STEPS {
            if code.is_empty() {
                return pushed.try_into().ok();
            }
            let step = decode(self.architecture, memory, code.start)?;
            pushed -= step.popped;
            code.start = step.next;
        }
        None
    }
}

fn follow(architecture: Architecture, memory: &mut Memory, mut address: u64) -> Option<Frameless> {
    let (mut depth, mut saved) = (0_i64, None);
    let bare = |depth: i64, saved| Some(Frameless { depth: depth.try_into().ok()?, saved_frame_pointer: saved });
    for _ in 0..MOST_STEPS {
        let Step { effect, popped, next } = decode(architecture, memory, address)?;
        address = next;
        match effect {
            Effect::Leave | Effect::PushFramePointer => return bare(depth, saved),
            Effect::SetFramePointer(above) => return bare(depth + above + 8, saved),
            Effect::Framed | Effect::Call(_) => return None,
            Effect::PopFramePointer => saved = Some(depth.try_into().ok()?),
            Effect::Jump(target) => address = target,
            Effect::None | Effect::Branch(_) => {}
        }
        depth += popped;
    }
    None
}
