//! Unwinds the copy of the stack in a sample, for readers and for the recorder.

use std::cell::Cell;

use perfo_data::{Attr, CpuMode, Sample, context, misc};
use perfo_timeline::{Frame, Mapping, Maps, ModuleId, Task, Timeline};
use perfo_unwind::{
    AddressSpace, Architecture, Code, End, Exit, FrameAddress, GeneratedFrame, Precision, Registers, Snapshot, Taken,
    Unwinder,
};

const PROT_EXEC: u32 = 4;
const ABI_32_BIT: u64 = 1;
/// A record has 64 KiB for everything.
const LARGE_COPY: u32 = 60 << 10;
/// The top of a stack, where frames lie close together.
const PREFETCHED: usize = 1024;

/// Knows the way out of the frames of a runtime.
pub type Guide<'a> = dyn Fn(&GeneratedFrame<'_>) -> Option<Exit> + 'a;

/// Unwinds samples. It remembers rules, so keep one for each thread.
#[derive(Default)]
pub struct StackUnwinder {
    unwinder: Unwinder,
    frames: Vec<FrameAddress>,
    callchain: Vec<u64>,
}

/// The user-space call chain of one sample.
pub struct Unwound<'u, 't> {
    /// Innermost first.
    pub frames: &'u [FrameAddress],
    /// With a [`Guide`], the registers of those that lie in the copy.
    pub registers: &'u [Registers],
    /// Why there are no more.
    pub end: End,
    /// If the chain is complete, how many bytes of the copy its frames take up.
    pub stack_in_use: Option<u64>,
    /// If the copy ended inside a frame of known size, the address at which that ends.
    pub cut_frame_end: Option<u64>,
    taken: Taken,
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

/// A process whose runtime helps.
struct Guided<'a, 't>(&'a Space<'t>, &'a Guide<'a>);

impl AddressSpace for Guided<'_, '_> {
    fn code_at(&self, address: u64) -> Option<Code<'_>> {
        self.0.code_at(address)
    }

    fn has_runtime(&self) -> bool {
        true
    }

    fn exit_of(&self, frame: &GeneratedFrame<'_>) -> Option<Exit> {
        self.1(frame)
    }
}

impl StackUnwinder {
    /// The chain of `sample`, which `task` ran. `None` if it has no user registers, as a kernel thread has not.
    pub fn unwind<'t>(
        &mut self,
        timeline: &'t Timeline,
        task: &Task<'t>,
        sample: &Sample<'_>,
        attr: &Attr,
        guide: Option<&Guide<'_>>,
    ) -> Option<Unwound<'_, 't>> {
        let (architecture, registers) = user_registers(timeline, sample)?;
        let maps = registers.instruction_pointer().map_or(task.maps, |address| task.maps_holding(sample, address));
        let space = Space { timeline, maps, latest: Cell::new(None) };
        self.callchain.clear();
        self.callchain.extend(user_callchain(sample));
        self.frames.clear();
        perfo_data::prefetch(&sample.user_stack[..sample.user_stack.len().min(PREFETCHED)]);
        let snapshot = Snapshot {
            registers: &registers,
            stack: sample.user_stack,
            callchain: &self.callchain,
            precision: precision(architecture, sample, attr),
        };
        let end = match guide {
            Some(guide) => self.unwinder.unwind(&snapshot, &Guided(&space, guide), &mut self.frames),
            None => self.unwinder.unwind(&snapshot, &space, &mut self.frames),
        };
        Some(Unwound {
            frames: &self.frames,
            registers: self.unwinder.frame_registers(),
            end,
            stack_in_use: self.unwinder.stack_in_use(),
            cut_frame_end: self.unwinder.cut_frame_end(),
            taken: match attr.sample_stack_user {
                _ if self.callchain.is_empty() => Taken::Copy,
                ..LARGE_COPY => Taken::CopyAndChain,
                _ => Taken::LargestCopyAndChain,
            },
            space,
        })
    }

    /// The return address in the link register, if it is missing from the frame pointers' chain in `sample`.
    pub(super) fn skipped_caller(&mut self, timeline: &Timeline, task: &Task<'_>, sample: &Sample<'_>) -> Option<u64> {
        let (_, registers) = user_registers(timeline, sample)?;
        self.callchain.clear();
        self.callchain.extend(user_callchain(sample).take(2));
        let space = Space { timeline, maps: task.maps, latest: Cell::new(None) };
        self.unwinder.skipped_caller(&registers, &self.callchain, &space)
    }
}

fn user_registers(timeline: &Timeline, sample: &Sample<'_>) -> Option<(Architecture, Registers)> {
    let sampled = Some(sample.user_registers).filter(|registers| registers.abi != 0)?;
    let architecture = match (timeline.library().provenance().architecture(), sampled.abi) {
        (Architecture::X86_64, ABI_32_BIT) => Architecture::X86,
        (Architecture::Aarch64, ABI_32_BIT) => Architecture::Arm,
        (architecture, _) => architecture,
    };
    Some((architecture, Registers::from_sample(architecture, sampled.mask, sampled.values.iter())))
}

/// Whether the recorder has put callers in the place of the sample's dump, as it does where only it can name them.
pub fn is_unwound(sample: &Sample<'_>) -> bool {
    sample.user_stack.is_empty() && user_callchain(sample).next().is_some()
}

fn user_callchain<'a>(sample: &Sample<'a>) -> impl Iterator<Item = u64> + use<'a> {
    sample.callchain.iter().skip_while(|&entry| entry != context::USER).skip(1)
}

/// Arm's drivers accept precision and ignore it. A sample in the kernel has the registers with which that was entered.
fn precision(architecture: Architecture, sample: &Sample<'_>, attr: &Attr) -> Precision {
    match architecture {
        _ if sample.cpu_mode() != CpuMode::User => Precision::Interrupt,
        Architecture::X86_64 | Architecture::X86 if sample.misc & misc::EXACT_IP != 0 => Precision::Exact,
        Architecture::X86_64 | Architecture::X86 if attr.precise_ip > 0 => Precision::Following,
        _ => Precision::Interrupt,
    }
}

impl Unwound<'_, '_> {
    /// Offers where and why the chain ends, under the unique `key`, to those by which all chains are judged.
    pub fn note_end(&self, key: u64) {
        self.space.timeline.stack_ends.offer(key, || {
            let mapping = self.frames.last().and_then(|frame| self.space.find(frame.lookup_address()));
            let why = (self.end != End::Complete).then(|| self.end.explanation(self.taken));
            (mapping.map_or(ModuleId::UNKNOWN, |mapping| mapping.module), why)
        });
    }

    /// Callers are given by an address inside their call, as perf shows them.
    pub(super) fn located(&self) -> impl Iterator<Item = Frame> {
        let addresses = self.frames.iter().map(|frame| frame.lookup_address());
        addresses.map(|address| Frame::new(address, CpuMode::User, self.space.find(address)))
    }
}
