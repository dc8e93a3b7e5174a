//! What recordings amount to, as plain data. Nothing here decides how a result looks.

pub mod annotation;
pub mod blocks;
pub mod call_tree;
pub mod census;
pub mod diff;
pub mod ftrace;
pub mod histogram;
pub mod live;
pub mod profile;
pub mod sampled_modules;
pub mod stat;
pub mod system;
pub mod trace;
pub mod trace_text;
mod weight;

pub use weight::Weight;

/// For maps that every event of a recording goes through: the standard map's `entry` is never inlined.
type HashMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;

/// Values that are numbered in the order in which they were first seen.
pub type Numbered<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
