//! What kind of access a sample is, and counts of those kinds.

use std::ops::{AddAssign, Index};

use perfo_data::{DataSource, MemoryLevel, Operation, Snoop};

/// Something that is counted. One access may count as several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Any sample.
    Records,
    /// Part of a locked instruction.
    Locked,
    /// A load.
    Loads,
    /// A load from uncached memory.
    UncachedLoads,
    /// A load from a device.
    IoLoads,
    /// A load that missed the level that was asked.
    MissedLoads,
    /// A load with no data address.
    UnaddressedLoads,
    /// A load from a line that was on its way to the first level.
    FillBuffer,
    /// A load from the first level.
    L1,
    /// A load from the second.
    L2,
    /// A load from the last level, of a line that no other core had changed.
    LastLevel,
    /// A load of a line that another core of the node had changed.
    LocalModified,
    /// A load of a line that another node had changed.
    RemoteModified,
    /// Any other load from another node's cache.
    RemoteCache,
    /// A load from this node's memory.
    LocalMemory,
    /// A load from another node's.
    RemoteMemory,
    /// A load from memory of a line that no cache had.
    Exclusive,
    /// A load from memory of a line that one had.
    Shared,
    /// A load that waited for the data of an earlier store.
    BlockedByData,
    /// A load that waited for the address of one.
    BlockedByAddress,
    /// A load that another core of the node answered.
    LocalPeer,
    /// A load that another node answered.
    RemotePeer,
    /// A store.
    Stores,
    /// A store to uncached memory.
    UncachedStores,
    /// A store with no data address.
    UnaddressedStores,
    /// A store that found its line in the first level.
    StoreHits,
    /// A store that did not.
    StoreMisses,
    /// A store of which that is not known.
    StoresWithoutLevel,
    /// Its code or its data lies in no recorded mapping.
    Unmapped,
    /// Neither a load nor a store.
    Unknown,
}

/// What counts as contention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// Loads of lines that any other core had changed.
    Modified,
    /// Only a core of the same node.
    LocalModified,
    /// Only another node.
    RemoteModified,
    /// Loads that another cache answered, which is all that Arm processors report.
    Peer,
}

impl Contention {
    fn counts(self) -> &'static [Count] {
        match self {
            Self::Modified => &[Count::LocalModified, Count::RemoteModified],
            Self::LocalModified => &[Count::LocalModified],
            Self::RemoteModified => &[Count::RemoteModified],
            Self::Peer => &[Count::LocalPeer, Count::RemotePeer],
        }
    }
}

/// A bit for each [`Count`] that one access adds to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Class(u32);

impl Class {
    #[inline]
    pub(super) fn of(source: DataSource, has_address: bool, is_mapped: bool) -> Self {
        let mut class = Self(0);
        class.set(Count::Records, true).set(Count::Locked, source.is_locked());
        let (by_data, by_address) = source.blockers();
        class.set(Count::BlockedByData, by_data).set(Count::BlockedByAddress, by_address);
        match (source.kind(), has_address) {
            (Some(Operation::Load), false) => class.set(Count::Loads, true).set(Count::UnaddressedLoads, true),
            (Some(Operation::Store), false) => class.set(Count::Stores, true).set(Count::UnaddressedStores, true),
            (Some(Operation::Load), true) => class.load(source).set(Count::Unmapped, !is_mapped),
            (Some(Operation::Store), true) => class.store(source).set(Count::Unmapped, !is_mapped),
            _ => class.set(Count::Unknown, true),
        };
        class
    }

    fn load(&mut self, source: DataSource) -> &mut Self {
        use MemoryLevel as L;
        self.set(Count::Loads, true).set(Count::MissedLoads, source.missed());
        let Some((level, is_remote)) = source.place().filter(|_| source.hit()) else { return self };
        let (is_modified, is_peer) = (source.snooped(Snoop::Modified), source.snooped(Snoop::Peer));
        let count = match (level, is_remote) {
            (L::Uncached, _) => Count::UncachedLoads,
            (L::Io, _) => Count::IoLoads,
            (L::Ram | L::Persistent | L::Cxl | L::MemorySide, _) => {
                self.set(if source.snooped(Snoop::Hit) { Count::Shared } else { Count::Exclusive }, true);
                if is_remote { Count::RemoteMemory } else { Count::LocalMemory }
            }
            (_, true) if is_modified => Count::RemoteModified,
            (_, true) => Count::RemoteCache,
            (L::FillBuffer | L::L2Buffer, _) => Count::FillBuffer,
            (L::L1, _) => Count::L1,
            _ if is_modified => Count::LocalModified,
            (L::L2, _) => Count::L2,
            (L::L3 | L::L4 | L::AnyCache, _) => Count::LastLevel,
        };
        self.set(count, true).set(if is_remote { Count::RemotePeer } else { Count::LocalPeer }, is_peer)
    }

    fn store(&mut self, source: DataSource) -> &mut Self {
        let level = source.place().map(|(level, _)| level);
        self.set(Count::Stores, true).set(Count::StoresWithoutLevel, level.is_none());
        self.set(Count::UncachedStores, level == Some(MemoryLevel::Uncached) && source.hit());
        let is_first_level = level == Some(MemoryLevel::L1);
        self.set(Count::StoreHits, is_first_level && source.hit())
            .set(Count::StoreMisses, is_first_level && source.missed())
    }

    #[inline]
    fn set(&mut self, count: Count, applies: bool) -> &mut Self {
        self.0 |= u32::from(applies) << count as u32;
        self
    }

    #[inline]
    pub(super) fn has(self, count: Count) -> bool {
        self.0 >> count as u32 & 1 != 0
    }

    #[inline]
    pub(super) fn contends(self, contention: Contention) -> bool {
        contention.counts().iter().any(|&count| self.has(count))
    }
}

/// A number for each [`Count`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; Count::Unknown as usize + 1]);

impl Counts {
    #[inline]
    pub(super) fn add(&mut self, Class(mut bits): Class) {
        while bits != 0 {
            self.0[bits.trailing_zeros() as usize] += 1;
            bits &= bits - 1;
        }
    }

    /// The sum of several.
    pub fn sum(&self, counts: &[Count]) -> u64 {
        counts.iter().map(|&count| self[count]).sum()
    }

    /// The loads that met contention.
    pub fn contention(&self, contention: Contention) -> u64 {
        self.sum(contention.counts())
    }

    /// The loads that this node's caches could not answer.
    pub fn last_level_misses(&self) -> u64 {
        self.sum(&[Count::LocalMemory, Count::RemoteMemory, Count::RemoteCache, Count::RemoteModified])
    }

    /// The loads that a cache or ordinary memory answered.
    pub fn served_loads(&self) -> u64 {
        self.last_level_misses()
            + self.sum(&[Count::FillBuffer, Count::L1, Count::L2, Count::LastLevel, Count::LocalModified])
    }

    /// Those loads, and the stores to ordinary memory.
    pub fn served(&self) -> u64 {
        self.served_loads() + self.sum(&[Count::StoreHits, Count::StoreMisses, Count::StoresWithoutLevel])
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, more: &Self) {
        self.0.iter_mut().zip(more.0).for_each(|(sum, more)| *sum += more);
    }
}
