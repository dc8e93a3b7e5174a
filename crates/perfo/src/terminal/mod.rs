//! Standard output, standard error and Ctrl-C, as a person at a terminal wants them.

mod color;
pub(crate) mod interrupt;
mod notes;
mod output;
mod progress;

use std::io::IsTerminal;

pub(crate) use color::ColorChoice;
pub(crate) use notes::Notes;
pub(crate) use output::Output;
pub(crate) use progress::Progress;

/// Whether standard output is a terminal that understands escape sequences.
pub(crate) fn is_capable() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}
