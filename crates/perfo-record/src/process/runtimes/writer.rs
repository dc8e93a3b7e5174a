//! Writes the parts of the catalog that the samples of a file need, each just before the first of them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::write::{CodeField, Encoder, code_fields};
use perfo_data::{CATALOG_ADDRESSES, Definition, Endian, Layout, RecordKind, Records, Sample, SourceLine};

use super::catalog::{Catalog, Frame};
use super::{Watch, lock};
use crate::sampling::Planned;

/// No function gets this far.
const NOWHERE: u64 = (CATALOG_ADDRESSES.end - CATALOG_ADDRESSES.start) / 2;
/// Beyond this many, all is defined anew.
const MOST_DEFINED: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Text(u32),
    Function(u64),
    Code(u64),
    Site(u64),
}

/// What one process has been given.
#[derive(Default)]
struct Given {
    /// When it last got other maps. What it was given before that is gone.
    renewed: u64,
    /// From when it has the whole catalog.
    catalog: Option<u64>,
    /// By its first address, each compiled function: its last, its offset in the catalog, and from when.
    placed: BTreeMap<u64, (u64, u64, u64)>,
}

pub(crate) struct CatalogWriter {
    id: u64,
    /// Counts the files, from one.
    file: u32,
    texts: HashMap<Arc<str>, u32>,
    text_count: u32,
    /// From which time on the file has each. Rings are not in step, so an earlier sample may come later.
    defined: HashMap<Part, u64>,
    processes: HashMap<i32, Given>,
    spare: Vec<u8>,
}

impl CatalogWriter {
    pub(crate) fn new() -> Self {
        let id = foldhash::quality::RandomState::default().hash_one((std::process::id(), std::time::SystemTime::now()));
        let (texts, defined, processes, spare) = Default::default();
        Self { id, file: 1, texts, text_count: 0, defined, processes, spare }
    }

    /// What follows goes to a file of its own.
    pub(crate) fn begin_file(&mut self) {
        self.file += 1;
        self.texts.clear();
        self.defined.clear();
        self.processes.values_mut().for_each(|given| *given = Given { renewed: given.renewed, ..Given::default() });
    }

    /// Makes `records` ready to be stored.
    pub(crate) fn complete(&mut self, records: &mut Vec<u8>, watch: &mut Watch, layout: &Layout, events: &[Planned]) {
        for (pid, time) in watch.renewed.drain(..) {
            match time {
                u64::MAX => drop(self.processes.remove(&pid)),
                _ => self.processes.entry(pid).or_default().renewed = time,
            }
        }
        let mut catalog = lock(&watch.runtimes.catalog);
        if catalog.frames.is_empty() {
            return;
        }
        if self.defined.len() >= MOST_DEFINED {
            self.begin_file();
        }
        let (mut out, mut restored) = (std::mem::take(&mut self.spare), Vec::new());
        out.clear();
        for record in Records::new(records, Endian::NATIVE) {
            let event = (record.kind == RecordKind::SAMPLE).then(|| layout.event_of(&record)).flatten();
            let attr = event.map(|(index, _)| &events[index].stored);
            if let Some((attr, Ok(sample))) = attr.map(|attr| (attr, Sample::parse(&record, attr))) {
                let mut encoder = Encoder::new(&mut out, attr);
                encoder.id = sample.id;
                for field in code_fields(&record, &sample, attr) {
                    restored.extend(self.provide(field, &mut catalog, &mut encoder).map(|address| (field, address)));
                }
            }
            let start = out.len();
            out.extend_from_slice(record.as_bytes());
            restored.drain(..).for_each(|(field, address)| field.set(&mut out[start..], address));
        }
        records.clone_from(&out);
        self.spare = out;
    }

    /// Writes what one field needs, and gives its real address if it has one.
    fn provide(&mut self, field: CodeField, catalog: &mut Catalog, encoder: &mut Encoder<'_>) -> Option<u64> {
        let (pid, time) = (encoder.id.pid, encoder.id.time);
        if !CATALOG_ADDRESSES.contains(&field.address) {
            // Code that could not be named must not pass for what lay there before.
            let placed = &mut self.processes.get_mut(&pid)?.placed;
            let (&start, &(end, ..)) =
                placed.range(..=field.address).next_back().filter(|(_, it)| field.address < it.0)?;
            placed.remove(&start);
            encoder.catalog_map(self.id, start..end, NOWHERE);
            return None;
        }
        let frame = catalog.frames.get_mut(&(field.address, field.is_return))?;
        let is_defined = frame.written.0 == self.file && frame.written.1 <= time;
        if !is_defined {
            self.define(frame, field.is_return, encoder);
            frame.written = (self.file, time);
        }
        let given = self.processes.entry(pid).or_default();
        let holds = |since: u64| since <= time && (since >= given.renewed || time < given.renewed);
        let function = &frame.site.function;
        let Some(start) = function.address else {
            if !given.catalog.is_some_and(holds) {
                given.catalog = Some(time);
                encoder.definitions(self.id, []);
            }
            return None;
        };
        if !given.placed.get(&start).is_some_and(|&(_, offset, since)| offset == frame.start && holds(since)) {
            let addresses = start..start + u64::from(function.size);
            given.place(addresses.clone(), frame.start, time);
            encoder.catalog_map(self.id, addresses, frame.start);
        }
        Some(start + (field.address - CATALOG_ADDRESSES.start - frame.start))
    }

    fn define(&mut self, Frame { site, start, .. }: &Frame, is_return: bool, encoder: &mut Encoder<'_>) {
        let (function, start, time) = (&site.function, *start, encoder.id.time);
        let mut definitions = Vec::new();
        if self.lacks(Part::Function(start), time) {
            let name = self.text(&function.name, time, &mut definitions);
            definitions.push(Definition::Function { start, size: function.size, name });
        }
        if let Some(bytes) = function.code.get().filter(|_| !is_return && self.lacks(Part::Code(start), time)) {
            definitions.push(Definition::Code { start, bytes });
        }
        let (start, size) = (start + u64::from(site.offsets.start), site.offsets.len() as u32);
        if !site.lines.is_empty() && self.lacks(Part::Site(start), time) {
            let mut text = |text| self.text(text, time, &mut definitions);
            let lines = site.lines.iter().map(|it| SourceLine {
                function: text(&it.function),
                file: text(&it.file),
                line: it.number,
            });
            let lines = lines.collect();
            definitions.push(Definition::Site { start, size, lines });
        }
        if !definitions.is_empty() {
            encoder.definitions(self.id, definitions);
        }
    }

    fn text<'a>(&mut self, text: &'a Arc<str>, time: u64, definitions: &mut Vec<Definition<'a>>) -> u32 {
        let id = *self.texts.entry(Arc::clone(text)).or_insert_with(|| {
            self.text_count = self.text_count.wrapping_add(1);
            self.text_count
        });
        definitions.extend(self.lacks(Part::Text(id), time).then(|| Definition::Text { id, text: text.as_bytes() }));
        id
    }

    /// From now on it does not.
    fn lacks(&mut self, part: Part, time: u64) -> bool {
        let since = self.defined.entry(part).or_insert(u64::MAX);
        std::mem::replace(since, time.min(*since)) > time
    }
}

impl Given {
    fn place(&mut self, addresses: Range<u64>, offset: u64, time: u64) {
        while let Some((&old, _)) =
            self.placed.range(..addresses.end).next_back().filter(|(_, it)| it.0 > addresses.start)
        {
            self.placed.remove(&old);
        }
        self.placed.insert(addresses.start, (addresses.end, offset, time));
    }
}
