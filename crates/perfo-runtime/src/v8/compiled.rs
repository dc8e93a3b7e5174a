//! Compiled code: finds the object around an address, and reads what that says of its source.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use perfo_unwind::FrameAddress;

use super::bytecode::Bytecodes;
use super::functions::Functions;
use super::heap::{Heap, object};
use super::optimised::Optimised;
use super::positions;
use crate::Location;
use crate::cache::{Cache, Fingerprint};
use crate::code::{LARGEST_CODE, Sites, row_at};

/// Every object of code starts at a multiple of this.
const ALIGNMENT: u64 = 16;
/// So much is searched at a time, and so far back from an address.
const STRETCH: u64 = 4 << 10;
const FURTHEST: u64 = 1 << 20;
/// Memory in which none was found, such as WebAssembly's, is left alone for this long.
const BARREN_FOR: Duration = Duration::from_millis(500);
const MOST_BARREN: usize = 16 << 10;
const MOST_MAPS: usize = 64;

pub(super) struct Code {
    /// Tells it from other code that has lain there.
    pub(super) key: u64,
    instructions: Range<u64>,
    pub(super) tier: Tier,
    /// Of baseline code, the length of the instructions for each bytecode. Of the rest, its source positions.
    table: Vec<u8>,
    sites: OnceLock<Sites>,
}

pub(super) enum Tier {
    Baseline {
        bytecode: u64,
        frame_built: u64,
    },
    Optimised(Optimised),
    /// A regular expression, whose text is the program's data, or a stub.
    Other,
}

#[derive(Default)]
pub(super) struct CodeSpace {
    cache: Cache<Code>,
    /// The words with which objects of code have been seen to start.
    maps: Vec<u64>,
    barren: HashMap<u64, Instant>,
}

impl CodeSpace {
    pub(super) fn get(&mut self, heap: &mut Heap<'_>, functions: &mut Functions, address: u64) -> Option<Arc<Code>> {
        if heap.layout.builtins.contains(&address) {
            return None;
        }
        self.cache.get(heap.memory, address).or_else(|| {
            let region = heap.memory.source.generated_around(address)?;
            if self.barren.get(&(address / STRETCH)).is_some_and(|&until| heap.memory.now < until) {
                return None;
            }
            let Some((header, holder, instructions)) = self.search(heap, region.start, address) else {
                self.barren.retain(|_, until| *until > heap.memory.now);
                self.barren.extend(
                    (self.barren.len() < MOST_BARREN).then_some((address / STRETCH, heap.memory.now + BARREN_FOR)),
                );
                return None;
            };
            instructions.contains(&address).then_some(())?;
            let mut fingerprint = Fingerprint::default();
            let code = Code::read(heap, functions, (header, holder), instructions.clone(), &mut fingerprint)?;
            Some(self.cache.insert(heap.memory, instructions, fingerprint, code))
        })
    }

    /// The nearest object of code before `address`: where it starts, its `Code`, and its instructions.
    fn search(&mut self, heap: &mut Heap<'_>, lowest: u64, address: u64) -> Option<(u64, u64, Range<u64>)> {
        let mut end = address / ALIGNMENT * ALIGNMENT;
        while end > lowest.max(address.saturating_sub(FURTHEST)) {
            let start = (end - 1) / STRETCH * STRETCH;
            let bytes = heap.memory.bytes(start, end - start, STRETCH)?;
            for (index, pair) in bytes.as_chunks::<{ ALIGNMENT as usize }>().0.iter().enumerate().rev() {
                let [map, next] = [0, 8].map(|at| pair[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word)));
                let is_known = self.maps.contains(&map);
                // Few instructions look like two pointers in a row.
                if !is_known
                    && [map, next].iter().any(|&word| word & 7 != 1 || object(word).is_none_or(|it| it < 1 << 20))
                {
                    continue;
                }
                let header = start + index as u64 * ALIGNMENT;
                if let Some((holder, instructions)) = extent(heap, header) {
                    self.maps.extend((!is_known && self.maps.len() < MOST_MAPS).then_some(map));
                    return Some((header, holder, instructions));
                }
            }
            end = start;
        }
        None
    }
}

/// The `Code` and the instructions of the object at `header`, if it is one of code.
fn extent(heap: &mut Heap<'_>, header: u64) -> Option<(u64, Range<u64>)> {
    let layout = heap.layout;
    let (holder, start) = match layout.code.start {
        None => (heap.type_of(header)? == layout.types.code).then_some((header, header + layout.code_header))?,
        Some(field) => {
            let holder = heap.typed(header + 8, layout.types.code)?;
            (holder, heap.memory.pointer(holder + field).filter(|start| (header..header + 256).contains(start))?)
        }
    };
    Some((holder, start..start + u64::from(heap.memory.u32(holder + layout.code.size)?)))
}

impl Code {
    fn read(
        heap: &mut Heap<'_>,
        functions: &mut Functions,
        (header, holder): (u64, u64),
        instructions: Range<u64>,
        fingerprint: &mut Fingerprint,
    ) -> Option<Self> {
        let layout = heap.layout;
        let mut field = |address| fingerprint.word(heap.memory, address).map(object);
        let (_map, _first) = (field(header)?, field(header + 8)?);
        let (data, table) = (field(holder + layout.code.data)?, field(holder + layout.code.positions)?);
        let table = table.and_then(|table| heap.byte_array(table)).unwrap_or_default();
        // With `--interpreted-frames-native-stack`, `InterpreterData` comes between.
        let bytecode = data.filter(|&data| heap.type_of(data) == Some(layout.types.bytecode));
        let tier = match bytecode.or_else(|| heap.typed(data? + 8, layout.types.bytecode)) {
            Some(bytecode) => Tier::Baseline {
                bytecode,
                frame_built: instructions.start.saturating_add(positions::numbers(&table).next()?),
            },
            None if data.and_then(|data| heap.length(data)).is_some_and(|length| length > layout.inlinings_index) => {
                Tier::Optimised(Optimised::read(heap, functions, data?, &table, instructions.end)?)
            }
            None => Tier::Other,
        };
        let key = foldhash::quality::FixedState::default().hash_one((&instructions, &table));
        Some(Self { key, instructions, tier, table, sites: OnceLock::new() })
    }

    pub(super) fn locate(
        &self,
        heap: &mut Heap<'_>,
        functions: &mut Functions,
        bytecodes: &mut Bytecodes,
        address: FrameAddress,
    ) -> Option<Location> {
        let Range { start, end } = self.instructions;
        let sites = |name: &Arc<str>, contents: u64| {
            self.sites.get().or_else(|| {
                let sites = Sites::new(name.clone(), end - start, Some(start), (self.key, contents))?;
                Some(self.sites.get_or_init(|| sites))
            })
        };
        match &self.tier {
            Tier::Optimised(code) => {
                let layout = heap.layout;
                sites(&code.function.name, 0)?.compiled(heap.memory, address, |memory, offset| {
                    code.lines(&mut Heap::new(layout, memory), functions, bytecodes, offset)
                })
            }
            Tier::Baseline { bytecode, .. } => {
                let (bytecode, layout) = (bytecodes.get(heap, functions, *bytecode, |_| None)?, heap.layout);
                sites(&bytecode.function.name, bytecode.key())?.compiled(heap.memory, address, |memory, offset| {
                    // The prologue comes first.
                    let offsets = [0].into_iter().chain(bytecode.instructions(&mut Heap::new(layout, memory))?);
                    let starts = positions::numbers(&self.table).scan(0, |start: &mut u32, length| {
                        Some(std::mem::replace(start, start.saturating_add(length.min(LARGEST_CODE) as u32)))
                    });
                    let (around, within) = row_at(&starts.zip(offsets).collect::<Vec<_>>(), offset);
                    Some((around, vec![bytecode.line(within?).1]))
                })
            }
            Tier::Other => {
                sites(&"RegExp".into(), 0)?.compiled(heap.memory, address, |_, _| Some((0..u32::MAX, Vec::new())))
            }
        }
    }
}
