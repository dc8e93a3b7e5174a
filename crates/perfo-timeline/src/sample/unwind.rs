//! Unwinds the copy of the stack in a sample, for readers and for the recorder.

use std::cell::Cell;

use perfo_data::{CpuMode, Sample, context};
use perfo_unwind::{AddressSpace, Architecture, Code, End, Registers, Snapshot, Unwinder};

use super::Frame;
use crate::{Mapping, Maps, ModuleId, Task, Timeline};

const PROT_EXEC: u32 = 4;
const ABI_32_BIT: u64 = 1;

/// Unwinds samples. It remembers rules, so keep one for each thread.
#[derive(Default)]
pub struct StackUnwinder {
    unwinder: Unwinder,
    frames: Vec<perfo_unwind::Frame>,
    callchain: Vec<u64>,
}

/// The user-space call chain of one sample.
pub struct Unwound<'u, 't> {
    /// Innermost first.
    pub frames: &'u [perfo_unwind::Frame],
    /// Why there are no more.
    pub end: End,
    /// If the chain is complete, how many bytes of the copy its frames take up.
    pub stack_in_use: Option<u64>,
    space: Space<'t>,
}

struct Space<'t> {
    timeline: &'t Timeline,
    maps: &'t Maps,
    /// Callers tend to lie in the same mapping.
    latest: Cell<Option<&'t Mapping>>,
}

impl<'t> Space<'t> {
    #[inline]
    fn find(&self, address: u64) -> Option<&'t Mapping> {
        self.latest
            .set(self.latest.get().filter(|latest| latest.contains(address)).or_else(|| self.maps.find(address)));
        self.latest.get()
    }
}

impl AddressSpace for Space<'_> {
    #[inline]
    fn code_at(&self, address: u64) -> Option<Code<'_>> {
        let mapping = self.find(address).filter(|mapping| mapping.protection & PROT_EXEC != 0)?;
        let binary = self.timeline.module(mapping.module).binary().map(|binary| &**binary);
        Some(Code { binary, offset: mapping.offset_of(address) })
    }
}

impl StackUnwinder {
    /// The chain of `sample`, which `task` ran. `None` if it has no user registers, as a kernel thread has not.
    pub fn unwind<'t>(
        &mut self,
        timeline: &'t Timeline,
        task: &Task<'t>,
        sample: &Sample<'_>,
    ) -> Option<Unwound<'_, 't>> {
        let sampled = Some(sample.user_registers).filter(|registers| registers.abi != 0)?;
        let architecture = match (timeline.library().provenance().architecture(), sampled.abi) {
            (Architecture::X86_64, ABI_32_BIT) => Architecture::X86,
            (Architecture::Aarch64, ABI_32_BIT) => Architecture::Arm,
            (architecture, _) => architecture,
        };
        let registers = Registers::from_sample(architecture, sampled.mask, sampled.values.iter());
        let maps = registers.instruction_pointer().map_or(task.maps, |address| task.maps_holding(sample, address));
        let space = Space { timeline, maps, latest: Cell::new(None) };
        self.callchain.clear();
        self.callchain.extend(sample.callchain.iter().skip_while(|&entry| entry != context::USER).skip(1));
        self.frames.clear();
        let snapshot = Snapshot { registers: &registers, stack: sample.user_stack, callchain: &self.callchain };
        let end = self.unwinder.unwind(&snapshot, &space, &mut self.frames);
        Some(Unwound { frames: &self.frames, end, stack_in_use: self.unwinder.stack_in_use(), space })
    }
}

impl Unwound<'_, '_> {
    /// The module in which the chain ends.
    pub fn last_module(&self) -> ModuleId {
        let mapping = self.frames.last().and_then(|frame| self.space.find(frame.lookup_address()));
        mapping.map_or(ModuleId::UNKNOWN, |mapping| mapping.module)
    }

    /// Callers are given by an address inside their call, as perf shows them.
    pub(super) fn located(&self) -> impl Iterator<Item = Frame> {
        let addresses = self.frames.iter().map(|frame| frame.lookup_address());
        addresses.map(|address| Frame::new(address, CpuMode::User, self.space.find(address)))
    }
}

impl<'t> Task<'t> {
    /// The maps for a user stack that starts at `address`: the old program's, while the kernel is still inside the
    /// exec that took it away.
    pub(super) fn maps_holding(&self, sample: &Sample<'_>, address: u64) -> &'t Maps {
        if sample.cpu_mode() == CpuMode::Kernel && self.maps.find(address).is_none() {
            self.before_exec
        } else {
            self.maps
        }
    }
}
