//! The text of `sched`.

mod history;
mod latency;
mod map;

pub use history::{HistoryLayout, write_summary};
pub use latency::{write_histogram, write_latencies};
pub use map::{Map, MapStyle};
