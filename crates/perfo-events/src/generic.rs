//! The events that have the same name on every machine. The numbers are those of perf_event_open(2).

use perfo_data::Attr;

/// The `type` that recordings hold for a [`Tool`]. The kernel has no such PMU.
pub(crate) const TOOL_TYPE: u32 = u32::MAX - 1;

/// An event's names, the usual one first, and what it counts. Its place in its table is its `config`.
pub(crate) type Named = (&'static [&'static str], &'static str);

pub(crate) const HARDWARE: [Named; 10] = [
    (&["cpu-cycles", "cycles"], "Core clock cycles, at the frequency of the moment"),
    (&["instructions"], "Instructions that completed"),
    (&["cache-references"], "Cache accesses, usually to the last level"),
    (&["cache-misses"], "Cache misses, usually in the last level"),
    (&["branch-instructions", "branches"], "Branches that completed"),
    (&["branch-misses"], "Branches that were mispredicted"),
    (&["bus-cycles"], "Bus clock cycles"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles in which fetch and decode delivered nothing"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "Cycles in which execution accepted nothing"),
    (&["ref-cycles"], "Cycles of a clock that frequency scaling leaves alone"),
];

pub(crate) const SOFTWARE: [Named; 12] = [
    (&["cpu-clock"], "Time by each CPU's timer"),
    (&["task-clock"], "Time that the task spent on a CPU"),
    (&["page-faults", "faults"], "Page faults of any kind"),
    (&["context-switches", "cs"], "Switches from one task to another"),
    (&["cpu-migrations", "migrations"], "Moves of a task to another CPU"),
    (&["minor-faults"], "Page faults served from memory"),
    (&["major-faults"], "Page faults that waited for storage"),
    (&["alignment-faults"], "Unaligned accesses that the kernel completed"),
    (&["emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy"], "Nothing: carries records of tasks and mappings"),
    (&["bpf-output"], "Records that BPF programs write"),
    (&["cgroup-switches"], "Switches to a task of another cgroup"),
];

pub(crate) fn position(table: &[Named], name: &str) -> Option<u64> {
    spelled(table.iter().map(|(names, _)| *names), name)
}

fn spelled<'a>(table: impl IntoIterator<Item = &'a [&'a str]>, name: &str) -> Option<u64> {
    let matches = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    (0..).zip(table).find_map(|(index, names)| matches(names).then_some(index))
}

/// Each cache's names, and whether it can be read, written and prefetched.
pub(crate) const CACHES: [(&[&str], [bool; 3]); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], [true, true, true]),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], [true, false, true]),
    (&["LLC", "L2"], [true, true, true]),
    (&["dTLB", "d-tlb", "Data-TLB"], [true, true, true]),
    (&["iTLB", "i-tlb", "Instruction-TLB"], [true, false, false]),
    (&["branch", "branches", "bpu", "btb", "bpc"], [true, false, false]),
    (&["node"], [true, true, true]),
];
pub(crate) const CACHE_OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const CACHE_RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// The `config` of `CACHE[-OPERATION][-RESULT]`, which default to loads and accesses.
fn cache_config(name: &str) -> Option<u64> {
    let take_last = |rest: &mut &str, table: &[&[&str]]| {
        let mut splits = rest.match_indices('-').map(|(dash, _)| (&rest[..dash], &rest[dash + 1..]));
        let found = splits.find_map(|(before, last)| Some((before.len(), spelled(table.iter().copied(), last)?)));
        found.map_or(0, |(length, index)| {
            *rest = &rest[..length];
            index
        })
    };
    let mut rest = name;
    let result = take_last(&mut rest, &CACHE_RESULTS);
    let operation = take_last(&mut rest, &CACHE_OPERATIONS);
    let cache = spelled(CACHES.iter().map(|(names, _)| *names), rest)?;
    CACHES[cache as usize].1[operation as usize].then_some(cache | operation << 8 | result << 16)
}

/// The `type` and `config` of a generic hardware or cache event.
pub(crate) fn hardware(name: &str) -> Option<(u32, u64)> {
    let plain = position(&HARDWARE, name).map(|config| (Attr::HARDWARE, config));
    plain.or_else(|| Some((Attr::HW_CACHE, cache_config(name)?)))
}

/// The `config` in `r1a8` or `r0x1a8`.
pub(crate) fn raw_config(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// A value that `stat` finds out itself, without a counter. The discriminant is its `config`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tool {
    /// Elapsed nanoseconds.
    DurationTime = 1,
    /// Nanoseconds in user space.
    UserTime,
    /// Nanoseconds in the kernel.
    SystemTime,
    /// 1 with persistent memory.
    HasPmem,
    /// Cores.
    NumCores,
    /// CPUs, running or not.
    NumCpus,
    /// Running CPUs.
    NumCpusOnline,
    /// Dies.
    NumDies,
    /// Packages.
    NumPackages,
    /// Issue slots in a cycle, on arm64.
    Slots,
    /// 1 if cores run several threads.
    SmtOn,
    /// Ticks of the time stamp counter in a second.
    SystemTscFreq,
    /// 1 if whole cores are counted.
    CoreWide,
    /// 1 if CPUs are counted, not tasks.
    TargetCpu,
}

pub(crate) const TOOLS: [(Tool, &str, &str); 14] = [
    (Tool::DurationTime, "duration_time", "Nanoseconds that passed"),
    (Tool::UserTime, "user_time", "Nanoseconds spent in user space"),
    (Tool::SystemTime, "system_time", "Nanoseconds spent in the kernel"),
    (Tool::HasPmem, "has_pmem", "1 on a machine with persistent memory, else 0"),
    (Tool::NumCores, "num_cores", "How many cores the machine has"),
    (Tool::NumCpus, "num_cpus", "How many CPUs the machine has"),
    (Tool::NumCpusOnline, "num_cpus_online", "How many CPUs are online"),
    (Tool::NumDies, "num_dies", "How many dies the machine has"),
    (Tool::NumPackages, "num_packages", "How many packages the machine has"),
    (Tool::Slots, "slots", "Operations that an arm64 core can issue in a cycle"),
    (Tool::SmtOn, "smt_on", "1 where a core runs several threads, else 0"),
    (Tool::SystemTscFreq, "system_tsc_freq", "Ticks of the time stamp counter in a second"),
    (Tool::CoreWide, "core_wide", "1 when every thread of each core is counted, else 0"),
    (Tool::TargetCpu, "target_cpu", "1 when CPUs are counted, 0 for tasks"),
];

impl Tool {
    /// The tool event called `name`, in any case.
    pub fn named(name: &str) -> Option<Self> {
        TOOLS.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|(tool, ..)| *tool)
    }

    /// Whether it is a time, which grows, and not a fact about the machine.
    pub fn is_time(self) -> bool {
        matches!(self, Self::DurationTime | Self::UserTime | Self::SystemTime)
    }
}
