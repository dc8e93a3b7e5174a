//! Remembers what was read of objects that the runtime may free or move.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::Memory;

/// Everything is forgotten beyond this many objects.
const MOST_OBJECTS: usize = 100_000;
/// An object is trusted for this fraction of the time for which it has lasted, so short-lived ones are always checked.
const TRUSTED_FRACTION: u32 = 64;
const LONGEST_TRUST: Duration = Duration::from_millis(50);

/// Some words of an object that do not change while it lives.
#[derive(Default)]
pub(crate) struct Fingerprint(Vec<(u64, u64)>);

impl Fingerprint {
    /// Reads the word at `address`, and makes it a part.
    pub(crate) fn word(&mut self, memory: &mut Memory, address: u64) -> Option<u64> {
        let word = memory.u64(address)?;
        self.0.push((address, word));
        Some(word)
    }

    /// Likewise for a pointer.
    pub(crate) fn pointer(&mut self, memory: &mut Memory, address: u64) -> Option<u64> {
        self.word(memory, address).and_then(crate::memory::as_pointer)
    }
}

struct Entry<T> {
    value: Arc<T>,
    fingerprint: Fingerprint,
    end: u64,
    first_seen: Instant,
    trusted_until: Instant,
}

/// Objects by their addresses.
pub(crate) struct Cache<T> {
    entries: BTreeMap<u64, Entry<T>>,
    /// Where one has taken the place of another. Equal ones may take turns there, so none is trusted.
    reused: HashSet<u64>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), reused: HashSet::default() }
    }
}

impl<T> Cache<T> {
    /// The object that holds `address`, if it is known and still there.
    pub(crate) fn get(&mut self, memory: &mut Memory, address: u64) -> Option<Arc<T>> {
        let (&start, entry) =
            self.entries.range_mut(..=address).next_back().filter(|(_, entry)| address < entry.end)?;
        if memory.now > entry.trusted_until {
            // The last samples of a process are named after its memory has gone.
            if entry.fingerprint.0.iter().any(|&(at, word)| memory.u64(at).is_some_and(|now| now != word)) {
                self.entries.remove(&start);
                self.reused.insert(start);
                return None;
            }
            let trust = if self.reused.contains(&start) {
                Duration::ZERO
            } else {
                (memory.now - entry.first_seen) / TRUSTED_FRACTION
            };
            entry.trusted_until = memory.now + trust.min(LONGEST_TRUST);
        }
        Some(Arc::clone(&entry.value))
    }

    /// Remembers an object, and forgets those that lay there.
    pub(crate) fn insert(
        &mut self,
        memory: &Memory,
        place: std::ops::Range<u64>,
        fingerprint: Fingerprint,
        value: T,
    ) -> Arc<T> {
        if self.entries.len() + self.reused.len() >= MOST_OBJECTS {
            *self = Self::default();
        }
        while let Some((&old, _)) = self.entries.range(..place.end).next_back().filter(|(_, old)| old.end > place.start)
        {
            self.entries.remove(&old);
        }
        let (value, now) = (Arc::new(value), memory.now);
        let entry =
            Entry { value: Arc::clone(&value), fingerprint, end: place.end, first_seen: now, trusted_until: now };
        self.entries.insert(place.start, entry);
        value
    }

    /// The object that starts at `address`, which is `read` unless it is known.
    pub(crate) fn get_or_read(
        &mut self,
        memory: &mut Memory,
        address: u64,
        read: impl FnOnce(&mut Memory, &mut Fingerprint) -> Option<T>,
    ) -> Option<Arc<T>> {
        self.get(memory, address).or_else(|| {
            let mut fingerprint = Fingerprint::default();
            let value = read(memory, &mut fingerprint)?;
            Some(self.insert(memory, address..address.checked_add(1)?, fingerprint, value))
        })
    }

    /// Reads together what it will take to get the objects at `addresses`.
    pub(crate) fn prefetch(&self, memory: &mut Memory, addresses: impl Iterator<Item = u64>, header_size: u64) {
        let mut ranges = Vec::new();
        for address in addresses {
            match self.entries.get(&address) {
                Some(entry) if memory.now <= entry.trusted_until => {}
                Some(entry) => ranges.extend(entry.fingerprint.0.iter().map(|&(at, _)| at..at + 8)),
                None => ranges.push(address..address.saturating_add(header_size)),
            }
        }
        memory.fetch(ranges);
    }
}
