//! Remembers what addresses mean, within the reach of the processor's cache.
//!
//! A large recording has hundreds of thousands of distinct addresses, most of them seen once, and a table of
//! them all misses the cache at nearly every lookup. So only the latest are kept by address, and behind them
//! an answer that holds for a whole function is kept once.

use foldhash::HashMap;

use crate::{Frame, Place};

const RECENT_BITS: u32 = 13;

/// A place and a mode, in two words that compare quickly.
type PlaceKey = (u64, u64);

/// For which frames one answer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those in the symbol with this index.
    Function(u32),
    /// Those at the same place.
    Place,
    /// Those that also had the same address in their process.
    Address,
}

/// One thread's answers to one question about frames.
pub struct Memo<V> {
    /// Each with the address for which it holds, if it does not for all.
    recent: Vec<Option<(PlaceKey, Option<u64>, V)>>,
    kept: HashMap<(PlaceKey, u64), V>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self { recent: Vec::new(), kept: HashMap::default() }
    }
}

impl<V: Copy> Memo<V> {
    /// How many answers are kept.
    pub fn kept_count(&self) -> usize {
        self.kept.len()
    }

    /// The answer for `frame`, if it was asked for lately.
    #[inline]
    pub fn recent(&self, frame: &Frame) -> Option<V> {
        let key = key_of(frame);
        let (known, address, value) = self.recent.get(slot(key))?.as_ref()?;
        (*known == key && address.is_none_or(|address| address == frame.address)).then_some(*value)
    }

    /// The answer that was kept for `scope`, or else what `find` gives. It becomes a recent one.
    #[inline]
    pub fn kept(&mut self, frame: &Frame, scope: Scope, find: impl FnOnce() -> V) -> V {
        let key = key_of(frame);
        let wide = match scope {
            Scope::Function(index) => ((index.into(), key.1 | 1 << 31 | 1), 0),
            Scope::Place => (key, 0),
            Scope::Address => (key, frame.address),
        };
        let value = *self.kept.entry(wide).or_insert_with(find);
        if self.recent.is_empty() {
            self.recent = vec![None; 1 << RECENT_BITS];
        }
        self.recent[slot(key)] = Some((key, (scope == Scope::Address).then_some(frame.address), value));
        value
    }
}

#[inline]
fn key_of(frame: &Frame) -> PlaceKey {
    let Place { offset, module, is_return } = frame.place;
    (offset, u64::from(module.0) << 32 | (frame.mode as u64) << 1 | u64::from(is_return))
}

#[inline]
fn slot((offset, rest): PlaceKey) -> usize {
    ((offset ^ rest.rotate_left(8)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
}
