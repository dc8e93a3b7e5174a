//! What a tracepoint's sample says of itself.

use std::hash::BuildHasher;

use perfo_data::CpuMode;
use perfo_data::text::Append;
use perfo_timeline::SampleView;
use perfo_tracepoint::Printer;

const SLOTS: usize = 256;

/// One thread's latest descriptions. A loop hits a tracepoint with the same fields again and again.
#[derive(Default)]
pub struct TraceTexts<N = ()> {
    slots: Vec<Slot<N>>,
    hasher: foldhash::fast::FixedState,
}

#[derive(Default)]
struct Slot<N> {
    /// The event that `raw` belongs to; none if the description must not be used again.
    event: Option<usize>,
    raw: Vec<u8>,
    description: Description<N>,
}

/// The text of a sample, and what its user has made of that so far.
#[derive(Default)]
pub(crate) struct Description<N> {
    pub(crate) text: Vec<u8>,
    pub(crate) note: Option<N>,
}

impl<N: Default> TraceTexts<N> {
    /// The text that `printer`, which is that of the sample's event, makes of it.
    pub fn of(&mut self, printer: &Printer, view: &SampleView<'_>) -> &[u8] {
        &self.describe(printer, view).text
    }

    #[inline]
    pub(crate) fn describe(&mut self, printer: &Printer, view: &SampleView<'_>) -> &mut Description<N> {
        let raw = view.sample.raw;
        self.slots.resize_with(SLOTS, Slot::default);
        let slot = &mut self.slots[self.hasher.hash_one(raw) as usize % SLOTS];
        if slot.event != Some(view.event) || slot.raw != raw {
            slot.event = Some(view.event);
            raw.clone_into(&mut slot.raw);
            slot.description.text.clear();
            slot.description.note = None;
            let mut name_function = |address, out: &mut Vec<u8>| {
                // What lies at a kernel address changes as modules come and go.
                slot.event = None;
                push_kernel_function(view, address, out)
            };
            printer.print(raw, &mut name_function, &mut slot.description.text);
        }
        &mut slot.description
    }
}

/// Appends the name of the kernel function at `address`, and gives the offset into it.
pub fn push_kernel_function(view: &SampleView<'_>, address: u64, out: &mut Vec<u8>) -> Option<u64> {
    let place = view.locate(CpuMode::Kernel, address).place;
    let symbol = view.timeline.symbol(place)?;
    out.name(symbol.name());
    Some(place.offset.wrapping_sub(symbol.start))
}
