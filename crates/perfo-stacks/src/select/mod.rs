//! The selector: says whether a sample is kept, counts only towards a total, or is dropped.

mod filter;
mod switch;
mod time;
mod time_of_day;

pub use filter::SampleFilter;
use filter::admits;
use perfo_data::{RecordKind, SampleId};
use perfo_timeline::{RecordView, SampleView};
pub use switch::Switch;
pub(crate) use switch::Switching;
pub use time::{FilterError, TimeRanges};

use crate::{Detail, Symbolizer};

/// What becomes of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// It is shown.
    Kept,
    /// It is not shown, but is part of the total that shares are taken of.
    FilteredOut,
    /// It is as if it had not been recorded.
    Dropped,
}

/// What a filter makes of a function.
#[derive(Clone, Copy)]
struct Standing {
    /// The offset of its symbol.
    start: Option<u64>,
    is_chosen: bool,
    /// It would be, if its address were.
    is_eligible: bool,
}

/// Applies one filter, on one thread.
pub(crate) struct Selector {
    /// Those among the symbols.
    addresses: Vec<u64>,
    /// None if the filter does not ask what was running.
    functions: Option<Symbolizer<Standing>>,
}

impl Selector {
    pub(crate) fn new(filter: &SampleFilter) -> Self {
        let address = |text: &String| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let symbol = filter.hide_unresolved || filter.symbol_text.is_some() || !filter.symbols.is_empty();
        // To `hide_unresolved`, a function that is known only by its bounds has no name.
        let bounds = filter.symbols.iter().any(|name| name.contains("+0x"));
        let functions = (symbol || !filter.modules.is_empty())
            .then(|| Symbolizer::new(Detail { symbol, bounds, ..Detail::default() }));
        Self { addresses: filter.symbols.iter().filter_map(address).collect(), functions }
    }

    /// By all but the switch.
    #[inline]
    pub(crate) fn choose(&mut self, filter: &SampleFilter, view: &SampleView<'_>) -> Choice {
        let id = &view.sample.id;
        if !filter.admits_time_and_cpu(id) || filter.hidden_modes.contains(&view.sample.cpu_mode()) {
            return Choice::Dropped;
        }
        let is_kept = filter.admits_thread(&view.task.thread, view.timeline)
            && filter.socket.as_ref().is_none_or(|(_, cpus)| cpus.contains(&id.cpu))
            && (filter.parallelism.is_empty()
                || filter.parallelism.contains(&view.timeline.running_threads(view.moment)));
        match self.choose_by_code(filter, view) {
            Choice::Kept if !is_kept => Choice::FilteredOut,
            choice => choice,
        }
    }

    #[inline]
    fn choose_by_code(&mut self, filter: &SampleFilter, view: &SampleView<'_>) -> Choice {
        let Some(functions) = &mut self.functions else { return Choice::Kept };
        let leaf = view.leaf();
        let Standing { start, is_chosen, is_eligible } = functions.of(&leaf, view.timeline, |code| Standing {
            start: code.symbol.map(|symbol| symbol.start),
            is_chosen: filter.admits_function(code),
            is_eligible: filter.admits_surroundings(code),
        });
        let is_at = |&address: &u64| {
            let distance = leaf.address.wrapping_sub(address);
            distance < filter.address_range.max(1)
                || start == Some(leaf.place.offset.wrapping_sub(distance))
                || address == leaf.place.offset
        };
        match start {
            None if filter.hide_unresolved => Choice::Dropped,
            _ if is_chosen || (is_eligible && self.addresses.iter().any(is_at)) => Choice::Kept,
            _ => Choice::FilteredOut,
        }
    }
}

/// Whether a record that is not a sample is shown.
pub(crate) fn keeps_record(filter: &SampleFilter, view: &RecordView<'_>) -> bool {
    let SampleId { pid, tid, time, cpu, .. } = view.id;
    if view.record.kind == RecordKind::CALLCHAIN_DEFERRED {
        let (thread, _) = view.timeline.thread(pid, tid, view.moment);
        return filter.admits_time_and_cpu(&view.id) && filter.admits_thread(&thread, view.timeline);
    }
    (cpu < 0 || admits(&filter.cpus, &cpu)) && (!filter.times_of_records || filter.admits_time(time))
}
