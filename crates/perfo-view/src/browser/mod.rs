//! The terminal browsers.
//!
//! [`kit`] has what any full-screen view needs. The histogram browser serves `report` and `top`, and opens the code
//! browser and the flame graph.

mod code;
mod flame;
mod histogram;
pub mod kit;

pub use code::{CodeBrowser, CodeExit, Material};
pub use histogram::{Exit, HistogramBrowser, Settings, Subject};
