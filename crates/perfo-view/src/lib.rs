//! Results for people and for programs.

pub mod diff;
pub mod report;

pub use perfo_data::text;
