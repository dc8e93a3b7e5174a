//! A symbol table that is quick to build: names stay in their files, and nothing is demangled or chosen until asked.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use crate::bytes::Bytes;
use crate::demangle;

/// How widely a symbol is visible. Among aliases, the greater is the better name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// It may be overridden.
    Weak,
    /// It is private to its source file.
    Local,
    /// It is visible to the whole program.
    Global,
}

impl Binding {
    /// ELF's `STB_*`.
    pub fn number(self) -> u8 {
        match self {
            Self::Local => 0,
            Self::Global => 1,
            Self::Weak => 2,
        }
    }
}

/// One symbol.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) start: u64,
    pub(crate) size: u32,
    /// Where the name starts in its text.
    name: u32,
    /// The nearest earlier entry that reaches beyond this one's start.
    enclosing: u32,
    text: u8,
    pub(crate) binding: Binding,
    /// False for a mere label.
    pub(crate) typed: bool,
    /// Whether `size` is only a limit, for want of a stated size. The symbol then ends where the next begins.
    pub(crate) open_ended: bool,
}

const NONE: u32 = u32::MAX;

impl Entry {
    /// A global symbol whose name is at position `name` of the table's text number `text`.
    pub(crate) fn new(start: u64, size: u64, text: usize, name: usize) -> Self {
        Self {
            start,
            size: size.try_into().unwrap_or(u32::MAX),
            name: name.try_into().unwrap_or(u32::MAX),
            enclosing: NONE,
            text: text.try_into().unwrap_or(u8::MAX),
            binding: Binding::Global,
            typed: true,
            open_ended: false,
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.start.saturating_add(self.size.into())
    }
}

/// A stretch of addresses that belongs to one entry.
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) index: u32,
}

/// Bytes that hold names.
pub(crate) struct Text {
    pub(crate) bytes: Bytes,
    /// The bytes, besides NUL, that end a name.
    pub(crate) terminators: [u8; 2],
}

impl Text {
    pub(crate) fn nul_terminated(bytes: Bytes) -> Self {
        Self { bytes, terminators: [0, 0] }
    }
}

const NAMES_PER_CHUNK: usize = 16;
const ENTRIES_PER_MILESTONE: usize = 8;

/// Names as they are shown.
type NameChunk = Box<[OnceLock<Box<str>>; NAMES_PER_CHUNK]>;

pub(crate) struct Table {
    entries: Vec<Entry>,
    /// The starts of evenly spaced entries: few enough to stay in the processor's cache during a search.
    milestones: Vec<u64>,
    texts: Vec<Text>,
    /// Present if the entries are not ordered by address.
    spans: Option<Vec<Span>>,
    demangle: bool,
    names: Vec<OnceLock<NameChunk>>,
}

impl Table {
    /// A table of symbols that may nest and have aliases, given in the order of their files.
    pub(crate) fn nested(mut entries: Vec<Entry>, texts: Vec<Text>, demangle: bool) -> Self {
        entries.truncate(NONE as usize);
        if !entries.is_sorted_by_key(|entry| entry.start) {
            radsort::sort_by_key(&mut entries, |entry| entry.start);
        }
        for index in 0..entries.len() {
            let mut entry = entries[index];
            if let Some(next) = entries.get(index + 1).filter(|_| entry.open_ended) {
                entry.size = entry.size.min((next.start - entry.start).try_into().unwrap_or(u32::MAX));
            }
            entry.enclosing = (index as u32).wrapping_sub(1);
            while let Some(earlier) = entries.get(entry.enclosing as usize).filter(|it| it.end() <= entry.start) {
                entry.enclosing = earlier.enclosing;
            }
            entries[index] = entry;
        }
        Self::new(entries, texts, None, demangle)
    }

    /// A table in which `spans`, sorted and disjoint, say which entry an address belongs to.
    pub(crate) fn spanned(entries: Vec<Entry>, texts: Vec<Text>, spans: Vec<Span>, demangle: bool) -> Self {
        Self::new(entries, texts, Some(spans), demangle)
    }

    fn new(entries: Vec<Entry>, texts: Vec<Text>, spans: Option<Vec<Span>>, demangle: bool) -> Self {
        let names = (0..entries.len().div_ceil(NAMES_PER_CHUNK)).map(|_| OnceLock::new()).collect();
        let milestones = entries.iter().step_by(ENTRIES_PER_MILESTONE).map(|entry| entry.start).collect();
        Self { entries, milestones, texts, spans, demangle, names }
    }

    /// The first of the texts that hold its names.
    pub(crate) fn text(&self) -> &[u8] {
        self.texts.first().map_or(&[], |text| &text.bytes)
    }

    pub(crate) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(crate) fn entry(&self, index: u32) -> Option<&Entry> {
        self.entries.get(index as usize)
    }

    /// The innermost symbol that holds `address`.
    pub(crate) fn find(&self, address: u64) -> Option<u32> {
        self.find_around(address, &mut (0..u64::MAX))
    }

    /// Likewise, and narrows `around` to addresses that have the same answer.
    pub(crate) fn find_around(&self, address: u64, around: &mut Range<u64>) -> Option<u32> {
        // An answer can change only where a symbol starts or ends.
        let mut is_before = |edge: u64| {
            if address < edge {
                around.end = around.end.min(edge)
            } else {
                around.start = around.start.max(edge)
            }
            address < edge
        };
        if let Some(spans) = &self.spans {
            let span = spans[..spans.partition_point(|span| !is_before(span.start))].last()?;
            return is_before(span.end).then_some(span.index);
        }
        let milestone = self.milestones.partition_point(|&start| start <= address).saturating_sub(1);
        let first = milestone * ENTRIES_PER_MILESTONE;
        // Without a branch on each, the entries are fetched from memory together.
        let near = self.entries[first..].iter().take(ENTRIES_PER_MILESTONE);
        let next = first + near.filter(|entry| entry.start <= address).count();
        self.entries[next.saturating_sub(1)..].iter().take(2).for_each(|entry| _ = is_before(entry.start));
        let mut index = next.checked_sub(1)? as u32;
        while !is_before(self.entry(index)?.end()) {
            index = self.entry(index)?.enclosing;
        }
        self.best_alias(index, |alias| is_before(alias.end()))
    }

    /// The symbols that [`Self::find`] can return: one of each set of aliases.
    pub(crate) fn chosen(&self) -> impl Iterator<Item = u32> {
        (0..self.len()).zip(&self.entries).filter_map(|(index, entry)| {
            (self.spans.is_some() || self.find(entry.start) == Some(index)).then_some(index)
        })
    }

    /// Of `last` and the earlier symbols with its start, the best known name among those that `is_there`.
    fn best_alias(&self, last: u32, mut is_there: impl FnMut(&Entry) -> bool) -> Option<u32> {
        let start = self.entry(last)?.start;
        let aliases =
            (0..=last).rev().map_while(|index| Some((index, self.entry(index).filter(|it| it.start == start)?)));
        let mut aliases = aliases.filter(|(_, entry)| is_there(entry)).peekable();
        let first = aliases.next()?;
        if aliases.peek().is_none() {
            return Some(first.0);
        }
        let merit = |&(index, entry): &(u32, &Entry)| {
            let name = self.name(index);
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            (entry.typed, entry.binding, Reverse(underscores), name.len(), Reverse(index))
        };
        aliases.chain([first]).max_by_key(merit).map(|(index, _)| index)
    }

    /// The name as its file spells it.
    pub(crate) fn raw_name(&self, index: u32) -> &[u8] {
        let name = || {
            let entry = self.entry(index)?;
            let text = self.texts.get(usize::from(entry.text))?;
            let rest = text.bytes.get(entry.name as usize..)?;
            let name =
                &rest[..memchr::memchr3(0, text.terminators[0], text.terminators[1], rest).unwrap_or(rest.len())];
            Some(name.strip_suffix(b"\r").unwrap_or(name))
        };
        name().unwrap_or_default()
    }

    /// The name as it is shown.
    pub(crate) fn name(&self, index: u32) -> &str {
        let Some(chunk) = self.names.get(index as usize / NAMES_PER_CHUNK) else { return "" };
        let chunk = chunk.get_or_init(|| Box::new([const { OnceLock::new() }; NAMES_PER_CHUNK]));
        chunk[index as usize % NAMES_PER_CHUNK].get_or_init(|| {
            let raw = String::from_utf8_lossy(self.raw_name(index));
            self.demangle.then(|| demangle(&raw)).flatten().map_or_else(|| raw.into(), String::into_boxed_str)
        })
    }

    /// The symbols that start at `address`.
    pub(crate) fn starting_at(&self, address: u64) -> impl Iterator<Item = u32> {
        let first = self.entries.partition_point(|entry| entry.start < address) as u32;
        (first..).take_while(move |&index| self.entry(index).is_some_and(|entry| entry.start == address))
    }

    /// The first symbol with this raw name, be it an alias or empty.
    pub(crate) fn named(&self, name: &[u8]) -> Option<u32> {
        (0..self.len()).find(|&index| self.raw_name(index) == name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_innermost_symbol_is_found_and_holds_all_around(
            symbols in prop::collection::vec((0..200_u64, 0..40_u64), 0..60),
        ) {
            let entries = symbols.iter().map(|&(start, size)| Entry::new(start, size, 0, 0)).collect();
            let table = Table::nested(entries, Vec::new(), false);
            for address in 0..250 {
                let mut around = 0..250;
                let found = table.find_around(address, &mut around);
                let holders = symbols.iter().filter(|&&(start, size)| (start..start + size).contains(&address));
                prop_assert_eq!(found.map(|index| table.entries[index as usize].start), holders.map(|it| it.0).max());
                prop_assert!(around.contains(&address) && around.all(|other| table.find(other) == found));
            }
        }
    }
}
