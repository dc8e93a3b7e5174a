//! Names for code that a process generated.

pub(crate) mod perf_map;
