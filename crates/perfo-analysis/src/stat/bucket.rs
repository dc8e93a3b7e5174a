//! What counts are summed by.

use std::collections::HashMap;

use perfo_data::features::CpuPlace;
use perfo_data::{Features, Place};
use perfo_kernel::CpuSet;

/// The parts of the machine, or of the target, that each get their own counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aggregation {
    /// One count for everything.
    #[default]
    Global,
    /// Each CPU, and each PMU.
    Cpu,
    /// Each core.
    Core,
    /// Each cache of this level; 0 for the last.
    Cache(u32),
    /// Each cluster of cores.
    Cluster,
    /// Each die.
    Die,
    /// Each package.
    Socket,
    /// Each NUMA node.
    Node,
    /// Each thread.
    Thread,
}

impl Aggregation {
    /// By their numbers in a recording. Before `--per-cache` came, there were neither clusters nor caches in the list.
    const STORED: [Self; 10] = [
        Self::Cpu,
        Self::Global,
        Self::Socket,
        Self::Die,
        Self::Cluster,
        Self::Cache(0),
        Self::Core,
        Self::Thread,
        Self::Global,
        Self::Node,
    ];

    /// Its number in a recording, and its cache level.
    pub fn stored(self) -> (u64, u64) {
        let (plain, level) = if let Self::Cache(level) = self { (Self::Cache(0), level) } else { (self, 0) };
        (Self::STORED.iter().position(|&known| known == plain).unwrap_or(1) as u64, level.into())
    }

    pub(super) fn from_stored(number: u64, cache_level: Option<u64>) -> Self {
        let index = if cache_level.is_none() && number >= 4 { number.saturating_add(2) } else { number };
        match usize::try_from(index).ok().and_then(|index| Self::STORED.get(index)) {
            Some(Self::Cache(_)) => Self::Cache(cache_level.and_then(|level| level.try_into().ok()).unwrap_or(0)),
            found => found.copied().unwrap_or_default(),
        }
    }

    /// Whether each part holds several CPUs.
    pub fn spans_cpus(self) -> bool {
        !matches!(self, Self::Global | Self::Cpu | Self::Thread)
    }
}

/// Where a CPU sits. An id that is not known is -1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuLocation {
    /// Its package.
    pub socket: i32,
    /// Its die.
    pub die: i32,
    /// Its cluster.
    pub cluster: i32,
    /// Its core.
    pub core: i32,
    /// Its NUMA node.
    pub node: i32,
    /// The level and id of each of its caches.
    pub caches: Vec<(u32, i32)>,
}

impl CpuLocation {
    /// Those of this machine's online CPUs, by number.
    pub fn all(sysfs: &perfo_kernel::sysfs::Sysfs, with_caches: bool) -> HashMap<u32, Self> {
        let nodes = sysfs.numa_nodes();
        let caches = if with_caches { sysfs.caches() } else { Vec::new() };
        let locate = |cpu: u32| {
            let place = sysfs.cpu_place(cpu);
            let own = caches.iter().filter(|cache| cache.cpus.contains(cpu) && cache.kind != "Instruction");
            let location = Self {
                socket: place.socket.unwrap_or(-1),
                die: place.die.unwrap_or(-1),
                cluster: place.cluster.unwrap_or(-1),
                core: place.core.unwrap_or(-1),
                node: nodes.iter().find(|node| node.cpus.contains(cpu)).map_or(0, |node| node.id.cast_signed()),
                caches: own
                    .map(|cache| (cache.level, cache.id.or(cache.cpus.iter().next()).unwrap_or(0).cast_signed()))
                    .collect(),
            };
            (cpu, location)
        };
        sysfs.online_cpus().iter().map(locate).collect()
    }
}

/// The CPUs and threads that places refer to.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// By number.
    pub cpus: HashMap<u32, CpuLocation>,
    /// The id and name of each thread.
    pub threads: Vec<(i64, Vec<u8>)>,
}

/// One part of an [`Aggregation`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bucket {
    /// Everything.
    #[default]
    Whole,
    /// Several CPUs: the letters and numbers of a name such as `S0-D0-C3`.
    Part(Vec<(&'static str, i32)>),
    /// One CPU.
    Cpu(u32),
    /// One thread, by id and name.
    Thread(i64, Vec<u8>),
}

impl Machine {
    /// The machine that a recording describes. No feature holds clusters.
    pub fn recorded(features: &Features, threads: Vec<(i64, Vec<u8>)>) -> Self {
        let set = |list: &str| list.parse::<CpuSet>().unwrap_or_default();
        let topology = features.cpu_topology.clone().unwrap_or_default();
        let locate = |(cpu, &CpuPlace { core, socket }): (u32, &CpuPlace)| {
            let die = topology.die_ids.get(cpu as usize).copied().unwrap_or(-1);
            (cpu, CpuLocation { socket, die, cluster: -1, core, node: 0, caches: Vec::new() })
        };
        let mut cpus: HashMap<u32, CpuLocation> = (0..).zip(&topology.places).map(locate).collect();
        let mut each = |members: &CpuSet, change: &dyn Fn(&mut CpuLocation)| {
            members.iter().for_each(|cpu| cpus.get_mut(&cpu).into_iter().for_each(change));
        };
        for node in &features.numa_nodes {
            each(&set(&node.cpus), &|location| location.node = node.node.cast_signed());
        }
        for cache in features.caches.iter().flat_map(|all| &all.caches).filter(|cache| cache.kind != "Instruction") {
            // Nor are the ids of caches stored, so each goes by its first CPU.
            let members = set(&cache.cpus);
            let id = members.iter().next().unwrap_or(0).cast_signed();
            each(&members, &|location| location.caches.push((cache.level, id)));
        }
        Self { cpus, threads }
    }

    pub(super) fn bucket(&self, aggregation: Aggregation, place: Place) -> Bucket {
        static UNKNOWN: CpuLocation =
            CpuLocation { socket: -1, die: -1, cluster: -1, core: -1, node: -1, caches: Vec::new() };
        let at = place.cpu.and_then(|cpu| self.cpus.get(&cpu)).unwrap_or(&UNKNOWN);
        // Where the kernel knows no dies, a package is one.
        let in_die =
            |more: &[(&'static str, i32)]| Bucket::Part([&[("S", at.socket), ("D", at.die.max(0))], more].concat());
        match aggregation {
            Aggregation::Global => Bucket::Whole,
            Aggregation::Cpu => place.cpu.map_or(Bucket::Whole, Bucket::Cpu),
            Aggregation::Core => in_die(&[("C", at.core)]),
            Aggregation::Cache(wanted) => {
                let candidates = at.caches.iter().filter(|(level, _)| wanted == 0 || *level == wanted);
                let (level, id) = candidates.max().copied().unwrap_or((wanted, -1));
                in_die(&[("L", level.cast_signed()), ("ID", id)])
            }
            Aggregation::Cluster => in_die(&[("CLS", at.cluster)]),
            Aggregation::Die => in_die(&[]),
            Aggregation::Socket => Bucket::Part(vec![("S", at.socket)]),
            Aggregation::Node => Bucket::Part(vec![("N", at.node)]),
            Aggregation::Thread => {
                let thread = place.thread.and_then(|index| self.threads.get(index as usize));
                thread.map_or(Bucket::Whole, |(id, name)| Bucket::Thread(*id, name.clone()))
            }
        }
    }
}
