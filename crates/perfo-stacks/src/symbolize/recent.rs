//! A thread's latest answers about frames, within the reach of the processor's cache.
//!
//! A large recording has hundreds of thousands of distinct addresses, most of them seen once, and a table of
//! them all misses the cache at nearly every lookup. These two small ones do not: one by block of code, one by address.

use std::ops::Range;

use perfo_data::CpuMode;
use perfo_timeline::{Frame, ModuleId};

const FEWEST_SLOTS: usize = 1 << 9;
const MOST_SLOTS: usize = 1 << 13;
/// The bytes of code that share a slot. Few blocks of this size hold parts of several busy functions.
const BLOCK: u64 = 128;
pub(super) const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A place and a mode, in two words that compare quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PlaceKey(u64, u64);

impl PlaceKey {
    #[inline]
    pub(super) fn of(Frame { place, mode, .. }: &Frame) -> Self {
        Self(place.offset, u64::from(place.module.0) << 32 | (*mode as u64) << 1 | u64::from(place.is_return))
    }

    pub(super) fn module(self) -> ModuleId {
        ModuleId((self.1 >> 32) as u32)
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

pub(super) struct Recent<V> {
    blocks: Slots<(Stretch, V)>,
    /// Each with the address for which it holds, if it does not for all.
    places: Slots<(PlaceKey, Option<u64>, V)>,
}

impl<V: Copy> Recent<V> {
    pub(super) fn new() -> Self {
        Self { blocks: Slots::new(), places: Slots::new() }
    }

    #[inline]
    pub(super) fn get(&self, frame: &Frame) -> Option<V> {
        let Frame { place, mode, address } = *frame;
        if let Some((stretch, value)) = self.blocks.get(place.module, place.offset / BLOCK)
            && place.offset.wrapping_sub(stretch.start) < stretch.length.into()
            && (stretch.module, stretch.mode) == (place.module, mode)
        {
            return Some(*value);
        }
        let (key, only_at, value) = self.places.get(place.module, place.offset)?;
        (*key == PlaceKey::of(frame) && only_at.is_none_or(|only_at| only_at == address)).then_some(*value)
    }

    /// Notes an answer for the place of `frame`, or `only_at` one address of it, and for the offsets `around` it.
    #[inline]
    pub(super) fn set(&mut self, frame: &Frame, only_at: Option<u64>, around: Range<u64>, value: V) {
        let Frame { place, mode, .. } = *frame;
        if around.contains(&place.offset) {
            let block = place.offset / BLOCK;
            let start = around.start.max(block * BLOCK);
            let length = (around.end - start).min(BLOCK - start % BLOCK) as u8;
            self.blocks.set(place.module, block, (Stretch { start, module: place.module, mode, length }, value));
        }
        // Also for a function, which may lose its block to a neighbour.
        self.places.set(place.module, place.offset, (PlaceKey::of(frame), only_at, value));
    }
}

/// A table in which a new entry replaces whichever had its slot. It grows as it is used, and forgets all when it does.
struct Slots<T> {
    slots: Vec<Option<T>>,
    sets_until_growth: usize,
}

impl<T: Copy> Slots<T> {
    fn new() -> Self {
        Self { slots: Vec::new(), sets_until_growth: 0 }
    }

    #[inline]
    fn slot(&self, module: ModuleId, number: u64) -> usize {
        let hash = (number ^ u64::from(module.0) << 40).wrapping_mul(GOLDEN_RATIO) >> (64 - MOST_SLOTS.ilog2());
        hash as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn get(&self, module: ModuleId, number: u64) -> Option<&T> {
        self.slots.get(self.slot(module, number))?.as_ref()
    }

    #[inline]
    fn set(&mut self, module: ModuleId, number: u64, entry: T) {
        if self.sets_until_growth == 0 {
            let count = FEWEST_SLOTS.max(4 * self.slots.len());
            self.slots = vec![None; count];
            self.sets_until_growth = if count < MOST_SLOTS { 4 * count } else { usize::MAX };
        }
        self.sets_until_growth -= 1;
        let slot = self.slot(module, number);
        self.slots[slot] = Some(entry);
    }
}

#[cfg(test)]
mod tests {
    use perfo_timeline::Place;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_remembered_answer_is_the_true_one(
            frames in prop::collection::vec((0..2_u32, 0..700_u64, 0..2_u64), 1..400),
            function_size in 1..300_u64,
        ) {
            let mut recent = Recent::new();
            for (module, offset, base) in frames {
                let place = Place { offset, module: ModuleId(module), is_return: false };
                let frame = Frame { address: base + offset, place, mode: CpuMode::User };
                let index = offset / function_size;
                let (only_at, around, truth) = match index % 3 {
                    0 => (None, index * function_size..(index + 1) * function_size, (module, index, 0)),
                    1 => (None, 0..0, (module, offset, 1)),
                    _ => (Some(frame.address), 0..0, (module, offset, 2 + base)),
                };
                prop_assert_eq!(recent.get(&frame).unwrap_or(truth), truth);
                recent.set(&frame, only_at, around, truth);
            }
        }
    }
}
