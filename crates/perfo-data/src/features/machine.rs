//! Features that describe the machine.

use super::stored::{Stored, read_many, stored};
use crate::{Cursor, TooShort};

stored! {
    /// How many processors there are.
    struct CpuCounts {
        /// Those that are present.
        available: u32,
        /// Those that are switched on.
        online: u32,
    }

    /// Where one processor sits; -1 for one that is off.
    struct CpuPlace {
        /// Its core within the socket.
        core: i32,
        /// Its socket.
        socket: i32,
    }

    /// A NUMA node.
    struct NumaNode {
        /// Its number.
        node: u32,
        /// Its memory in kB.
        total_memory: u64,
        /// What was free of that.
        free_memory: u64,
        /// Its processors, as a list such as `0-3`.
        cpus: String,
    }

    /// The number that `perf_event_attr` gives a PMU.
    struct PmuMapping {
        /// The number.
        kind: u32,
        /// Its name in sysfs.
        name: String,
    }

    /// One processor cache.
    struct Cache {
        /// 1 for the nearest.
        level: u32,
        /// The bytes in a line.
        line_size: u32,
        /// The number of sets.
        sets: u32,
        /// Its associativity.
        ways: u32,
        /// `Data`, `Instruction` or `Unified`.
        kind: String,
        /// Such as `32K`.
        size: String,
        /// The processors that share it.
        cpus: String,
    }

    /// Every processor cache.
    struct Caches {
        /// Always 1.
        version: u32,
        /// Each once.
        caches: Vec<Cache>,
    }

    /// A file in a PMU's `caps` folder.
    struct Capability {
        /// Its name.
        name: String,
        /// Its contents.
        value: String,
    }

    /// What one PMU can do.
    struct PmuCapabilities {
        /// Its capabilities.
        capabilities: Vec<Capability>,
        /// Its name.
        pmu: String,
    }

    /// One kind of core in a hybrid processor.
    struct HybridPmu {
        /// Its PMU's name.
        pmu: String,
        /// The processors of that kind.
        cpus: String,
    }

    /// The instruction set, as an ELF header gives it.
    struct ElfMachine {
        /// `e_machine`.
        machine: u32,
        /// `e_flags`.
        flags: u32,
    }
}

/// Which processors share what. It has grown twice, and old files lack the later parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuTopology {
    /// The processors of each socket.
    pub sockets: Vec<String>,
    /// The processors of each core.
    pub cores: Vec<String>,
    /// The place of each available processor.
    pub places: Vec<CpuPlace>,
    /// The processors of each die.
    pub dies: Vec<String>,
    /// The die of each available processor.
    pub die_ids: Vec<i32>,
}

impl CpuTopology {
    pub(super) fn read(fields: &mut Cursor<'_>, cpus: u32) -> Result<Self, TooShort> {
        let mut topology = Self { sockets: Stored::read(fields)?, cores: Stored::read(fields)?, ..Self::default() };
        // In a stream, padding follows whichever part is the last.
        let has_more = |fields: &Cursor<'_>| fields.rest().len() >= size_of::<u64>();
        if has_more(fields) {
            topology.places = read_many(fields, cpus.into())?;
        }
        if has_more(fields) {
            (topology.dies, topology.die_ids) = (Stored::read(fields)?, read_many(fields, cpus.into())?);
        }
        Ok(topology)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        self.sockets.write(out);
        self.cores.write(out);
        self.places.iter().for_each(|place| place.write(out));
        if !self.dies.is_empty() {
            self.dies.write(out);
            self.die_ids.iter().for_each(|die| die.write(out));
        }
    }
}

/// Which blocks of physical memory belong to which node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryTopology {
    /// The bytes in a block.
    pub block_size: u64,
    /// The nodes.
    pub nodes: Vec<MemoryNode>,
}

/// The physical memory of one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryNode {
    /// Its number.
    pub node: u64,
    /// How many bits of `blocks` count.
    pub size: u64,
    /// A bit for each block, set if the node has it.
    pub blocks: Vec<u64>,
}

impl Stored for MemoryTopology {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let (_version, block_size, count) = (fields.u64()?, fields.u64()?, fields.u64()?);
        Ok(Self { block_size, nodes: read_many(fields, count)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        [1, self.block_size, self.nodes.len() as u64].iter().for_each(|word| word.write(out));
        self.nodes.iter().for_each(|node| node.write(out));
    }
}

impl Stored for MemoryNode {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let (node, _size, size) = (fields.u64()?, fields.u64()?, fields.u64()?);
        Ok(Self { node, size, blocks: read_many(fields, size.div_ceil(64))? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        [self.node, self.size, self.size].iter().chain(&self.blocks).for_each(|word| word.write(out));
    }
}
