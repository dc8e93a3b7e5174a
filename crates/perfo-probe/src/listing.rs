//! What can be probed in a binary: its functions, their lines, and the variables there.

use std::collections::BTreeSet;

use crate::fetch::Scope;
use crate::locate::{entries, first_copies, read_source, source_path, spots};
use crate::pattern::bare_name;
use crate::{Error, Filter, LineRange, Options, Point, Result};
use perfo_binary::Binary;

/// Source text, and where in it a probe can stand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The function that was asked for, if one was.
    pub function: Option<String>,
    /// The file's path when it was compiled.
    pub file: String,
    /// Each line's number, counted in the function or else in the file; whether it can be probed; and its text.
    pub lines: Vec<(u32, bool, String)>,
}

/// The names of the functions that `filter` accepts.
pub fn functions<'a>(binary: &'a Binary, filter: &Filter) -> BTreeSet<&'a str> {
    binary.code_symbols().map(|symbol| symbol.name()).filter(|name| filter.accepts(&[name, bare_name(name)])).collect()
}

/// The source of a function or a file.
pub fn lines(binary: &Binary, range: &LineRange, options: &Options) -> Result<Listing> {
    binary.with_program(|program| {
        let program = program.ok_or_else(|| Error::NoDebugInfo("-L".into()))?;
        let no_code = || Error::NoCode(range.function.clone().or(range.file.clone()).unwrap_or_default());
        let (file, base, last, rows) = if let Some(name) = &range.function {
            let mut functions = first_copies(binary, program, name, range.file.as_deref());
            if functions.is_empty() {
                let by_other_names = entries(binary, Some(program), name, range.file.as_deref(), true, options)?;
                functions.extend(by_other_names.into_iter().filter_map(|spot| spot.function));
            }
            let (file, first) = functions.iter().find_map(|it| program.definition(it)).ok_or_else(no_code)?;
            let (mut rows, mut last) = (Vec::new(), first);
            for function in functions.iter().filter(|it| program.definition(it) == Some((file.clone(), first))) {
                let inlined = program.inlined_code(function);
                for row in program.rows_of(function).into_iter().filter(|row| row.file == file) {
                    if !inlined.iter().any(|range| range.contains(&row.address)) {
                        last = last.max(row.line);
                    }
                    rows.push(row);
                }
            }
            (file, first, last, rows)
        } else {
            let rows = program.rows_of_file(&source_path(range.file.as_deref().unwrap_or_default()));
            (rows.first().ok_or_else(no_code)?.file.clone(), 0, u32::MAX, rows)
        };
        let statements = rows.iter().filter(|row| row.is_statement && row.file == file);
        let probeable: BTreeSet<u32> = statements.map(|row| row.line).chain([base]).collect();
        let source = read_source(binary, &file, options)?;
        let lines = (1..=last).map_while(|line| Some((line, source.line(line)?))).filter_map(|(line, text)| {
            let number = line.checked_sub(base).filter(|number| range.lines.contains(number))?;
            Some((number, probeable.contains(&line), text.to_owned()))
        });
        Ok(Listing { function: range.function.clone(), file: file.to_string(), lines: lines.collect() })
    })
}

/// The types and names of variables.
pub type Declarations = BTreeSet<(String, String)>;

/// For each place that `point` stands for: its offset, and the variables that can be recorded there. Those outside
/// the function count only `with_globals`.
pub fn variables(
    binary: &Binary,
    point: &Point,
    with_globals: bool,
    options: &Options,
) -> Result<Vec<(u64, Declarations)>> {
    binary.with_program(|program| {
        let program = program.ok_or_else(|| Error::NoDebugInfo("-V".into()))?;
        let at = |spot| {
            let scope = Scope::at(binary, program, spot)?;
            let readable = scope.variables.iter().filter(|it| (with_globals || !it.is_global) && scope.can_read(it));
            Some((spot.offset, readable.map(|it| (scope.program.type_name(it.type_die), it.name.clone())).collect()))
        };
        Ok(spots(binary, Some(program), point, true, options)?.iter().filter_map(at).collect())
    })
}

/// The place at `offset` as a probe would name it, such as `work:3@work.c` or `work+12`.
pub fn describe(binary: &Binary, offset: u64, is_return: bool) -> Option<String> {
    let suffix = if is_return { "%return" } else { "" };
    let by_line = binary.with_program(|program| {
        let (program, address) = (program?, binary.address_of(offset)?);
        let function = program.functions_at(address).into_iter().next()?;
        let (file, first) = program.definition(&function)?;
        let line =
            if address == function.entry { 0 } else { binary.source_frames(offset).last()?.line.checked_sub(first)? };
        let position = if line == 0 { suffix.to_owned() } else { format!(":{line}") };
        Some(format!("{}{position}@{file}", bare_name(&function.name)))
    });
    by_line.or_else(|| {
        let symbol = binary.symbol(offset)?;
        let position = if offset == symbol.start { suffix.to_owned() } else { format!("+{}", offset - symbol.start) };
        Some(format!("{}{position}", bare_name(symbol.name())))
    })
}
