//! Formatting for hot paths, several times faster than `write!`.

use super::printable::{is_plain_ascii, printable};

/// Appends text and numbers to a byte buffer. Calls chain; a `width` is a minimum, in bytes as in C.
pub trait Append {
    /// Bytes as they are.
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    /// `count` copies of `byte`.
    fn repeated(&mut self, byte: u8, count: usize) -> &mut Self;

    /// Text from a recording, made [`printable`].
    #[inline]
    fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        let name = name.as_ref();
        if is_plain_ascii(name) { self.text(name) } else { self.text(&*printable(name)) }
    }

    /// `%*s`
    #[inline]
    fn right(&mut self, text: impl AsRef<[u8]>, width: usize) -> &mut Self {
        self.repeated(b' ', width.saturating_sub(text.as_ref().len())).text(text)
    }

    /// `%-*s`
    #[inline]
    fn left(&mut self, text: impl AsRef<[u8]>, width: usize) -> &mut Self {
        self.text(&text).repeated(b' ', width.saturating_sub(text.as_ref().len()))
    }

    /// `%d`
    #[inline]
    fn decimal(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(value))
    }

    /// `%*d`
    #[inline]
    fn decimal_right(&mut self, value: impl itoa::Integer, width: usize) -> &mut Self {
        self.right(itoa::Buffer::new().format(value), width)
    }

    /// `%-*d`
    #[inline]
    fn decimal_left(&mut self, value: impl itoa::Integer, width: usize) -> &mut Self {
        self.left(itoa::Buffer::new().format(value), width)
    }

    /// `%0*u`
    #[inline]
    fn decimal_zeros(&mut self, value: u64, width: usize) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(value);
        self.repeated(b'0', width.saturating_sub(digits.len())).text(digits)
    }

    /// `%x`
    #[inline]
    fn hex(&mut self, value: u64) -> &mut Self {
        self.hex_zeros(value, 0)
    }

    /// `%#x`, which writes zero without the `0x`.
    #[inline]
    fn hex_prefixed(&mut self, value: u64) -> &mut Self {
        if value == 0 { self.text("0") } else { self.text("0x").hex(value) }
    }

    /// `%*x`
    #[inline]
    fn hex_right(&mut self, value: u64, width: usize) -> &mut Self {
        self.right(&hex_digits(value)[leading_zero_digits(value)..], width)
    }

    /// `%0*x`, up to 16 wide.
    #[inline]
    fn hex_zeros(&mut self, value: u64, width: usize) -> &mut Self {
        self.text(&hex_digits(value)[leading_zero_digits(value).min(16_usize.saturating_sub(width))..])
    }

    /// A time in nanoseconds as seconds, `width` wide before the point, cut to 9 or to 6 decimals.
    #[inline]
    fn seconds(&mut self, time: u64, width: usize, nanoseconds: bool) -> &mut Self {
        let fraction = time % 1_000_000_000;
        self.decimal_right(time / 1_000_000_000, width).text(".");
        if nanoseconds { self.decimal_zeros(fraction, 9) } else { self.decimal_zeros(fraction / 1000, 6) }
    }
}

impl Append for Vec<u8> {
    #[inline]
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }

    #[inline]
    fn repeated(&mut self, byte: u8, count: usize) -> &mut Self {
        self.resize(self.len() + count, byte);
        self
    }
}

#[inline]
fn leading_zero_digits(value: u64) -> usize {
    (value | 1).leading_zeros() as usize / 4
}

#[inline]
fn hex_digits(value: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(value >> (60 - 4 * place)) as usize & 15])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_agree_with_the_standard_library() {
        for n in (0..64).flat_map(|bit| [(1_u64 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut ours = Vec::new();
            ours.decimal_right(n, 7)
                .decimal_left(n as i64, 9)
                .decimal_zeros(n, 5)
                .hex(n)
                .hex_right(n, 18)
                .hex_zeros(n, 4);
            assert_eq!(String::from_utf8(ours).unwrap(), format!("{n:7}{:<9}{n:05}{n:x}{n:18x}{n:04x}", n as i64));
        }
    }

    #[test]
    fn times_are_cut_not_rounded() {
        assert_eq!(Vec::new().seconds(1_999_999_999, 3, false).seconds(5, 2, true), b"  1.999999 0.000000005");
    }
}
