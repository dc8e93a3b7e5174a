//! Results for people and for programs.

pub mod annotation;
pub mod blocks;
pub mod browser;
pub mod describe;
pub mod diff;
pub mod export;
pub mod flame;
pub mod ftrace;
mod gzip;
mod heat;
pub mod list;
pub mod report;
pub mod script;
pub mod stat;
pub mod system;
pub mod trace;

pub use perfo_data::text;
