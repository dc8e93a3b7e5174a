//! Code of the user's that was written for perf: Python and Perl scripts, and filters in shared objects.

mod dlfilter;
mod hosted;

pub use dlfilter::{Filter, FilterError};
pub use hosted::{Error, Feed, Interpreter, Language, Offer, python_preamble, send_counts, starter};
