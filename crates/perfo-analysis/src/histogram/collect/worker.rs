//! One thread's share of a fold.

use perfo_timeline::{Frame, SampleView, Stitcher};

use super::branch_history::{self, HistorySums};
use super::cells::Cells;
use super::code::{Resolved, Site, branch_end};
use super::{Observation, Shared};
use crate::annotation::Hits;
use crate::histogram::columns::keys::{Source, Subject};
use crate::histogram::intern::Recent;
use crate::histogram::profile::{Part, Totals, Values};
use crate::histogram::{Mode, Order, Query, Value};
use crate::trace_text::TraceTexts;

pub(super) struct Worker {
    cells: Cells,
    totals: Vec<Totals>,
    hits: Hits,
    /// Only for a worker that sees every sample in order.
    pub(super) stitcher: Option<Stitcher>,
    resolved: Resolved,
    contexts: Recent,
    texts: Recent,
    /// The latest context and its number: the next sample's is usually the same.
    latest: (Values, u32),
    // Buffers for the sample in hand.
    context: Values,
    frames: Vec<Frame>,
    sites: Vec<Site>,
    notes: Vec<u64>,
    stack: Vec<u64>,
    is_stack_novel: bool,
    text: String,
    trace: Vec<u8>,
    trace_texts: TraceTexts,
}

/// What a stack adds to an observation.
#[derive(Default)]
struct Findings {
    parent: Option<Value>,
    /// The function that is charged in place of the one that ran.
    stand_in: Option<Frame>,
    history: HistorySums,
}

impl Worker {
    pub(super) fn new(query: &Query, events: usize) -> Self {
        let tallies = query.columns.tallies.len();
        Self {
            cells: Cells::new(tallies),
            totals: vec![Totals::new(tallies); events],
            hits: Hits::default(),
            stitcher: None,
            resolved: Resolved::default(),
            contexts: Recent::default(),
            texts: Recent::default(),
            latest: Default::default(),
            context: Values::new(),
            frames: Vec::new(),
            sites: Vec::new(),
            notes: Vec::new(),
            stack: Vec::new(),
            is_stack_novel: false,
            text: String::new(),
            trace: Vec::new(),
            trace_texts: TraceTexts::default(),
        }
    }

    pub(super) fn finish(self) -> Part {
        Part { cells: self.cells.sealed(), glossary: self.resolved.glossary, totals: self.totals, hits: self.hits }
    }

    #[inline]
    pub(super) fn add(&mut self, view: &mut SampleView<'_, '_>, shared: &Shared) {
        let (query, timeline) = (&shared.query, view.timeline);
        let lacks_branches = query.mode == Mode::Branches && view.sample.branches.is_empty();
        if lacks_branches
            || !query.samples.admits_time_and_cpu(&view.sample.id)
            || query.hidden_modes.contains(&view.sample.cpu_mode())
        {
            return;
        }
        view.event = query.counted_as(view.event);
        let mut leaf = self.resolved.leaf(&view.leaf(), shared, timeline);
        if query.hide_unresolved && !leaf.has_symbol {
            return;
        }
        let mut is_kept = leaf.is_admitted && query.samples.admits_thread(&view.task.thread, timeline);
        self.stack.clear();
        let needs_stack = shared.needs_stacks && (is_kept || self.stitcher.is_some());
        let findings = if needs_stack { self.walk_stack(view, shared) } else { Findings::default() };
        if let Some(frame) = findings.stand_in {
            leaf = self.resolved.leaf(&frame, shared, timeline);
        }

        let mut seen = Observation::new(view, shared);
        (seen.parent, seen.history) = (findings.parent.unwrap_or(seen.parent), findings.history);
        is_kept &= !(query.exclude_other && findings.parent.is_none())
            && query.socket.is_none_or(|socket| seen.socket() == Some(socket))
            && (query.parallelism.is_empty() || query.parallelism.contains(&seen.parallelism()));
        self.totals[view.event].count_sample(is_kept, seen.parallelism() > 1);
        if query.keep_hits && is_kept {
            self.hits.add(view);
        }
        if query.mode != Mode::Branches {
            return self.observe(&seen, is_kept.then_some(leaf.spot), shared);
        }
        for branch in view.sample.branches.iter() {
            let ends = [branch.from, branch.to].map(|end| view.locate_anywhere(end));
            if query.hide_unresolved && ends.iter().any(|end| timeline.symbol(end.place).is_none()) {
                continue;
            }
            seen.branch = branch;
            let target = self.resolved.leaf(&ends[1], shared, timeline);
            self.observe(&seen, is_kept.then_some(target.spot), shared);
        }
    }

    /// Counts an observation in the totals and, unless it is filtered out, in the cell for `spot`.
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, spot: Option<u32>, shared: &Shared) {
        let sums = match spot {
            Some(spot) => {
                let context = self.context(seen, shared);
                self.cells.sums(context, spot, &self.stack, std::mem::take(&mut self.is_stack_novel))
            }
            None => &mut self.totals[seen.view.event].filtered_out[..],
        };
        for (sum, tally) in sums.iter_mut().zip(&shared.query.columns.tallies) {
            *sum = sum.saturating_add((tally.measure.of)(seen));
        }
    }

    /// The number of the observation's event and its values for the keys that are not about code.
    #[inline]
    fn context(&mut self, seen: &Observation<'_>, shared: &Shared) -> u32 {
        self.context.clear();
        self.context.push(Value::Number(seen.view.event as u64));
        for (key, source) in shared.sample_sources.iter().enumerate() {
            let value =
                if let Source::Sample(value) = source { value(seen) } else { self.value(key, source, seen, shared) };
            self.context.push(value);
        }
        if self.latest.0 != self.context {
            let contexts = &shared.dictionary.contexts;
            self.latest.1 = contexts.intern_often(&self.context[..], Values::from_slice, &mut self.contexts);
            std::mem::swap(&mut self.latest.0, &mut self.context);
        }
        self.latest.1
    }

    fn value(&mut self, key: usize, source: &Source, seen: &Observation<'_>, shared: &Shared) -> Value {
        let (view, raw) = (seen.view, seen.sample.raw);
        let text = match source {
            Source::Sample(value) => return value(seen),
            Source::Number(number, _) => return Value::Number(number(seen)),
            Source::Address(subject, facet) => {
                let frame = match subject {
                    Subject::Code | Subject::Instruction => view.leaf(),
                    Subject::BranchSource => branch_end(view.locate_anywhere(seen.branch.from)),
                    Subject::BranchTarget => branch_end(view.locate_anywhere(seen.branch.to)),
                    Subject::Data => seen.data(),
                };
                return self.resolved.facet(key, &frame, (*subject, *facet), shared, seen.timeline);
            }
            Source::Text(append) => {
                self.text.clear();
                append(seen, &mut self.text);
                self.text.as_bytes()
            }
            Source::Trace if shared.query.raw_trace => {
                self.trace.clear();
                shared
                    .printers
                    .get(view.event)
                    .into_iter()
                    .flatten()
                    .for_each(|printer| printer.print_fields(raw, &mut self.trace));
                &self.trace
            }
            Source::Trace => describe(view, shared, &mut self.trace_texts).unwrap_or(b"N/A"),
            Source::Field { event, .. } if *event != view.event => return Value::None,
            Source::Field { field, raw: is_raw, .. } => {
                let described = (!is_raw && !shared.query.raw_trace)
                    .then(|| describe(view, shared, &mut self.trace_texts))
                    .flatten();
                let value_of_field =
                    |word: &[u8]| Some(word.strip_prefix(field.name().as_bytes())?.strip_prefix(b"=")?.to_vec());
                match described.and_then(|text| text.split(|&byte| byte == b' ').find_map(value_of_field)) {
                    Some(value) => self.trace = value,
                    None => {
                        self.trace.clear();
                        field.print(raw, &mut self.trace);
                    }
                }
                &self.trace
            }
        };
        text_value(text, shared, &mut self.texts)
    }

    /// Fills `self.stack` with the sample's steps.
    fn walk_stack(&mut self, view: &mut SampleView<'_, '_>, shared: &Shared) -> Findings {
        let query = &shared.query;
        let limit = query.max_stack.unwrap_or(usize::MAX);
        let has_history = query.call_graph.is_some_and(|graph| graph.branch_history);
        let mut findings = Findings::default();
        view.stack(&mut self.frames);
        if let Some(stitcher) = &mut self.stitcher {
            stitcher.extend(view, &mut self.frames);
        }
        // Depth counts from the end at which trees have their root.
        match query.order {
            Order::Callee => self.frames.truncate(limit),
            Order::Caller => drop(self.frames.drain(..self.frames.len().saturating_sub(limit))),
        }
        if has_history {
            findings.history = branch_history::prepend(view, limit, &mut self.frames, &mut self.notes);
        }

        self.sites.clear();
        let known = self.resolved.glossary.len();
        self.sites.extend(self.frames.iter().map(|frame| self.resolved.site(frame, shared, view.timeline)));
        self.is_stack_novel = self.resolved.glossary.len() > known;
        let hides_callees = |site: &Site| site.matches.is_some_and(|matches| matches.ignore_callees);
        let innermost = query.ignore_callees.as_ref().and_then(|_| self.sites.iter().rposition(hides_callees));
        findings.stand_in = innermost.map(|index| self.frames[index]);
        let first = innermost.unwrap_or(0);
        if query.parent.is_some() {
            let is_parent = |&index: &usize| self.sites[index].matches.is_some_and(|matches| matches.parent);
            let mut parents = (first..self.sites.len()).filter(is_parent);
            let parent = if query.order == Order::Callee { parents.next() } else { parents.next_back() };
            let symbol = parent.and_then(|index| view.timeline.symbol(self.frames[index].place));
            findings.parent = symbol.map(|symbol| text_value(symbol.name().as_bytes(), shared, &mut self.texts));
        }

        if query.children || query.call_graph.is_some() {
            for (index, site) in self.sites.iter().enumerate().skip(first) {
                if query.hide_unresolved && site.matches.is_none() {
                    continue;
                }
                for &step in self.resolved.inlined(site).iter().chain([&site.step]) {
                    self.stack.push(step);
                    if has_history {
                        self.stack.push(self.notes.get(index).copied().unwrap_or(0));
                    }
                }
            }
        }
        findings
    }
}

fn text_value(text: &[u8], shared: &Shared, recent: &mut Recent) -> Value {
    Value::Text(shared.dictionary.texts.intern_often(text, |text| text.into(), recent))
}

/// The text of a tracepoint's sample.
fn describe<'b>(view: &SampleView<'_, '_>, shared: &Shared, texts: &'b mut TraceTexts) -> Option<&'b [u8]> {
    Some(texts.of(shared.printers.get(view.event)?.as_ref()?, view))
}
