//! HotSpot's compressed numbers, which it calls UNSIGNED5.

/// From this version on no byte of a number is zero.
const EXCLUDES_ZERO: u64 = 20;

pub(super) struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    excluded: u32,
}

impl<'a> Stream<'a> {
    pub(super) fn new(bytes: &'a [u8], version: u64) -> Self {
        Self { bytes: bytes.iter(), excluded: u32::from(version >= EXCLUDES_ZERO) }
    }

    pub(super) fn byte(&mut self) -> Option<u8> {
        self.bytes.next().copied()
    }

    /// Up to five digits in base 64, lowest first. The last is the first that is below 192.
    pub(super) fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for place in 0..5 {
            let byte = u32::from(self.byte()?);
            sum = sum.wrapping_add(byte.checked_sub(self.excluded)? << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    pub(super) fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
    }
}
