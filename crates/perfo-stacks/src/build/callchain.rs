//! The frames in the callchains that the kernel writes.

use perfo_data::{CpuMode, Words, context};
use perfo_timeline::{Frame, Mapping, Maps, SampleView};

#[inline]
pub(super) fn push_callchain(view: &SampleView<'_>, frames: &mut Vec<Frame>) {
    let mut side = Side::new(CpuMode::User, view.task.maps);
    let mut entries = view.sample.callchain.iter();
    while let Some(address) = entries.next() {
        if address < context::FIRST {
            // Only the address at which a side was interrupted is exact.
            let is_return = std::mem::replace(&mut side.has_frames, true);
            if !is_return && side.mode == CpuMode::User {
                side.maps = view.task.maps_holding(view.sample, address);
            }
            let mut frame = view.frame(address, side.mode, side.find(address));
            frame.place.is_return = is_return;
            frames.push(frame);
            continue;
        }
        let mode = context::mode(address);
        side = Side::new(mode, view.maps(mode));
        // A cookie follows that marker.
        if address == context::USER_DEFERRED
            && let (Some(_), Some(chain)) = (entries.next(), view.deferred)
        {
            push_deferred(chain, side.maps, frames);
        }
    }
}

pub(super) fn push_deferred(chain: Words<'_>, maps: &Maps, frames: &mut Vec<Frame>) {
    let mut side = Side::new(CpuMode::User, maps);
    // Its own markers are passed over, so that a crafted chain cannot defer to itself.
    for (depth, address) in chain.iter().filter(|&address| address < context::FIRST).enumerate() {
        let mut frame = Frame::new(address, CpuMode::User, side.find(address));
        frame.place.is_return = depth > 0;
        frames.push(frame);
    }
}

/// The part of a callchain between two markers.
struct Side<'t> {
    mode: CpuMode,
    maps: &'t Maps,
    /// Callers tend to lie in the same mapping.
    latest: Option<&'t Mapping>,
    has_frames: bool,
}

impl<'t> Side<'t> {
    fn new(mode: CpuMode, maps: &'t Maps) -> Self {
        Self { mode, maps, latest: None, has_frames: false }
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<&'t Mapping> {
        self.latest = self.latest.filter(|latest| latest.contains(address)).or_else(|| self.maps.find(address));
        self.latest
    }
}
