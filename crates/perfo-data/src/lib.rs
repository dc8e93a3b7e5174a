//! The perf.data format.
