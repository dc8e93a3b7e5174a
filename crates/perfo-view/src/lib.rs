//! Results for people and for programs.

pub mod annotation;
pub mod diff;
mod heat;
pub mod report;

pub use perfo_data::text;
