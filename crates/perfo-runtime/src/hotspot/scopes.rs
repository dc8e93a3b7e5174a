//! The debug information of a compiled method: which methods are active at which instructions.

use std::ops::Range;

use perfo_unwind::FrameAddress;

use super::heaps;
use super::layout::Layout;
use super::methods::Methods;
use super::stream::Stream;
use crate::code::{LARGEST_CODE, MOST_INLINED};
use crate::instructions::{Effect, Step, decode};
use crate::{Line, Memory};

/// Three numbers of up to five bytes.
const SCOPE_HEADER: u64 = 15;
/// Enough for two turns of a loop that was unrolled.
const MOST_STEPS: usize = 2000;
/// Before an uncommon trap, live registers are stored.
const MOST_STEPS_TO_TRAP: usize = 48;

pub(super) struct Scopes {
    /// The `Method` that was compiled.
    pub(super) method: u64,
    /// For each `PcDesc`: the offset at which its instructions end, and where its scope is.
    ends: Vec<(u32, u32)>,
    scopes: u64,
    metadata: u64,
}

impl Scopes {
    pub(super) fn read(layout: &Layout, memory: &mut Memory, blob: u64, method: u64) -> Option<Self> {
        let fields = &layout.nmethod;
        let (start, end) = (fields.pcs_start.get(memory, blob)?, fields.pcs_end.get(memory, blob)?);
        if end <= start {
            return Some(Self { method, ends: Vec::new(), scopes: 0, metadata: 0 });
        }
        let base = fields.immutable_data.map_or(Some(blob), |field| field.get(memory, blob))?;
        let pcs = memory.bytes(base + start, end - start, LARGEST_CODE)?;
        let number =
            |pc: &[u8], at: u64| u32::try_from(i32::from_le_bytes(*pc.get(at as usize..)?.first_chunk()?)).ok();
        let ends = pcs.chunks_exact(fields.pc_size as usize);
        let ends =
            ends.filter_map(|pc| number(pc, fields.pc_offset).zip(number(pc, fields.pc_scope).filter(|&it| it > 0)));
        let metadata_base = match (fields.mutable_data, fields.immutable_data) {
            (Some(field), _) => field.get(memory, blob)?,
            (None, Some(_)) => blob + layout.blob.data_offset.get(memory, blob)?,
            (None, None) => blob,
        };
        Some(Self {
            method,
            ends: ends.collect(),
            scopes: match fields.scopes {
                Ok(address) => address.get(memory, blob)?,
                Err(offset) => base + offset.get(memory, blob)?,
            },
            metadata: metadata_base + fields.metadata_offset.get(memory, blob)?,
        })
    }

    fn ending_at(&self, code: u64, address: u64) -> Option<usize> {
        let offset = u32::try_from(address.checked_sub(code)?).ok()?;
        self.ends.binary_search_by_key(&offset, |&(end, _)| end).ok()
    }

    /// The uncommon trap that a branch to `address` ends in. Its scope is that of the check which failed.
    fn trap_at(&self, layout: &Layout, memory: &mut Memory, code: u64, mut address: u64) -> Option<usize> {
        for _ in 0..MOST_STEPS_TO_TRAP {
            let Step { effect, next, .. } = decode(layout.architecture, memory, address)?;
            address = match effect {
                Effect::Call(target) => {
                    let blob = heaps::blob_start(layout, memory, target?)?;
                    let name = layout.blob.name.get(memory, blob)?;
                    return self
                        .ending_at(code, next)
                        .filter(|_| memory.c_string(name).is_some_and(|it| it == "UncommonTrapBlob"));
                }
                Effect::Jump(target) => target,
                Effect::Branch(_) | Effect::Leave => return None,
                _ => next,
            };
        }
        None
    }

    /// Without `DebugNonSafepoints`, the first safepoint or check that the instruction at `address` leads to, taking
    /// loops to go on.
    fn next_safepoint(&self, layout: &Layout, memory: &mut Memory, code: u64, mut address: u64) -> Option<usize> {
        let mut taken = Vec::new();
        for _ in 0..MOST_STEPS {
            let Step { effect, next, .. } = decode(layout.architecture, memory, address)?;
            if let Effect::Branch(target) = effect
                && let Some(trap) = self.trap_at(layout, memory, code, target)
            {
                return Some(trap);
            }
            address = match effect {
                Effect::Jump(target) => target,
                Effect::Branch(target) if target < address && !taken.contains(&address) => {
                    taken.push(address);
                    target
                }
                Effect::Leave => return None,
                _ => next,
            };
            if let Some(found) = self.ending_at(code, address) {
                return Some(found);
            }
        }
        None
    }

    /// The lines at `address`, of code that starts at `code`, and the offsets around that share them.
    pub(super) fn lines(
        &self,
        layout: &Layout,
        memory: &mut Memory,
        methods: &mut Methods,
        code: u64,
        address: FrameAddress,
    ) -> Option<(Range<u32>, Vec<Line>)> {
        let offset = (address.lookup_address() - code) as u32;
        let next = self.ends.partition_point(|&(end, _)| end <= offset);
        let (offsets, next) = match address {
            _ if layout.describes_every_instruction => {
                (self.ends[..next].last().map_or(0, |it| it.0)..self.ends.get(next)?.0, next)
            }
            FrameAddress::InstructionPointer(address) => {
                (offset..offset + 1, self.next_safepoint(layout, memory, code, address)?)
            }
            FrameAddress::ReturnAddress(_) => (offset..offset + 1, next),
        };
        let (_, mut scope) = *self.ends.get(next)?;
        let mut lines = Vec::new();
        while lines.len() < MOST_INLINED {
            let header = memory.bytes(self.scopes + u64::from(scope), SCOPE_HEADER, SCOPE_HEADER)?;
            let mut stream = Stream::new(&header, layout.version);
            // Both of these count from one, and an index of zero is the method's entry.
            let (caller, number, index) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
            let method = memory.pointer(self.metadata + 8 * u64::from(number.checked_sub(1)?))?;
            lines.push(methods.get(layout, memory, method)?.line(index.saturating_sub(1)).1);
            if caller == 0 {
                return (method == self.method).then_some((offsets, lines));
            }
            scope = caller;
        }
        None
    }
}
