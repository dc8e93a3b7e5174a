//! A unit's line table.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use gimli::{ColumnType, Range, UnitRef};

use super::Slice;
use super::ranges::RangeIndex;
use crate::source::Checksum;

/// A place in a file of the unit's line table.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) file: u32,
    pub(super) line: u32,
    pub(super) column: u32,
    pub(super) discriminator: u32,
}

pub(super) struct Lines {
    rows: Vec<(u64, Position)>,
    /// Runs of rows in rising order of address.
    sequences: RangeIndex<std::ops::Range<usize>>,
    files: Vec<OnceLock<Option<Arc<str>>>>,
}

impl Lines {
    /// Keeps what precedes any damage. Code below `lowest_code` was discarded by the linker.
    pub(super) fn parse(unit: &gimli::Unit<Slice<'_>>, lowest_code: u64) -> Self {
        let (mut rows, mut sequences) = (Vec::<(u64, Position)>::new(), Vec::new());
        let mut first = 0;
        let mut program = unit.line_program.clone().map(gimli::IncompleteLineProgram::rows);
        while let Some((_, row)) = program.as_mut().and_then(|program| program.next_row().ok()?) {
            if row.end_sequence() {
                match rows.get(first).filter(|(begin, _)| *begin >= lowest_code) {
                    Some(&(begin, _)) => sequences.push((Range { begin, end: row.address() }, first..rows.len())),
                    None => rows.truncate(first),
                }
                first = rows.len();
                continue;
            }
            if rows[first..].last().is_some_and(|(address, _)| *address == row.address()) {
                rows.pop();
            }
            let position = Position {
                file: row.file_index() as u32,
                line: row.line().map_or(0, NonZeroU64::get) as u32,
                column: match row.column() {
                    ColumnType::Column(column) => column.get() as u32,
                    ColumnType::LeftEdge => 0,
                },
                discriminator: row.discriminator() as u32,
            };
            rows.push((row.address(), position));
        }
        rows.shrink_to_fit();
        // Before DWARF 5, files count from one.
        let files = unit.line_program.as_ref().map_or(0, |program| program.header().file_names().len() + 1);
        Self { rows, sequences: sequences.into_iter().collect(), files: (0..files).map(|_| OnceLock::new()).collect() }
    }

    pub(super) fn at(&self, address: u64) -> Option<Position> {
        let rows = self.rows.get(self.sequences.covering(address).next()?.clone())?;
        rows[..rows.partition_point(|(start, _)| *start <= address)].last().map(|(_, position)| *position)
    }

    /// The first time, `note` is told of the name and of the file's checksum.
    pub(super) fn file_name(
        &self,
        unit: UnitRef<'_, Slice<'_>>,
        index: u32,
        note: impl FnOnce(&Arc<str>, Option<Checksum>),
    ) -> Option<Arc<str>> {
        let spell = || {
            let header = unit.line_program.as_ref()?.header();
            let file = header.file(index.into())?;
            // Directory zero is the working directory itself.
            let directory = file.directory(header).filter(|_| file.directory_index() != 0);
            let parts = [
                unit.comp_dir,
                directory.and_then(|it| unit.attr_string(it).ok()),
                unit.attr_string(file.path_name()).ok(),
            ];
            let path: std::path::PathBuf =
                parts.into_iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
            let path = path.to_string_lossy().into();
            note(&path, Some(*file.md5()).filter(|sum| header.file_has_md5() && *sum != Checksum::default()));
            Some(path)
        };
        self.files.get(index as usize)?.get_or_init(spell).clone()
    }
}
