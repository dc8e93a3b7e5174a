//! The header features that describe this machine.

use std::collections::BTreeSet;

use perfo_data::Features;
use perfo_data::features::{
    Cache, Caches, Capability, CpuCounts, CpuPlace, CpuTopology, HybridPmu, MemoryNode, MemoryTopology, NumaNode,
    PmuCapabilities, PmuMapping,
};
use perfo_kernel::sysfs::{self, Sysfs};
use perfo_kernel::{CpuModel, CpuSet};

/// The kernel, processors, memory and PMUs of this machine.
pub fn describe_machine() -> Features {
    let (sysfs, system) = (Sysfs::from_env(), rustix::system::uname());
    let text = |text: &std::ffi::CStr| Some(text.to_string_lossy().into_owned());
    let (model, online, memory) = (CpuModel::read(&sysfs), sysfs.online_cpus(), rustix::system::sysinfo());
    let available = sysfs.present_cpus().iter().chain(online.iter()).max().map_or(0, |highest| highest + 1);
    let numa_node = |node: sysfs::NumaNode| NumaNode {
        node: node.id,
        total_memory: node.total_kib,
        free_memory: node.free_kib,
        cpus: node.cpus.to_string(),
    };
    let cache = |sysfs::Cache { level, line_size, sets, ways, kind, size, cpus, .. }| Cache {
        level,
        line_size,
        sets,
        ways,
        kind,
        size,
        cpus: cpus.to_string(),
    };
    let caches: Vec<Cache> = sysfs.caches().into_iter().map(cache).collect();
    let mut features = Features {
        hostname: text(system.nodename()),
        os_release: text(system.release()),
        arch: text(system.machine()),
        cpu_counts: Some(CpuCounts { available, online: online.len() as u32 }),
        cpu_description: model.description,
        cpuid: model.cpuid,
        total_memory: (memory.totalram as u128 * u128::from(memory.mem_unit) / 1024).try_into().ok(),
        cpu_topology: Some(topology(&sysfs, &online, available)),
        numa_nodes: sysfs.numa_nodes().into_iter().map(numa_node).collect(),
        caches: (!caches.is_empty()).then_some(Caches { version: 1, caches }),
        memory_topology: sysfs.memory_nodes().map(memory_topology),
        ..Features::default()
    };
    add_pmus(&sysfs, &mut features);
    features
}

fn topology(sysfs: &Sysfs, online: &CpuSet, available: u32) -> CpuTopology {
    let place = |cpu| if online.contains(cpu) { sysfs.cpu_place(cpu) } else { sysfs::CpuPlace::default() };
    let places: Vec<_> = (0..available).map(place).collect();
    let siblings = |of: fn(&sysfs::CpuPlace) -> &CpuSet| {
        let sets: BTreeSet<_> = places.iter().map(of).filter(|cpus| !cpus.is_empty()).collect();
        sets.into_iter().map(CpuSet::to_string).collect()
    };
    let known = |id: Option<i32>| id.unwrap_or(-1);
    CpuTopology {
        sockets: siblings(|place| &place.socket_cpus),
        cores: siblings(|place| &place.core_cpus),
        dies: siblings(|place| &place.die_cpus),
        places: places.iter().map(|place| CpuPlace { core: known(place.core), socket: known(place.socket) }).collect(),
        die_ids: places.iter().map(|place| known(place.die)).collect(),
    }
}

fn memory_topology(memory: sysfs::MemoryNodes) -> MemoryTopology {
    let node = |node: sysfs::MemoryNode| {
        let size = node.blocks.iter().max().map_or(0, |&highest| u64::from(highest) + 1);
        let mut blocks = vec![0; size.div_ceil(64) as usize];
        node.blocks.iter().for_each(|&block| blocks[block as usize / 64] |= 1 << (block % 64));
        MemoryNode { node: node.id.into(), size, blocks }
    };
    MemoryTopology { block_size: memory.block_size, nodes: memory.nodes.into_iter().map(node).collect() }
}

fn add_pmus(sysfs: &Sysfs, features: &mut Features) {
    for pmu in sysfs.pmus() {
        let name = pmu.name.clone();
        features.pmu_mappings.extend(pmu.type_id().map(|kind| PmuMapping { kind, name: name.clone() }));
        features
            .hybrid_pmus
            .extend(pmu.core_cpus().map(|cpus| HybridPmu { pmu: name.clone(), cpus: cpus.to_string() }));
        let capabilities: Vec<_> =
            pmu.capabilities().into_iter().map(|(name, value)| Capability { name, value }).collect();
        if name == "cpu" {
            features.cpu_capabilities = capabilities;
        } else if !capabilities.is_empty() {
            features.pmu_capabilities.push(PmuCapabilities { capabilities, pmu: name });
        }
    }
    if features.hybrid_pmus.len() == 1 {
        features.hybrid_pmus.clear();
    }
}
