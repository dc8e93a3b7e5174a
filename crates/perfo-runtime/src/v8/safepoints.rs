//! The functions that are active at each call in Maglev's code.
//!
//! Maglev records no source positions. But the code may be thrown away during any call, so each has a *translation*,
//! which says how to rebuild the interpreter's frames from there.

use super::heap::Heap;
use super::positions::numbers;
use crate::code::{LARGEST_CODE, MOST_INLINED};

/// Opcodes of translations that are the same in every version.
const INTERPRETED_FRAMES: [usize; 2] = [0, 1];
const BEGINNINGS: [usize; 2] = [14, 15];
/// An entry of the data for deoptimization has three words, and the start of its translation is the second.
const ENTRY_WORDS: u64 = 3;
const MOST_OPERATIONS: usize = 1 << 16;

/// What differs by version.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// Where a table of safepoints has its length, which its configuration follows, and its first entry.
    pub(super) length: u64,
    pub(super) entries: u64,
    /// How many operands each opcode has, as digits. The last opcode repeats operations of an earlier translation.
    pub(super) operands: &'static [u8],
}

/// An opcode and its first two operands.
type Operation = (usize, [u64; 2]);

pub(super) struct Safepoints {
    format: Format,
    /// For each call, the offset that it returns to, and where its translation starts.
    calls: Vec<(u32, usize)>,
    translations: Vec<u8>,
}

impl Safepoints {
    /// From the table that follows the instructions, and the data for deoptimization.
    pub(super) fn read(heap: &mut Heap<'_>, table: u64, data: u64) -> Option<Self> {
        let format = heap.layout.safepoints?;
        let (count, configuration) =
            (heap.memory.u32(table + format.length)?, heap.memory.u32(table + format.length + 4)?);
        let [registers, pc, index] = [1, 4, 7].map(|shift| (configuration >> shift & 7) as usize);
        // Its offset, its index, the offset to which it returns once it has been thrown away, and the registers in use.
        let size = (configuration & 1 == 1).then_some(2 * pc + index + 1 + registers)?;
        let entries = heap.memory.bytes(table + format.entries, u64::from(count) * size as u64, LARGEST_CODE)?;
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum: u32, &byte| sum << 8 | u32::from(byte));
        let mut calls = Vec::new();
        for entry in entries.chunks_exact(size) {
            let Some(number_of_entry) = number(&entry[pc..][..index]).checked_sub(1) else { continue };
            let word = heap.layout.inlinings_index + 4 + ENTRY_WORDS * u64::from(number_of_entry) + 1;
            let start = usize::try_from(heap.integer_element(data, word)?).ok()?;
            calls.extend([(number(&entry[..pc]), start), (number(&entry[pc + index..][..pc]).wrapping_sub(1), start)]);
        }
        calls.sort_unstable();
        let translations = heap.element(data, 0)?;
        Some(Self { format, calls, translations: heap.byte_array(translations)? })
    }

    /// For the call that returns to `offset`, outermost first: the index of each function among the literals, and the
    /// offset in its bytecode.
    pub(super) fn frames(&self, offset: u32) -> Option<Vec<(u64, u32)>> {
        let (_, start) = self.calls[self.calls.binary_search_by_key(&offset, |call| call.0).ok()?];
        let (distance, own) = self.operations(start, &[])?;
        let operations = match distance {
            0 => own,
            _ => self.operations(start, &self.operations(start.checked_sub(distance)?, &[])?.1)?.1,
        };
        // Their lowest bit is a sign.
        let frames = operations.into_iter().filter(|(opcode, _)| INTERPRETED_FRAMES.contains(opcode));
        let frame = |(_, [offset, function]): Operation| {
            (function >> 1, if offset & 1 == 0 { (offset >> 1) as u32 } else { 0 })
        };
        Some(frames.map(frame).take(MOST_INLINED).collect())
    }

    /// How far back the translation lies that this one repeats parts of, and its operations with those from `basis`.
    fn operations(&self, start: usize, basis: &[Operation]) -> Option<(usize, Vec<Operation>)> {
        let (mut rest, opcodes) = (self.translations.get(start..)?, self.format.operands.len());
        let (mut distance, mut operations) = (None, Vec::new());
        while let Some(opcode) = rest.split_off_first().map(|&byte| usize::from(byte)) {
            let repeated = match opcode.checked_sub(opcodes) {
                Some(count) => count,
                None if opcode == opcodes - 1 => usize::from(*rest.split_off_first()?),
                None => {
                    let count = usize::from(self.format.operands[opcode] - b'0');
                    let length = rest.split_inclusive(|byte| byte & 0x80 == 0).take(count).map(<[u8]>::len).sum();
                    let mut operands = numbers(rest.split_off(..length)?);
                    let operands = [(); 2].map(|()| operands.next().unwrap_or(0));
                    match (BEGINNINGS.contains(&opcode), distance) {
                        (true, None) => distance = Some(operands[0] as usize),
                        (false, Some(_)) => operations.push((opcode, operands)),
                        _ => break,
                    }
                    0
                }
            };
            operations.extend(basis.iter().skip(operations.len()).take(repeated));
            (operations.len() <= MOST_OPERATIONS).then_some(())?;
        }
        Some((distance?, operations))
    }
}
