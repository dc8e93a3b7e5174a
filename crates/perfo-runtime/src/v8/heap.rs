//! Objects of V8's heap: tagged values, arrays and strings.

use super::layout::Layout;
use crate::Memory;
use crate::code::LARGEST_CODE;
use crate::memory::{LONGEST_TEXT, as_pointer};

const MAP_TYPE: u64 = 12;
const LENGTH: u64 = 8;
const ELEMENTS: u64 = 16;
const FIRST_NON_STRING: u16 = 128;
const STRING_LENGTH: u64 = 12;
const STRING_DATA: u64 = 16;
/// The bits of a string's type.
const REPRESENTATION: u16 = 7;
const ONE_BYTE: u16 = 8;
const UNCACHED: u16 = 16;
const SEQUENTIAL: u16 = 0;
const CONCATENATED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const MOST_STRING_PARTS: usize = 10_000;

/// The address of the object that `word` refers to, strongly or weakly.
pub(super) fn object(word: u64) -> Option<u64> {
    (word & 1 == 1).then_some(word & !3).and_then(as_pointer)
}

pub(super) fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

pub(super) struct Heap<'a> {
    pub(super) layout: &'a Layout,
    pub(super) memory: &'a mut Memory,
}

impl<'a> Heap<'a> {
    pub(super) fn new(layout: &'a Layout, memory: &'a mut Memory) -> Self {
        Self { layout, memory }
    }

    /// The object in the field at `address`.
    pub(super) fn object(&mut self, address: u64) -> Option<u64> {
        object(self.memory.u64(address)?)
    }

    pub(super) fn integer(&mut self, address: u64) -> Option<i32> {
        small_integer(self.memory.u64(address)?)
    }

    pub(super) fn type_of(&mut self, address: u64) -> Option<u16> {
        let map = self.object(address)?;
        self.memory.u16(map + MAP_TYPE)
    }

    /// The object in the field at `address`, if it has that type.
    pub(super) fn typed(&mut self, address: u64, kind: u16) -> Option<u64> {
        self.object(address).filter(|&found| self.type_of(found) == Some(kind))
    }

    /// Of an array.
    pub(super) fn length(&mut self, array: u64) -> Option<u64> {
        self.integer(array + LENGTH)?.try_into().ok()
    }

    pub(super) fn element(&mut self, array: u64, index: u64) -> Option<u64> {
        (index < self.length(array)?).then(|| self.object(array + ELEMENTS + 8 * index))?
    }

    pub(super) fn integer_element(&mut self, array: u64, index: u64) -> Option<i32> {
        (index < self.length(array)?).then(|| self.integer(array + ELEMENTS + 8 * index))?
    }

    pub(super) fn byte_array(&mut self, array: u64) -> Option<Vec<u8>> {
        let length = self.length(array)?;
        self.memory.bytes(array + ELEMENTS, length, LARGEST_CODE)
    }

    /// The string in the field at `address`, as a name.
    pub(super) fn text(&mut self, address: u64) -> Option<String> {
        let (string, mut units) = (self.object(address)?, Vec::new());
        self.read_string(string, LONGEST_TEXT, |unit| units.push(unit))?;
        Some(String::from_utf16_lossy(&units))
    }

    /// Gives `each` the first `most` UTF-16 units of a string.
    pub(super) fn read_string(&mut self, string: u64, mut most: u64, mut each: impl FnMut(u16)) -> Option<()> {
        // The parts that are to come, last first: each from an offset, and with its greatest length.
        let mut parts = vec![(string, 0, u64::MAX)];
        for _ in 0..MOST_STRING_PARTS {
            let Some((part, offset, length)) = parts.pop().filter(|_| most > 0) else { return Some(()) };
            let kind = self.type_of(part).filter(|&kind| kind < FIRST_NON_STRING)?;
            let length = u64::from(self.memory.u32(part + STRING_LENGTH)?).checked_sub(offset)?.min(length).min(most);
            let (first, second) = (part + STRING_DATA, part + STRING_DATA + 8);
            let data = match kind & REPRESENTATION {
                SEQUENTIAL => first,
                EXTERNAL if kind & UNCACHED == 0 => self.memory.pointer(second)?,
                CONCATENATED if offset == 0 => {
                    parts.extend([(self.object(second)?, 0, length), (self.object(first)?, 0, length)]);
                    continue;
                }
                representation @ (SLICED | THIN) => {
                    let skipped = if representation == SLICED { self.integer(second)?.try_into().ok()? } else { 0_u64 };
                    parts.push((self.object(first)?, offset + skipped, length));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            let bytes = self.memory.bytes(data + width * offset, width * length, width * most)?;
            match width {
                1 => bytes.iter().for_each(|&byte| each(byte.into())),
                _ => bytes.as_chunks().0.iter().for_each(|&unit| each(u16::from_le_bytes(unit))),
            }
            most -= length;
        }
        None
    }
}
