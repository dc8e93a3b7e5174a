//! Source lines and inlined calls from DWARF.
//!
//! Only what a question touches is parsed: a unit's list of functions, one function's inlined calls, a unit's line
//! table. Each is parsed once and then shared by all threads.

mod functions;
mod lines;
#[expect(missing_docs, reason = "the fields are DWARF's own")]
pub mod program;
mod ranges;
mod sections;
mod units;

use std::path::Path;
use std::sync::Arc;

use gimli::{EndianSlice, RunTimeEndian};

use crate::context::Context;
use crate::elf::Elf;
use crate::source::NamedSources;
use sections::Files;
use units::Units;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// A position in the source of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// The function, demangled unless the settings say not to.
    pub function: Option<Arc<str>>,
    /// The source file, with the compiler's working directory.
    pub file: Option<Arc<str>>,
    /// Counted from one; zero if unknown.
    pub line: u32,
    /// Counted from one; zero if unknown.
    pub column: u32,
    /// Tells apart blocks that share a line.
    pub discriminator: u32,
}

impl SourceFrame {
    /// The file with or without its folders.
    pub fn file_name(&self, full_path: bool) -> Option<&str> {
        let path = self.file.as_deref()?;
        if full_path { Some(path) } else { path.rsplit('/').next() }
    }

    /// That and the line, as in `main.c:7`.
    pub fn label(&self, full_path: bool) -> Option<String> {
        Some(format!("{}:{}", self.file_name(full_path)?, self.line))
    }
}

self_cell::self_cell! {
    struct Parsed {
        owner: Files,
        #[not_covariant]
        dependent: Units,
    }
}

/// The debug information of one binary.
pub(crate) struct Dwarf(Parsed);

impl Dwarf {
    /// `elf` holds the DWARF of the binary that ran at `path`.
    pub(crate) fn load(
        elf: &Arc<Elf>,
        path: &Path,
        context: &Arc<Context>,
        named: &Arc<NamedSources>,
        demangle: bool,
    ) -> Option<Self> {
        let files = Files::new(Arc::clone(elf), path, Arc::clone(context), Arc::clone(named));
        Parsed::try_new(files, |files| Units::new(files, demangle).ok_or(())).ok().map(Self)
    }

    pub(crate) fn frames(&self, address: u64) -> Vec<SourceFrame> {
        self.0.with_dependent(|_, units| {
            let Some(unit) = units.at(address) else { return Vec::new() };
            let lines = unit.lines(units);
            let mut position = lines.at(address);
            let mut frames = Vec::new();
            let mut add = |function, position: Option<lines::Position>| {
                let lines::Position { file, line, column, discriminator } = position.unwrap_or_default();
                let file = position.and_then(|_| unit.file_name(units, file));
                frames.push(SourceFrame { function, file, line, column, discriminator });
            };
            match unit.function_at(units, address) {
                Some((function, calls)) => {
                    for call in calls.iter().rev() {
                        add(unit.name_of(units, call.callee), position.replace(call.site));
                    }
                    add(unit.name_of(units, function), position);
                }
                None if position.is_some() => add(None, position),
                None => {}
            }
            frames
        })
    }

    pub(crate) fn line(&self, address: u64) -> Option<SourceFrame> {
        self.0.with_dependent(|_, units| {
            let unit = units.at(address)?;
            let lines::Position { file, line, column, discriminator } = unit.lines(units).at(address)?;
            Some(SourceFrame { function: None, file: unit.file_name(units, file), line, column, discriminator })
        })
    }

    pub(crate) fn inlined(&self, address: u64) -> Vec<Arc<str>> {
        self.0.with_dependent(|_, units| {
            let Some(unit) = units.at(address) else { return Vec::new() };
            let calls = unit.function_at(units, address).map(|(_, calls)| calls).unwrap_or_default();
            calls.iter().rev().map(|call| unit.name_of(units, call.callee).unwrap_or_else(|| "??".into())).collect()
        })
    }
}
