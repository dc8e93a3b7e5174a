//! The pieces that all text output is made of.

mod append;
mod printable;

pub use append::Append;
pub use printable::printable;

/// A number of bytes, cut to a whole number of B, K, M or G.
pub fn size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog2() / 10).min(3);
    format!("{}{}", bytes >> (10 * unit), ["B", "K", "M", "G"][unit as usize])
}
