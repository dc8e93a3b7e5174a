//! Profiles that follow one another, as a live view needs them.
//!
//! Each interval has a collector of its own. What is left of the histogram before is copied into it, under new numbers,
//! so that nothing is kept for code and threads that have faded away.

use foldhash::HashMap;
use perfo_timeline::Timeline;

use super::Collector;
use super::worker::Worker;
use crate::annotation::Fade;
use crate::histogram::cells::{Cells, Step};
use crate::histogram::dictionary::{CallIdentity, Dictionary, Values};
use crate::histogram::gathered::{Part, Totals};
use crate::histogram::glossary::Glossary;
use crate::histogram::{Columns, Function, FunctionId, Histogram, Value};

impl Collector {
    /// As [`finish`](Self::finish), but adds seven eighths of `before`, which answered the same query.
    pub fn finish_after(self, before: &Histogram, timeline: &Timeline) -> Histogram {
        let super::Plan { query, dictionary, .. } = self.plan;
        let mut copier = Copier { before, to: &dictionary, glossary: Glossary::default(), known: Default::default() };
        let mut cells = Cells::new(query.columns.tallies.len());
        let mut totals: Vec<_> = before.totals().iter().map(faded_filtered_out).collect();
        let (mut fade, mut stack) = (Fade::default(), Vec::new());
        for id in before.cells(&Vec::from_iter(0..totals.len())) {
            let cell = before.cell(id);
            let Some(scale) = fade.next(cell.sums[Columns::SAMPLES]) else { continue };
            stack.clear();
            stack.extend_from_slice(cell.stack);
            for word in stack.iter_mut().step_by(query.words_per_step()) {
                let Step { spot, call } = Step::unpack(*word);
                let spot = if query.children { copier.copy(Kind::Spot, spot) } else { spot };
                let call = if query.call_graph.is_some() { copier.copy(Kind::Call, call) } else { call };
                *word = Step { spot, call }.pack();
            }
            let sums =
                cells.sums(copier.copy(Kind::Context, cell.context), copier.copy(Kind::Spot, cell.spot), &stack, false);
            sums.iter_mut().zip(cell.sums).for_each(|(sum, old)| *sum = sum.saturating_add(scale(*old)));
            totals[id.member as usize].samples_kept += scale(cell.sums[Columns::SAMPLES]);
        }
        let carried = Part { cells: cells.sealed(), glossary: copier.glossary, totals, hits: before.hits().faded() };
        let parts = self.workers.into_iter().map(Worker::finish).chain([carried]).collect();
        Histogram::new(query, dictionary, parts, timeline)
    }
}

fn faded_filtered_out(totals: &Totals) -> Totals {
    let mut faded = Totals::new(totals.filtered_out.len());
    if let Some(scale) = Fade::default().next(totals.samples_filtered_out) {
        faded.samples_filtered_out = scale(totals.samples_filtered_out);
        faded.filtered_out = totals.filtered_out.iter().copied().map(scale).collect();
    }
    faded
}

#[derive(Clone, Copy)]
enum Kind {
    Context,
    Spot,
    Call,
}

/// Gives the numbers of one dictionary their counterparts in another.
struct Copier<'d> {
    before: &'d Histogram,
    glossary: Glossary,
    to: &'d Dictionary,
    known: [HashMap<u32, u32>; 3],
}

impl Copier<'_> {
    fn copy(&mut self, kind: Kind, number: u32) -> u32 {
        let (before, from, to) = (self.before, &self.before.dictionary, self.to);
        let function = |id: FunctionId| FunctionId(to.functions.intern(&from.functions[id.0], Function::clone));
        let values = |values: &Values| -> Values {
            let copy = |value: &Value| match *value {
                Value::Text(number) => to.text(&from.texts[number]),
                Value::Function(mode, id) => Value::Function(mode, function(id)),
                Value::Within(mode, id, offset) => Value::Within(mode, function(id), offset),
                other => other,
            };
            values.iter().map(copy).collect()
        };
        *self.known[kind as usize].entry(number).or_insert_with(|| match kind {
            Kind::Context => to.contexts.intern(&values(&from.contexts[number])[..], Values::from_slice),
            Kind::Spot => {
                let of_code = before.labels.iter().filter(|labels| labels.is_of_code);
                self.glossary.spot(values(&of_code.map(|labels| labels.value(labels.index(0, number))).collect()))
            }
            Kind::Call => {
                let call = match before.calls[number as usize] {
                    CallIdentity::Named { function: id, line, offset } => CallIdentity::Named {
                        function: function(id),
                        line: line.map(|line| to.line(&from.lines[line])),
                        offset,
                    },
                    unnamed @ CallIdentity::Unnamed(_) => unnamed,
                };
                self.glossary.call(call)
            }
        })
    }
}
