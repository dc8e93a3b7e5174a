//! Finds the code of source lines.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use gimli::ColumnType;

use super::{Program, Subprogram};

/// A row of a line table.
#[derive(Clone, Debug)]
pub struct Row {
    pub address: u64,
    pub file: Arc<str>,
    pub line: u32,
    pub column: ColumnType,
    /// The compiler recommends it for a breakpoint.
    pub is_statement: bool,
    /// The statement before it is of another line.
    pub begins_line: bool,
    ends_prologue: bool,
}

impl Program<'_> {
    /// The rows of one unit that are in the files that `is_wanted` accepts by their index.
    fn rows(&self, unit: usize, is_wanted: impl Fn(u64) -> bool) -> Vec<Row> {
        let Some(program) = self.unit(unit).and_then(|unit| unit.line_program.clone()) else { return Vec::new() };
        let (mut program, mut rows) = (program.rows(), Vec::new());
        let (mut sequence_start, mut previous) = (None, None);
        while let Ok(Some((_, row))) = program.next_row() {
            if row.end_sequence() {
                (sequence_start, previous) = (None, None);
                continue;
            }
            let (index, line) = (row.file_index(), row.line().map_or(0, NonZeroU64::get) as u32);
            let begins_line = row.is_stmt() && previous.replace((index, line)) != Some((index, line));
            if *sequence_start.get_or_insert(row.address()) >= self.lowest_code
                && line > 0
                && is_wanted(index)
                && let Some(file) = self.file_name(unit, index)
            {
                let (address, column, is_statement) = (row.address(), row.column(), row.is_stmt());
                rows.push(Row {
                    address,
                    file,
                    line,
                    column,
                    is_statement,
                    begins_line,
                    ends_prologue: row.prologue_end(),
                });
            }
        }
        rows
    }

    /// The rows of every file whose path ends in `path`.
    pub fn rows_of_file(&self, path: &Path) -> Vec<Row> {
        let mut rows = Vec::new();
        for unit in 0..self.units.len() {
            let Some(opened) = self.unit(unit) else { continue };
            let Some(program) = &opened.line_program else { continue };
            let is_candidate = |index: &u64| {
                let name = program.header().file(*index).and_then(|file| opened.attr_string(file.path_name()).ok());
                name.is_some_and(|name| Path::new(&*name.to_string_lossy()).file_name() == path.file_name())
                    && self.file_name(unit, *index).is_some_and(|file| Path::new(&*file).ends_with(path))
            };
            let files: Vec<u64> = (0..=program.header().file_names().len() as u64).filter(is_candidate).collect();
            if !files.is_empty() {
                rows.extend(self.rows(unit, |index| files.contains(&index)));
            }
        }
        rows
    }

    /// The rows in the code of `function`.
    pub fn rows_of(&self, function: &Subprogram) -> Vec<Row> {
        let mut rows = self.rows(function.die.0, |_| true);
        rows.retain(|row| function.contains(row.address));
        rows
    }

    /// Where `function` has set its frame up.
    pub fn prologue_end(&self, function: &Subprogram) -> Option<u64> {
        let rows = self.rows_of(function);
        let marked = rows.iter().find(|row| row.ends_prologue);
        let first_line = rows.iter().find(|row| row.address == function.entry)?.line;
        let mut later = rows.iter().filter(|row| row.is_statement && row.address > function.entry);
        // The code that guards the stack comes under the function's first line too.
        let next_line = later.clone().find(|row| row.line != first_line);
        marked.or(next_line).or(later.next()).map(|row| row.address)
    }
}
