//! Gives every function that a runtime has named a range of addresses of its own, which is never used again.

use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::CATALOG_ADDRESSES;
use perfo_runtime::{Location, Site};

/// Beyond this many, those that have gone unused for longest are forgotten, so that memory stays flat.
const MOST_FRAMES: usize = 400_000;

/// What an address stands for.
pub(super) struct Frame {
    pub(super) site: Arc<Site>,
    /// The offset of its function in the catalog.
    pub(super) start: u64,
    /// The file that defines it, and from which time on.
    pub(super) written: (u32, u64),
    used: u64,
}

#[derive(Default)]
pub(super) struct Catalog {
    /// By the keys of functions.
    starts: HashMap<u64, u64>,
    end: u64,
    /// By the address, and whether it is a return address.
    pub(super) frames: HashMap<(u64, bool), Frame>,
    uses: u64,
}

impl Catalog {
    pub(super) fn address_of(&mut self, Location { site, offset }: &Location, is_return: bool) -> u64 {
        if self.frames.len() >= MOST_FRAMES {
            self.forget_older_half();
        }
        let start = *self.starts.entry(site.function.key).or_insert_with(|| {
            // A return address can lie just beyond the code.
            let next = self.end + (u64::from(site.function.size) + 1).next_multiple_of(16);
            std::mem::replace(&mut self.end, next)
        });
        let address = CATALOG_ADDRESSES.start + start + u64::from(*offset);
        let new = || Frame { site: Arc::clone(site), start, written: (0, 0), used: 0 };
        self.uses += 1;
        self.frames.entry((address, is_return)).or_insert_with(new).used = self.uses;
        address
    }

    fn forget_older_half(&mut self) {
        let mut uses: Vec<_> = self.frames.values().map(|frame| frame.used).collect();
        let (_, &mut median, _) = uses.select_nth_unstable(self.frames.len() / 2);
        self.frames.retain(|_, frame| frame.used >= median);
        self.starts = self.frames.values().map(|frame| (frame.site.function.key, frame.start)).collect();
    }
}
