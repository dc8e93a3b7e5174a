//! The result of a fold: cells, and the words for what they refer to.

use compact_str::{CompactString, format_compact};
use perfo_timeline::Timeline;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::collect::cells::{Cell, Cells};
use super::columns::keys::{Source, largest_first};
use super::intern::Interner;
use super::{Columns, Function, FunctionId, Key, Label, LabelText, Query, Value};
use crate::annotation::Hits;

/// The values of several keys.
pub(super) type Values = SmallVec<[Value; 2]>;

/// When two frames are the same node of a call tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CallIdentity {
    Named { function: FunctionId, line: Option<u32>, offset: u64 },
    Unnamed(u64),
}

/// Everything that cells refer to by number.
#[derive(Default)]
pub(super) struct Dictionary {
    /// An event's index, then the values of the keys that are not about code.
    pub(super) contexts: Interner<Values>,
    /// The values of the keys that are about code.
    pub(super) spots: Interner<Values>,
    pub(super) calls: Interner<CallIdentity>,
    pub(super) functions: Interner<Function>,
    pub(super) texts: Interner<Box<str>>,
}

impl Dictionary {
    pub(super) fn text(&self, text: &str) -> u32 {
        self.texts.intern(text, |text| text.into())
    }
}

/// The number of a [`Call`] in its profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(pub(crate) u32);

/// A node of call trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call<'p> {
    /// A function and, unless trees are by function, its source line or offset.
    Named(&'p Function, Option<&'p str>),
    /// An address without a symbol.
    Unnamed(u64),
}

/// How much there was of one event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The samples that have rows.
    pub samples_kept: u64,
    /// The samples that were filtered out.
    pub samples_filtered_out: u64,
    /// The samples during which more than one thread ran, if that was followed.
    pub samples_in_parallel: u64,
    pub(super) filtered_out: Vec<u64>,
}

impl Totals {
    pub(super) fn new(tallies: usize) -> Self {
        Self { filtered_out: vec![0; tallies], ..Self::default() }
    }

    #[inline]
    pub(super) fn count_sample(&mut self, is_kept: bool, in_parallel: bool) {
        self.samples_in_parallel += u64::from(in_parallel);
        *if is_kept { &mut self.samples_kept } else { &mut self.samples_filtered_out } += 1;
    }

    /// All samples, filtered out or not.
    pub fn samples(&self) -> u64 {
        self.samples_kept + self.samples_filtered_out
    }
}

/// What one thread gathered.
pub(super) struct Part {
    pub(super) cells: Cells,
    pub(super) totals: Vec<Totals>,
    pub(super) hits: Hits,
}

/// Where a key's values stand: in the contexts or in the spots, and at which index.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    Context(usize),
    Spot(usize),
}

/// Every sample of a recording, as one query sees them. It borrows nothing.
pub struct Profile {
    query: Query,
    pub(super) dictionary: Dictionary,
    cells: Vec<Cells>,
    totals: Vec<Totals>,
    hits: Hits,
    pub(super) homes: Vec<Home>,
    /// For each key, the label of every context or of every spot.
    labels: Vec<Vec<Label>>,
}

impl Profile {
    pub(super) fn new(query: Query, dictionary: Dictionary, mut parts: Vec<Part>, timeline: &Timeline) -> Self {
        let mut totals =
            vec![Totals::new(query.columns.tallies.len()); parts.first().map_or(0, |part| part.totals.len())];
        for (sum, more) in parts.iter().flat_map(|part| part.totals.iter().enumerate()) {
            totals[sum].samples_kept += more.samples_kept;
            totals[sum].samples_filtered_out += more.samples_filtered_out;
            totals[sum].samples_in_parallel += more.samples_in_parallel;
            add(&mut totals[sum].filtered_out, &more.filtered_out);
        }
        let (mut contexts, mut spots) = (1.., 0..);
        let home = |key: &Key| match key.code_facet() {
            Some(_) => spots.next().map(Home::Spot),
            None => contexts.next().map(Home::Context),
        };
        let homes = query.columns.keys.iter().filter_map(home).collect();
        let hits = parts.iter_mut().map(|part| std::mem::take(&mut part.hits)).fold(Hits::default(), Hits::merged);
        let cells = parts.into_iter().map(|part| part.cells).collect();
        let mut profile = Self { query, dictionary, cells, totals, hits, homes, labels: Vec::new() };

        let label_all = |(key, home): (&Key, &Home)| {
            let (all, index) = profile.values_at(*home);
            let numbers = (0..all.len() as u32).into_par_iter().with_min_len(2048);
            numbers.map(|number| profile.spell(key, all[number][index], timeline)).collect()
        };
        profile.labels = profile.columns().keys.iter().zip(&profile.homes).map(label_all).collect();
        profile
    }

    /// What was asked.
    pub fn query(&self) -> &Query {
        &self.query
    }

    /// The columns of its tables.
    pub fn columns(&self) -> &Columns {
        &self.query.columns
    }

    /// The totals of each event.
    pub fn totals(&self) -> &[Totals] {
        &self.totals
    }

    /// Its samples by instruction and by block. Empty unless the query asked to keep them.
    pub fn hits(&self) -> &Hits {
        &self.hits
    }

    /// A function that a [`Value`] refers to.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.dictionary.functions[id.0]
    }

    /// A node of call trees.
    pub fn call(&self, id: CallId) -> Call<'_> {
        match self.dictionary.calls[id.0] {
            CallIdentity::Unnamed(address) => Call::Unnamed(address),
            CallIdentity::Named { function, line, .. } => {
                Call::Named(self.function(function), line.map(|line| &*self.dictionary.texts[line]))
            }
        }
    }

    /// Puts calls in an order that does not depend on which thread saw them first.
    pub(crate) fn call_order(&self, id: CallId) -> impl Ord {
        match self.dictionary.calls[id.0] {
            CallIdentity::Unnamed(address) => (None, address),
            CallIdentity::Named { function, line, offset } => {
                let Function { name, module, start, inlined } = self.function(function);
                (Some((&**name, *module, *start, *inlined, line.map(|line| &*self.dictionary.texts[line]))), offset)
            }
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.cells.iter().flat_map(Cells::iter)
    }

    pub(super) fn event_of(&self, context: u32) -> usize {
        if let Value::Number(event) = self.dictionary.contexts[context][0] { event as usize } else { 0 }
    }

    pub(super) fn values_at(&self, home: Home) -> (&Interner<Values>, usize) {
        match home {
            Home::Context(index) => (&self.dictionary.contexts, index),
            Home::Spot(index) => (&self.dictionary.spots, index),
        }
    }

    #[inline]
    pub(super) fn label(&self, key: usize, context: u32, spot: u32) -> &Label {
        &self.labels[key][if let Home::Context(_) = self.homes[key] { context } else { spot } as usize]
    }

    pub(super) fn value(&self, key: usize, context: u32, spot: u32) -> Value {
        match self.homes[key] {
            Home::Context(index) => self.dictionary.contexts[context][index],
            Home::Spot(index) => self.dictionary.spots[spot][index],
        }
    }

    fn spell(&self, key: &Key, value: Value, timeline: &Timeline) -> Label {
        match value {
            Value::None => Label::default(),
            Value::Number(number) => match key.source {
                Source::Number(_, spell) => spell(number, &self.query),
                _ => largest_first(number, &self.query),
            },
            Value::Text(text) => Label::text(&*self.dictionary.texts[text]),
            Value::Name(name) => Label::text(timeline.name(name)),
            Value::Thread(tid, birth) => {
                let name = timeline.name(timeline.last_name(tid, birth));
                Label::ranked(tid.cast_unsigned().wrapping_add(1).into(), format_compact!("{tid:7}:{name}"))
            }
            Value::Module(module) => {
                let module = timeline.module(module);
                Label::text(if self.query.full_module_path { &*module.long_name } else { &*module.short_name })
            }
            Value::Function(mode, function) => match self.function(function) {
                Function { name, inlined: true, .. } => Label::text(format_compact!("{name} (inlined)")),
                Function { name, .. } => Label::sorted_as_text(LabelText::Shared(name.clone())),
            }
            .at_level(mode),
            Value::Within(mode, function, offset) => {
                Label::text(format_compact!("{}+{offset:#x}", self.function(function).name)).at_level(mode)
            }
            Value::Address(mode, address) => Label::ranked(address, sixteen_digits(address)).at_level(mode),
        }
    }
}

/// As C's `%#.16x`, which gives zero no prefix. A profile of stripped code has very many of these.
fn sixteen_digits(address: u64) -> CompactString {
    let mut text = CompactString::const_new(if address == 0 { "" } else { "0x" });
    let digits: [u8; 16] =
        std::array::from_fn(|place| b"0123456789abcdef"[(address >> (60 - 4 * place)) as usize & 15]);
    text.push_str(str::from_utf8(&digits).unwrap_or_default());
    text
}

#[inline]
pub(super) fn add(sums: &mut [u64], more: &[u64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}
