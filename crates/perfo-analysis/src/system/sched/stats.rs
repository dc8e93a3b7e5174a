//! The scheduler's own counters: how far each went between two readings of /proc/schedstat.

use std::collections::BTreeMap;

use perfo_data::features::Domains;
use perfo_data::schedstat::Reading;
use perfo_data::{Header, Records, TooShort};

use crate::system::slot;

/// The counters of a processor, each with the place of the one that it is compared to.
const OF_CPU: [(&str, Option<usize>); 9] = [
    ("yld_count", None),
    ("array_exp", None),
    ("sched_count", None),
    ("sched_goidle", Some(2)),
    ("ttwu_count", None),
    ("ttwu_local", Some(4)),
    ("rq_cpu_time", None),
    ("run_delay", Some(6)),
    ("pcount", None),
];

/// The counters of a domain that follow those of periodic balancing, by their title.
const OF_DOMAIN: [(&str, [&str; 3]); 4] = [
    ("Category active_load_balance()", ["alb_count", "alb_failed", "alb_pushed"]),
    ("Category sched_balance_exec()", ["sbe_count", "sbe_balanced", "sbe_pushed"]),
    ("Category sched_balance_fork()", ["sbf_count", "sbf_balanced", "sbf_pushed"]),
    ("Wakeup Info", ["ttwu_wake_remote", "ttwu_move_affine", "ttwu_move_balance"]),
];

/// Why a recording gives no statistics.
#[derive(Debug, thiserror::Error)]
pub enum StatsError {
    /// A record or the feature is cut short.
    #[error("the recording is damaged: {0}")]
    Damaged(#[from] TooShort),
    /// The counters have an order that is not known.
    #[error("version {0} of /proc/schedstat is not known")]
    Version(u16),
    /// A processor or a domain has not exactly two readings.
    #[error("the readings before and after are not of the same CPUs and domains")]
    Unpaired,
    /// There is nothing to show.
    #[error("there are no counters of such CPUs")]
    Empty,
}

/// One line of a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    /// It names the lines that follow.
    Title(String),
    /// A counter, or one that is derived from others.
    Count(String, u64),
    /// A counter, and its percentage of another.
    Share(String, u64, f64),
    /// A counter, and the mean number of jiffies between its events.
    Rate(String, u64, f64),
    /// The quotient of two counters.
    Mean(String, f64),
}

/// The changes in the counters of one domain.
#[derive(Clone, Debug, Default)]
pub struct DomainCounts {
    /// Its name, or else its number.
    pub name: String,
    /// The list of its processors.
    pub cpus: String,
    counters: Vec<u64>,
}

/// The changes in the counters of one processor, or their means over several.
#[derive(Clone, Debug, Default)]
pub struct CpuCounts {
    /// The narrowest first.
    pub domains: Vec<DomainCounts>,
    counters: Vec<u64>,
}

/// What the scheduler counted during one recording.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// The version of /proc/schedstat.
    pub version: u16,
    /// The length of the recording.
    pub jiffies: u64,
    /// By processor.
    pub cpus: BTreeMap<u32, CpuCounts>,
}

impl Statistics {
    /// Those in `records` of the processors that are chosen.
    pub fn new(header: &Header, records: &[u8], is_chosen: impl Fn(u32) -> bool) -> Result<Self, StatsError> {
        let described = Domains::of(&header.features, header.endian)?.unwrap_or_default();
        let described = BTreeMap::from_iter(described.cpus);
        let mut pairs = BTreeMap::<_, Vec<_>>::new();
        for record in Records::new(records, header.endian) {
            if let Some(reading) = Reading::parse(&record)?.filter(|reading| is_chosen(reading.cpu)) {
                pairs.entry((reading.cpu, reading.domain)).or_default().push(reading);
            }
        }
        let mut all = Self::default();
        for ((cpu, domain), pair) in pairs {
            let [before, after] = &pair[..] else { return Err(StatsError::Unpaired) };
            if !(15..=17).contains(&after.version) {
                return Err(StatsError::Version(after.version));
            }
            (all.version, all.jiffies) = (after.version, after.jiffies.saturating_sub(before.jiffies));
            let (counts, counters) = (all.cpus.entry(cpu).or_default(), after.since(before));
            let Some(number) = domain else {
                counts.counters = counters;
                continue;
            };
            let known = described.get(&cpu).and_then(|domains| domains.get(usize::from(number)));
            let name = known.and_then(|domain| domain.name.clone()).unwrap_or_else(|| number.to_string());
            counts.domains.push(DomainCounts {
                name,
                cpus: known.map(|it| it.list.clone()).unwrap_or_default(),
                counters,
            });
        }
        if all.cpus.is_empty() { Err(StatsError::Empty) } else { Ok(all) }
    }

    /// The means over the processors, rounded down. Those of a domain are over the ones that have it.
    pub fn mean(&self) -> CpuCounts {
        let mut by_level = Vec::<Vec<&DomainCounts>>::new();
        for (level, domain) in self.cpus.values().flat_map(|cpu| cpu.domains.iter().enumerate()) {
            slot(&mut by_level, level).push(domain);
        }
        let of_level = |domains: &Vec<&DomainCounts>| DomainCounts {
            name: domains.first().map(|first| first.name.clone()).unwrap_or_default(),
            cpus: String::new(),
            counters: means(domains.iter().map(|domain| &domain.counters)),
        };
        CpuCounts {
            domains: by_level.iter().map(of_level).collect(),
            counters: means(self.cpus.values().map(|cpu| &cpu.counters)),
        }
    }

    /// The table of one of its domains.
    pub fn figures_of(&self, domain: &DomainCounts) -> Vec<Figure> {
        let states = if self.version >= 16 { ["busy", "idle", "newidle"] } else { ["idle", "busy", "newidle"] };
        let imbalances: &[_] = if self.version >= 17 { &["_load", "_util", "_task", "_misfit"] } else { &[""] };
        let (mut counters, mut figures) = (domain.counters.iter().copied(), Vec::new());
        let mut next = || counters.next().unwrap_or(0);
        for state in states {
            let name = |part: &str| format!("{state}_lb_{part}");
            let rate = |part, count| Figure::Rate(name(part), count, ratio(self.jiffies, count));
            let [tries, balanced, failed] = [next(), next(), next()];
            figures.push(Figure::Title(format!("Category {state}")));
            figures.extend([rate("count", tries), rate("balanced", balanced), rate("failed", failed)]);
            figures.extend(imbalances.iter().map(|kind| Figure::Count(name("imbalance") + kind, next())));
            let (gained, successes) = (next(), tries.saturating_sub(balanced + failed));
            figures.extend([
                Figure::Count(name("gained"), gained),
                Figure::Count(name("hot_gained"), next()),
                rate("nobusyq", next()),
                rate("nobusyg", next()),
                Figure::Count(format!("*{}", name("success_count")), successes),
                Figure::Mean(format!("*{}", name("avg_pulled")), ratio(gained, successes)),
            ]);
        }
        for (title, names) in OF_DOMAIN {
            figures.push(Figure::Title(title.to_owned()));
            figures.extend(names.map(|name| Figure::Count(name.to_owned(), next())));
        }
        figures
    }
}

impl CpuCounts {
    /// The table of the processor itself.
    pub fn figures(&self) -> Vec<Figure> {
        let count = |index: usize| self.counters.get(index).copied().unwrap_or(0);
        let figure = |(index, (name, whole)): (usize, (&str, Option<usize>))| match whole {
            Some(whole) => Figure::Share(name.to_owned(), count(index), 100.0 * ratio(count(index), count(whole))),
            None => Figure::Count(name.to_owned(), count(index)),
        };
        OF_CPU.into_iter().enumerate().map(figure).collect()
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

fn means<'a>(rows: impl ExactSizeIterator<Item = &'a Vec<u64>>) -> Vec<u64> {
    let (count, mut sums) = (rows.len() as u128, Vec::<u128>::new());
    for (index, value) in rows.flat_map(|row| row.iter().enumerate()) {
        *slot(&mut sums, index) += u128::from(*value);
    }
    sums.into_iter().map(|sum| (sum / count) as u64).collect()
}
