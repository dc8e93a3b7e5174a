//! Standard output and standard error, as a person at a terminal wants them.

mod color;
mod notes;
mod output;
mod progress;

pub use color::ColorChoice;
pub use notes::Notes;
pub use output::Output;
pub use progress::Progress;
