//! The bytes that a BPF program sends through a `bpf-output` event.

use perfo_data::{Attr, until_nul};

use crate::text::{push_escaped, push_hex_bytes, push_quoted};

/// The event's number among the software events.
pub const CONFIG: u64 = 10;

/// Whether `attr` describes a `bpf-output` event.
pub fn is_event(attr: &Attr) -> bool {
    (attr.kind, attr.config) == (Attr::SOFTWARE, CONFIG)
}

/// The text in `raw`, if it is printable text followed by nothing but NULs.
pub fn as_text(raw: &[u8]) -> Option<&[u8]> {
    let text = until_nul(raw);
    let is_printable = text.iter().all(|byte| byte.is_ascii_graphic() || b" \t\n".contains(byte));
    (!text.is_empty() && is_printable && raw[text.len()..].iter().all(|&byte| byte == 0)).then_some(text)
}

/// Appends the text in `raw` or, if it is not text, its bytes in hexadecimal.
pub fn print_line(raw: &[u8], out: &mut Vec<u8>) {
    match as_text(raw) {
        Some(text) => push_escaped(out, text),
        None => push_hex_bytes(out, raw, b" "),
    }
}

/// Appends a dump of `raw`, eight bytes to a line, and then its text if it is text.
pub fn print_dump(raw: &[u8], out: &mut Vec<u8>) {
    for (index, row) in raw.chunks(8).enumerate() {
        out.extend(format!("{:>17} {:04x}: ", if index == 0 { "BPF output:" } else { "" }, index * 8).bytes());
        push_hex_bytes(out, row, b" ");
        out.resize(out.len() + 2 + 3 * (8 - row.len()), b' ');
        out.extend(row.iter().map(|&byte| if byte.is_ascii_graphic() || byte == b' ' { byte } else { b'.' }));
        out.push(b'\n');
    }
    if let Some(text) = as_text(raw) {
        out.extend_from_slice(b"      BPF string: ");
        push_quoted(out, text);
        out.push(b'\n');
    }
}
