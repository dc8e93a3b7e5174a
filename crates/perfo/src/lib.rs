//! perfo's command line: the frame that every subcommand runs in, and the subcommands themselves.

mod browsing;
mod commands;
mod context;
mod destination;
mod launch;
mod options;
mod reading;
mod terminal;

use context::Context;
pub use launch::run;
