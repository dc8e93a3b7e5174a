//! Keeps text from a recording from acting on a terminal or breaking a line.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` with control characters and bytes that are not UTF-8 written as `\xNN`.
///
/// Every name, path or string from a recording passes through here before it is printed.
pub fn printable<T: AsRef<[u8]> + ?Sized>(text: &T) -> Cow<'_, str> {
    let bytes = text.as_ref();
    match str::from_utf8(bytes) {
        Ok(text) if is_plain_ascii(bytes) || !text.contains(is_unsafe) => Cow::Borrowed(text),
        _ => Cow::Owned(escaped(bytes)),
    }
}

/// Whether `bytes` are printable as they are, one column each. Without an early exit, it compiles to vector instructions.
#[inline]
pub fn is_plain_ascii(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
}

/// Control characters, line separators, and the marks that reorder the text around them.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len() + 8);
    let escape = |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if is_unsafe(letter) {
                escape(&mut text, letter.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(letter);
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_act_is_escaped() {
        assert_eq!(printable("größe<T> \\ 字"), "größe<T> \\ 字");
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}"), r"a\x1b[2J\x0a\xc2\x9b\xe2\x80\xae");
        assert_eq!(printable(b"cut\xe5\xad"), r"cut\xe5\xad");
    }
}
