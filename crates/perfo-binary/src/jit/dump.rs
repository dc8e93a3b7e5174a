//! The jitdump format: a header, then records of code as it is loaded and moved.

use std::ops::Range;

use foldhash::HashMap;
use perfo_data::{BuildId, Cursor, Endian, TooShort, until_nul};

use super::elf_writer::BUILD_ID;
use super::image::{self, ImageFunction, Position, Row};
use super::v8::{self, string};
use crate::Architecture;
use crate::bytes::Bytes;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u32 = 40;
const RECORD_HEADER_SIZE: u32 = 16;
/// Timestamps come from the processor's own counter.
const ARCH_TIMESTAMP: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;
/// Follows the lines in a record of perfo's JVM agent, where other readers do not look. See docs/jit.md.
const INLINES_MARK: &[u8] = b"INLINES\0";
/// Where code starts in the image of a dump, after the headers and the build-id.
pub(super) const TEXT_START: u64 = 0x1000;

/// Whether a mapped file is named like a jitdump: `jit-PID.dump`.
pub fn is_jitdump_path(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let pid = name.strip_prefix(b"jit-").and_then(|rest| rest.strip_suffix(b".dump"));
    pid.is_some_and(|pid| pid.first().is_some_and(u8::is_ascii_digit))
}

/// From when a function lay at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeLoad {
    /// By the runtime's clock; 0 if that is not one of the kernel's.
    pub time: u64,
    /// Its address in the process.
    pub start: u64,
    /// Its length.
    pub size: u64,
    /// The part of the dump that has its code.
    pub part: u32,
    /// Its offset in that part's [`JitDump::image`].
    pub offset: u64,
}

/// One function. Its parts are ranges of the dump's bytes.
#[derive(Clone)]
struct CompiledCode {
    offset: u64,
    name: Range<usize>,
    code: Range<usize>,
    eh_frame: Range<usize>,
    address: u64,
    lines: Range<usize>,
}

/// What one process has said about its code: all of it, or a part if it is still running.
pub struct JitDump {
    bytes: Bytes,
    endian: Endian,
    machine: u16,
    functions: Vec<CompiledCode>,
    loads: Vec<CodeLoad>,
    is_v8: bool,
    is_cut: bool,
}

/// What records leave for those that follow.
#[derive(Default)]
struct Reading {
    /// By the address of the code that they describe.
    lines: HashMap<u64, Range<usize>>,
    eh_frame: Range<usize>,
    text_size: u64,
}

/// What parts leave for those that follow.
#[derive(Default)]
pub(crate) struct Placed {
    pub(crate) parts: u32,
    /// By address.
    code: HashMap<u64, CodeLoad>,
}

impl JitDump {
    /// Takes the records up to the first that is cut or malformed. None if there is no sound header.
    ///
    /// The header stays in `bytes`, with the records that describe code which is still to come.
    pub(crate) fn parse(bytes: &mut Vec<u8>, placed: &mut Placed, recorded_on: Architecture) -> Option<Self> {
        let magic = *bytes.first_chunk()?;
        let endian = [Endian::Little, Endian::Big].into_iter().find(|endian| endian.u32(magic) == MAGIC)?;
        let mut header = Cursor::new(bytes, endian);
        let [_magic, _version, size, machine, padding, _pid] = [(); 6].map(|()| header.u32().unwrap_or(0));
        let [_time, flags] = words(&mut header).ok()?;
        let header_size = Some(size.max(HEADER_SIZE) as usize).filter(|&size| size <= bytes.len())?;

        let whole = Bytes::from(std::mem::take(bytes));
        let mut dump = Self {
            bytes: whole.clone(),
            endian,
            // Python 3.13.0 names none.
            machine: if machine == 0 { image::machine(recorded_on) } else { machine as u16 },
            functions: Vec::new(),
            loads: Vec::new(),
            is_v8: padding == v8::PADDING,
            is_cut: false,
        };
        let mut reading = Reading::default();
        let mut records = Cursor::new(&whole[header_size..], endian);
        let mut unsettled = records.rest();
        while !records.rest().is_empty() && !dump.is_cut {
            let loads = dump.loads.len();
            dump.is_cut = dump.read_record(&mut records, &mut reading, placed).is_err();
            unsettled = if dump.loads.len() > loads { records.rest() } else { unsettled };
        }
        *bytes = [&whole[..header_size], unsettled].concat();
        placed.parts += 1;
        if flags & ARCH_TIMESTAMP != 0 {
            dump.loads.iter_mut().for_each(|load| load.time = 0);
        }
        Some(dump)
    }

    /// If the function at an offset of the image has an unwind table: where it starts, and a dump of it alone with its
    /// start there. That image is small enough to be laid over the function without reaching its neighbours.
    pub fn alone(&self, offset: u64) -> Option<(u64, Self, u64)> {
        let start = BUILD_ID.end.next_multiple_of(16) as u64;
        let function = self.functions[..self.functions.partition_point(|it| it.offset <= offset)].last()?;
        let functions = vec![CompiledCode { offset: start, ..function.clone() }];
        let dump = Self { bytes: self.bytes.clone(), functions, loads: Vec::new(), ..*self };
        (!function.eh_frame.is_empty()).then_some((function.offset, dump, start))
    }

    fn read_record(
        &mut self,
        records: &mut Cursor<'_>,
        reading: &mut Reading,
        placed: &mut Placed,
    ) -> Result<(), TooShort> {
        let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
        let body = records.bytes(size.checked_sub(RECORD_HEADER_SIZE).ok_or(TooShort)?.into())?;
        let end = self.bytes.len() - records.rest().len();
        let mut fields = Cursor::new(body, self.endian);
        match kind {
            LOAD => {
                let [_task, _vma, start, size, _index] = words(&mut fields)?;
                let name_start = end - fields.rest().len();
                let name = fields.bytes((fields.rest().len() as u64).checked_sub(size).ok_or(TooShort)?)?;
                let lines = reading.lines.remove(&start).unwrap_or_default();
                let eh_frame = std::mem::take(&mut reading.eh_frame);
                if size > 0 {
                    let offset = TEXT_START + reading.text_size;
                    reading.text_size += size.next_multiple_of(16);
                    let name = name_start..name_start + until_nul(name).len();
                    let code = end - size as usize..end;
                    self.functions.push(CompiledCode { offset, name, code, eh_frame, address: start, lines });
                    self.load(CodeLoad { time, start, size, part: placed.parts, offset }, placed);
                }
            }
            MOVE => {
                let [_task, _vma, old, start] = words(&mut fields)?;
                if let Some(code) = placed.code.remove(&old) {
                    self.load(CodeLoad { time, start, ..code }, placed);
                }
            }
            DEBUG_INFO => drop(reading.lines.insert(fields.u64()?, end - fields.rest().len()..end)),
            UNWINDING_INFO => {
                let [size, index_size, _mapped_size] = words(&mut fields)?;
                let start = end - fields.rest().len();
                reading.eh_frame = start..start + fields.bytes(size.saturating_sub(index_size))?.len();
            }
            _ => {}
        }
        Ok(())
    }

    fn load(&mut self, code: CodeLoad, placed: &mut Placed) {
        placed.code.insert(code.start, code);
        self.loads.push(code);
    }

    /// As an ELF file, in which every function that was ever loaded has its own place.
    pub fn image(&self) -> Vec<u8> {
        let function = |it: &CompiledCode| {
            let [name, code, eh_frame] = [&it.name, &it.code, &it.eh_frame].map(|part| &self.bytes[part.clone()]);
            ImageFunction { offset: it.offset, size: code.len() as u64, name, code, eh_frame }
        };
        let functions: Vec<_> = self.functions.iter().map(function).collect();
        image::write(self.machine, &functions, |index| self.rows(&self.functions[index]))
    }

    /// Likewise with a build-id, which follows from its contents.
    pub fn identified_image(&self) -> (Vec<u8>, Option<BuildId>) {
        let mut bytes = self.image();
        let build_id = image::identify(&mut bytes);
        (bytes, build_id)
    }

    /// The first address, the size and the name of each function, as it was loaded.
    pub(super) fn functions(&self) -> impl Iterator<Item = (u64, u64, &[u8])> {
        self.functions.iter().map(|it| (it.address, it.code.len() as u64, &self.bytes[it.name.clone()]))
    }

    /// Where code was put, in the order in which that was written.
    pub fn loads(&self) -> &[CodeLoad] {
        &self.loads
    }

    /// Whether it ends in a record that is not whole, so that later code may be missing.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The rows that lie inside `function`, by offset.
    fn rows(&self, function: &CompiledCode) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        // What comes before a fault is kept.
        _ = self.read_rows(function, &mut rows);
        rows.retain(|row| row.offset < function.code.len() as u64);
        rows.sort_by_key(|row| row.offset);
        rows
    }

    fn read_rows<'a>(&'a self, function: &CompiledCode, rows: &mut Vec<Row<'a>>) -> Result<(), TooShort> {
        let fields = &mut Cursor::new(&self.bytes[function.lines.clone()], self.endian);
        let start = function.address.wrapping_add(if self.is_v8 { v8::LINE_BIAS } else { 0 });
        let is_row = |address| self.endian.u64(address).wrapping_sub(start) <= function.code.len() as u64;
        for _ in 0..fields.u64()? {
            let (offset, line, _discriminator) = (fields.u64()?.wrapping_sub(start), fields.u32()?, fields.u32()?);
            let file = match if self.is_v8 {
                v8::script(fields, &self.bytes[function.name.clone()], is_row)?
            } else {
                string(fields)?
            } {
                b"\xff" => rows.last().map_or(&[][..], |row| row.position.file),
                file => file,
            };
            rows.push(Row { offset, position: Position { file, line }, inlined: Vec::new() });
        }
        if fields.bytes(INLINES_MARK.len() as u64)? == INLINES_MARK {
            let strings: Vec<_> = (0..fields.u32()?).map(|_| string(fields)).collect::<Result<_, _>>()?;
            let text = |index: u32| strings.get(index as usize).copied().ok_or(TooShort);
            for row in rows {
                for _ in 0..fields.u32()? {
                    let (name, file, line) = (text(fields.u32()?)?, text(fields.u32()?)?, fields.u32()?);
                    row.inlined.push((name, Position { file, line }));
                }
            }
        }
        Ok(())
    }
}

fn words<const N: usize>(fields: &mut Cursor<'_>) -> Result<[u64; N], TooShort> {
    let words = fields.words(N as u64)?;
    Ok(std::array::from_fn(|index| words.get(index).unwrap_or(0)))
}
