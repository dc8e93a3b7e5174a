//! Header features: what a recording says about its machine, its events and itself.

mod domains;
mod machine;
mod recording;
mod stored;

use std::collections::BTreeMap;

pub use domains::{Domain, Domains};
pub use machine::*;
pub use recording::*;
use stored::Stored;

use crate::{BuildIdEntry, Cursor, Endian, Error, Event, TooShort};

/// The features of one recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Features {
    /// Tracepoint formats.
    pub tracing_data: Option<Vec<u8>>,
    /// The binaries that were sampled.
    pub build_ids: Vec<BuildIdEntry>,
    /// The machine's name.
    pub hostname: Option<String>,
    /// The kernel's release.
    pub os_release: Option<String>,
    /// The recorder's version.
    pub version: Option<String>,
    /// The architecture, as `uname -m` names it.
    pub arch: Option<String>,
    /// The number of processors.
    pub cpu_counts: Option<CpuCounts>,
    /// The processor's name.
    pub cpu_description: Option<String>,
    /// Its vendor, family, model and stepping.
    pub cpuid: Option<String>,
    /// The memory in kB.
    pub total_memory: Option<u64>,
    /// The recorder's command line.
    pub command_line: Vec<String>,
    /// The events again, with their names.
    pub event_descs: Vec<Event>,
    /// Which processors share cores, dies and sockets.
    pub cpu_topology: Option<CpuTopology>,
    /// The NUMA nodes.
    pub numa_nodes: Vec<NumaNode>,
    /// Samples have branch stacks.
    pub branch_stack: bool,
    /// The numbers of the PMUs.
    pub pmu_mappings: Vec<PmuMapping>,
    /// The groups of more than one event.
    pub groups: Vec<Group>,
    /// It holds counts from `stat record`.
    pub stat: bool,
    /// The processor caches.
    pub caches: Option<Caches>,
    /// The span of the samples.
    pub sample_times: Option<SampleTimes>,
    /// The physical memory of each node.
    pub memory_topology: Option<MemoryTopology>,
    /// The resolution in nanoseconds of the clock that was asked for.
    pub clock_resolution: Option<u64>,
    /// The version of the directory format, if the recording is a directory.
    pub directory_version: Option<u64>,
    /// How records are compressed.
    pub compression: Option<Compression>,
    /// What the core PMU can do.
    pub cpu_capabilities: Vec<Capability>,
    /// Ties the samples' clock to the wall clock.
    pub clock_reference: Option<ClockReference>,
    /// The kinds of core in a hybrid processor.
    pub hybrid_pmus: Vec<HybridPmu>,
    /// What other PMUs can do.
    pub pmu_capabilities: Vec<PmuCapabilities>,
    /// The instruction set.
    pub elf_machine: Option<ElfMachine>,
    /// The bytes in a cache line.
    pub cache_line_size: Option<u32>,
    /// Copies of perf maps and jitdumps. This feature is perfo's own, and perf passes over it.
    pub jit_files: Vec<JitFile>,
    /// Features that are kept as they were stored, by number.
    pub opaque: BTreeMap<u32, Vec<u8>>,
}

/// One feature: its number, its name, and how it gets into and out of [`Features`].
struct Feature {
    id: u32,
    name: &'static str,
    read: fn(&mut Features, &mut Cursor<'_>) -> Result<(), TooShort>,
    write: fn(&Features) -> Option<Vec<u8>>,
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes
}

macro_rules! feature {
    ($id:literal, $name:literal, Option $field:ident) => {
        Feature {
            id: $id,
            name: $name,
            read: |all, fields| Stored::read(fields).map(|value| all.$field = Some(value)),
            write: |all| all.$field.as_ref().map(|value| written(|out| value.write(out))),
        }
    };
    ($id:literal, $name:literal, Vec $field:ident) => {
        Feature {
            id: $id,
            name: $name,
            read: |all, fields| Stored::read(fields).map(|items| all.$field = items),
            write: |all| (!all.$field.is_empty()).then(|| written(|out| all.$field.write(out))),
        }
    };
    ($id:literal, $name:literal, bool $field:ident) => {
        Feature {
            id: $id,
            name: $name,
            read: |all, _| Ok(true).map(|present| all.$field = present),
            write: |all| all.$field.then(Vec::new),
        }
    };
}

const FEATURES: &[Feature] = &[
    Feature {
        id: 1,
        name: "TRACING_DATA",
        read: |all, fields| Ok(fields.rest()).map(|bytes| all.tracing_data = Some(bytes.to_vec())),
        write: |all| all.tracing_data.clone(),
    },
    Feature {
        id: 2,
        name: "BUILD_ID",
        read: |all, fields| read_build_ids(fields).map(|entries| all.build_ids.extend(entries)),
        write: |all| {
            (!all.build_ids.is_empty())
                .then(|| written(|out| all.build_ids.iter().for_each(|entry| entry.write(0, out))))
        },
    },
    feature!(3, "HOSTNAME", Option hostname),
    feature!(4, "OSRELEASE", Option os_release),
    feature!(5, "VERSION", Option version),
    feature!(6, "ARCH", Option arch),
    feature!(7, "NRCPUS", Option cpu_counts),
    feature!(8, "CPUDESC", Option cpu_description),
    feature!(9, "CPUID", Option cpuid),
    feature!(10, "TOTAL_MEM", Option total_memory),
    feature!(11, "CMDLINE", Vec command_line),
    Feature {
        id: 12,
        name: "EVENT_DESC",
        read: |all, fields| read_events(fields).map(|events| all.event_descs = events),
        write: |all| (!all.event_descs.is_empty()).then(|| written(|out| write_events(&all.event_descs, out))),
    },
    Feature {
        id: 13,
        name: "CPU_TOPOLOGY",
        read: |all, fields| {
            let cpus = all.cpu_counts.as_ref().map_or(0, |counts| counts.available);
            CpuTopology::read(fields, cpus).map(|topology| all.cpu_topology = Some(topology))
        },
        write: |all| all.cpu_topology.as_ref().map(|topology| written(|out| topology.write(out))),
    },
    feature!(14, "NUMA_TOPOLOGY", Vec numa_nodes),
    feature!(15, "BRANCH_STACK", bool branch_stack),
    feature!(16, "PMU_MAPPINGS", Vec pmu_mappings),
    feature!(17, "GROUP_DESC", Vec groups),
    feature!(19, "STAT", bool stat),
    feature!(20, "CACHE", Option caches),
    feature!(21, "SAMPLE_TIME", Option sample_times),
    feature!(22, "MEM_TOPOLOGY", Option memory_topology),
    feature!(23, "CLOCKID", Option clock_resolution),
    feature!(24, "DIR_FORMAT", Option directory_version),
    feature!(27, "COMPRESSED", Option compression),
    feature!(28, "CPU_PMU_CAPS", Vec cpu_capabilities),
    feature!(29, "CLOCK_DATA", Option clock_reference),
    feature!(30, "HYBRID_TOPOLOGY", Vec hybrid_pmus),
    feature!(31, "PMU_CAPS", Vec pmu_capabilities),
    feature!(33, "E_MACHINE", Option elf_machine),
    feature!(34, "CLN_SIZE", Option cache_line_size),
    feature!(250, "PERFO_JIT_FILES", Vec jit_files),
];

/// The known features that are kept in [`Features::opaque`].
const OPAQUE: [(u32, &str); 4] = [(18, "AUXTRACE"), (25, "BPF_PROG_INFO"), (26, "BPF_BTF"), (32, "CPU_DOMAIN_INFO")];

/// Numbers from this one on are for other recorders than perf.
const FIRST_PRIVATE: u32 = 128;

/// The number and name of each of perf's features, in order.
pub fn names() -> BTreeMap<u32, &'static str> {
    FEATURES
        .iter()
        .map(|feature| (feature.id, feature.name))
        .chain(OPAQUE)
        .filter(|(id, _)| *id < FIRST_PRIVATE)
        .collect()
}

impl Features {
    /// Takes in feature `id`, from a section of the file or a record of the stream.
    pub fn read(&mut self, id: u32, bytes: &[u8], endian: Endian) -> Result<(), Error> {
        match FEATURES.iter().find(|feature| feature.id == id) {
            Some(feature) => (feature.read)(self, &mut Cursor::new(bytes, endian))?,
            None => drop(self.opaque.insert(id, bytes.to_vec())),
        }
        Ok(())
    }

    /// The number and contents of each feature that is present, in order.
    pub fn sections(&self) -> Vec<(u32, Vec<u8>)> {
        let mut all = self.opaque.clone();
        all.extend(FEATURES.iter().filter_map(|feature| Some((feature.id, (feature.write)(self)?))));
        all.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_big_endian_group_is_read() {
        let bytes = [&[0, 0, 0, 1, 0, 0, 0, 4][..], b"ab\0\0", &[0, 0, 0, 2, 0, 0, 0, 3]].concat();
        let mut features = Features::default();
        features.read(17, &bytes, Endian::Big).unwrap();
        assert_eq!(features.groups, [Group { name: "ab".into(), leader: 2, members: 3 }]);
    }

    #[test]
    fn a_count_beyond_the_section_is_refused() {
        for id in [11, 12, 13, 14, 16, 17, 20, 22, 28, 30, 31] {
            assert!(Features::default().read(id, &[0xff; 32], Endian::Little).is_err(), "{id}");
        }
    }

    #[test]
    fn what_is_written_is_read_back() {
        let places = vec![CpuPlace { core: 0, socket: 1 }, CpuPlace { core: -1, socket: -1 }];
        let features = Features {
            cpu_counts: Some(CpuCounts { available: 2, online: 1 }),
            cpu_topology: Some(CpuTopology { sockets: vec!["0".into()], places, ..CpuTopology::default() }),
            memory_topology: Some(MemoryTopology {
                block_size: 9,
                nodes: vec![MemoryNode { node: 1, size: 65, blocks: vec![3, 1] }],
            }),
            command_line: vec!["perfo".into(), "x".repeat(64)],
            stat: true,
            opaque: [(200, vec![1, 2])].into(),
            ..Features::default()
        };
        let mut read = Features::default();
        features.sections().iter().for_each(|(id, bytes)| read.read(*id, bytes, Endian::NATIVE).unwrap());
        assert_eq!(read, features);
    }
}
