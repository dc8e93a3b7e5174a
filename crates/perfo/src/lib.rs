//! perfo's command line: the frame that every subcommand runs in, and the subcommands themselves.

mod browsing;
mod commands;
mod context;
mod destination;
mod launch;
pub mod options;
mod reading;
pub mod terminal;

pub use context::Context;
pub use launch::run;
