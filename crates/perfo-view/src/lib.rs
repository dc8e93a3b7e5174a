//! Results for people and for programs.

pub mod diff;
pub mod report;
pub mod text;
