//! The bytecode of a function, which the interpreter runs and baseline code mirrors.

use std::ops::Range;
use std::sync::Arc;

use super::functions::{Functions, JsFunction};
use super::heap::{Heap, object};
use super::positions::{self, Position};
use crate::cache::Cache;
use crate::code::{LARGEST_CODE, Sites, row_at};
use crate::{Line, Location};

/// The bytecodes that make the next one's operands two or four bytes wide. The latter two are a debugger's.
const PREFIXES: [usize; 4] = [1, 2, 1, 2];

pub(super) struct Bytecode {
    address: u64,
    pub(super) function: Arc<JsFunction>,
    positions: Vec<(u32, Position)>,
    sites: Sites,
}

#[derive(Default)]
pub(super) struct Bytecodes(Cache<Bytecode>);

impl Bytecodes {
    /// The `BytecodeArray` at `address`. It does not say whose it is, so at first that takes the `owner`.
    pub(super) fn get(
        &mut self,
        heap: &mut Heap<'_>,
        functions: &mut Functions,
        address: u64,
        owner: impl FnOnce(&mut Heap<'_>) -> Option<u64>,
    ) -> Option<Arc<Bytecode>> {
        let layout = heap.layout;
        self.0.get_or_read(heap.memory, address, |memory, fingerprint| {
            let mut word = |offset| fingerprint.word(memory, address + offset);
            let (_map, _length, table) = (word(0)?, word(8)?, word(layout.bytecode_positions)?);
            let heap = &mut Heap::new(layout, memory);
            (heap.type_of(address)? == layout.types.bytecode).then_some(())?;
            let shared = owner(heap).filter(|&shared| bytecode_of(heap, shared) == Some(address))?;
            let function = functions.get(heap, shared)?;
            let table = object(table).and_then(|table| heap.byte_array(table)).unwrap_or_default();
            let sites = Sites::new(function.name.clone(), heap.length(address)?, None, &table)?;
            Some(Bytecode { address, function, positions: positions::decode(&table), sites })
        })
    }
}

/// That of a `SharedFunctionInfo`, which leads there directly, through baseline code, or through `InterpreterData`.
pub(super) fn bytecode_of(heap: &mut Heap<'_>, shared: u64) -> Option<u64> {
    let mut data = heap.object(shared + 8)?;
    for _ in 0..3 {
        data = match heap.type_of(data)? {
            kind if kind == heap.layout.types.bytecode => return Some(data),
            kind if kind == heap.layout.types.code => heap.object(data + heap.layout.code.data)?,
            _ => heap.object(data + 8)?,
        };
    }
    None
}

impl Bytecode {
    pub(super) fn size(&self) -> u64 {
        self.sites.function.size.into()
    }

    pub(super) fn key(&self) -> u64 {
        self.sites.function.key
    }

    /// The line at an offset, and the offsets around that share it.
    pub(super) fn line(&self, offset: u32) -> (Range<u32>, Line) {
        let (offsets, position) = row_at(&self.positions, offset);
        (offsets, self.function.line(position.and_then(Position::offset)))
    }

    pub(super) fn interpreted(&self, offset: u64) -> Location {
        self.sites.interpreted(offset, |offset| Some(self.line(offset)).map(|(offsets, line)| (offsets, vec![line])))
    }

    /// The offset of each instruction.
    pub(super) fn instructions(&self, heap: &mut Heap<'_>) -> Option<Vec<u32>> {
        let sizes = &heap.layout.bytecode_sizes;
        let code = heap.memory.bytes(self.address + heap.layout.bytecode_data, self.size(), LARGEST_CODE)?;
        let (mut offsets, mut offset) = (Vec::new(), 0);
        while let Some(&first) = code.get(offset) {
            offsets.push(offset as u32);
            let scale = PREFIXES.get(usize::from(first)).copied();
            offset += usize::from(scale.is_some());
            let index = scale.unwrap_or(0) * (sizes.len() / 3) + usize::from(*code.get(offset)?);
            offset += usize::from(*sizes.get(index)?).max(1);
        }
        Some(offsets)
    }
}
