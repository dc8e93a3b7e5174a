//! The result of a fold: cells, and the words for what they refer to.

use std::sync::OnceLock;

use perfo_timeline::Timeline;
use rayon::prelude::*;

use super::cells::{Cell, Cells, Step};
use super::classes::Classes;
use super::columns::keys::IPC;
use super::dictionary::{CallIdentity, Dictionary};
use super::glossary::Glossary;
use super::labels::{Labels, Speller};
use super::number::distinct;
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

    /// The cells of `events`, each with the place of its event among them.
    pub(super) fn cells(&self, events: &[usize]) -> Vec<(usize, Cell<'_>)> {
        let mut all = Vec::new();
        for (member, &event) in events.iter().enumerate() {
            all.reserve(self.cells.iter().map(|cells| cells.of_event(event).len()).sum());
            self.cells.iter().for_each(|cells| all.extend(cells.of_event(event).map(|cell| (member, cell))));
        }
        all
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
    // Each context lies apart in memory, so it is fetched once for all keys.
    let mut columns = vec![Vec::with_capacity(contexts.count()); keys.len() - of_code(keys.len())];
    for context in 0..contexts.count() as u32 {
        columns.iter_mut().zip(&contexts[context][1..]).for_each(|(column, &value)| column.push(value));
    }
    let labels = |(index, key): (usize, &super::Key)| match key.code_facet() {
        Some(_) => {
            let values = glossaries
                .iter()
                .flat_map(|glossary| glossary.values.iter().skip(of_code(index)).step_by(of_code(keys.len())));
            Labels::new(key, values.copied(), glossaries.iter().map(|glossary| glossary.spots as usize).sum(), speller)
        }
        None => Labels::new(key, columns[index - of_code(index)].iter().copied(), contexts.count(), speller),
    };
    keys.par_iter().enumerate().map(labels).collect()
}

/// Gives the cells of all threads common numbers, and returns the calls that those stand for.
fn settle(cells: &mut [Cells], glossaries: &[Glossary], events: &[usize], query: &Query) -> Vec<CallIdentity> {
    let count = glossaries.iter().map(|glossary| glossary.calls.len()).sum();
    let (calls, numbers) = distinct(glossaries.iter().flat_map(|glossary| &glossary.calls).copied(), count);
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

#[inline]
pub(super) fn add(sums: &mut [u64], more: &[u64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}
