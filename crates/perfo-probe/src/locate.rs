//! Finds the instructions that a [`Point`] stands for.

use std::path::{Path, PathBuf};

use perfo_data::text::parse_number;

use crate::pattern::{FunctionName, bare_name, matches};
use crate::{Error, Options, Point, Position, Result};
use perfo_binary::program::{Program, Row, Subprogram};
use perfo_binary::{Binary, Kind, SourceFault, SourceText};

/// An instruction, and the function for which it was chosen.
pub(crate) struct Spot {
    pub(crate) offset: u64,
    pub(crate) name: String,
    pub(crate) function: Option<Subprogram>,
}

/// With `needs_variables`, a function's entry is moved to where its parameters can be read.
pub(crate) fn spots(
    binary: &Binary,
    program: Option<&Program<'_>>,
    point: &Point,
    needs_variables: bool,
    options: &Options,
) -> Result<Vec<Spot>> {
    let Point::Code { function: name, file, position } = point else {
        return Err(Error::Unsuitable(point.to_string(), "a marker has only its own arguments"));
    };
    let needed = || program.ok_or_else(|| Error::NoDebugInfo(point.to_string()));
    let unsuitable = |why| Error::Unsuitable(point.to_string(), why);
    if file.is_some() {
        needed()?;
    }
    let needs_source = file.is_some() || matches!(position, Position::Line(1..) | Position::Pattern(_));
    let entries = name.as_deref().map(|name| entries(binary, program, name, file.as_deref(), needs_source, options));
    let mut spots = match (entries.transpose()?, position) {
        (Some(mut spots), Position::Entry | Position::Line(0)) => {
            for Spot { offset, function, .. } in spots.iter_mut().filter(|_| needs_variables) {
                if let Some((program, function)) = program.zip(function.as_ref())
                    && !function.is_inlined
                    && program.keeps_parameters_in_frame(function)
                {
                    *offset = program.prologue_end(function).and_then(|end| binary.offset_of(end)).unwrap_or(*offset);
                }
            }
            spots
        }
        (Some(_), Position::Return) if needs_variables => {
            return Err(unsuitable("its variables are gone when it returns; $retval is its result"));
        }
        (Some(mut spots), Position::Return) => {
            spots.retain(|spot| spot.function.as_ref().is_none_or(|function| !function.is_inlined));
            Some(spots)
                .filter(|spots| !spots.is_empty())
                .ok_or_else(|| unsuitable("it is always inlined, so it never returns"))?
        }
        (Some(mut spots), &Position::Offset(distance)) => {
            for spot in &mut spots {
                let room =
                    binary.symbol(spot.offset).map_or(u64::MAX, |it| it.start.saturating_add(it.size) - spot.offset);
                spot.offset = spot
                    .offset
                    .checked_add(distance)
                    .filter(|_| distance < room)
                    .ok_or_else(|| unsuitable("the offset is past the function's end"))?;
            }
            spots
        }
        (Some(entries), _) => lines_in_functions(binary, needed()?, entries, position, options)?,
        (None, _) => lines_in_file(binary, needed()?, file.as_deref().unwrap_or_default(), position, options)?,
    };
    spots.sort_by_key(|spot| spot.offset);
    spots.dedup_by_key(|spot| spot.offset);
    Some(spots).filter(|spots| !spots.is_empty()).ok_or_else(|| Error::NoCode(point.to_string()))
}

/// The beginnings of the lines that `position` chooses in each of the functions at `entries`.
fn lines_in_functions(
    binary: &Binary,
    program: &Program<'_>,
    entries: Vec<Spot>,
    position: &Position,
    options: &Options,
) -> Result<Vec<Spot>> {
    let mut spots = Vec::new();
    for function in entries.into_iter().filter_map(|spot| spot.function) {
        let Some((file, first)) = program.definition(&function) else { continue };
        let mut rows = program.rows_of(&function);
        rows.retain(|row| row.file == file && row.line >= first);
        let offsets =
            starts(binary, &rows, position, first, options)?.into_iter().filter_map(|at| binary.offset_of(at));
        spots.extend(offsets.map(|offset| Spot {
            offset,
            name: function.name.clone(),
            function: Some(function.clone()),
        }));
    }
    Ok(spots)
}

/// The beginnings of the lines that `position` chooses in `file`.
fn lines_in_file(
    binary: &Binary,
    program: &Program<'_>,
    file: &str,
    position: &Position,
    options: &Options,
) -> Result<Vec<Spot>> {
    let rows = program.rows_of_file(&source_path(file));
    let spot = |address| {
        let row = rows.iter().find(|row| row.address == address)?;
        // A line's first instruction may also be the first of a call that is inlined there.
        let owns_line = |function: &Subprogram| {
            program.definition(function).is_some_and(|(file, first)| file == row.file && first <= row.line)
        };
        let functions = program.functions_at(address).into_iter().filter(owns_line);
        let function = functions.max_by_key(|function| program.definition(function).map(|(_, first)| first));
        let name = function.as_ref().map(|function| function.name.clone()).unwrap_or_default();
        Some(Spot { offset: binary.offset_of(address)?, name, function })
    };
    Ok(starts(binary, &rows, position, 0, options)?.into_iter().filter_map(spot).collect())
}

/// The entries of the functions called `name`, by DWARF and by the symbol table.
pub(crate) fn entries(
    binary: &Binary,
    program: Option<&Program<'_>>,
    name: &str,
    file: Option<&str>,
    needs_source: bool,
    options: &Options,
) -> Result<Vec<Spot>> {
    let missing = || Error::NoFunction(name.to_owned());
    if let Some(address) = parse_number(name).filter(|_| name.starts_with("0x")) {
        let offset =
            if binary.origin().kind == Kind::File { binary.offset_of(address).ok_or_else(missing)? } else { address };
        return Ok(vec![Spot { offset, name: format!("abs_{address:x}"), function: None }]);
    }
    let wanted = FunctionName::new(name);
    let described = program.into_iter().flat_map(|program| wanted.functions_in(program)).flatten();
    let spot = |function: Subprogram| {
        Some(Spot { offset: binary.offset_of(function.entry)?, name: function.name.clone(), function: Some(function) })
    };
    let mut spots: Vec<_> = described.filter_map(spot).collect();

    // The rest of a function whose beginning was inlined is entered from there, and would count a call twice.
    let is_rest = |spot: &Spot| {
        spot.function.as_ref().is_some_and(|function| !function.is_inlined)
            && binary.symbol(spot.offset).is_some_and(|it| memchr::memmem::find(it.raw_name(), b".part.").is_some())
    };
    if !spots.iter().all(is_rest) {
        spots.retain(|spot| !is_rest(spot));
    }
    let keyword = memchr::memmem::Finder::new(wanted.keyword());
    for symbol in binary.code_symbols().filter(|symbol| keyword.find(symbol.raw_name()).is_some()) {
        let is_wanted = symbol.raw_name() == name.as_bytes() || wanted.matches(symbol.name());
        if is_wanted && !spots.iter().any(|spot| spot.offset == symbol.start) {
            let function = program.and_then(|program| function_starting_at(binary, program, symbol.start));
            spots.push(Spot { offset: symbol.start, name: symbol.name().to_owned(), function });
        }
    }
    // The lines of a Rust program's `main` are in its crate, not in the bare `main` that the compiler adds.
    if needs_source && spots.iter().any(|spot| spot.function.is_some()) {
        spots.retain(|spot| spot.function.is_some());
    }
    // A function with just this name is meant before its namesakes in other namespaces.
    if spots.iter().any(|spot| bare_name(&spot.name) == name) {
        spots.retain(|spot| bare_name(&spot.name) == name);
    }

    spots.retain(|spot| {
        let function = program.zip(spot.function.as_ref());
        file.is_none() || function.is_some_and(|(program, function)| is_defined_in(program, function, file))
    });
    spots.retain(|spot| !(options.skip_inlined && spot.function.as_ref().is_some_and(|function| function.is_inlined)));
    let (indirect, found) =
        (if binary.origin().kind == Kind::File { binary.indirect_functions() } else { Vec::new() }, spots.len());
    spots.retain(|spot| !indirect.contains(&spot.offset));
    match (spots.len(), found) {
        (0, 0) => Err(missing()),
        (0, _) => Err(Error::Unsuitable(
            name.into(),
            "it only chooses among variants at load time; probe those, which -F '*NAME*' lists",
        )),
        _ => Ok(spots),
    }
}

/// The copies of a function called `name` in the first unit that has any. That is enough to list its lines, and a large
/// binary takes long to search to its end.
pub(crate) fn first_copies(binary: &Binary, program: &Program<'_>, name: &str, file: Option<&str>) -> Vec<Subprogram> {
    let wanted = FunctionName::new(name);
    let in_file = |mut found: Vec<_>| {
        found.retain(|function| is_defined_in(program, function, file));
        (!found.is_empty()).then_some(found)
    };
    let mut found = wanted.functions_in(program).find_map(in_file).unwrap_or_default();
    // A function with just this name is meant before its namesakes in other namespaces.
    let is_exact = |function: &Subprogram| bare_name(&function.name) == name;
    if found.iter().any(is_exact) {
        found.retain(is_exact);
        return found;
    }
    let by_symbol = binary.symbol_named(name).and_then(|symbol| function_starting_at(binary, program, symbol.start));
    by_symbol.and_then(|function| in_file(vec![function])).unwrap_or(found)
}

fn function_starting_at(binary: &Binary, program: &Program<'_>, offset: u64) -> Option<Subprogram> {
    let outermost = program.functions_at(binary.address_of(offset)?).into_iter().next();
    outermost.filter(|function| binary.offset_of(function.entry) == Some(offset))
}

fn is_defined_in(program: &Program<'_>, function: &Subprogram, file: Option<&str>) -> bool {
    file.is_none_or(|file| {
        program.definition(function).is_some_and(|(path, _)| Path::new(&*path).ends_with(source_path(file)))
    })
}

/// The end of a path, as DWARF's paths are compared with it.
pub(crate) fn source_path(written: &str) -> PathBuf {
    Path::new(written).components().filter(|part| !matches!(part, std::path::Component::CurDir)).collect()
}

/// The addresses at which the lines that `position` chooses begin. Its numbers count from `base`.
fn starts(binary: &Binary, rows: &[Row], position: &Position, base: u32, options: &Options) -> Result<Vec<u64>> {
    let mut rows: Vec<_> = rows.iter().filter(|row| row.is_statement).collect();
    rows.sort_by_key(|row| (&row.file, row.line, row.address));
    let mut addresses = Vec::new();
    for in_file in rows.chunk_by(|a, b| a.file == b.file) {
        let is_pattern = matches!(position, Position::Pattern(_));
        let source = is_pattern.then(|| read_source(binary, &in_file[0].file, options)).transpose()?;
        let is_chosen = |line: u32| match (position, &source) {
            (Position::Pattern(pattern), Some(source)) => {
                source.line(line).is_some_and(|text| matches(pattern, &text.replace([' ', '\t'], "")))
            }
            _ => line.checked_sub(base).is_some_and(|line| *position == Position::Line(line)),
        };
        for in_line in in_file.chunk_by(|a, b| a.line == b.line).filter(|rows| is_chosen(rows[0].line)) {
            // Copies of the line's first statement, so that one pass through the line is one hit.
            let copies = in_line.iter().filter(|row| row.begins_line && row.column == in_line[0].column);
            addresses.extend(copies.chain(&in_line[..1]).map(|row| row.address));
        }
    }
    Ok(addresses)
}

/// Reads the file that was at `path`, or the one below the source root that has most of that path.
pub(crate) fn read_source(binary: &Binary, path: &str, options: &Options) -> Result<SourceText> {
    let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    let moved = options.source_root.iter().flat_map(|root| {
        [path].into_iter().chain(tails.clone()).filter(|it| !it.starts_with('/')).map(|tail| root.join(tail))
    });
    let mut texts = moved.chain([path.into()]).map(|place| binary.source_text(path, &place));
    let found = texts.find(|text| !matches!(text, Err(SourceFault::Unreadable(_))));
    found.ok_or_else(|| Error::NoSource(path.into()))?.map_err(|_| Error::EditedSource(path.into()))
}
