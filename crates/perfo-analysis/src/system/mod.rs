//! What the kernel and the hardware did for a workload: scheduling, locks, allocations, guests, shared cache lines.

pub mod c2c;
mod durations;
pub mod kmem;
pub mod kvm;
pub mod kwork;
pub mod lock;
pub mod sched;
pub mod timechart;
mod tracepoints;

pub use durations::Durations;
pub use tracepoints::Error;
use tracepoints::{Traced, Tracepoint, Tracepoints, follow, kernel_place};

/// The entry at `index` in a table that grows as tasks or processors appear.
#[inline]
pub fn slot<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if table.len() <= index {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
