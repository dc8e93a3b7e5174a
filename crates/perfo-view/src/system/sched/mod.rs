//! The text of `sched`.

mod history;
mod latency;
mod map;
mod stats;

pub use history::{HistoryLayout, write_summary};
pub use latency::{write_histogram, write_latencies};
pub use map::{Map, MapStyle};
pub use stats::push_statistics;
