//! What a tracepoint's sample says of itself.

use std::hash::BuildHasher;

use perfo_data::CpuMode;
use perfo_data::text::Append;
use perfo_timeline::SampleView;
use perfo_tracepoint::Printer;

const SLOTS: usize = 256;

/// One thread's latest descriptions. A loop hits a tracepoint with the same fields again and again.
#[derive(Default)]
pub struct TraceTexts {
    slots: Vec<Slot>,
    hasher: foldhash::fast::FixedState,
}

#[derive(Clone, Default)]
struct Slot {
    /// The event that `raw` belongs to; none if `text` must not be used again.
    event: Option<usize>,
    raw: Vec<u8>,
    text: Vec<u8>,
}

impl TraceTexts {
    /// The text that `printer`, which is that of the sample's event, makes of it.
    pub fn of(&mut self, printer: &Printer, view: &SampleView<'_>) -> &[u8] {
        let raw = view.sample.raw;
        self.slots.resize_with(SLOTS, Slot::default);
        let slot = &mut self.slots[self.hasher.hash_one(raw) as usize % SLOTS];
        if slot.event != Some(view.event) || slot.raw != raw {
            slot.event = Some(view.event);
            raw.clone_into(&mut slot.raw);
            slot.text.clear();
            let mut name_function = |address, out: &mut Vec<u8>| {
                // What lies at a kernel address changes as modules come and go.
                slot.event = None;
                push_kernel_function(view, address, out)
            };
            printer.print(raw, &mut name_function, &mut slot.text);
        }
        &slot.text
    }
}

/// Appends the name of the kernel function at `address`, and gives the offset into it.
pub fn push_kernel_function(view: &SampleView<'_>, address: u64, out: &mut Vec<u8>) -> Option<u64> {
    let place = view.locate(CpuMode::Kernel, address).place;
    let symbol = view.timeline.symbol(place)?;
    out.name(symbol.name());
    Some(place.offset.wrapping_sub(symbol.start))
}
