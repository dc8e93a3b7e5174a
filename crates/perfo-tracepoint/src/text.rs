//! Appends numbers and recorded text to a line, without the cost of `std::fmt`.

const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// The digits of `value`, at the end of `buffer`.
#[inline]
pub(crate) fn digits<const RADIX: u64>(mut value: u64, buffer: &mut [u8; 22]) -> &mut [u8] {
    let mut start = buffer.len();
    loop {
        start -= 1;
        buffer[start] = DIGITS[(value % RADIX) as usize];
        value /= RADIX;
        if value == 0 {
            return &mut buffer[start..];
        }
    }
}

/// Appends `value` in decimal.
#[inline]
pub fn push_unsigned(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(digits::<10>(value, &mut [0; 22]));
}

/// Appends `value` in decimal, with its sign if negative.
#[inline]
pub fn push_signed(out: &mut Vec<u8>, value: i64) {
    if value < 0 {
        out.push(b'-');
    }
    push_unsigned(out, value.unsigned_abs());
}

/// Appends `value` in hexadecimal, after `0x`.
#[inline]
pub fn push_hex(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(b"0x");
    out.extend_from_slice(digits::<16>(value, &mut [0; 22]));
}

/// Appends two hexadecimal digits for each byte, with `separator` between bytes.
pub fn push_hex_bytes(out: &mut Vec<u8>, bytes: &[u8], separator: &[u8]) {
    push_joined(out, bytes, separator, |out, byte| {
        out.extend([byte >> 4, byte & 15].map(|digit| DIGITS[usize::from(digit)]));
    });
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

/// Rewrites the control characters in `out[start..]`, other than tabs and newlines, as `\xNN`, so that a recorded
/// name cannot command a terminal.
#[inline]
pub fn escape_controls(out: &mut Vec<u8>, start: usize) {
    let is_control = |byte: u8| (byte < b' ' && byte != b'\n' && byte != b'\t') | (byte == 0x7f);
    if out[start..].iter().fold(false, |found, &byte| found | is_control(byte)) {
        for byte in out.split_off(start) {
            if is_control(byte) {
                out.extend_from_slice(b"\\x");
                push_hex_bytes(out, &[byte], b"");
            } else {
                out.push(byte);
            }
        }
    }
}

/// Appends `text` on one line, with control characters, quotes and backslashes escaped as in C.
pub fn push_escaped(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        if byte.is_ascii_control() || byte == b'"' || byte == b'\\' {
            out.extend(byte.escape_ascii());
        } else {
            out.push(byte);
        }
    }
}

/// Appends `text`, escaped, in quotes.
pub fn push_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    push_escaped(out, text);
    out.push(b'"');
}
