//! V8's tables from offsets in code to positions in source.

/// A place in a script, and the inlined call that it is in, as V8 packs them. Both count from one.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Position(pub(super) u64);

impl Position {
    /// In UTF-16 units. None if it is unknown, or in V8's own source.
    pub(super) fn offset(self) -> Option<u32> {
        (self.0 & 1 == 0).then(|| ((self.0 >> 1) as u32 & ((1 << 30) - 1)).checked_sub(1))?
    }

    /// None in the function itself.
    pub(super) fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Numbers of seven bits to a byte, lowest first.
pub(super) fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum: u64, byte| sum << 7 | u64::from(byte & 0x7f));
    bytes.split_inclusive(|byte| byte & 0x80 == 0).map(number)
}

/// Each entry has its distances from the one before. That of the offset is negative for a mere expression.
pub(super) fn decode(table: &[u8]) -> Vec<(u32, Position)> {
    let mut signed = numbers(table).map(|number| (number >> 1).cast_signed() ^ -(number & 1).cast_signed());
    // The entry into the function has an offset of its own, before the first.
    let (mut rows, mut offset, mut position) = (Vec::new(), -1_i64, 0_u64);
    while let Some((step, change)) = signed.next().zip(signed.next()) {
        offset = offset.saturating_add(if step < 0 { !step } else { step });
        position = position.wrapping_add_signed(change);
        rows.push((offset.clamp(0, u32::MAX.into()) as u32, Position(position)));
    }
    rows
}
