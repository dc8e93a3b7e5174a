//! The text of the analyses in [`perfo_analysis::system`].

pub mod c2c;
pub(crate) mod figures;
pub mod kmem;
pub mod kvm;
pub mod kwork;
pub mod lock;
pub mod mem;
pub mod sched;
pub mod timechart;

pub use figures::Callers;
