//! The text of the analyses in [`perfo_analysis::system`].

mod figures;
pub mod sched;
