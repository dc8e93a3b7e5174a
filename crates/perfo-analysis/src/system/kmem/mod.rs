//! The kernel's two allocators.

pub mod page;
pub mod slab;
