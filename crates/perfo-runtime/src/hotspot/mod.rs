//! HotSpot. Every frame is on the thread's stack, and the VM describes its own structures in `gHotSpotVMStructs`.

mod blobs;
mod frames;
mod heaps;
mod layout;
mod methods;
mod scopes;
mod stream;
mod structs;

use std::sync::Arc;

use blobs::CodeCache;
use layout::Layout;
use perfo_unwind::{Exit, FrameAddress, GeneratedFrame};

use crate::prologue::Prologues;
use crate::recognise::{Kind, Opened};
use crate::{Chain, Loaded, Location, Memory, Runtime};

/// From so many samples in inlined methods on, the user hears that their attribution is rough.
const NOTABLE_SAMPLES: u64 = 100;

pub(crate) static KIND: Kind = Kind {
    name: "Java",
    mark: "gHotSpotVMStructs",
    section: None,
    symbols: &["gHotSpotVM"],
    has_heap_frames: false,
    open,
};

struct HotSpot {
    layout: Arc<Layout>,
    code: CodeCache,
    prologues: Prologues,
    samples_in_inlined_code: u64,
}

fn open(loaded: &Loaded<'_>, memory: &mut Memory) -> Opened {
    Ok(HotSpot::boxed(Arc::new(Layout::of(loaded, memory)?)))
}

impl HotSpot {
    fn boxed(layout: Arc<Layout>) -> Box<dyn Runtime> {
        let prologues = Prologues::new(layout.architecture);
        Box::new(Self { layout, code: CodeCache::default(), prologues, samples_in_inlined_code: 0 })
    }
}

impl Runtime for HotSpot {
    fn twin(&self) -> Box<dyn Runtime> {
        Self::boxed(Arc::clone(&self.layout))
    }

    fn exit_of(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Option<Exit> {
        self.layout.heap_of(frame.address.lookup_address()).is_some().then(|| self.exit(memory, frame))
    }

    fn name(&mut self, memory: &mut Memory, chain: &mut Chain<'_>) {
        for index in (0..chain.links.len()).rev() {
            let link = &mut chain.links[index];
            let Some(registers) = link.registers else { continue };
            let frame = GeneratedFrame { address: link.address, registers, stack: chain.stack };
            if let Some(address) = self.address_before_deoptimization(memory, &frame) {
                link.address = FrameAddress::ReturnAddress(address);
            } else if let Some(location) = self.interpreted(memory, &frame) {
                chain.interpret(index, location);
            }
        }
    }

    fn locate(&mut self, memory: &mut Memory, address: FrameAddress) -> Option<Location> {
        let location = self.code.locate(&self.layout, memory, address)?;
        let is_running = matches!(address, FrameAddress::InstructionPointer(_));
        self.samples_in_inlined_code += u64::from(is_running && location.site.lines.len() > 1);
        Some(location)
    }

    fn caveat(&self) -> Option<&'static str> {
        (self.samples_in_inlined_code >= NOTABLE_SAMPLES && !self.layout.describes_every_instruction).then_some(
            "the JVM notes lines and inlined methods only at calls, checks and safepoints, so a sample between two counts for \
             the next. For finer ones, start it with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints",
        )
    }
}
