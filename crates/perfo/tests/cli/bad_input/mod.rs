//! Damaged input: whatever is wrong with it, perfo ends by itself and does not crash.

mod code;
mod recordings;
mod texts;

use crate::support::Outcome;

/// Random choices from a fixed seed, so that a failure can be repeated.
struct Dice(u64);

impl Dice {
    fn new() -> Self {
        Self(0x2545_f491_4f6c_dd1d)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// Overwrites a few bytes or words.
    fn corrupt(&mut self, bytes: &mut [u8]) {
        const EXTREMES: [u64; 5] = [0, u64::MAX, i64::MAX as u64, 1 << 63, u32::MAX as u64];
        for _ in 0..=self.below(4) {
            let at = self.below(bytes.len() - 8);
            match EXTREMES.get(self.below(2 * EXTREMES.len())) {
                Some(extreme) => bytes[at & !7..][..8].copy_from_slice(&extreme.to_le_bytes()),
                None => bytes[at] = self.below(256) as u8,
            }
        }
    }

    /// `text` with a few stretches replaced by what parsers stumble over.
    fn mistype(&mut self, text: &str) -> String {
        const SLIPS: &str =
            "|(|)|{|}|[|]|/|,|:|=|-|@|#|\\|\"|'| |\n|\0|é|0|0x|18446744073709551616|ffffffffffffffff|1e999";
        let (slips, mut letters): (Vec<_>, Vec<_>) = (SLIPS.split('|').collect(), text.chars().collect());
        for _ in 0..=self.below(3) {
            let start = self.below(letters.len() + 1);
            let end = letters.len().min(start + self.below(4));
            letters.splice(start..end, slips[self.below(slips.len())].chars());
        }
        letters.into_iter().collect()
    }
}

#[track_caller]
fn assert_survived(outcome: &Outcome, what: &str) {
    const PANIC: i32 = 101;
    let is_explained = outcome.status == Some(0) || !outcome.stderr.is_empty();
    assert!(outcome.status.is_some_and(|status| status != PANIC) && is_explained, "{what}: {outcome:#?}");
}
