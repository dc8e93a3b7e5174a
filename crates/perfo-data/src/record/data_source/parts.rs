//! The parts of a [`DataSource`] as values, for analyses that count them.

use super::DataSource;

/// What an instruction did with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It read, and perhaps also wrote.
    Load,
    /// It wrote.
    Store,
    /// It asked for a line in advance.
    Prefetch,
    /// It was itself fetched.
    Execute,
}

/// A place in the memory hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryLevel {
    /// The first level of cache.
    L1,
    /// The buffer of lines that are on their way to it.
    FillBuffer,
    /// The second level.
    L2,
    /// The buffer of lines that are on their way to that.
    L2Buffer,
    /// The third level.
    L3,
    /// The fourth.
    L4,
    /// A cache that is not told more exactly.
    AnyCache,
    /// A cache in front of memory.
    MemorySide,
    /// Ordinary memory.
    Ram,
    /// Persistent memory.
    Persistent,
    /// Memory behind a CXL link.
    Cxl,
    /// A device.
    Io,
    /// Memory that is never cached.
    Uncached,
}

/// An answer of other processors' caches, as its bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snoop {
    /// One had the line.
    Hit = 21,
    /// None had it.
    Miss = 22,
    /// One had changed it.
    Modified = 23,
    /// One supplied it.
    Peer = 39,
}

/// What the TLBs did with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Translation {
    /// The first level had it.
    L1Hit,
    /// The second had it.
    L2Hit,
    /// One of the two had it.
    Hit,
    /// Neither did.
    Miss,
}

impl DataSource {
    fn bit(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    /// What the instruction did, if that is known.
    pub fn kind(self) -> Option<Operation> {
        let kinds = [Operation::Load, Operation::Store, Operation::Prefetch, Operation::Execute];
        kinds.get(self.field(1, 4).trailing_zeros() as usize).copied()
    }

    /// The level that was asked, and whether it belongs to another node.
    pub fn place(self) -> Option<(MemoryLevel, bool)> {
        use MemoryLevel::*;
        const NUMBERED: [Option<MemoryLevel>; 14] = [
            Some(L1),
            Some(L2),
            Some(L3),
            Some(L4),
            Some(L2Buffer),
            Some(MemorySide),
            None,
            Some(Uncached),
            Some(Cxl),
            Some(Io),
            Some(AnyCache),
            Some(FillBuffer),
            Some(Ram),
            Some(Persistent),
        ];
        const OLD: [MemoryLevel; 11] = [L1, FillBuffer, L2, L3, Ram, Ram, Ram, AnyCache, AnyCache, Io, Uncached];
        const OLD_REMOTE: u32 = 13;
        const SAME_NODE: usize = 1;
        let numbered = NUMBERED.get(self.field(33, 4).wrapping_sub(1)).copied().flatten();
        let level = numbered.or(OLD.get(self.field(8, 11).trailing_zeros() as usize).copied())?;
        Some((level, self.field(OLD_REMOTE, 4) != 0 || (self.bit(37) && self.field(43, 3) != SAME_NODE)))
    }

    /// Whether that level had the data. Processors that number their levels need not say so.
    pub fn hit(self) -> bool {
        self.bit(6) || !self.missed()
    }

    /// Whether it lacked the data.
    pub fn missed(self) -> bool {
        self.bit(7)
    }

    /// Whether other caches gave this answer.
    pub fn snooped(self, answer: Snoop) -> bool {
        self.bit(answer as u32)
    }

    /// What the TLBs did, if that is known.
    pub fn translation(self) -> Option<Translation> {
        match (self.bit(27), self.field(29, 2)) {
            (true, 1) => Some(Translation::L1Hit),
            (true, 2) => Some(Translation::L2Hit),
            (true, 3) => Some(Translation::Hit),
            _ => self.bit(28).then_some(Translation::Miss),
        }
    }

    /// Whether the instruction was locked.
    pub fn is_locked(self) -> bool {
        self.bit(25)
    }

    /// Whether a load waited for the data, and for the address, of an earlier store.
    pub fn blockers(self) -> (bool, bool) {
        (self.bit(41), self.bit(42))
    }
}
