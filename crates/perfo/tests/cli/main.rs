//! End-to-end tests: they run the built `perfo` as a user would.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod clients;
mod config;
mod debug_info;
mod diff;
mod exports;
mod flamegraph;
mod frame;
pub mod made_up;
mod report;
pub mod support;
mod timeline;
mod unwinding;
