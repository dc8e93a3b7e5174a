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

/// The [`size`] of a page, which is 0 where none was mapped.
pub fn page_size(bytes: u64) -> String {
    if bytes == 0 { "N/A".to_owned() } else { size(bytes) }
}
