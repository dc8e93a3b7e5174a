//! The result of a fold: cells, and the words for what they refer to.

use std::sync::OnceLock;

use perfo_timeline::Timeline;
use rayon::prelude::*;

use super::cells::{Cell, CellId, Cells, Step, add};
use super::classes::Classes;
use super::columns::keys::IPC;
use super::dictionary::{CallIdentity, Dictionary};
use super::glossary::Glossary;
use super::groups::CHUNK;
use super::labels::{Labels, Speller};
use super::number::{Joined, distinct};
use super::{Columns, Function, FunctionId, Query, Value};
use crate::annotation::{Hits, Throughput};

/// The number of a [`Call`] in its histogram.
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
    pub(super) glossary: Glossary,
    pub(super) totals: Vec<Totals>,
    pub(super) hits: Hits,
}

/// Every sample of a recording, as one query sees them. It borrows nothing.
pub struct Histogram {
    query: Query,
    pub(super) dictionary: Dictionary,
    cells: Vec<Cells>,
    totals: Vec<Totals>,
    hits: Hits,
    /// For each key.
    pub(super) labels: Vec<Labels>,
    /// For each number of keys.
    classes: Vec<OnceLock<Classes>>,
    /// How many spots there are.
    pub(super) spots: usize,
    pub(super) calls: Vec<CallIdentity>,
}

impl Histogram {
    pub(super) fn new(query: Query, dictionary: Dictionary, mut parts: Vec<Part>, timeline: &Timeline) -> Self {
        let mut totals =
            vec![Totals::new(query.columns.tallies.len()); parts.first().map_or(0, |part| part.totals.len())];
        for (sum, more) in parts.iter().flat_map(|part| part.totals.iter().enumerate()) {
            totals[sum].samples_kept += more.samples_kept;
            totals[sum].samples_filtered_out += more.samples_filtered_out;
            totals[sum].samples_in_parallel += more.samples_in_parallel;
            add(&mut totals[sum].filtered_out, &more.filtered_out);
        }
        let hits = parts.iter_mut().map(|part| std::mem::take(&mut part.hits)).fold(Hits::default(), Hits::merged);
        let (mut cells, glossaries): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.cells, part.glossary)).unzip();

        let throughputs = query.columns.key(IPC).map(|_| Throughput::of_functions(&hits, timeline)).unwrap_or_default();
        let speller = Speller { query: &query, dictionary: &dictionary, timeline, throughputs };
        let event =
            |context| if let Value::Number(event) = dictionary.contexts[context][0] { event as usize } else { 0 };
        let events: Vec<_> = (0..dictionary.contexts.count() as u32).map(event).collect();
        let (labels, calls) =
            rayon::join(|| labels(&glossaries, &speller), || settle(&mut cells, &glossaries, &events, &query));
        let spots = glossaries.iter().map(|glossary| glossary.spots as usize).sum();
        let classes = (0..=labels.len()).map(|_| OnceLock::new()).collect();
        Self { query, dictionary, cells, totals, hits, labels, classes, spots, calls }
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
        match self.calls[id.0 as usize] {
            CallIdentity::Unnamed(address) => Call::Unnamed(address),
            CallIdentity::Named { function, line, .. } => {
                Call::Named(self.function(function), line.map(|line| &*self.dictionary.lines[line]))
            }
        }
    }

    /// Puts calls in an order that does not depend on which thread saw them first.
    pub(crate) fn call_order(&self, id: CallId) -> impl Ord {
        match self.calls[id.0 as usize] {
            CallIdentity::Unnamed(address) => (None, address),
            CallIdentity::Named { function, line, offset } => {
                let function = self.function(function);
                (
                    Some((
                        &*function.name,
                        function.origin(),
                        function.inlined,
                        line.map(|line| &*self.dictionary.lines[line]),
                    )),
                    offset,
                )
            }
        }
    }

    /// The cells of `events`.
    pub(super) fn cells(&self, events: &[usize]) -> Vec<CellId> {
        let count = events.iter().flat_map(|&event| self.cells.iter().map(move |it| it.starts(event).len())).sum();
        let mut all = Vec::with_capacity(count);
        for (&event, member) in events.iter().zip(0..) {
            for (cells, thread) in self.cells.iter().zip(0..) {
                all.par_extend(cells.starts(event).par_iter().with_min_len(CHUNK).map(|&start| CellId {
                    member,
                    thread,
                    start,
                }));
            }
        }
        all
    }

    #[inline]
    pub(super) fn cell(&self, id: CellId) -> Cell<'_> {
        self.cells[id.thread as usize].at(id.start)
    }

    /// The sums of all cells of `event`.
    pub(super) fn add_sums(&self, event: usize, sums: &mut [u64]) {
        self.cells.iter().for_each(|cells| add(sums, cells.sums_of(event)));
    }

    /// What rows that are told apart by the first so many keys are grouped by. Every table shares it.
    pub(super) fn classes(&self, keys: usize) -> &Classes {
        self.classes[keys]
            .get_or_init(|| Classes::new(&self.labels[..keys], self.dictionary.contexts.count(), self.spots))
    }
}

/// The labels of each key. The spots of all threads are numbered one after another.
fn labels(glossaries: &[Glossary], speller: &Speller<'_>) -> Vec<Labels> {
    let (keys, contexts) = (&speller.query.columns.keys, &speller.dictionary.contexts);
    let of_code = |count: usize| keys[..count].iter().filter(|key| key.code_facet().is_some()).count();
    let values = Joined::new(glossaries.iter().map(|glossary| &glossary.values[..]));
    let stride = of_code(keys.len());
    let labels = |(index, key): (usize, &super::Key)| {
        let before = of_code(index);
        match key.code_facet() {
            Some(_) => Labels::new(key, values.len() / stride, |spot| values.get(spot * stride + before), speller),
            None => Labels::new(key, contexts.count(), |it| contexts[it as u32][1 + index - before], speller),
        }
    };
    keys.par_iter().enumerate().map(labels).collect()
}

/// Gives the cells of all threads common numbers, and returns the calls that those stand for.
fn settle(cells: &mut [Cells], glossaries: &[Glossary], events: &[usize], query: &Query) -> Vec<CallIdentity> {
    let calls = Joined::new(glossaries.iter().map(|glossary| &glossary.calls[..]));
    let (calls, numbers) = distinct(calls.len(), |index| calls.get(index));
    cells.par_iter_mut().enumerate().for_each(|(thread, cells)| {
        let first_spot: u32 = glossaries[..thread].iter().map(|glossary| glossary.spots).sum();
        let numbers = &numbers[glossaries[..thread].iter().map(|glossary| glossary.calls.len()).sum()..];
        let step = |Step { spot, call }| Step {
            spot: first_spot + spot,
            call: numbers.get(call as usize).copied().unwrap_or(0),
        };
        cells.settle(events, first_spot, query.words_per_step(), step);
    });
    calls
}
