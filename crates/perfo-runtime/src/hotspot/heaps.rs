//! Finds the blob at an address, through the segment map of its code heap.

use super::layout::Layout;
use crate::Memory;

const FREE_SEGMENT: u8 = 0xff;
/// A step goes back up to 254 segments, but the map of a block that was joined from many may have short ones.
const MOST_STEPS: usize = 16 << 10;

pub(super) fn blob_start(layout: &Layout, memory: &mut Memory, address: u64) -> Option<u64> {
    let heap = layout.heap_of(address)?;
    let mut segment = (address - heap.addresses.start) >> heap.segment_shift;
    for _ in 0..MOST_STEPS {
        match memory.u8(heap.segment_map + segment).filter(|&step| step != FREE_SEGMENT)? {
            0 => {
                let block = heap.addresses.start + (segment << heap.segment_shift);
                return (layout.blob.block_used.get(memory, block)? != 0).then_some(block + layout.blob.block_size);
            }
            step => segment = segment.checked_sub(step.into())?,
        }
    }
    None
}
