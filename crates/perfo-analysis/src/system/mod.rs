//! What the kernel and the hardware did for a workload: scheduling, locks, allocations, guests, shared cache lines.

mod durations;
pub mod sched;
mod tracepoints;

pub use durations::Durations;
pub use tracepoints::{Error, Traced, Tracepoint, Tracepoints, follow};
