//! Functions that can be named and decoded without the timeline, which a live recorder keeps changing.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use perfo_binary::disassembly::Slot;
use perfo_binary::{Binary, Symbol};
use perfo_timeline::{ModuleId, Timeline};

/// A binary and its names.
#[derive(Debug)]
pub struct Owner {
    /// Its symbols and code.
    pub binary: Arc<Binary>,
    /// Its name in a report.
    pub short_name: String,
    /// Its path.
    pub long_name: String,
    /// Whether it belongs to a kernel.
    pub is_kernel: bool,
    slots: OnceLock<HashMap<u64, Slot>>,
}

impl Owner {
    /// What the dynamic linker puts at an ELF address.
    pub(super) fn slot(&self, address: u64) -> Option<&Slot> {
        self.slots.get_or_init(|| self.binary.slots()).get(&address)
    }
}

/// The binaries of a timeline's modules.
#[derive(Clone, Debug, Default)]
pub struct Binaries(Vec<Option<Arc<Owner>>>);

impl Binaries {
    /// Those of every module so far. No file is opened.
    pub fn new(timeline: &Timeline) -> Self {
        let owners = timeline.modules().iter().map(|module| {
            Some(Arc::new(Owner {
                binary: Arc::clone(module.binary()?),
                short_name: module.short_name.clone(),
                long_name: module.long_name.clone(),
                is_kernel: module.is_kernel(),
                slots: OnceLock::new(),
            }))
        });
        Self(owners.collect())
    }

    /// The binary of `module`, if it has one.
    pub fn owner(&self, module: ModuleId) -> Option<&Arc<Owner>> {
        self.0.get(module.0 as usize)?.as_ref()
    }

    /// The function that holds `offset` in `module`.
    pub fn function(&self, module: ModuleId, offset: u64) -> Option<BinarySymbol> {
        BinarySymbol::at(self.owner(module)?, offset)
    }
}

/// One symbol of one binary.
#[derive(Clone, Debug)]
pub struct BinarySymbol {
    /// The binary.
    pub owner: Arc<Owner>,
    /// The offset of its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    index: u32,
}

impl BinarySymbol {
    /// The function that holds `offset`.
    pub fn at(owner: &Arc<Owner>, offset: u64) -> Option<Self> {
        let Symbol { start, size, index, .. } = owner.binary.function_around(offset).0?;
        Some(Self { owner: Arc::clone(owner), start, size, index })
    }

    /// Its name as it is shown.
    pub fn name(&self) -> &str {
        self.symbol().map_or("", |symbol| symbol.name())
    }

    /// Equal for the same function, whichever modules led to it.
    pub fn id(&self) -> (u32, u32) {
        (self.owner.binary.id(), self.index)
    }

    pub(super) fn symbol(&self) -> Option<Symbol<'_>> {
        self.owner.binary.symbol_at_index(self.index)
    }

    pub(super) fn holds(&self, offset: u64) -> bool {
        offset.wrapping_sub(self.start) < self.size
    }
}
