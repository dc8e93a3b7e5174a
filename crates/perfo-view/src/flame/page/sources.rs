//! The lines of source text that a page shows.

use std::collections::BTreeSet;
use std::path::Path;

use perfo_analysis::profile::Stacks;
use perfo_binary::{Library, SourceFault, SourceText};
use serde_json::{Map, Value, json};

use crate::text::printable;

/// The lines on each side of a sampled one.
const CONTEXT: u32 = 2;
const LONGEST_LINE: usize = 300;
/// Pages get passed around, and debug information can name any file, so only these kinds are read.
const EXTENSIONS: &str = "ada adb ads asm c c++ cc cjs clj cpp cr cs cu cuh cxx d dart def erl ex f f03 f08 f77 f90 f95 \
    for fs go groovy h h++ hh hpp hs hxx inc inl ipp java jl js jsx kt l lua m mjs ml mm nim odin pas php pxd py pyx rb \
    rs s scala swift tcc ts tsx v y zig";

/// Which source text a page holds.
#[derive(Clone, Copy)]
pub enum Sources<'a> {
    /// None, but lines still have their numbers.
    Omitted,
    /// The sampled lines and their neighbours, of the files that these binaries were compiled from.
    Of(&'a Library),
}

impl Sources<'_> {
    /// For each file of `stacks`: its path, its lines by number, and why there are none.
    pub(super) fn excerpts(self, stacks: &Stacks) -> Value {
        let mut wanted = vec![BTreeSet::new(); stacks.files.len()];
        for frame in stacks.frames.iter().filter(|frame| frame.line > 0) {
            if let Some(file) = frame.file {
                wanted[file as usize].extend(frame.line.saturating_sub(CONTEXT)..=frame.line.saturating_add(CONTEXT));
            }
        }
        let excerpts = stacks.files.iter().zip(wanted).map(|(path, wanted)| {
            let (text, note) = self.read(path).map_or_else(|note| (SourceText::default(), note), |text| (text, ""));
            let lines = wanted.into_iter().filter_map(|number| Some((number, text.line(number)?)));
            let shown = lines.map(|(number, line)| {
                let line: String = line.chars().take(LONGEST_LINE).collect();
                (number.to_string(), printable(&line.replace('\t', "    ")).into())
            });
            json!({ "path": printable(&**path), "lines": shown.collect::<Map<_, _>>(), "note": note })
        });
        excerpts.collect()
    }

    fn read(self, named: &str) -> Result<SourceText, &'static str> {
        let Self::Of(library) = self else { return Err("text left out") };
        let path = Path::new(named).canonicalize().or(Err("file not found"))?;
        let is_source = match path.extension() {
            Some(extension) => EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)),
            None => path.iter().any(|folder| folder == "c++"),
        };
        if !is_source {
            return Err("not a known kind of source file");
        }
        library.source_text(named, &path).map_err(|fault| match fault {
            SourceFault::Edited => "changed since it was compiled",
            SourceFault::Unreadable(_) => "cannot be read",
        })
    }
}
