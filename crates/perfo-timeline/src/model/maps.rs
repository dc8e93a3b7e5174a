//! An address space at one moment.
//!
//! It is a persistent treap: a change copies one path and shares the rest, so keeping every version of
//! a JIT's 100,000 mappings, or handing them to a forked child, costs next to nothing.

use std::hash::BuildHasher;
use std::sync::Arc;

use perfo_data::FileIdentity;

use super::ModuleId;

/// A range of addresses, and what lies there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// One past the last.
    pub end: u64,
    /// The offset of `start` in the module. Code that has no file is addressed as it ran, so there it is `start`.
    pub offset: u64,
    /// What is mapped.
    pub module: ModuleId,
    /// `PROT_*`.
    pub protection: u32,
    /// `MAP_*`.
    pub flags: u32,
    /// The file's inode; 0 if the record did not say.
    pub inode: u64,
}

impl Mapping {
    pub(super) fn new(mmap: &perfo_data::Mmap<'_>, module: ModuleId, offset: u64) -> Self {
        let inode = if let FileIdentity::Inode { inode, .. } = mmap.identity { inode } else { 0 };
        let (start, end) = (mmap.start, mmap.start.saturating_add(mmap.length));
        Self { start, end, offset, module, protection: mmap.protection, flags: mmap.flags, inode }
    }

    /// Whether `address` lies in it.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The offset of `address` in the module.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// Mappings that do not overlap. Cloning is free.
#[derive(Clone, Debug, Default)]
pub struct Maps(Option<Arc<Node>>);

#[derive(Clone, Debug)]
struct Node {
    mapping: Mapping,
    priority: u64,
    below: Maps,
    above: Maps,
}

impl Maps {
    pub(crate) const EMPTY: &Self = &Self(None);

    /// The mapping that holds `address`.
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let mut node = self.0.as_ref()?;
        while !node.mapping.contains(address) {
            node = if address < node.mapping.start { &node.below } else { &node.above }.0.as_ref()?;
        }
        Some(&node.mapping)
    }

    /// The mapping that holds `address`, or else the next above it.
    pub(super) fn first_from(&self, address: u64) -> Option<&Mapping> {
        let (mut found, mut next) = (None, self);
        while let Some(node) = &next.0 {
            (found, next) =
                if node.mapping.end > address { (Some(&node.mapping), &node.below) } else { (found, &node.above) };
        }
        found
    }

    /// The mappings that lie wholly below `end`.
    pub fn below(&self, end: u64) -> impl Iterator<Item = &Mapping> {
        std::iter::successors(self.first_from(0), |last| self.first_from(last.end)).take_while(move |it| it.end <= end)
    }

    /// Every mapping, lowest first.
    pub fn to_vec(&self) -> Vec<Mapping> {
        let (mut all, mut path, mut next) = (Vec::new(), Vec::new(), self);
        loop {
            while let Some(node) = &next.0 {
                path.push(node);
                next = &node.below;
            }
            let Some(node) = path.pop() else { return all };
            all.push(node.mapping);
            next = &node.above;
        }
    }

    /// These maps with `new` laid over them. What it covers in part is trimmed, as the kernel does.
    /// `shuffle` gives priorities that a crafted file cannot predict, and so keeps the tree shallow.
    pub(super) fn with(&self, new: Mapping, shuffle: &impl BuildHasher) -> Self {
        if new.start >= new.end {
            return self.clone();
        }
        let leaf = |mapping: Mapping| {
            let priority = shuffle.hash_one(mapping.start);
            Self(Some(Arc::new(Node { mapping, priority, below: Self(None), above: Self(None) })))
        };
        let head = self.find(new.start).filter(|old| old.start < new.start);
        let tail = self.find(new.end).filter(|old| old.start < new.end);
        let (mut below, rest) = self.clone().split(head.map_or(new.start, |old| old.start));
        let (_covered, mut above) = rest.split(new.end);
        if let Some(old) = head {
            below = below.join(leaf(Mapping { end: new.start, ..*old }));
        }
        if let Some(old) = tail {
            above = leaf(Mapping { start: new.end, offset: old.offset_of(new.end), ..*old }).join(above);
        }
        below.join(leaf(new)).join(above)
    }

    /// The mappings that start below `address`, and the rest.
    fn split(self, address: u64) -> (Self, Self) {
        let Some(mut root) = self.0 else { return (Self(None), Self(None)) };
        let node = Arc::make_mut(&mut root);
        if node.mapping.start < address {
            let (below, above) = std::mem::take(&mut node.above).split(address);
            node.above = below;
            (Self(Some(root)), above)
        } else {
            let (below, above) = std::mem::take(&mut node.below).split(address);
            node.below = above;
            (below, Self(Some(root)))
        }
    }

    fn join(self, above: Self) -> Self {
        Self(match (self.0, above.0) {
            (None, only) | (only, None) => only,
            (Some(mut low), Some(high)) if low.priority > high.priority => {
                let node = Arc::make_mut(&mut low);
                node.above = std::mem::take(&mut node.above).join(Self(Some(high)));
                Some(low)
            }
            (Some(low), Some(mut high)) => {
                let node = Arc::make_mut(&mut high);
                node.below = Self(Some(low)).join(std::mem::take(&mut node.below));
                Some(high)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_version_gives_the_latest_mapping_laid_over_an_address(
            ranges in prop::collection::vec((0..60_u64, 0..30_u64, 0..1000_u64), 1..40),
        ) {
            let shuffle = foldhash::quality::RandomState::default();
            let laid: Vec<Mapping> = ranges.iter().zip(0..).map(|(&(start, length, offset), inode)| Mapping {
                start, end: start + length, offset, inode, module: ModuleId::UNKNOWN, protection: 0, flags: 0,
            }).collect();
            let mut versions = vec![Maps::default()];
            for mapping in &laid {
                versions.push(versions.last().unwrap().with(*mapping, &shuffle));
            }
            for (count, maps) in versions.iter().enumerate() {
                prop_assert!(maps.to_vec().windows(2).all(|pair| pair[0].end <= pair[1].start));
                for address in 0..95 {
                    let describe = |found: &Mapping| (found.inode, found.offset_of(address));
                    let expected = laid[..count].iter().rfind(|mapping| mapping.contains(address));
                    prop_assert_eq!(maps.find(address).map(describe), expected.map(describe));
                }
            }
        }
    }
}
