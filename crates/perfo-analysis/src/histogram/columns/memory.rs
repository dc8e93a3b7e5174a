//! The sort keys and figures that come from a sample's data source.

use perfo_data::{DataSource, Header, MemoryLevel, Operation, Snoop, Translation};

use super::keys::{Key, Source};
use super::metrics::{Form, Measure, Metric, PERIOD};
use crate::histogram::observation::Observation;
use crate::histogram::{Label, Value};
use crate::system::c2c::{Owner, line_size};

/// A key that shows the bits of `MASK`, as `spell` names them.
fn part<const MASK: u64>(name: &'static str, header: &'static str, width: usize, spell: fn(u64) -> Label) -> Key {
    Key::new(name, header, Source::Number(|seen| seen.sample.data_src & MASK, spell)).wide(width)
}

const fn bits(first: u32, count: u32) -> u64 {
    ((1 << count) - 1) << first
}

pub(super) fn keys(header: &Header) -> Vec<Key> {
    let cache_line = match line_size(&header.features) {
        ..=32 => cache_line::<32>,
        128 => cache_line::<128>,
        256.. => cache_line::<256>,
        _ => cache_line::<64>,
    };
    const LEVEL: u64 = bits(5, 14) | bits(33, 5) | bits(43, 3);
    const SNOOP: u64 = bits(19, 5) | bits(38, 2);
    vec![
        part::<{ bits(24, 2) }>("locked", "Locked", 6, |bits| Label::text(DataSource(bits).locked())),
        part::<{ bits(26, 7) }>("tlb", "TLB access", 22, |bits| Label::text(DataSource(bits).tlb())),
        part::<LEVEL>("mem", "Memory access", 39, |bits| Label::text(DataSource(bits).level())),
        part::<SNOOP>("snoop", "Snoop", 12, |bits| Label::text(DataSource(bits).snoop())),
        part::<{ bits(40, 3) }>("blocked", "Blocked", 10, |bits| Label::text(DataSource(bits).blocked())),
        Key::new("dcacheline", "Data Cacheline", Source::Sample(cache_line)),
    ]
}

fn cache_line<const SIZE: u64>(seen: &Observation<'_>) -> Value {
    let (owner, place, is_mapped) =
        Owner::of(seen.sample, &seen.timeline.task(seen.sample.id.pid, seen.sample.id.tid, seen.moment));
    let (level, owner) = match owner {
        Owner::Shared(module) => (b's', module.0),
        Owner::Process(pid) => (if is_mapped { b'.' } else { b'X' }, pid.cast_unsigned()),
        Owner::Kernel => (if is_mapped { b'k' } else { b'X' }, 0),
    };
    Value::CacheLine(level, owner, place & !(SIZE - 1))
}

fn source(seen: &Observation<'_>) -> DataSource {
    DataSource(seen.sample.data_src)
}

fn level(seen: &Observation<'_>) -> Option<MemoryLevel> {
    source(seen).place().map(|(level, _)| level)
}

fn snoop(seen: &Observation<'_>) -> Option<Snoop> {
    [Snoop::Modified, Snoop::Hit, Snoop::Miss].into_iter().find(|&answer| source(seen).snooped(answer))
}

/// Figures that divide each row's weight among the values of one thing. The last has what the others leave.
macro_rules! breakdown {
    ($group:literal, $of:expr, $($title:literal => $value:pat,)+) => {
        &[$(part_of!($group, $title, |seen| matches!($of(seen), $value)),)+ part_of!($group, "Other", |seen| !matches!($of(seen), $($value)|+))]
    };
}

macro_rules! part_of {
    ($group:literal, $title:literal, |$seen:ident| $applies:expr) => {
        Metric {
            name: concat!($group, " ", $title),
            header: $title,
            group: $group,
            width: 7,
            measure: Measure {
                name: concat!($group, " ", $title),
                of: |$seen| if $applies { $seen.period } else { 0 },
            },
            with_callees: false,
            form: Form::Part(PERIOD),
        }
    };
}

const MEMORY: &[Metric] = breakdown!("Memory", level,
    "RAM" => Some(MemoryLevel::Ram),
    "MSC" => Some(MemoryLevel::MemorySide),
    "Uncach" => Some(MemoryLevel::Uncached),
    "CXL" => Some(MemoryLevel::Cxl),
    "IO" => Some(MemoryLevel::Io),
    "PMEM" => Some(MemoryLevel::Persistent),
);

/// The fields that stand for several figures each.
pub(super) const BREAKDOWNS: &[(&str, &[Metric])] = &[
    (
        "op",
        breakdown!("Mem Op", |seen| source(seen).kind(),
            "Load" => Some(Operation::Load),
            "Store" => Some(Operation::Store),
            "Pfetch" => Some(Operation::Prefetch),
            "Exec" => Some(Operation::Execute),
        ),
    ),
    (
        "cache",
        breakdown!("Cache", level,
            "L1" => Some(MemoryLevel::L1),
            "L2" => Some(MemoryLevel::L2),
            "L3" => Some(MemoryLevel::L3),
            "L4" => Some(MemoryLevel::L4),
            "L1-buf" => Some(MemoryLevel::FillBuffer),
            "L2-buf" => Some(MemoryLevel::L2Buffer),
        ),
    ),
    ("memory", MEMORY),
    ("mem", MEMORY),
    (
        "snoop",
        breakdown!("Snoop", snoop,
            "Hit" => Some(Snoop::Hit),
            "HitM" => Some(Snoop::Modified),
            "Miss" => Some(Snoop::Miss),
        ),
    ),
    (
        "dtlb",
        breakdown!("D-TLB", |seen| source(seen).translation(),
            "L1-Hit" => Some(Translation::L1Hit),
            "L2-Hit" => Some(Translation::L2Hit),
            "L?-Hit" => Some(Translation::Hit),
            "Miss" => Some(Translation::Miss),
        ),
    ),
];
