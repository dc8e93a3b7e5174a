//! Counts summed by CPU, core or thread, scaled for multiplexing, averaged over runs, and turned into metrics.
//!
//! A [`Layout`] says which counters make up each cell. It turns readings into a [`Tally`], and that into a [`Table`].

mod bucket;
mod gains;
mod layout;
mod repeat;
mod replay;
mod table;
#[cfg(test)]
mod tests;

pub use bucket::{Aggregation, Bucket, CpuLocation, Machine};
pub use gains::{Gain, Gains, Interval};
pub use layout::{Counted, Layout, Options, Prominence, Tally};
pub use repeat::{Mean, Repeats};
pub use replay::{Replay, Round, holds_counts};
pub use table::{Count, Figure, Row, Table};
