//! Small numbers for values, shared by the threads of a fold so that their results need no translation.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::ops::Index;
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;

const SHARDS: usize = 32;
const RECENT: usize = 4096;

/// The numbers that one thread has lately got from one [`Interner`], each with the low half of its hash.
pub struct RecentIds(Vec<Option<(u32, u32)>>);

impl Default for RecentIds {
    fn default() -> Self {
        Self(vec![None; RECENT])
    }
}

/// Which value gets which number depends on timing, so numbers must never decide an order.
pub struct Interner<T> {
    /// Each entry is a number and the low half of its value's hash, so that growing reads no values.
    shards: [Mutex<HashTable<(u32, u32)>>; SHARDS],
    values: boxcar::Vec<T>,
    hasher: foldhash::fast::RandomState,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { shards: Default::default(), values: boxcar::Vec::new(), hasher: Default::default() }
    }
}

impl<T> Interner<T> {
    /// The number of `key`, which `own` turns into a value if it is new.
    pub fn intern<K: Hash + Eq + ?Sized>(&self, key: &K, own: impl FnOnce(&K) -> T) -> u32
    where
        T: Borrow<K>,
    {
        self.find_or_add(self.hasher.hash_one(key), key, own)
    }

    /// Likewise, but without a lock for a key that is among `recent`.
    #[inline]
    pub fn intern_often<K: Hash + Eq + ?Sized>(&self, key: &K, own: impl FnOnce(&K) -> T, recent: &mut RecentIds) -> u32
    where
        T: Borrow<K>,
    {
        let hash = self.hasher.hash_one(key);
        let slot = &mut recent.0[(hash >> 40) as usize % RECENT];
        let known = slot.filter(|&(number, short)| short == hash as u32 && self[number].borrow() == key);
        slot.insert(known.unwrap_or_else(|| (self.find_or_add(hash, key, own), hash as u32))).0
    }

    fn find_or_add<K: Eq + ?Sized>(&self, hash: u64, key: &K, own: impl FnOnce(&K) -> T) -> u32
    where
        T: Borrow<K>,
    {
        let short = hash as u32;
        let widen = |short: u32| u64::from(short) << 32 | u64::from(short);
        let mut shard = self.shards[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner);
        let is_it = |&(number, other): &(u32, u32)| other == short && self[number].borrow() == key;
        let entry = shard.entry(widen(short), is_it, |&(_, other)| widen(other));
        entry.or_insert_with(|| (self.values.push(own(key)) as u32, short)).get().0
    }

    /// How many values it has numbered.
    pub fn count(&self) -> usize {
        self.values.count()
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}
