//! Choosing samples, the same way for every command.

mod time;

use foldhash::HashSet;
use perfo_data::SampleId;
pub use time::TimeRanges;

use crate::{Place, Timeline};

/// Why a filter cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    /// `--time` has no known form.
    #[error("`{0}` is not a time range: give START,STOP in seconds, or shares such as 10%/2 or 0%-10%")]
    Time(String),
    /// Shares of a recording whose length is not known in advance.
    #[error("shares of time need the times of the first and last sample, which this recording does not state")]
    NoSampleTimes,
}

/// Chooses by when and where a sample was taken, and by whom. What is left empty admits everything.
#[derive(Clone, Debug, Default)]
pub struct SampleFilter {
    /// Times.
    pub times: Option<TimeRanges>,
    /// Processors.
    pub cpus: HashSet<i32>,
    /// Processes.
    pub pids: HashSet<i32>,
    /// Threads.
    pub tids: HashSet<i32>,
    /// Names of threads.
    pub comms: HashSet<String>,
}

impl SampleFilter {
    /// Whether the time and processor are among those chosen. A record with no time is always in time.
    #[inline]
    pub fn admits_time_and_cpu(&self, id: &SampleId) -> bool {
        (id.time == 0 || self.times.as_ref().is_none_or(|times| times.contains(id.time))) && admits(&self.cpus, &id.cpu)
    }

    /// Whether `thread` is among those chosen.
    #[inline]
    pub fn admits_thread(&self, thread: &crate::Thread, timeline: &Timeline) -> bool {
        admits(&self.pids, &thread.pid)
            && admits(&self.tids, &thread.tid)
            && (self.comms.is_empty() || self.comms.contains(&*timeline.name(thread.name)))
    }
}

/// Chooses by what was running. What is left empty admits everything. Worth caching by [`Place`].
#[derive(Clone, Debug, Default)]
pub struct PlaceFilter {
    /// Short names or paths of modules.
    pub modules: HashSet<String>,
    /// Names of symbols, or offsets in hexadecimal with `0x`. A C++ function needs no parameter list.
    pub symbols: HashSet<String>,
}

impl PlaceFilter {
    /// Whether it admits everything.
    pub fn is_empty(&self) -> bool {
        self.modules.is_empty() && self.symbols.is_empty()
    }

    /// Whether `place` is in a chosen module and symbol.
    pub fn admits(&self, place: Place, timeline: &Timeline) -> bool {
        let module = timeline.module(place.module);
        let is_chosen = |name: &str| {
            let without_parameters = name.match_indices('(').map(|(end, _)| &name[..end]);
            without_parameters.chain([name]).any(|form| self.symbols.contains(form))
        };
        (admits(&self.modules, &module.short_name) || self.modules.contains(&module.long_name))
            && (self.symbols.is_empty()
                || module.symbol(place).is_some_and(|symbol| is_chosen(symbol.name()))
                || self.symbols.contains(&format!("{:#x}", place.offset)))
    }
}

/// Events that start and stop the counting of others, by their index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    /// Nothing counts before it.
    pub on: Option<usize>,
    /// Nothing counts after it, until `on` comes again.
    pub off: Option<usize>,
    /// The two count themselves.
    pub show: bool,
}

impl Switch {
    /// Whether a sample of `event` counts. `is_on` starts as `self.on.is_none()`; samples must come in time order.
    pub fn admits(&self, event: usize, is_on: &mut bool) -> bool {
        let flips = Some(event) == if *is_on { self.off } else { self.on };
        *is_on ^= flips;
        if flips { self.show } else { *is_on }
    }
}

#[inline]
fn admits<T: std::hash::Hash + Eq>(chosen: &HashSet<T>, value: &T) -> bool {
    chosen.is_empty() || chosen.contains(value)
}
