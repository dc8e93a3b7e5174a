//! Optimised code: its function, and the lines and inlined calls at each instruction.

use std::ops::Range;
use std::sync::Arc;

use super::bytecode::{Bytecodes, bytecode_of};
use super::functions::{Functions, JsFunction};
use super::heap::Heap;
use super::positions::{self, Position};
use super::safepoints::Safepoints;
use crate::Line;
use crate::code::{MOST_INLINED, row_at};

/// An `InliningPosition`: the position of the call, and the index of the callee among the literals.
const INLINING_SIZE: usize = 16;

pub(super) struct Optimised {
    pub(super) function: Arc<JsFunction>,
    /// The data for deoptimization.
    data: u64,
    source: Source,
}

enum Source {
    /// TurboFan's, with the callee of each inlined call and where that is.
    Positions {
        rows: Vec<(u32, Position)>,
        inlinings: Vec<(Option<Arc<JsFunction>>, Position)>,
    },
    /// Maglev's.
    Calls(Safepoints),
    Unknown,
}

impl Optimised {
    /// `table` has its source positions, and its other tables start at the `end` of its instructions.
    pub(super) fn read(
        heap: &mut Heap<'_>,
        functions: &mut Functions,
        data: u64,
        table: &[u8],
        end: u64,
    ) -> Option<Self> {
        let layout = heap.layout;
        let own = heap.element(data, layout.function_index)?;
        let own = if heap.type_of(own)? == layout.types.function { own } else { heap.object(own + 8)? };
        let function = functions.get(heap, own)?;
        if table.is_empty() {
            return Some(Self {
                function,
                data,
                source: Safepoints::read(heap, end, data).map_or(Source::Unknown, Source::Calls),
            });
        }
        let inlinings = heap.element(data, layout.inlinings_index).and_then(|it| heap.byte_array(it))?;
        let inlining = |bytes: &[u8; INLINING_SIZE]| {
            let whole = u128::from_le_bytes(*bytes);
            // A function that is inlined in itself is not among the literals.
            let callee = match u64::try_from((whole >> 64) as i32) {
                Ok(index) => literal(heap, data, index).and_then(|callee| functions.get(heap, callee)),
                Err(_) => Some(Arc::clone(&function)),
            };
            (callee, Position(whole as u64))
        };
        let inlinings = inlinings.as_chunks().0.iter().take(u16::MAX.into()).map(inlining).collect();
        Some(Self { function, data, source: Source::Positions { rows: positions::decode(table), inlinings } })
    }

    /// The lines at an offset, and the offsets around that share them.
    pub(super) fn lines(
        &self,
        heap: &mut Heap<'_>,
        functions: &mut Functions,
        bytecodes: &mut Bytecodes,
        offset: u32,
    ) -> Option<(Range<u32>, Vec<Line>)> {
        let of_call = |safepoints: &Safepoints| {
            let line = |(index, offset)| {
                let shared = literal(heap, self.data, index)?;
                let bytecode = bytecode_of(heap, shared)?;
                Some(bytecodes.get(heap, functions, bytecode, |_| Some(shared))?.line(offset).1)
            };
            let lines: Vec<_> = safepoints.frames(offset + 1)?.into_iter().rev().map(line).collect::<Option<_>>()?;
            (lines.last()?.function == self.function.name).then_some(lines)
        };
        let lines = match &self.source {
            Source::Positions { rows, inlinings } => {
                let (offsets, position) = row_at(rows, offset);
                return Some((offsets, self.lines_at(position.unwrap_or(Position(0)), inlinings)?));
            }
            Source::Calls(safepoints) => Some(safepoints).and_then(of_call),
            Source::Unknown => None,
        };
        Some((offset..offset + 1, lines.unwrap_or_else(|| vec![Line { number: 0, ..self.function.line(None) }])))
    }

    fn lines_at(&self, mut position: Position, inlinings: &[(Option<Arc<JsFunction>>, Position)]) -> Option<Vec<Line>> {
        let mut lines = Vec::new();
        while let Some(index) = position.inlining() {
            let (callee, call) = inlinings.get(index).filter(|_| lines.len() < MOST_INLINED)?;
            lines.push(callee.as_ref()?.line(position.offset()));
            position = *call;
        }
        lines.push(self.function.line(position.offset()));
        Some(lines)
    }
}

fn literal(heap: &mut Heap<'_>, data: u64, index: u64) -> Option<u64> {
    let literals = heap.element(data, heap.layout.literals_index)?;
    heap.element(literals, index)
}
