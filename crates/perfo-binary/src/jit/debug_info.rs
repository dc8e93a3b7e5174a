//! The lines and inlined calls of generated code as DWARF, with a unit for each function that has any.

use gimli::write::{
    Address, AttributeValue, Dwarf, EndianVec, FileId, LineProgram, LineString, Sections, Unit, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian};

use super::image::{ImageFunction, Position, Row};

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
/// Deeper than any compiler inlines. The writer recurses.
const DEEPEST: usize = 200;

/// The name and contents of each section that is not empty.
pub(super) fn sections<'a>(
    functions: &[ImageFunction<'_>],
    rows: impl Fn(usize) -> Vec<Row<'a>>,
) -> gimli::write::Result<Vec<(&'static str, Vec<u8>)>> {
    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    for (index, function) in functions.iter().enumerate() {
        let rows = rows(index);
        if !rows.is_empty() {
            // Each is written at once, so that only one is held.
            let mut dwarf = Dwarf::new();
            dwarf.units.add(unit(function, &rows));
            dwarf.write(&mut sections)?;
        }
    }
    let mut written = Vec::new();
    sections.for_each_mut(|id, bytes| {
        written.extend(Some((id.name(), bytes.take())).filter(|(_, bytes)| !bytes.is_empty()));
        Ok::<_, gimli::write::Error>(())
    })?;
    Ok(written)
}

fn unit(function: &ImageFunction<'_>, rows: &[Row<'_>]) -> Unit {
    let ImageFunction { offset: start, size, name, .. } = *function;
    let first_file = LineString::String(file_name(rows[0].position));
    let mut lines =
        LineProgram::new(ENCODING, LineEncoding::default(), LineString::String(".".into()), None, first_file, None);
    lines.begin_sequence(Some(Address::Constant(start)));
    for row in rows {
        let file = file_id(&mut lines, row.position);
        let state = lines.row();
        (state.address_offset, state.file, state.line) = (row.offset, file, row.position.line.into());
        lines.generate_row();
    }
    lines.end_sequence(size);

    let mut unit = Unit::new(ENCODING, lines);
    let (root, subprogram) = (unit.root(), unit.add(unit.root(), gimli::DW_TAG_subprogram));
    describe(&mut unit, root, &file_name(rows[0].position), start, size);
    describe(&mut unit, subprogram, name, start, size);

    // An entry covers a run of rows that share the calls down to its own.
    let mut open: Vec<(UnitEntryId, u64)> = Vec::new();
    let mut previous: &[_] = &[];
    for (index, row) in rows.iter().enumerate() {
        let calls = &row.inlined[..row.inlined.len().min(DEEPEST)];
        open.truncate(calls.iter().zip(previous).take_while(|(call, before)| call == before).count());
        for &(callee, site) in &calls[open.len()..] {
            let entry =
                unit.add(open.last().map_or(subprogram, |&(parent, _)| parent), gimli::DW_TAG_inlined_subroutine);
            describe(&mut unit, entry, callee, start + row.offset, 0);
            let file = file_id(&mut unit.line_program, site);
            unit.get_mut(entry).set(gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
            unit.get_mut(entry).set(gimli::DW_AT_call_line, AttributeValue::Udata(site.line.into()));
            open.push((entry, row.offset));
        }
        let end = rows.get(index + 1).map_or(size, |next| next.offset);
        for &(entry, from) in &open {
            unit.get_mut(entry).set(gimli::DW_AT_high_pc, AttributeValue::Udata(end - from));
        }
        previous = calls;
    }
    unit
}

fn describe(unit: &mut Unit, entry: UnitEntryId, name: &[u8], start: u64, size: u64) {
    let entry = unit.get_mut(entry);
    entry.set(gimli::DW_AT_name, AttributeValue::String(name.into()));
    entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(start)));
    entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));
}

fn file_id(lines: &mut LineProgram, position: Position<'_>) -> FileId {
    lines.add_file(LineString::String(file_name(position)), lines.default_directory(), None)
}

/// DWARF allows no empty name, nor a NUL in one. V8 names a module by its URL.
fn file_name(position: Position<'_>) -> Vec<u8> {
    let name = perfo_data::until_nul(position.file.strip_prefix(b"file://").unwrap_or(position.file));
    if name.is_empty() { b"??".into() } else { name.into() }
}
