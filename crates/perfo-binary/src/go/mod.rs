//! The table from which Go's runtime names and unwinds its own stacks, and which is therefore never stripped.
//!
//! It has a row for each function, and for each a few small programs that give a value at every instruction: the size
//! of the frame, the file, the line, and the inlined call. The layouts are those of Go 1.18 and later.

mod find;

use std::ops::Range;
use std::sync::Arc;

use object::{Endian, Endianness};
use perfo_data::until_nul;

use crate::SourceFrame;
use crate::elf::Elf;
use crate::symbols::Entry;

/// Where a function's row has the programs.
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const PROGRAM_COUNT: usize = 28;
const UNIT: usize = 32;
/// Which of its further programs, and which of its pieces of data, are about inlining.
const INLINED_CALLS: usize = 2;
const INLINE_TREE: usize = 3;
const DEEPEST_INLINING: usize = 1000;

/// What the table says of one instruction, for unwinding.
#[derive(Clone, Copy, Debug)]
pub struct GoFrame<'a> {
    /// The function.
    pub name: &'a [u8],
    /// How far the function has moved the stack pointer.
    pub size: u32,
    /// The runtime ends its own stacks here.
    pub is_outermost: bool,
    /// The function sets the stack pointer in ways that `size` does not follow.
    pub switches_stacks: bool,
}

/// Its parts, as offsets in the file.
pub(crate) struct GoTable {
    elf: Arc<Elf>,
    /// Go 1.20 gave rows a further word, and inlined calls another form.
    is_since_1_20: bool,
    /// The length of the shortest instruction.
    quantum: u64,
    count: usize,
    names: usize,
    units: usize,
    files: usize,
    programs: usize,
    functions: usize,
    /// The addresses from which code and the data of functions are counted.
    text: u64,
    data: Option<u64>,
}

struct Function {
    addresses: Range<u64>,
    row: usize,
}

impl GoTable {
    fn u32(&self, at: usize) -> Option<u32> {
        Some(self.elf.endian.read_u32(*self.elf.bytes.get(at..)?.first_chunk()?))
    }

    fn string(&self, at: usize) -> Option<&[u8]> {
        self.elf.bytes.get(at..).map(until_nul)
    }

    fn start(&self, index: usize) -> Option<u64> {
        self.text.checked_add(self.u32(self.functions + 8 * index)?.into())
    }

    fn function(&self, index: usize) -> Option<Function> {
        let row = self.functions + self.u32(self.functions + 8 * index + 4)? as usize;
        Some(Function { addresses: self.start(index)?..self.start(index + 1)?, row })
    }

    fn function_at(&self, address: u64) -> Option<Function> {
        let rows = self.elf.bytes.get(self.functions..)?.as_chunks::<8>().0.get(..self.count)?;
        let distance = address.checked_sub(self.text)?;
        let start = |&[a, b, c, d, ..]: &[u8; 8]| u64::from(self.elf.endian.read_u32([a, b, c, d]));
        let function = self.function(rows.partition_point(|row| start(row) <= distance).checked_sub(1)?)?;
        function.addresses.contains(&address).then_some(function)
    }

    fn name_of(&self, function: &Function) -> Option<usize> {
        Some(self.names + self.u32(function.row + 4)? as usize)
    }

    /// Where the fixed part of a row ends. Its last bytes are flags, padding and the count of its pieces of data.
    fn row_end(&self, function: &Function) -> usize {
        function.row + if self.is_since_1_20 { 44 } else { 40 }
    }

    /// The value at `address` of the program that the word at `field` points to.
    fn value(&self, function: &Function, field: usize, address: u64) -> Option<u32> {
        let mut program = self.elf.bytes.get(self.programs + self.u32(field).filter(|&at| at != 0)? as usize..)?;
        let mut value = u32::MAX;
        let mut end = function.addresses.start;
        while end <= address {
            let change = varint(&mut program).filter(|&change| change != 0 || end == function.addresses.start)?;
            value = value.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
            end = end.checked_add(u64::from(varint(&mut program)?) * self.quantum)?;
        }
        Some(value).filter(|value| value.cast_signed() >= 0)
    }

    /// A symbol for each function, whose name is in the table's text number `text`.
    pub(crate) fn symbols(&self, text: usize) -> impl Iterator<Item = Entry> {
        (0..self.count).map_while(|index| self.function(index)).filter_map(move |function| {
            let Range { start, end } = function.addresses;
            let mut entry = Entry::new(start, end.checked_sub(start)?, text, self.name_of(&function)?);
            // The table counts padding in, so it would claim the signal trampoline's return address for the function before.
            entry.open_ended = true;
            Some(entry)
        })
    }

    pub(crate) fn frame(&self, address: u64) -> Option<GoFrame<'_>> {
        let function = self.function_at(address)?;
        let flags = *self.elf.bytes.get(self.row_end(&function) - 3)?;
        Some(GoFrame {
            name: self.string(self.name_of(&function)?)?,
            size: self.value(&function, function.row + FRAME_SIZES, address)?,
            is_outermost: flags & 1 != 0,
            switches_stacks: flags & 2 != 0,
        })
    }

    /// Innermost first, and last the function that holds them.
    pub(crate) fn source_frames(&self, mut address: u64) -> Vec<SourceFrame> {
        let Some(function) = self.function_at(address) else { return Vec::new() };
        let text = |at: Option<usize>| Some(Arc::from(String::from_utf8_lossy(self.string(at?)?)));
        let mut frames = Vec::new();
        loop {
            let call = self.inlined_call(&function, address).filter(|_| frames.len() < DEEPEST_INLINING);
            frames.push(SourceFrame {
                function: text(call.map_or_else(|| self.name_of(&function), |(name, _)| Some(name))),
                file: text(self.file(&function, address)),
                line: self.value(&function, function.row + LINES, address).unwrap_or(0),
                ..SourceFrame::default()
            });
            let Some((_, site)) = call else { return frames };
            address = site;
        }
    }

    fn file(&self, function: &Function, address: u64) -> Option<usize> {
        let number =
            self.u32(function.row + UNIT)? as usize + self.value(function, function.row + FILES, address)? as usize;
        Some(self.files + self.u32(self.units + 4 * number).filter(|&at| at != u32::MAX)? as usize)
    }

    /// The name of the function that is inlined at `address`, and an instruction that stands for its call.
    fn inlined_call(&self, function: &Function, address: u64) -> Option<(usize, u64)> {
        let lists = self.row_end(function);
        let programs = self.u32(function.row + PROGRAM_COUNT)? as usize;
        if programs <= INLINED_CALLS || usize::from(*self.elf.bytes.get(lists - 1)?) <= INLINE_TREE {
            return None;
        }
        let index = self.value(function, lists + 4 * INLINED_CALLS, address)? as usize;
        let tree = self.u32(lists + 4 * (programs + INLINE_TREE)).filter(|&at| at != u32::MAX)?;
        let (size, name_field) = if self.is_since_1_20 { (16, 4) } else { (20, 12) };
        let call = self.elf.place_of(self.data?.checked_add(tree.into())?)? + size * index;
        let name = self.names + self.u32(call + name_field).filter(|&at| at != 0)? as usize;
        let site = function.addresses.start.checked_add(self.u32(call + name_field + 4)?.into())?;
        // A later Go may move the data, and then none of this holds.
        let is_sound =
            self.elf.bytes.get(name - 1) == Some(&0) && function.addresses.contains(&site) && site != address;
        is_sound.then_some((name, site))
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let value = gimli::leb128::read::unsigned(&mut reader).ok()?;
    *bytes = reader.slice();
    value.try_into().ok()
}

fn word(bytes: &[u8], is_64: bool, endian: Endianness) -> Option<u64> {
    Some(if is_64 { endian.read_u64(*bytes.first_chunk()?) } else { endian.read_u32(*bytes.first_chunk()?).into() })
}
