//! The pieces that all text output is made of.

mod append;
mod printable;

pub use append::Append;
pub use printable::{is_plain_ascii, printable};

/// A number of bytes, cut to a whole number of B, K, M or G.
pub fn size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog2() / 10).min(3);
    format!("{}{}", bytes >> (10 * unit), ["B", "K", "M", "G"][unit as usize])
}

/// The [`size`] of a page, which is 0 where none was mapped.
pub fn page_size(bytes: u64) -> String {
    if bytes == 0 { "N/A".to_owned() } else { size(bytes) }
}

/// Reads a number that is decimal, or hexadecimal after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}
