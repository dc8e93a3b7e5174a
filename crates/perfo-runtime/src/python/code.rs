//! Code objects: their names, files and lines.

use std::sync::Arc;

use super::layout::Layout;
use super::lines;
use crate::cache::{Cache, Fingerprint};
use crate::code::{LARGEST_CODE, Sites, row_at};
use crate::memory::LONGEST_TEXT;
use crate::{Line, Location, Memory};

/// The name, and the file, of the frame that Python puts under a call of `__init__` and shows to nobody.
const SHIM: &str = "__init__";
/// So much of a name is part of a fingerprint.
const NAME_WORDS: u64 = 4;

pub(super) struct Code {
    /// The address of its first instruction.
    pub(super) bytecode: u64,
    sites: Sites,
    file: Arc<str>,
    lines: Vec<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Codes {
    cache: Cache<Code>,
    /// The address of `PyCode_Type`.
    code_type: Option<u64>,
}

impl Codes {
    pub(super) fn prefetch(&self, layout: &Layout, memory: &mut Memory, addresses: impl Iterator<Item = u64>) {
        self.cache.prefetch(memory, addresses, layout.code_lines + 8);
    }

    pub(super) fn get(&mut self, layout: &Layout, memory: &mut Memory, address: u64) -> Option<Arc<Code>> {
        self.cache.get_or_read(memory, address, |memory, fingerprint| {
            let kind = fingerprint.pointer(memory, address + layout.object_type)?;
            if self.code_type != Some(kind) {
                let name = memory.pointer(kind + layout.type_name)?;
                self.code_type = Some((memory.c_string(name)? == "code").then_some(kind)?);
            }
            Code::read(layout, memory, address, fingerprint)
        })
    }
}

impl Code {
    fn read(layout: &Layout, memory: &mut Memory, address: u64, fingerprint: &mut Fingerprint) -> Option<Self> {
        let [name, file, table] =
            [layout.code_name, layout.code_file, layout.code_lines].map(|at| fingerprint.pointer(memory, address + at));
        let (name, file, table) = (name?, file?, table?);
        memory.fetch([name, file, table].map(|object| object..object + 128));
        let (name, file) = (text(layout, memory, name, Some(fingerprint))?, text(layout, memory, file, None)?);
        let (bytecode, size) = if layout.has_one_frame_per_loop() {
            let bytes = fingerprint.pointer(memory, address + layout.code_bytecode)?;
            (bytes + layout.bytes_data, memory.u64(bytes + layout.object_size)?)
        } else {
            (address + layout.code_bytecode, fingerprint.word(memory, address + layout.object_size)?.checked_mul(2)?)
        };
        let first_line = memory.i32(address + layout.code_first_line)?;
        let length = memory.u64(table + layout.object_size)?;
        let table = memory.bytes(table + layout.bytes_data, length, LARGEST_CODE)?;
        let sites = Sites::new(format!("py::{name}:{file}").into(), size, None, (first_line, &table))?;
        Some(Self { bytecode, sites, file: file.into(), lines: lines::decode(layout.minor, &table, first_line) })
    }

    /// The bytes of its bytecode.
    pub(super) fn size(&self) -> u64 {
        self.sites.function.size.into()
    }

    /// None if it is not the program's.
    pub(super) fn locate(&self, offset: u64) -> Option<Location> {
        (*self.file != *SHIM).then(|| {
            self.sites.interpreted(offset, |offset| {
                let (offsets, number) = row_at(&self.lines, offset);
                let (function, file) = (self.sites.function.name.clone(), self.file.clone());
                Some((offsets, vec![Line { function, file, number: number.unwrap_or(0) }]))
            })
        })
    }
}

/// A `str`. Code that is made and freed in a loop gets the same addresses each time, so only its name tells it apart.
fn text(layout: &Layout, memory: &mut Memory, address: u64, fingerprint: Option<&mut Fingerprint>) -> Option<String> {
    let state = memory.u32(address + layout.text_state)? >> layout.text_kind_shift;
    let (width, is_compact, is_ascii) = (u64::from(state & 7), state & 8 != 0, state & 16 != 0);
    if !is_compact {
        return Some("?".into());
    }
    let data = address + if is_ascii { layout.ascii_data } else { layout.wide_data };
    let length =
        memory.u64(address + layout.text_length)?.min(LONGEST_TEXT) * matches!(width, 1 | 2 | 4).then_some(width)?;
    if let Some(fingerprint) = fingerprint {
        let words = length.div_ceil(8);
        (words.saturating_sub(NAME_WORDS)..words)
            .try_for_each(|word| fingerprint.word(memory, data + 8 * word).map(drop))?;
    }
    let letter = |unit: &[u8]| char::from_u32(unit.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte)));
    let bytes = memory.bytes(data, length, length)?;
    Some(bytes.chunks(width as usize).map(|unit| letter(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}
