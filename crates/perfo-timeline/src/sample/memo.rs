//! Remembers what addresses mean, within the reach of the processor's cache.
//!
//! A large recording has hundreds of thousands of distinct addresses, most of them seen once, and a table of
//! them all misses the cache at nearly every lookup. So the latest answers stand in two small tables, one by block
//! of code and one by address, and behind them an answer that holds for a whole function is kept once.

use std::ops::Range;

use foldhash::HashMap;
use perfo_data::CpuMode;

use crate::{Frame, ModuleId};

const SLOT_BITS: u32 = 13;
const ASKED_BITS: u32 = 20;
/// The bytes of code that share a slot. Few blocks of this size hold parts of several busy functions.
const BLOCK: u64 = 128;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// For which frames of a module one answer holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those in one symbol.
    Function {
        /// The symbol's index, or any other number that stands for the answer.
        index: u32,
        /// Offsets that are sure to have this answer.
        around: Range<u64>,
    },
    /// Those at the same place.
    Place,
    /// Those that also had the same address in their process. Most of these never come again, so an answer is kept
    /// only when it has had to be found twice.
    Address,
}

impl Scope {
    /// All of them.
    pub const MODULE: Self = Self::Function { index: 0, around: 0..u64::MAX };
}

/// A place and a mode, in two words that compare quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PlaceKey(u64, u64);

impl PlaceKey {
    #[inline]
    fn of(Frame { place, mode, .. }: &Frame) -> Self {
        Self(place.offset, u64::from(place.module.0) << 32 | (*mode as u64) << 1 | u64::from(place.is_return))
    }
}

/// The part of a block for which an answer holds.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    module: ModuleId,
    mode: CpuMode,
    length: u8,
}

/// One thread's answers to one question about frames.
pub struct Memo<V> {
    recent_blocks: Recent<(Stretch, V)>,
    /// Each with the address for which it holds, if it does not for all.
    recent_places: Recent<(PlaceKey, Option<u64>, V)>,
    functions: HashMap<(ModuleId, CpuMode, u32), V>,
    places: HashMap<PlaceKey, V>,
    addresses: HashMap<(PlaceKey, u64), V>,
    /// A bit for the hash of each address that has been asked for.
    asked: Vec<u64>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        let (functions, places, addresses, asked) = Default::default();
        let (recent_blocks, recent_places) = (Recent(Vec::new()), Recent(Vec::new()));
        Self { recent_blocks, recent_places, functions, places, addresses, asked }
    }
}

impl<V: Copy> Memo<V> {
    /// How many answers are kept.
    pub fn kept_count(&self) -> usize {
        self.functions.len() + self.places.len() + self.addresses.len()
    }

    /// The answer for `frame`, if it or its neighbour was asked for lately.
    #[inline]
    pub fn recent(&self, frame: &Frame) -> Option<V> {
        let Frame { place, mode, address } = *frame;
        if let Some((stretch, value)) = self.recent_blocks.get(place.module, place.offset / BLOCK)
            && place.offset.wrapping_sub(stretch.start) < stretch.length.into()
            && (stretch.module, stretch.mode) == (place.module, mode)
        {
            return Some(*value);
        }
        let (key, only_at, value) = self.recent_places.get(place.module, place.offset)?;
        (*key == PlaceKey::of(frame) && only_at.is_none_or(|only_at| only_at == address)).then_some(*value)
    }

    /// The answer that was kept for `scope`, or else what `find` gives. It becomes a recent one.
    #[inline]
    pub fn kept(&mut self, frame: &Frame, scope: Scope, find: impl FnOnce() -> V) -> V {
        let (Frame { place, mode, address }, key) = (*frame, PlaceKey::of(frame));
        let (value, only_at) = match scope {
            Scope::Function { index, around } => {
                let value = *self.functions.entry((place.module, mode, index)).or_insert_with(find);
                if around.contains(&place.offset) {
                    let block = place.offset / BLOCK;
                    let start = around.start.max(block * BLOCK);
                    let length = (around.end - start).min(BLOCK - start % BLOCK) as u8;
                    let stretch = Stretch { start, module: place.module, mode, length };
                    self.recent_blocks.set(place.module, block, (stretch, value));
                }
                (value, None)
            }
            Scope::Place => (*self.places.entry(key).or_insert_with(find), None),
            Scope::Address if !self.was_asked_for(address) => (find(), Some(address)),
            Scope::Address => (*self.addresses.entry((key, address)).or_insert_with(find), Some(address)),
        };
        // Also for a function, which may lose its block to a neighbour.
        self.recent_places.set(place.module, place.offset, (key, only_at, value));
        value
    }

    /// Whether this may have been called for `address` before.
    #[inline]
    fn was_asked_for(&mut self, address: u64) -> bool {
        self.asked.resize((1 << ASKED_BITS) / 64, 0);
        let bit = address.wrapping_mul(GOLDEN_RATIO) >> (64 - ASKED_BITS);
        let (word, mask) = (&mut self.asked[bit as usize / 64], 1 << (bit % 64));
        std::mem::replace(word, *word | mask) & mask != 0
    }
}

/// A table in which a new entry replaces whichever had its slot. It takes no memory until it is used.
struct Recent<T>(Vec<Option<T>>);

impl<T: Copy> Recent<T> {
    #[inline]
    fn slot(module: ModuleId, number: u64) -> usize {
        ((number ^ u64::from(module.0) << 40).wrapping_mul(GOLDEN_RATIO) >> (64 - SLOT_BITS)) as usize
    }

    #[inline]
    fn get(&self, module: ModuleId, number: u64) -> Option<&T> {
        self.0.get(Self::slot(module, number))?.as_ref()
    }

    #[inline]
    fn set(&mut self, module: ModuleId, number: u64, entry: T) {
        self.0.resize(1 << SLOT_BITS, None);
        self.0[Self::slot(module, number)] = Some(entry);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Place;

    proptest! {
        #[test]
        fn a_remembered_answer_is_the_true_one(
            frames in prop::collection::vec((0..2_u32, 0..700_u64, 0..2_u64), 1..400),
            function_size in 1..300_u64,
        ) {
            let mut memo = Memo::default();
            for (module, offset, base) in frames {
                let place = Place { offset, module: ModuleId(module), is_return: false };
                let frame = Frame { address: base + offset, place, mode: CpuMode::User };
                let index = offset / function_size;
                let around = index * function_size..(index + 1) * function_size;
                let (scope, truth) = match index % 3 {
                    0 => (Scope::Function { index: index as u32, around }, (module, index, 0)),
                    1 => (Scope::Place, (module, offset, 1)),
                    _ => (Scope::Address, (module, offset, 2 + base)),
                };
                prop_assert_eq!(memo.recent(&frame).unwrap_or_else(|| memo.kept(&frame, scope, || truth)), truth);
            }
        }
    }
}
