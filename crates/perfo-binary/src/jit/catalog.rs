//! The functions that the recorder read out of runtimes.
//!
//! A catalog grows while its recording is read. Whatever a sample needs is defined before it, so no answer changes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashMap;
use perfo_data::{BuildId, CATALOG_ADDRESSES, Definition, Definitions, SourceLine};

use super::dump::TEXT_START;
use super::image::{self, ImageFunction, Position, Row};
use crate::{Architecture, SourceFrame};

/// Far beyond the largest method of any runtime.
const LARGEST_FUNCTION: u32 = 16 << 20;
/// An interpreted function takes its room in an image although the recording holds none of it.
const LARGEST_IMAGE: u64 = 256 << 20;

/// What a recording has said of one catalog so far.
#[derive(Default)]
pub struct Catalog {
    functions: boxcar::Vec<Function>,
    index: RwLock<Index>,
}

pub(crate) struct Function {
    pub(crate) name: Arc<str>,
    pub(crate) offsets: Range<u64>,
    code: OnceLock<Vec<u8>>,
}

#[derive(Default)]
struct Index {
    texts: HashMap<u32, Arc<str>>,
    /// By where they start.
    functions: BTreeMap<u64, u32>,
    /// Likewise, each with its end.
    sites: BTreeMap<u64, (u64, Vec<SourceFrame>)>,
    /// The code of a function whose rest is still to come.
    unfinished: Vec<u8>,
}

/// Some functions of a catalog as an ELF file.
pub struct CatalogImage {
    /// The file.
    pub bytes: Vec<u8>,
    /// Its build-id, which follows from its contents.
    pub build_id: Option<BuildId>,
    /// The offset of each function in the file, in the order of their indexes.
    pub offsets: Vec<u64>,
}

impl Catalog {
    /// Takes in the definitions of one record. Those that make no sense are passed over.
    pub fn define(&self, definitions: Definitions<'_>) {
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        definitions.for_each(|definition| _ = self.define_one(definition, &mut index));
    }

    fn define_one(&self, definition: Definition<'_>, index: &mut Index) -> Option<()> {
        match definition {
            Definition::Text { id, text } => {
                index.texts.entry(id).or_insert_with(|| String::from_utf8_lossy(text).into());
            }
            Definition::Function { start, size: size @ 1..=LARGEST_FUNCTION, name }
                if start < CATALOG_ADDRESSES.end - CATALOG_ADDRESSES.start =>
            {
                let (name, offsets) = (index.texts.get(&name)?.clone(), start..start + u64::from(size));
                let function = Function { name, offsets, code: OnceLock::new() };
                index.functions.entry(start).or_insert_with(|| self.functions.push(function) as u32);
            }
            Definition::Function { .. } => {}
            Definition::Code { start, bytes } => {
                let (_, Function { offsets, code, .. }) = self.find(index, start)?;
                index.unfinished.truncate((start - offsets.start) as usize);
                index.unfinished.extend_from_slice(bytes);
                if index.unfinished.len() as u64 == offsets.end - offsets.start {
                    _ = code.set(std::mem::take(&mut index.unfinished));
                }
            }
            Definition::Site { start, size, lines } => {
                let text = |id| index.texts.get(&id).filter(|text| !text.is_empty()).cloned();
                let frame = |SourceLine { function, file, line }| SourceFrame {
                    function: text(function),
                    file: text(file),
                    line,
                    ..SourceFrame::default()
                };
                let frames = lines.into_iter().map(frame).collect();
                index.sites.entry(start).or_insert((start.saturating_add(size.into()), frames));
            }
        }
        Some(())
    }

    fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, index: &Index, offset: u64) -> Option<(u32, &Function)> {
        let (_, &number) = index.functions.range(..=offset).next_back()?;
        Some((number, self.function(number).filter(|function| function.offsets.contains(&offset))?))
    }

    /// The function that holds `offset`, and its index.
    pub(crate) fn function_at(&self, offset: u64) -> Option<(u32, &Function)> {
        self.find(&self.index(), offset)
    }

    pub(crate) fn function(&self, index: u32) -> Option<&Function> {
        self.functions.get(index as usize)
    }

    pub(crate) fn len(&self) -> u32 {
        self.functions.count() as u32
    }

    /// The machine code from `offset` to the end of its function, if a sample fell in that.
    pub(crate) fn code(&self, offset: u64) -> Option<&[u8]> {
        let (_, function) = self.function_at(offset)?;
        function.code.get()?.get((offset - function.offsets.start) as usize..)
    }

    /// As [`Binary::source_frames`](crate::Binary::source_frames).
    pub(crate) fn source_frames(&self, offset: u64) -> Vec<SourceFrame> {
        let index = self.index();
        let site = index.sites.range(..=offset).next_back().filter(|(_, (end, _))| offset < *end);
        site.map(|(_, (_, frames))| frames.clone()).unwrap_or_default()
    }

    /// The functions from the index `first` on, as far as they fit.
    pub fn image(&self, first: u32, architecture: Architecture) -> CatalogImage {
        let index = self.index();
        let mut functions = Vec::new();
        let mut offset = TEXT_START;
        for function in (first..).map_while(|number| self.function(number)) {
            let size = function.offsets.end - function.offsets.start;
            let code = function.code.get().map_or(&[][..], Vec::as_slice);
            functions.push(ImageFunction { offset, size, name: function.name.as_bytes(), code, eh_frame: &[] });
            offset += size.next_multiple_of(16);
            if offset > LARGEST_IMAGE {
                break;
            }
        }
        let rows = |number: usize| self.function(first + number as u32).map(|it| index.rows(it)).unwrap_or_default();
        let mut bytes = image::write(image::machine(architecture), &functions, rows);
        let build_id = image::identify(&mut bytes);
        CatalogImage { bytes, build_id, offsets: functions.iter().map(|function| function.offset).collect() }
    }
}

impl Index {
    /// Between the sites, the line is unknown.
    fn rows(&self, function: &Function) -> Vec<Row<'_>> {
        fn text(text: &Option<Arc<str>>) -> &[u8] {
            text.as_deref().unwrap_or_default().as_bytes()
        }
        fn position(frame: &SourceFrame) -> Position<'_> {
            Position { file: text(&frame.file), line: frame.line }
        }
        let mut rows: Vec<Row<'_>> = Vec::new();
        for (start, (end, frames)) in self.sites.range(function.offsets.clone()) {
            let (offset, Some(innermost)) = (start - function.offsets.start, frames.first()) else { continue };
            while rows.pop_if(|gap| gap.offset >= offset).is_some() {}
            let calls = frames.windows(2).rev().map(|pair| (text(&pair[0].function), position(&pair[1])));
            rows.push(Row { offset, position: position(innermost), inlined: calls.collect() });
            if *end < function.offsets.end {
                let position = Position { line: 0, ..position(innermost) };
                rows.push(Row { offset: end - function.offsets.start, position, inlined: Vec::new() });
            }
        }
        rows
    }
}
