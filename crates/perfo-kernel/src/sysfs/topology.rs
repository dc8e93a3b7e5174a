//! CPUs, caches and memory nodes.

use std::fs;

use super::{Sysfs, numbered, read_value};
use crate::CpuSet;

const CPUS: &str = "devices/system/cpu";
const NODES: &str = "devices/system/node";

/// Where a CPU sits. An id that the kernel does not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuPlace {
    /// The physical package.
    pub socket: Option<i32>,
    /// The die within the package.
    pub die: Option<i32>,
    /// The cluster of cores.
    pub cluster: Option<i32>,
    /// The core within the package.
    pub core: Option<i32>,
    /// The CPUs of the same package.
    pub socket_cpus: CpuSet,
    /// The CPUs of the same die; empty where the kernel knows no dies.
    pub die_cpus: CpuSet,
    /// The hardware threads of the same core.
    pub core_cpus: CpuSet,
}

/// One CPU cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    /// 1 for L1, and so on.
    pub level: u32,
    /// Its number among the caches of that level.
    pub id: Option<u32>,
    /// `Data`, `Instruction` or `Unified`.
    pub kind: String,
    /// As the kernel prints it, such as `32K`.
    pub size: String,
    /// Bytes in a line.
    pub line_size: u32,
    /// Number of sets.
    pub sets: u32,
    /// Ways of associativity.
    pub ways: u32,
    /// The CPUs that share it.
    pub cpus: CpuSet,
}

/// One NUMA node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumaNode {
    /// The node's number.
    pub id: u32,
    /// Its memory, in KiB.
    pub total_kib: u64,
    /// Its free memory, in KiB.
    pub free_kib: u64,
    /// Its CPUs.
    pub cpus: CpuSet,
}

/// Which physical memory belongs to which node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryNodes {
    /// Bytes in a block.
    pub block_size: u64,
    /// The nodes, in order.
    pub nodes: Vec<MemoryNode>,
}

/// The physical memory of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryNode {
    /// The node's number.
    pub id: u32,
    /// Its blocks' numbers, ascending.
    pub blocks: Vec<u32>,
}

impl Sysfs {
    /// The CPUs that run now. Without sysfs, as many as this process may use, counted from 0.
    pub fn online_cpus(&self) -> CpuSet {
        self.value(format!("{CPUS}/online"))
            .unwrap_or_else(|| (0..).take(std::thread::available_parallelism().map_or(1, usize::from)).collect())
    }

    /// The CPUs that the machine has, running or not.
    pub fn present_cpus(&self) -> CpuSet {
        self.value(format!("{CPUS}/present")).unwrap_or_else(|| self.online_cpus())
    }

    /// Where `cpu` sits.
    pub fn cpu_place(&self, cpu: u32) -> CpuPlace {
        let folder = self.path(format!("{CPUS}/cpu{cpu}/topology"));
        let id = |name: &str| read_value(folder.join(name));
        let cpus = |name: &str| read_value(folder.join(name)).unwrap_or_default();
        CpuPlace {
            socket: id("physical_package_id"),
            die: id("die_id"),
            cluster: id("cluster_id"),
            core: id("core_id"),
            socket_cpus: cpus("core_siblings_list"),
            die_cpus: cpus("die_cpus_list"),
            core_cpus: cpus("thread_siblings_list"),
        }
    }

    /// Every cache once, by level and then by CPU.
    pub fn caches(&self) -> Vec<Cache> {
        let mut found: Vec<(u32, Cache)> = Vec::new();
        for cpu in self.online_cpus().iter() {
            let folder = self.path(format!("{CPUS}/cpu{cpu}/cache"));
            for index in numbered(&folder, "index") {
                if found.iter().any(|(seen, cache)| *seen == index && cache.cpus.contains(cpu)) {
                    continue;
                }
                let file = |name: &str| folder.join(format!("index{index}/{name}"));
                let Some(level) = read_value(file("level")) else { continue };
                let cache = Cache {
                    level,
                    id: read_value(file("id")),
                    kind: read_value(file("type")).unwrap_or_default(),
                    size: read_value(file("size")).unwrap_or_default(),
                    line_size: read_value(file("coherency_line_size")).unwrap_or_default(),
                    sets: read_value(file("number_of_sets")).unwrap_or_default(),
                    ways: read_value(file("ways_of_associativity")).unwrap_or_default(),
                    cpus: read_value(file("shared_cpu_list")).unwrap_or_default(),
                };
                found.push((index, cache));
            }
        }
        found.sort_by_key(|(_, cache)| cache.level);
        found.into_iter().map(|(_, cache)| cache).collect()
    }

    /// The NUMA nodes; none on a kernel built without NUMA.
    pub fn numa_nodes(&self) -> Vec<NumaNode> {
        let node = |id: u32| {
            let memory = fs::read_to_string(self.path(format!("{NODES}/node{id}/meminfo"))).unwrap_or_default();
            let kib = |label: &str| memory.split_once(label)?.1.split_whitespace().next()?.parse().ok();
            NumaNode {
                id,
                total_kib: kib("MemTotal:").unwrap_or(0),
                free_kib: kib("MemFree:").unwrap_or(0),
                cpus: self.value(format!("{NODES}/node{id}/cpulist")).unwrap_or_default(),
            }
        };
        numbered(self.path(NODES), "node").into_iter().map(node).collect()
    }

    /// The memory blocks of each node, on a kernel with memory hotplug.
    pub fn memory_nodes(&self) -> Option<MemoryNodes> {
        let block_size: String = self.value("devices/system/memory/block_size_bytes")?;
        let node = |id: u32| MemoryNode { id, blocks: numbered(self.path(format!("{NODES}/node{id}")), "memory") };
        Some(MemoryNodes {
            block_size: u64::from_str_radix(&block_size, 16).ok()?,
            nodes: numbered(self.path(NODES), "node").into_iter().map(node).collect(),
        })
    }
}
