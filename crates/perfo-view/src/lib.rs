//! Results for people and for programs.

pub mod report;
pub mod text;
