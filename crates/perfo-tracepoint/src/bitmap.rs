//! The kernel's bit masks, such as sets of processors.

use perfo_data::Endian;
use perfo_data::text::Append;

use crate::Abi;
use crate::text::push_joined;

/// An array of `unsigned long`, taken as a set of small numbers.
pub(crate) struct Bitmap<'a> {
    bytes: &'a [u8],
    bits: usize,
    abi: Abi,
}

impl<'a> Bitmap<'a> {
    pub(crate) fn new(bytes: &'a [u8], bits: u64, abi: Abi) -> Self {
        Self { bytes, bits: bits.min(bytes.len() as u64 * 8) as usize, abi }
    }

    pub(crate) fn print(&self, as_list: bool, out: &mut Vec<u8>) {
        if as_list { self.print_list(out) } else { self.print_words(out) }
    }

    fn has(&self, bit: usize) -> bool {
        let mirror = if self.abi.endian == Endian::Big { self.abi.long(false).size - 1 } else { 0 };
        let byte = self.bytes.get((bit / 8) ^ usize::from(mirror));
        bit < self.bits && byte.is_some_and(|byte| byte >> (bit % 8) & 1 != 0)
    }

    /// `0,4-6`
    fn print_list(&self, out: &mut Vec<u8>) {
        let starts = (0..self.bits).filter(|&bit| self.has(bit) && (bit == 0 || !self.has(bit - 1)));
        push_joined(out, starts, b",", |out, first| {
            out.decimal(first);
            if let Some(last) = (first + 1..).take_while(|&bit| self.has(bit)).last() {
                out.push(b'-');
                out.decimal(last);
            }
        });
    }

    /// `00000000,00000071`
    fn print_words(&self, out: &mut Vec<u8>) {
        for digit in (0..self.bits.div_ceil(4)).rev() {
            let value = (0..4).map(|bit| u64::from(self.has(digit * 4 + bit)) << bit).sum();
            out.hex(value);
            if digit > 0 && digit % 8 == 0 {
                out.push(b',');
            }
        }
    }
}
