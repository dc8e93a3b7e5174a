//! End-to-end tests: they run the built `perfo` as a user would.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod annotate;
mod bad_input;
mod bench;
mod blocks;
mod bpf;
mod browser;
mod clients;
mod config;
mod daemon;
mod debug_info;
mod debuginfod;
mod describe;
mod diff;
mod events;
mod exports;
mod flamegraph;
mod frame;
mod ftrace;
mod guest;
mod jit;
pub mod listings;
pub mod machine;
pub mod made_up;
mod probe;
mod record;
mod report;
mod script;
mod scripting;
mod stat;
pub mod support;
mod system;
pub mod terminal;
mod timeline;
mod top;
mod trace;
mod unwinding;
