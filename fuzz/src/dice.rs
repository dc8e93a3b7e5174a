//! Damage that can be repeated.

/// Random choices from a fixed seed.
pub struct Dice(u64);

impl Default for Dice {
    fn default() -> Self {
        Self(0x2545_f491_4f6c_dd1d)
    }
}

impl Dice {
    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// `bytes` with a few bytes or words overwritten.
    pub fn corrupt(&mut self, bytes: &[u8]) -> Vec<u8> {
        const EXTREMES: [u64; 5] = [0, u64::MAX, i64::MAX as u64, 1 << 63, u32::MAX as u64];
        let mut bytes = bytes.to_vec();
        for _ in 0..=self.below(4) {
            let at = self.below(bytes.len() - 8);
            match EXTREMES.get(self.below(2 * EXTREMES.len())) {
                Some(extreme) => bytes[at & !7..][..8].copy_from_slice(&extreme.to_le_bytes()),
                None => bytes[at] = self.below(256) as u8,
            }
        }
        bytes
    }

    /// `text` with a few stretches replaced by one of `words`, or by what any parser stumbles over.
    pub fn mistype(&mut self, text: &[u8], words: &str) -> Vec<u8> {
        const SLIPS: &str =
            "|(|)|{|}|[|]|/|,|:|=|-|@|#|\\|\"|'| |\n|\r|\0|é|0|0x|18446744073709551616|ffffffffffffffff|1e999";
        let (slips, mut text) = (Vec::from_iter(SLIPS.split('|').chain(words.split_whitespace())), text.to_vec());
        for _ in 0..=self.below(3) {
            let start = self.below(text.len() + 1);
            let end = text.len().min(start + self.below(4));
            text.splice(start..end, slips[self.below(slips.len())].bytes());
        }
        text
    }
}
