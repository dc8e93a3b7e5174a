//! Every option that chooses samples.

use foldhash::HashSet;
use perfo_binary::original_name;
use perfo_data::{CpuMode, SampleId};
use perfo_timeline::{Module, Thread, Timeline};

use super::{Switch, TimeRanges};
use crate::Code;

/// Which samples count. What is left empty admits everything.
///
/// By the first few options samples are dropped. By the others they are filtered out, and still count in a total.
#[derive(Clone, Debug, Default)]
pub struct SampleFilter {
    /// Times.
    pub times: Option<TimeRanges>,
    /// Records that are not samples are held to those too, and not only to the processors.
    pub times_of_records: bool,
    /// Processors.
    pub cpus: HashSet<i32>,
    /// Events that start and stop the counting of others.
    pub switch: Switch,
    /// Samples that were taken in these modes are dropped.
    pub hidden_modes: Vec<CpuMode>,
    /// So are those without a symbol.
    pub hide_unresolved: bool,

    /// Processes.
    pub pids: HashSet<i32>,
    /// Threads.
    pub tids: HashSet<i32>,
    /// Processes and threads to leave out.
    pub hidden_tasks: HashSet<i32>,
    /// Names of threads.
    pub comms: HashSet<String>,
    /// Short names or paths of modules; `[JIT]` for all generated code.
    pub modules: HashSet<String>,
    /// Names of symbols, of which a C++ function's needs no parameter list. Or, in hexadecimal with `0x`, the address
    /// of a sample or of its function, or a sample's offset in its module.
    pub symbols: HashSet<String>,
    /// How many bytes from each of those addresses are chosen with it.
    pub address_range: u64,
    /// Text that the symbol contains.
    pub symbol_text: Option<String>,
    /// One socket, and its processors.
    pub socket: Option<(u32, HashSet<i32>)>,
    /// Numbers of running threads.
    pub parallelism: HashSet<u64>,
}

impl SampleFilter {
    /// Whether the time and processor are among those chosen. A record with no time is always in time.
    #[inline]
    pub fn admits_time_and_cpu(&self, id: &SampleId) -> bool {
        self.admits_time(id.time) && admits(&self.cpus, &id.cpu)
    }

    #[inline]
    pub(super) fn admits_time(&self, time: u64) -> bool {
        time == 0 || self.times.as_ref().is_none_or(|times| times.contains(time))
    }

    #[inline]
    pub(super) fn admits_thread(&self, thread: &Thread, timeline: &Timeline) -> bool {
        admits(&self.pids, &thread.pid)
            && admits(&self.tids, &thread.tid)
            && (self.hidden_tasks.is_empty()
                || ![thread.pid, thread.tid].iter().any(|id| self.hidden_tasks.contains(id)))
            && (self.comms.is_empty() || self.comms.contains(&*timeline.name(thread.name)))
    }

    /// Whether its module is among those chosen, and its symbol has the text.
    pub(super) fn admits_surroundings(&self, code: &Code<'_>) -> bool {
        let Module { short_name, long_name, .. } = code.module;
        let names = [short_name, long_name, code.outermost().module_name()];
        (self.modules.is_empty() || names.iter().any(|&name| self.modules.contains(name)))
            && self.symbol_text.as_ref().is_none_or(|text| code.name().is_some_and(|name| name.contains(text)))
    }

    /// Whether its module and its symbol are chosen by name.
    pub fn admits_function(&self, code: &Code<'_>) -> bool {
        let is_chosen = |name: &str| {
            let without_parameters = name.match_indices('(').map(|(end, _)| &name[..end]);
            // Copies stand for a function only where the compiler has left nothing else of it.
            let is_only_copied = |original: &str| {
                self.symbols.contains(original)
                    && code.module.binary().is_some_and(|it| it.symbol_named(original).is_none())
            };
            without_parameters.chain([name]).any(|form| self.symbols.contains(form))
                || original_name(name).is_some_and(is_only_copied)
        };
        self.admits_surroundings(code) && (self.symbols.is_empty() || code.name().is_some_and(is_chosen))
    }
}

#[inline]
pub(super) fn admits<T: std::hash::Hash + Eq>(chosen: &HashSet<T>, value: &T) -> bool {
    chosen.is_empty() || chosen.contains(value)
}
