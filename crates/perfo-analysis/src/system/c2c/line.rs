//! The accesses to one cache line, summed by offset and by who made them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::features::MemoryTopology;
use perfo_timeline::{Frame, ModuleId, Moment, Place};

use super::{Access, Count, Counts, Owner, Query, node_of};

/// What tells the accesses to one offset apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grouping {
    /// The process.
    pub pid: bool,
    /// The thread.
    pub tid: bool,
    /// The instruction.
    pub code: bool,
    /// The binary.
    pub module: bool,
}

/// Where in physical memory some accesses went.
#[derive(Clone, Debug, Default)]
pub struct Physical {
    /// How often the physical address differed from that of the access before.
    pub changes: u64,
    /// The nodes that hold those addresses.
    pub nodes: BTreeSet<u64>,
    latest: u64,
}

impl Physical {
    #[inline]
    fn add(&mut self, address: u64, memory: Option<&MemoryTopology>) {
        if address != 0 && address != self.latest {
            self.changes += 1;
            // A page lies on one node.
            if (address ^ self.latest) >> 12 != 0 {
                self.nodes.extend(memory.and_then(|memory| node_of(memory, address)));
            }
            self.latest = address;
        }
    }
}

/// The first access of a [`Site`], which stands for the rest.
#[derive(Clone, Copy, Debug)]
pub struct Who {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The instruction.
    pub code: Frame,
    /// When it ran.
    pub moment: Moment,
}

/// The accesses to one offset that the [`Grouping`] does not tell apart.
#[derive(Clone, Debug)]
pub struct Site {
    /// The distance from the start of the line.
    pub offset: u64,
    /// Who made them.
    pub who: Who,
    /// Their kinds.
    pub counts: Counts,
    /// Where they went.
    pub physical: Physical,
    /// For each processor that made any, its contended loads and its stores.
    pub cpus: HashMap<i32, (u64, u64)>,
    /// How many came with each call stack.
    pub stacks: HashMap<Arc<[Place]>, u64>,
    /// The sum and number of latencies, for each of [`Site::LATENCIES`].
    latencies: [(u64, u64); 5],
}

impl Site {
    /// A load's latency counts for the first of these that it is.
    pub const LATENCIES: [Count; 5] =
        [Count::RemoteModified, Count::LocalModified, Count::RemotePeer, Count::LocalPeer, Count::Loads];

    /// The mean latency in cycles of one of [`Site::LATENCIES`].
    pub fn latency(&self, kind: Count) -> f64 {
        let found = Self::LATENCIES.iter().zip(self.latencies).find(|(known, _)| **known == kind);
        found.map_or(0.0, |(_, (sum, count))| sum as f64 / count.max(1) as f64)
    }

    /// The cycles that its loads took together.
    pub fn load_cycles(&self) -> u64 {
        self.latencies.iter().map(|(sum, _)| sum).sum()
    }

    #[inline]
    fn add(&mut self, access: Access, query: &Query) {
        let class = access.class;
        self.counts.add(class);
        let (contended, stores) = self.cpus.entry(access.cpu).or_default();
        *contended += u64::from(class.contends(query.contention));
        *stores += u64::from(class.has(Count::Stores));
        if let Some(kind) = Self::LATENCIES.iter().position(|&kind| class.has(kind)) {
            let (sum, count) = &mut self.latencies[kind];
            (*sum, *count) = (*sum + u64::from(access.latency), *count + 1);
        }
        if let Some(stack) = access.stack.filter(|stack| !stack.is_empty()) {
            *self.stacks.entry(stack).or_default() += 1;
        }
    }
}

/// One cache line.
#[derive(Clone, Debug)]
pub struct Line {
    /// Its address, in the process that touched it first.
    pub address: u64,
    /// Whose memory it is.
    pub owner: Owner,
    /// The kinds of its accesses.
    pub counts: Counts,
    /// Where they went.
    pub physical: Physical,
    /// By offset; only those that store or meet contention.
    pub sites: Vec<Site>,
}

/// A [`Line`] that is being summed.
#[derive(Default)]
pub(super) struct LineSum {
    address: Option<u64>,
    physical: Physical,
    /// By offset, process, thread, module and instruction, as far as the [`Grouping`] tells them apart.
    sites: HashMap<(u64, i32, i32, ModuleId, u64), Box<Site>>,
}

impl LineSum {
    /// Accesses must come in time order.
    pub(super) fn add(&mut self, access: Access, query: &Query, memory: Option<&MemoryTopology>) {
        let Access { pid, tid, code, moment, .. } = access;
        let by = query.grouping;
        let offset = access.address & (query.line_size - 1);
        self.address.get_or_insert(access.address - offset);
        self.physical.add(access.physical, memory);
        let module = if by.code || by.module { code.place.module } else { ModuleId::UNKNOWN };
        let key =
            (offset, pid * i32::from(by.pid), tid * i32::from(by.tid), module, code.place.offset * u64::from(by.code));
        let site = self.sites.entry(key).or_insert_with(|| {
            Box::new(Site {
                offset,
                who: Who { pid, tid, code, moment },
                counts: Counts::default(),
                physical: Physical::default(),
                cpus: HashMap::default(),
                stacks: HashMap::default(),
                latencies: Default::default(),
            })
        });
        site.physical.add(access.physical, memory);
        site.add(access, query);
    }

    pub(super) fn finish(self, owner: Owner, query: &Query) -> Line {
        let mut counts = Counts::default();
        self.sites.values().for_each(|site| counts += &site.counts);
        let is_shown = |site: &Site| site.counts[Count::Stores] + site.counts.contention(query.contention) > 0;
        let mut sites: Vec<_> = self.sites.into_values().map(|site| *site).filter(is_shown).collect();
        sites.sort_by_key(|Site { offset, who, counts, .. }| {
            (*offset, Reverse(counts.contention(query.contention)), who.pid, who.tid, who.code.address, who.moment)
        });
        Line { address: self.address.unwrap_or(0), owner, counts, physical: self.physical, sites }
    }
}
