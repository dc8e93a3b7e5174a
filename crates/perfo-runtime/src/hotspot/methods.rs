//! Methods: their names, files and lines.

use std::ops::Range;
use std::sync::Arc;

use perfo_jvmti::names;

use super::layout::{Layout, MethodFields};
use super::stream::Stream;
use crate::cache::{Cache, Fingerprint};
use crate::code::{Sites, row_at};
use crate::memory::LONGEST_TEXT;
use crate::{Line, Location, Memory};

const HAS_LINES: u64 = 1;
/// A method has at most 64 KiB of bytecode, and its other tables follow that of its lines.
const LARGEST_TABLES: u64 = 256 << 10;
const LONG_ENTRY: u8 = 0xff;

pub(super) struct Method {
    pub(super) bytecode: Range<u64>,
    pub(super) sites: Sites,
    file: Arc<str>,
    lines: Vec<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Methods(Cache<Method>);

impl Methods {
    pub(super) fn get(&mut self, layout: &Layout, memory: &mut Memory, address: u64) -> Option<Arc<Method>> {
        self.0.get_or_read(memory, address, |memory, fingerprint| Method::read(layout, memory, address, fingerprint))
    }
}

impl Method {
    fn read(layout: &Layout, memory: &mut Memory, address: u64, fingerprint: &mut Fingerprint) -> Option<Self> {
        let fields = &layout.method;
        let part = fingerprint.pointer(memory, address.checked_add(fields.constant_part.offset)?)?;
        let pool = fingerprint.pointer(memory, part.checked_add(fields.pool.offset)?)?;
        let class = fields.holder.get(memory, pool)?;
        let class_name = fingerprint.pointer(memory, class.checked_add(fields.class_name.offset)?)?;
        let class_name = symbol(fields, memory, class_name)?;
        let file_index = fields.file_index.map_or_else(|field| (field, class), |field| (field, pool));
        let [name, descriptor, file] =
            [(fields.name_index, part), (fields.signature_index, part), file_index].map(|(field, base)| {
                let index = field.get(memory, base).filter(|&index| index > 0)?;
                let address = memory.pointer(pool + fields.pool_size + 8 * index)?;
                symbol(fields, memory, address)
            });
        let descriptor = descriptor.filter(|it| it.starts_with('('))?;
        // The name of a hidden class, such as a lambda's, ends in its address, which differs in every run.
        let class_name = format!("L{};", class_name.split("+0x").next().and_then(|it| it.split("/0x").next())?);
        let file = names::source_path(&class_name, &file.unwrap_or_default());

        let start = part + fields.constant_part_size;
        let bytecode = start..start + fields.code_size.get(memory, part)?;
        let tables = (part + 8 * fields.words.get(memory, part)?).checked_sub(bytecode.end)?.min(LARGEST_TABLES);
        let length = if fields.flags.get(memory, part)? & HAS_LINES == 0 { 0 } else { tables };
        let lines = lines(Stream::new(&memory.bytes(bytecode.end, length, length)?, layout.version));
        let (name, size) = (names::method(&class_name, &name?, &descriptor), (bytecode.end - start).max(1));
        Some(Self { sites: Sites::new(name.into(), size, None, (&file, &lines))?, bytecode, file: file.into(), lines })
    }

    /// The line at a bytecode index, and the indexes around that share it.
    pub(super) fn line(&self, index: u32) -> (Range<u32>, Line) {
        let (indexes, number) = row_at(&self.lines, index);
        (
            indexes,
            Line { function: self.sites.function.name.clone(), file: self.file.clone(), number: number.unwrap_or(0) },
        )
    }

    pub(super) fn interpreted(&self, index: u64) -> Location {
        self.sites.interpreted(index, |index| Some(self.line(index)).map(|(indexes, line)| (indexes, vec![line])))
    }
}

fn symbol(fields: &MethodFields, memory: &mut Memory, address: u64) -> Option<String> {
    // Some versions tag the symbols in a pool.
    let address = address & !1;
    let length = fields.symbol_length.get(memory, address)?.min(LONGEST_TEXT);
    let bytes = memory.bytes(address.checked_add(fields.symbol_body.offset)?, length, length)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each entry has the distances from the one before: in five bits and three, or as two numbers. A zero ends them.
fn lines(mut stream: Stream<'_>) -> Vec<(u32, u32)> {
    let next = |(index, line): &mut (u32, u32), ()| {
        let (indexes, lines) = match stream.byte().filter(|&byte| byte != 0)? {
            LONG_ENTRY => (stream.signed()?, stream.signed()?),
            byte => ((byte >> 3).into(), (byte & 7).into()),
        };
        (*index, *line) = (index.wrapping_add_signed(indexes), line.wrapping_add_signed(lines));
        Some((*index, *line))
    };
    let mut rows: Vec<_> = std::iter::repeat(()).scan((0, 0), next).collect();
    rows.sort_by_key(|&(index, _)| index);
    rows
}
