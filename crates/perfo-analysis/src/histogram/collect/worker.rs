//! One thread's share of a fold.

use perfo_data::Branch;
use perfo_stacks::{Choice, RecentIds, StackBuilder};
use perfo_timeline::{Frame, SampleView};

use super::branch_history;
use super::code::{Resolved, Site, branch_end};
use super::plan::Plan;
use crate::annotation::Hits;
use crate::histogram::cells::Cells;
use crate::histogram::columns::keys::{Source, Subject};
use crate::histogram::dictionary::Values;
use crate::histogram::gathered::{Part, Totals};
use crate::histogram::observation::{HistorySums, Observation};
use crate::histogram::{Mode, Order, Value};
use crate::trace_text::{Description, TraceTexts};

pub(super) struct Worker {
    cells: Cells,
    totals: Vec<Totals>,
    hits: Hits,
    resolved: Resolved,
    contexts: RecentIds,
    texts: RecentIds,
    /// For each event, the latest context and its number: the next sample's is usually the same.
    latest: Vec<(Values, Option<u32>)>,
    // Buffers for the sample in hand.
    frames: Vec<Frame>,
    sites: Vec<Site>,
    notes: Vec<u64>,
    stack: Vec<u64>,
    is_stack_novel: bool,
    text: String,
    trace: Vec<u8>,
    trace_texts: TraceTexts<Value>,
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
    pub(super) fn new(plan: &Plan, events: usize) -> Self {
        let tallies = plan.query.columns.tallies.len();
        let blank_context = |event| {
            std::iter::once(Value::Number(event as u64))
                .chain(plan.sample_sources.iter().map(|_| Value::None))
                .collect()
        };
        Self {
            cells: Cells::new(tallies),
            totals: vec![Totals::new(tallies); events],
            hits: Hits::default(),
            resolved: Resolved::new(plan),
            contexts: RecentIds::default(),
            texts: RecentIds::default(),
            latest: (0..events).map(|event| (blank_context(event), None)).collect(),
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
        Part {
            cells: self.cells.sealed(),
            glossary: self.resolved.numbering.glossary,
            totals: self.totals,
            hits: self.hits,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, view: &SampleView<'_>, choice: Choice, stacks: &mut StackBuilder, plan: &Plan) {
        let query = &plan.query;
        if query.mode == Mode::Branches && view.sample.branches.is_empty() {
            return;
        }
        let event = query.counted_as(view.event);
        let view = if event == view.event { view } else { &SampleView { event, ..*view } };
        let &SampleView { sample, timeline, moment, .. } = view;
        self.stack.clear();
        let needs_stack = plan.needs_stacks && choice == Choice::Kept;
        let findings = if needs_stack { self.walk_stack(view, stacks, plan) } else { Findings::default() };
        let is_kept = choice == Choice::Kept && !(query.exclude_other && findings.parent.is_none());
        let mut seen = Observation {
            view,
            sample,
            thread: &view.task.thread,
            timeline,
            moment,
            period: match query.mode {
                Mode::Samples => sample.period,
                Mode::Branches => 1,
                Mode::Memory => sample.weight.max(1),
            },
            branch: Branch::default(),
            parent: findings.parent.unwrap_or(plan.no_parent),
            history: findings.history,
            time_quantum: query.time_quantum,
            sockets: &plan.sockets,
        };
        self.totals[view.event].count_sample(is_kept, seen.parallelism() > 1);
        if query.keep_hits && is_kept {
            self.hits.add(view);
        }
        if query.mode != Mode::Branches {
            return self.observe(&seen, is_kept.then(|| findings.stand_in.unwrap_or_else(|| view.leaf())), plan);
        }
        for branch in sample.branches.iter() {
            let ends = [branch.from, branch.to].map(|end| view.locate_anywhere(end));
            if !query.pipeline.filter.hide_unresolved || ends.iter().all(|end| timeline.symbol(end.place).is_some()) {
                seen.branch = branch;
                self.observe(&seen, is_kept.then_some(ends[1]), plan);
            }
        }
    }

    /// Counts an observation in the totals and, unless it is filtered out, in the cell for the code at `leaf`.
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, leaf: Option<Frame>, plan: &Plan) {
        let sums = match leaf {
            Some(leaf) => {
                let spot = self.resolved.spot(&leaf, plan, seen.timeline);
                let context = self.context(seen, plan);
                self.cells.sums(context, spot, &self.stack, std::mem::take(&mut self.is_stack_novel))
            }
            None => &mut self.totals[seen.view.event].filtered_out[..],
        };
        for (sum, tally) in sums.iter_mut().zip(&plan.query.columns.tallies) {
            *sum = sum.saturating_add((tally.measure.of)(seen));
        }
    }

    /// The number of the observation's event and its values for the keys that are not about code.
    #[inline]
    fn context(&mut self, seen: &Observation<'_>, plan: &Plan) -> u32 {
        let event = seen.view.event;
        for (key, source) in plan.sample_sources.iter().enumerate() {
            let value =
                if let Source::Sample(value) = source { value(seen) } else { self.value(key, source, seen, plan) };
            let (context, number) = &mut self.latest[event];
            if context[1 + key] != value {
                context[1 + key] = value;
                *number = None;
            }
        }
        let (context, number) = &mut self.latest[event];
        *number.get_or_insert_with(|| {
            plan.dictionary.contexts.intern_often(&context[..], Values::from_slice, &mut self.contexts)
        })
    }

    fn value(&mut self, key: usize, source: &Source, seen: &Observation<'_>, plan: &Plan) -> Value {
        let (view, raw) = (seen.view, seen.sample.raw);
        let text = match source {
            Source::Sample(value) => return value(seen),
            Source::Number(number, _) => return Value::Number(number(seen)),
            Source::Address(subject, _) => {
                let frame = match subject {
                    Subject::Code | Subject::Instruction => view.leaf(),
                    Subject::BranchSource => branch_end(view.locate_anywhere(seen.branch.from)),
                    Subject::BranchTarget => branch_end(view.locate_anywhere(seen.branch.to)),
                    Subject::Data => seen.data(),
                };
                return self.resolved.facet(key, &frame, plan, seen.timeline);
            }
            Source::Text(append) => {
                self.text.clear();
                append(seen, &mut self.text);
                self.text.as_bytes()
            }
            Source::Trace if plan.query.raw_trace => {
                self.trace.clear();
                plan.printers
                    .get(view.event)
                    .into_iter()
                    .flatten()
                    .for_each(|printer| printer.print_fields(raw, &mut self.trace));
                &self.trace
            }
            Source::Trace => match describe(view, plan, &mut self.trace_texts) {
                Some(Description { text, note }) => {
                    return *note.get_or_insert_with(|| text_value(text, plan, &mut self.texts));
                }
                None => b"N/A",
            },
            Source::Field { event, .. } if *event != view.event => return Value::None,
            Source::Field { field, raw: is_raw, .. } => {
                let described =
                    (!is_raw && !plan.query.raw_trace).then(|| describe(view, plan, &mut self.trace_texts)).flatten();
                let value_of_field =
                    |word: &[u8]| Some(word.strip_prefix(field.name().as_bytes())?.strip_prefix(b"=")?.to_vec());
                match described.and_then(|it| it.text.split(|&byte| byte == b' ').find_map(value_of_field)) {
                    Some(value) => self.trace = value,
                    None => {
                        self.trace.clear();
                        field.print(raw, &mut self.trace);
                    }
                }
                &self.trace
            }
        };
        text_value(text, plan, &mut self.texts)
    }

    /// Fills `self.stack` with the sample's steps.
    fn walk_stack(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder, plan: &Plan) -> Findings {
        let query = &plan.query;
        let has_history = query.call_graph.is_some_and(|graph| graph.branch_history);
        let mut findings = Findings::default();
        let mut frames = stacks.of(view);
        if has_history {
            frames.clone_into(&mut self.frames);
            let limit = query.pipeline.stacks.max_depth.unwrap_or(usize::MAX);
            findings.history = branch_history::prepend(view, limit, &mut self.frames, &mut self.notes);
            frames = &self.frames;
        }

        self.sites.clear();
        let known = self.resolved.numbering.glossary.len();
        self.sites.extend(frames.iter().map(|frame| self.resolved.site(frame, plan, view.timeline)));
        self.is_stack_novel = self.resolved.numbering.glossary.len() > known;
        let hides_callees = |site: &Site| site.matches.is_some_and(|matches| matches.ignore_callees);
        let innermost = query.ignore_callees.as_ref().and_then(|_| self.sites.iter().rposition(hides_callees));
        findings.stand_in = innermost.map(|index| frames[index]);
        let first = innermost.unwrap_or(0);
        if query.parent.is_some() {
            let is_parent = |&index: &usize| self.sites[index].matches.is_some_and(|matches| matches.parent);
            let mut parents = (first..self.sites.len()).filter(is_parent);
            let parent = if query.order == Order::Callee { parents.next() } else { parents.next_back() };
            let symbol = parent.and_then(|index| view.timeline.symbol(frames[index].place));
            findings.parent = symbol.map(|symbol| text_value(symbol.name().as_bytes(), plan, &mut self.texts));
        }

        if query.children || query.call_graph.is_some() {
            for (index, site) in self.sites.iter().enumerate().skip(first) {
                if query.pipeline.filter.hide_unresolved && site.matches.is_none() {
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

fn text_value(text: &[u8], plan: &Plan, recent: &mut RecentIds) -> Value {
    Value::Text(plan.dictionary.texts.intern_often(text, |text| text.into(), recent))
}

/// The text of a tracepoint's sample.
fn describe<'b>(
    view: &SampleView<'_>,
    plan: &Plan,
    texts: &'b mut TraceTexts<Value>,
) -> Option<&'b mut Description<Value>> {
    Some(texts.describe(plan.printers.get(view.event)?.as_ref()?, view))
}
