//! Formatting for hot paths, several times faster than `write!`.

use super::printable::{is_plain_ascii, printable};

/// Most runs of equal bytes are no longer than this.
const SHORT_RUN: usize = 32;

/// Appends text and numbers to a byte buffer. Calls chain; a `width` is a minimum, in bytes as in C.
pub trait Append {
    /// Bytes as they are.
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    /// `count` copies of `byte`.
    fn repeated(&mut self, byte: u8, count: usize) -> &mut Self;

    /// The first `count` of `bytes`. One store of a fixed size is faster than a call to `memcpy`.
    fn first_of<const N: usize>(&mut self, bytes: [u8; N], count: usize) -> &mut Self;

    /// `%*.*f` of `value` divided by ten to the power of `decimals`.
    fn fixed_point(&mut self, value: u64, width: usize, decimals: usize) -> &mut Self;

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

    /// `%16x`, the usual form of an address.
    #[inline]
    fn address(&mut self, value: u64) -> &mut Self {
        let zeros_to_spaces = u128::from_be_bytes([b'0' ^ b' '; 16]) & !(u128::MAX >> (8 * leading_zero_digits(value)));
        self.text((u128::from_be_bytes(hex_digits(value)) ^ zeros_to_spaces).to_be_bytes())
    }

    /// `%0*x`, up to 16 wide.
    #[inline]
    fn hex_zeros(&mut self, value: u64, width: usize) -> &mut Self {
        let skipped = leading_zero_digits(value).min(16_usize.saturating_sub(width));
        self.first_of(hex_digits(value << (4 * skipped)), 16 - skipped)
    }

    /// A time in nanoseconds as seconds, `width` wide before the point, cut to 9 or to 6 decimals.
    #[inline]
    fn seconds(&mut self, time: u64, width: usize, nanoseconds: bool) -> &mut Self {
        if nanoseconds { self.fixed_point(time, width + 10, 9) } else { self.fixed_point(time / 1000, width + 7, 6) }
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
        if count <= SHORT_RUN {
            return self.first_of([byte; SHORT_RUN], count);
        }
        self.resize(self.len() + count, byte);
        self
    }

    #[inline]
    fn first_of<const N: usize>(&mut self, bytes: [u8; N], count: usize) -> &mut Self {
        let end = self.len() + count;
        self.extend_from_slice(&bytes);
        self.truncate(end);
        self
    }

    #[inline(always)]
    fn fixed_point(&mut self, mut value: u64, width: usize, decimals: usize) -> &mut Self {
        let length = value.checked_ilog10().map_or(0, |log| log as usize).max(decimals) + 2;
        let end = self.repeated(b' ', length.max(width)).len();
        let (whole, fraction) = self[end - length..].split_at_mut(length - decimals - 1);
        fraction[0] = b'.';
        let mut put = |cell: &mut u8| (*cell, value) = (b'0' + (value % 10) as u8, value / 10);
        fraction[1..].iter_mut().rev().for_each(&mut put);
        whole.iter_mut().rev().for_each(put);
        self
    }
}

#[inline]
fn leading_zero_digits(value: u64) -> usize {
    (value | 1).leading_zeros() as usize / 4
}

#[inline]
fn hex_digits(value: u64) -> [u8; 16] {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    // Spreads eight digits over eight bytes, and turns them all into characters at once.
    let eight = |half: u64| {
        let spread = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
        let digits = (spread | spread << 4) & (EACH_BYTE * 15);
        let is_letter = ((digits + EACH_BYTE * 6) >> 4) & EACH_BYTE;
        u128::from(digits + EACH_BYTE * u64::from(b'0') + is_letter * u64::from(b'a' - b'0' - 10))
    };
    (eight(value >> 32) << 64 | eight(value & 0xffff_ffff)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_agree_with_the_standard_library() {
        for n in (0..64).flat_map(|bit| [(1_u64 << bit) - 1, 1 << bit]).chain([u64::MAX, 0x0123_4567_89ab_cdef]) {
            let mut ours = Vec::new();
            ours.decimal_right(n, 7).decimal_left(n as i64, 9).decimal_zeros(n, 5).hex(n).hex_zeros(n, 4).address(n);
            assert_eq!(String::from_utf8(ours).unwrap(), format!("{n:7}{:<9}{n:05}{n:x}{n:04x}{n:16x}", n as i64));
        }
    }

    #[test]
    fn a_fixed_point_has_a_digit_before_it_and_may_outgrow_its_width() {
        assert_eq!(
            Vec::new().fixed_point(0, 6, 3).fixed_point(70, 0, 3).fixed_point(12_345, 3, 2),
            b" 0.0000.070123.45"
        );
    }

    #[test]
    fn times_are_cut_not_rounded() {
        assert_eq!(Vec::new().seconds(1_999_999_999, 3, false).seconds(5, 2, true), b"  1.999999 0.000000005");
    }
}
