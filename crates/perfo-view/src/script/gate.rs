//! Which samples `script` shows.

use foldhash::HashMap;
use perfo_data::SampleId;
use perfo_timeline::{Place, PlaceFilter, SampleFilter, SampleView, Switch};

/// Every option that chooses samples.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// The choice by time, processor and thread.
    pub samples: SampleFilter,
    /// The choice by binary and function. A function may also be given as an address.
    pub places: PlaceFilter,
    /// How many bytes, from each address among the functions, are chosen with it.
    pub address_range: u64,
    /// The events that start and stop the showing of others.
    pub switch: Switch,
}

/// Applies a [`Gate`], for one thread.
pub(crate) struct Keeper<'g> {
    gate: &'g Gate,
    addresses: Vec<u64>,
    modules: PlaceFilter,
    places: HashMap<Place, bool>,
}

impl<'g> Keeper<'g> {
    pub(crate) fn new(gate: &'g Gate) -> Self {
        let address = |text: &String| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let addresses = gate.places.symbols.iter().filter_map(address).collect();
        let modules = PlaceFilter { modules: gate.places.modules.clone(), ..PlaceFilter::default() };
        Self { gate, addresses, modules, places: HashMap::default() }
    }

    /// Whether `view` is shown. `is_on` is the state of the switch, so samples must come in time order.
    #[inline]
    pub(crate) fn admits(&mut self, view: &SampleView<'_, '_>, is_on: &mut bool) -> bool {
        let Gate { samples, places, switch, .. } = self.gate;
        samples.admits_time_and_cpu(&view.sample.id)
            && samples.admits_thread(&view.task.thread, view.timeline)
            && (places.is_empty() || self.admits_place(view))
            && switch.admits(view.event, is_on)
    }

    /// Whether a record that is not a sample is shown. Only the choice of processors applies.
    pub(crate) fn admits_record(&self, id: &SampleId) -> bool {
        let chosen = &self.gate.samples.cpus;
        chosen.is_empty() || id.cpu < 0 || chosen.contains(&id.cpu)
    }

    fn admits_place(&mut self, view: &SampleView<'_, '_>) -> bool {
        let (leaf, timeline) = (view.leaf(), view.timeline);
        let is_chosen = |&address: &u64| {
            let distance = leaf.address.wrapping_sub(address);
            distance < self.gate.address_range.max(1)
                || timeline.symbol(leaf.place).is_some_and(|it| leaf.place.offset.wrapping_sub(it.start) == distance)
        };
        *self.places.entry(leaf.place).or_insert_with(|| self.gate.places.admits(leaf.place, timeline))
            || (self.addresses.iter().any(is_chosen) && self.modules.admits(leaf.place, timeline))
    }
}
