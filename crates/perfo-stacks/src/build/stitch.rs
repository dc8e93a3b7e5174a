//! Extends call stacks that overflowed the processor's branch records with what earlier samples saw of them.

use foldhash::HashMap;
use perfo_data::{Branch, BranchSampleType, Header};
use perfo_timeline::SampleView;

/// Recursion that never returns in the records must not grow a stack for ever.
const MOST_CALLS: usize = 4096;

/// Remembers each thread's latest stack. It must be shown every sample, in time order.
///
/// The hardware's records form a ring. If the oldest call of a full ring is still in the slot where the sample
/// before had it, it has probably not returned, and nor have the calls that were older then.
pub(crate) struct Stitcher {
    /// The number of slots in the ring.
    slots: u64,
    /// By thread: the slot of the latest call, and every call that is known, latest first.
    latest: HashMap<i32, (u64, Vec<Branch>)>,
}

/// Whether a recording has call stacks from branch records, and says how they were laid out.
pub fn can_stitch(header: &Header) -> bool {
    Stitcher::new(header).is_some()
}

impl Stitcher {
    pub(crate) fn new(header: &Header) -> Option<Self> {
        let needed = BranchSampleType::CALL_STACK | BranchSampleType::HW_INDEX;
        header.events.iter().find(|event| event.attr.branch_sample_type.contains(needed))?;
        let of_hybrid_cores = header.features.pmu_capabilities.iter().flat_map(|pmu| &pmu.capabilities);
        let slots = header.features.cpu_capabilities.iter().chain(of_hybrid_cores).find(|it| it.name == "branches")?;
        Some(Self {
            slots: slots.value.trim().parse::<u32>().ok().filter(|&slots| slots > 0)?.into(),
            latest: HashMap::default(),
        })
    }

    /// Replaces `lost` with the callers of a sample that the ring had lost, innermost first.
    pub(crate) fn follow(&mut self, view: &SampleView<'_>, lost: &mut Vec<u64>) {
        lost.clear();
        let Some(slot) = view.sample.branches.hardware_index.map(|index| index % self.slots) else { return };
        let mut calls: Vec<_> = view.sample.branches.iter().collect();
        let (earlier_slot, earlier) = self.latest.entry(view.sample.id.tid).or_default();
        // In a full ring the oldest call is in the slot after the latest.
        let oldest_then = ((*earlier_slot + self.slots - 1 - slot) % self.slots) as usize;
        if calls.len() as u64 == self.slots && earlier.get(oldest_then) == calls.last() {
            let older = earlier.iter().skip(oldest_then + 1).take(MOST_CALLS);
            lost.extend(older.clone().map(|call| call.from));
            calls.extend(older);
        }
        *earlier_slot = slot;
        *earlier = calls;
    }
}
