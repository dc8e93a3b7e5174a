//! The three forms of a code object's table of lines, as `lnotab_notes.txt` and `locations.md` describe them.

/// Where each stretch of bytecode starts, and its line; zero if it has none.
pub(super) fn decode(minor: u8, table: &[u8], first_line: i32) -> Vec<(u32, u32)> {
    let mut rows = Rows { rows: Vec::new(), offset: 0, line: first_line };
    match minor {
        ..10 => {
            for &[length, change] in table.as_chunks().0 {
                rows.add(length.into(), Some(0));
                rows.line = rows.line.wrapping_add(change.cast_signed().into());
            }
            rows.add(2, Some(0));
        }
        10 => {
            for &[length, change] in table.as_chunks().0 {
                rows.add(length.into(), Some(change.cast_signed()).filter(|&it| it != i8::MIN).map(i32::from));
            }
        }
        _ => {
            // Only the first byte of an entry has its high bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let change = match entry[0] >> 3 & 15 {
                    0..=9 => Some(0),
                    form @ 10..=12 => Some(i32::from(form) - 10),
                    13 | 14 => Some(signed(&entry[1..])),
                    _ => None,
                };
                rows.add(2 * (u32::from(entry[0] & 7) + 1), change);
            }
        }
    }
    rows.rows
}

struct Rows {
    rows: Vec<(u32, u32)>,
    offset: u32,
    line: i32,
}

impl Rows {
    /// The next `length` bytes are so many lines further on, or on none.
    fn add(&mut self, length: u32, change: Option<i32>) {
        self.line = self.line.wrapping_add(change.unwrap_or(0));
        let line = change.map_or(0, |_| self.line.max(0).cast_unsigned());
        if length > 0 && self.rows.last().is_none_or(|last| last.1 != line) {
            self.rows.push((self.offset, line));
        }
        self.offset = self.offset.saturating_add(length);
    }
}

/// Six bits to a byte, lowest first, and the lowest of all is the sign.
fn signed(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(4).take_while(|&byte| byte & 64 != 0).count() + 1;
    let value = bytes.iter().take(length).rev().fold(0, |value, byte| value << 6 | i32::from(byte & 63));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
