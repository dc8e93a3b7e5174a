//! The pieces that all text output is made of.

mod append;
mod printable;

pub use append::Append;
pub use printable::printable;
