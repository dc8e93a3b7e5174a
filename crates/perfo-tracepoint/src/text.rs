//! Appends lists, bytes and recorded strings to a line.

use perfo_data::text::Append;

/// Appends `value` in hexadecimal, after `0x` even if it is zero.
#[inline]
pub(crate) fn push_hex(out: &mut Vec<u8>, value: u64) {
    out.text("0x").hex(value);
}

/// Appends two hexadecimal digits for each byte, with `separator` between bytes.
pub fn push_hex_bytes(out: &mut Vec<u8>, bytes: &[u8], separator: &[u8]) {
    push_joined(out, bytes, separator, |out, &byte| _ = out.hex_zeros(byte.into(), 2));
}

/// Appends each item through `push`, with `separator` between items.
#[inline]
pub fn push_joined<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    separator: &[u8],
    mut push: impl FnMut(&mut Vec<u8>, T),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        push(out, item);
    }
}

/// Makes `out[start..]` [printable](perfo_data::text::printable), but leaves its tabs and line breaks.
#[inline]
pub fn escape_controls(out: &mut Vec<u8>, start: usize) {
    let is_layout = |byte: &u8| matches!(byte, b'\n' | b'\t');
    if !out[start..].iter().fold(true, |plain, byte| plain & ((b' '..=b'~').contains(byte) | is_layout(byte))) {
        for piece in out.split_off(start).split_inclusive(is_layout) {
            let (text, layout) = piece.split_at(piece.len() - usize::from(piece.last().is_some_and(is_layout)));
            out.name(text).text(layout);
        }
    }
}

/// Appends `text` on one line, with control characters, quotes and backslashes escaped as in C.
pub(crate) fn push_escaped(out: &mut Vec<u8>, text: &[u8]) {
    let start = out.len();
    for &byte in text {
        if byte.is_ascii_control() || byte == b'"' || byte == b'\\' {
            out.extend(byte.escape_ascii());
        } else {
            out.push(byte);
        }
    }
    escape_controls(out, start);
}

/// Appends `text`, escaped, in quotes.
pub fn push_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    push_escaped(out, text);
    out.push(b'"');
}
