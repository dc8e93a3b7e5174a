//! Walks the frames of a thread, and divides them into runs.

use foldhash::HashSet;

use super::code::Codes;
use super::layout::Layout;
use crate::glimpse::Run;
use crate::memory::as_pointer;
use crate::{Glimpse, Memory};

/// Twice Python's usual limit on recursion.
const MOST_FRAMES: usize = 2048;
/// From this `owner` up, a frame lies on the C stack and only marks an entry into the interpreter.
const OWNED_BY_C_STACK: u8 = 3;
/// From 3.14 on, a reference to code has a tag.
const TAG: u64 = 1;

#[derive(Clone, Copy)]
struct Frame {
    address: u64,
    code: u64,
    instruction: u64,
    /// Which thread's copy of the bytecode it runs.
    copy: u32,
}

/// Frames as they were read, before anything is known of their code.
#[derive(Default)]
pub(super) struct Frames {
    /// Each with its anchor.
    runs: Vec<(Option<u64>, Vec<Frame>)>,
    count: usize,
}

impl Frames {
    /// Adds those of one `PyThreadState`, as far as they can be read.
    pub(super) fn read(&mut self, layout: &Layout, memory: &mut Memory, state: u64) -> Option<()> {
        let first = memory.pointer(state + layout.thread_frame)?;
        match layout.minor {
            ..11 => self.read_single(layout, memory, first),
            11 | 12 => self.read_by_cframes(layout, memory, first),
            _ => self.read_by_entry_frames(layout, memory, first),
        }
    }

    fn read_single(&mut self, layout: &Layout, memory: &mut Memory, mut address: u64) -> Option<()> {
        loop {
            let frame = self.frame(layout, memory, address)?;
            self.runs.push((None, vec![frame]));
            address = memory.pointer(address + layout.frame_previous)?;
        }
    }

    /// Each call of the loop has a `_PyCFrame` on the C stack, which points to its innermost frame.
    fn read_by_cframes(&mut self, layout: &Layout, memory: &mut Memory, mut cframe: u64) -> Option<()> {
        while self.count < MOST_FRAMES {
            let outer = memory.pointer(cframe + layout.cframe_previous)?;
            let caller = memory.u64(outer + layout.cframe_current)?;
            let (mut run, before) = (Vec::new(), self.count);
            // A loop that is starting has linked its `_PyCFrame` before it has filled it in.
            let first = memory.pointer(cframe + layout.cframe_current);
            let is_sound = first.and_then(|first| self.read_run(layout, memory, first, caller, &mut run)).is_some();
            if is_sound || (self.is_cut() && !has_cycle(&run)) {
                self.runs.push((Some(cframe), run));
            } else {
                self.count = before + 1;
            }
            cframe = outer;
        }
        None
    }

    /// None unless the frames from `address` on lead to an entry into the interpreter, and that to `caller`.
    fn read_run(
        &mut self,
        layout: &Layout,
        memory: &mut Memory,
        mut address: u64,
        caller: u64,
        run: &mut Vec<Frame>,
    ) -> Option<()> {
        while address != caller {
            let owner = memory.u8(address + layout.frame_owner)?;
            let previous = memory.u64(address + layout.frame_previous)?;
            if layout.minor == 11 || owner < OWNED_BY_C_STACK {
                run.push(self.frame(layout, memory, address)?);
            }
            if owner >= if layout.minor == 11 { 1 } else { OWNED_BY_C_STACK } {
                return (previous == caller).then_some(());
            }
            address = as_pointer(previous).filter(|&previous| previous != address)?;
        }
        None
    }

    fn read_by_entry_frames(&mut self, layout: &Layout, memory: &mut Memory, mut address: u64) -> Option<()> {
        let mut run = Vec::new();
        while self.count < MOST_FRAMES {
            if memory.u8(address + layout.frame_owner)? >= OWNED_BY_C_STACK {
                self.count += 1;
                self.runs.push((Some(address), std::mem::take(&mut run)));
            } else {
                run.push(self.frame(layout, memory, address)?);
            }
            address = memory.pointer(address + layout.frame_previous)?;
        }
        self.runs.push((None, run));
        None
    }

    fn frame(&mut self, layout: &Layout, memory: &mut Memory, address: u64) -> Option<Frame> {
        self.count = Some(self.count + 1).filter(|&count| count <= MOST_FRAMES)?;
        let place = address + layout.frame_instruction;
        Some(Frame {
            address,
            code: as_pointer(memory.u64(address + layout.frame_code)? & !TAG)?,
            instruction: match layout.minor {
                ..10 => memory.i32(place)?.max(0) as u64,
                10 => 2 * memory.i32(place)?.max(0) as u64,
                _ => memory.u64(place)?,
            },
            copy: layout.thread_local_bytecode.map_or(Some(0), |(index, _)| memory.u32(address + index))?,
        })
    }

    fn is_cut(&self) -> bool {
        self.count >= MOST_FRAMES
    }

    /// None if there are none.
    pub(super) fn finish(mut self) -> Option<Self> {
        if self.is_cut() && has_cycle(self.runs.iter().flat_map(|(_, run)| run)) {
            return None;
        }
        self.runs.retain(|(_, run)| !run.is_empty());
        // A thread that is in several interpreters has a chain for each.
        self.runs.sort_by_key(|(anchor, _)| anchor.unwrap_or(u64::MAX));
        (!self.runs.is_empty()).then_some(self)
    }

    /// Whether both have the same functions, called from the same places.
    pub(super) fn has_calls_of(&self, other: &Self) -> bool {
        self.calls().eq(other.calls())
    }

    fn calls(&self) -> impl Iterator<Item = (u64, Option<u64>)> {
        let frames = self.runs.iter().flat_map(|(_, run)| run).enumerate();
        frames.map(|(depth, frame)| (frame.code, (depth > 0).then_some(frame.instruction)))
    }

    pub(super) fn describe(&self, layout: &Layout, memory: &mut Memory, codes: &mut Codes) -> Glimpse {
        codes.prefetch(layout, memory, self.runs.iter().flat_map(|(_, run)| run).map(|frame| frame.code));
        let mut describe = |(anchor, frames): &(Option<u64>, Vec<Frame>)| {
            let (mut innermost, mut locations) = (None, Vec::with_capacity(frames.len()));
            for frame in frames {
                let code = codes.get(layout, memory, frame.code)?;
                let start = match layout.thread_local_bytecode.filter(|_| frame.copy > 0) {
                    Some((_, copies)) => {
                        let copies = memory.pointer(frame.code + copies)?;
                        memory.pointer(copies + 8 + 8 * u64::from(frame.copy))?
                    }
                    None => code.bytecode,
                };
                let instruction = frame.instruction + if layout.has_one_frame_per_loop() { start } else { 0 };
                // Before its first instruction, a frame points to the one before.
                let offset = instruction.saturating_add(2).checked_sub(start).filter(|&it| it <= code.size() + 2);
                let Some(offset) = offset else {
                    // The innermost may be in the middle of being set up.
                    locations.is_empty().then_some(())?;
                    continue;
                };
                innermost.get_or_insert((frame.address, start..start + code.size() + 1, instruction));
                locations.extend(code.locate(offset.saturating_sub(2)));
            }
            let (frame, bytecode, instruction) = innermost?;
            Some(Run { anchor: *anchor, locations, frame, bytecode, instruction })
        };
        // What a run that cannot be read has called would have the wrong caller.
        let mut runs: Vec<_> = self.runs.iter().rev().map_while(&mut describe).collect();
        runs.reverse();
        Glimpse { runs, is_cut: self.is_cut(), is_exact: false }
    }
}

/// Frames that are being linked can lead round in a circle.
fn has_cycle<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> bool {
    let mut seen = HashSet::default();
    !frames.into_iter().all(|frame| seen.insert(frame.address))
}
