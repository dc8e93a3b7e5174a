//! Reads a language's runtime from outside its process, and puts its functions among the native frames of a sample.
//!
//! A runtime is one module with a row in `KINDS`, which says how its binary is recognised, and a [`Runtime`]. It is
//! asked up to three things about a sample:
//!
//! | When | What | Who needs it |
//! |---|---|---|
//! | At once | [`Runtime::glimpse`]: the frames that it keeps on the heap | CPython |
//! | While unwinding | [`Runtime::exit_of`]: the way out of generated code | HotSpot, V8, .NET |
//! | After that | [`Runtime::name`] and [`Runtime::locate`]: functions and lines | All |
//!
//! The process goes on meanwhile, and may be hostile. So every read can fail or give nonsense, every loop and length is
//! bounded, and what does not fit the sample's own copy of the stack is left out.

mod cache;
mod chain;
mod code;
mod dotnet;
mod glimpse;
mod hotspot;
mod instructions;
mod memory;
mod prologue;
mod python;
mod recognise;
mod v8;

pub use chain::{Chain, Link};
pub use code::{Function, Line, Location, Site};
pub use glimpse::Glimpse;
pub use memory::{Memory, Source};
use perfo_unwind::{Exit, FrameAddress, GeneratedFrame, Stack};
pub use recognise::{Loaded, RuntimeBinary, Unreadable};

/// One runtime in one process, with what has been learnt of it. Keep one for each thread that asks.
pub trait Runtime: Send {
    /// Another for the same process, which has learnt nothing.
    fn twin(&self) -> Box<dyn Runtime>;

    /// The frames that a thread has on the heap now, after a sample that copied `stack`.
    fn glimpse(&mut self, _memory: &mut Memory, _stack: Stack<'_>) -> Option<Glimpse> {
        None
    }

    /// The way out of `frame`, if that is in its code.
    fn exit_of(&mut self, _memory: &mut Memory, _frame: &GeneratedFrame<'_>) -> Option<Exit> {
        None
    }

    /// Adds the functions that only the stack tells of, such as interpreted ones.
    fn name(&mut self, _memory: &mut Memory, _chain: &mut Chain<'_>) {}

    /// What lies at an address, if that is in its compiled code.
    fn locate(&mut self, _memory: &mut Memory, _address: FrameAddress) -> Option<Location> {
        None
    }

    /// Something that the user should know of the answers so far.
    fn caveat(&self) -> Option<&'static str> {
        None
    }
}
