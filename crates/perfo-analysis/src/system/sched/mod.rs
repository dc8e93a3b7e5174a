//! The scheduler: who ran when, and how long they waited for it.
//!
//! One [`Scheduler`] turns the kernel's events into [`Step`]s, and each analysis is a small consumer of those.

mod decode;
pub mod history;
pub mod latency;
pub mod replay;
mod scheduler;
pub mod stats;

pub(super) use decode::{Decoder, Event};
pub use scheduler::{Change, Run, Scheduler, Step, Task, TaskId};
