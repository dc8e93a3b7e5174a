//! V8, as node builds it. Every frame is on the thread's stack, with a frame pointer, and points into the heap.

mod bytecode;
mod compiled;
mod functions;
mod heap;
mod layout;
mod optimised;
mod positions;
mod safepoints;

use std::sync::Arc;

use bytecode::{Bytecode, Bytecodes};
use compiled::{CodeSpace, Tier};
use functions::Functions;
use heap::{Heap, object, small_integer};
use layout::Layout;
use perfo_unwind::{Exit, FrameAddress, GeneratedFrame};

use crate::prologue::{Frameless, Prologues};
use crate::recognise::{Kind, Opened};
use crate::{Chain, Link, Loaded, Location, Memory, Runtime};

/// Bytes below the frame pointer.
const CONTEXT: u64 = 8;
const FUNCTION: u64 = 16;
const BYTECODE_ARRAY: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;

pub(crate) static KIND: Kind = Kind {
    name: "V8",
    mark: "v8dbg_SmiTag",
    section: None,
    symbols: &["v8dbg_", layout::VERSION, layout::BYTECODE_SIZES],
    has_heap_frames: false,
    open,
};

struct V8 {
    layout: Arc<Layout>,
    functions: Functions,
    bytecodes: Bytecodes,
    code: CodeSpace,
    prologues: Prologues,
}

fn open(loaded: &Loaded<'_>, memory: &mut Memory) -> Opened {
    Ok(V8::boxed(Arc::new(Layout::of(loaded, memory)?)))
}

impl V8 {
    fn boxed(layout: Arc<Layout>) -> Box<dyn Runtime> {
        let ((functions, bytecodes, code), prologues) = (Default::default(), Prologues::new(layout.architecture));
        Box::new(Self { layout, functions, bytecodes, code, prologues })
    }

    /// The bytecode of the frame at a frame pointer, if that is not optimised.
    fn bytecode_of(&mut self, memory: &mut Memory, chain: &Chain<'_>, link: &Link<'_>) -> Option<Arc<Bytecode>> {
        // In the frames of builtins, a number stands for the context.
        let pointer = |distance| object(slot(chain, link, distance)?);
        let (_context, function, array) = (pointer(CONTEXT)?, pointer(FUNCTION)?, pointer(BYTECODE_ARRAY)?);
        // A closure that has been moved since keeps its other fields until its old place is used again.
        let owner = |heap: &mut Heap<'_>| heap.object(function + heap.layout.closure_function);
        self.bytecodes.get(&mut Heap::new(&self.layout, memory), &mut self.functions, array, owner)
    }

    fn interpreted(&mut self, memory: &mut Memory, chain: &Chain<'_>, link: &Link<'_>) -> Option<Location> {
        let stored = small_integer(slot(chain, link, BYTECODE_OFFSET)?)?;
        let bytecode = self.bytecode_of(memory, chain, link)?;
        // The interpreter stores its offset only before a call.
        let (registers, [array, offset]) = (link.registers?, self.layout.interpreter_registers);
        let is_live = link.is_running() && registers.get(array) == slot(chain, link, BYTECODE_ARRAY);
        let mut offsets = registers.get(offset).filter(|_| is_live).into_iter().chain(stored.try_into().ok());
        let offset = offsets.find_map(|it| {
            (it.checked_add(1)?).checked_sub(self.layout.bytecode_data).filter(|&it| it < bytecode.size())
        });
        Some(bytecode.interpreted(offset.unwrap_or(0)))
    }
}

/// A word below the frame pointer, if it has been pushed.
fn slot(chain: &Chain<'_>, link: &Link<'_>, distance: u64) -> Option<u64> {
    chain.stack.read(link.frame_pointer()?.checked_sub(distance).filter(|&it| Some(it) >= link.stack_pointer())?)
}

impl Runtime for V8 {
    fn twin(&self) -> Box<dyn Runtime> {
        Self::boxed(Arc::clone(&self.layout))
    }

    fn exit_of(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Option<Exit> {
        let (layout, address) = (&self.layout, frame.address.lookup_address());
        let is_code = |memory: &mut Memory, address| layout.may_be_its_code(memory, address);
        is_code(memory, address).then_some(())?;
        let code = self.code.get(&mut Heap::new(layout, memory), &mut self.functions, address);
        // Baseline code has a builtin build its frame.
        if let Some(Tier::Baseline { frame_built, .. }) = code.as_ref().map(|code| &code.tier)
            && address < *frame_built
            && let Some(caller) = Frameless::default().caller(frame).filter(|it| is_code(memory, it.return_address))
        {
            return Some(Exit::To(caller));
        }
        Some(self.prologues.exit_of(memory, frame, code.map_or(0, |code| code.key), is_code))
    }

    fn name(&mut self, memory: &mut Memory, chain: &mut Chain<'_>) {
        let mut outer_frame = None;
        for index in (0..chain.links.len()).rev() {
            let link = &chain.links[index];
            // Code without a frame has its caller's frame pointer.
            if std::mem::replace(&mut outer_frame, link.frame_pointer()) == link.frame_pointer() {
                continue;
            }
            let address = link.address.lookup_address();
            let code = self.code.get(&mut Heap::new(&self.layout, memory), &mut self.functions, address);
            match code.as_ref().map(|code| &code.tier) {
                // Nothing else leads from baseline code to its function.
                Some(Tier::Baseline { .. }) => drop(self.bytecode_of(memory, chain, link)),
                Some(Tier::Optimised(_)) => {}
                _ if self.layout.may_be_its_code(memory, address) => {
                    if let Some(location) = self.interpreted(memory, chain, link) {
                        chain.interpret(index, location);
                    }
                }
                _ => {}
            }
        }
    }

    fn locate(&mut self, memory: &mut Memory, address: FrameAddress) -> Option<Location> {
        let heap = &mut Heap::new(&self.layout, memory);
        let code = self.code.get(heap, &mut self.functions, address.lookup_address())?;
        code.locate(heap, &mut self.functions, &mut self.bytecodes, address)
    }
}
