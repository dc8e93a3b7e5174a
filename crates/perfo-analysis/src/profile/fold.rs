//! Each thread gathers samples of its own, with their stacks in a tree that all share.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use perfo_stacks::{Code, Lookups, StackBuilder, Symbolizer};
use perfo_timeline::{Error, Frame, FrameKind, NameId, Place, SampleView, Session, Timeline};
use rayon::prelude::*;

use super::{NamedFunction, Profile, Query, Sample, StackId, Thread, Tree, Writer, WrittenSteps, is_waiting};

impl Profile {
    /// Reads all of `session`.
    pub fn collect(session: &mut Session, query: &Query) -> Result<Self, Error> {
        let tree = Tree::default();
        let mut workers: Vec<_> = (0..session.threads()).map(|_| Worker::new(&tree, query)).collect();
        let lookups = Lookups { stacks: query.detail, ..Lookups::default() };
        query
            .pipeline
            .fold(session, lookups, &mut workers, |worker, view, stacks| worker.visit(view, stacks, query))?;

        let parts = workers.into_iter().map(|worker| (worker.sink.samples, worker.tree.steps));
        let (samples, steps): (Vec<_>, Vec<_>) = parts.unzip();
        let mut samples = samples
            .into_iter()
            .reduce(|mut all, part| {
                all.extend(part);
                all
            })
            .unwrap_or_default();
        if !query.times {
            samples.par_sort_unstable_by_key(Sample::key);
            samples.dedup_by(|sample, sum| (sample.key() == sum.key()).then(|| sum.add(sample)).is_some());
        }
        samples.par_sort_unstable_by_key(|sample| (sample.moment, sample.event));
        let mut profile = Self { samples, ..Self::default() };
        tree.settle(&WrittenSteps::new(steps), &mut profile);

        let events = &session.header().events;
        let stacks = &profile.stacks;
        profile.samples.par_iter_mut().for_each(|sample| {
            let leaf = stacks.step(sample.stack).map(|(_, frame)| stacks.function_of(frame).kind);
            sample.is_waiting = leaf == Some(FrameKind::Waiting) || is_waiting(&events[sample.event as usize]);
        });
        profile.times = session.summary().sample_times;
        profile.find_measures(events);
        Ok(profile)
    }
}

impl Sample {
    /// What the samples of one sum share.
    fn key(&self) -> (u32, u32, u32) {
        (self.stack.0, self.thread, self.event)
    }

    fn add(&mut self, other: &Self) {
        self.moment = self.moment.min(other.moment);
        self.period = self.period.saturating_add(other.period);
        self.count = self.count.saturating_add(other.count);
    }
}

/// Keeps samples, apart or summed.
#[derive(Default)]
struct Sink {
    samples: Vec<Sample>,
    sums: HashMap<(u32, u32, u32), u32>,
}

impl Sink {
    #[inline]
    fn add(&mut self, sample: Sample, query: &Query) {
        if query.times {
            return self.samples.push(sample);
        }
        match self.sums.entry(sample.key()) {
            Entry::Vacant(place) => {
                place.insert(self.samples.len() as u32);
                self.samples.push(sample);
            }
            Entry::Occupied(place) => self.samples[*place.get() as usize].add(&sample),
        }
    }
}

struct Worker<'t> {
    tree: Writer<'t>,
    sink: Sink,
    /// The number of each thread, and the stack that its stacks start with.
    threads: HashMap<(i32, i32, NameId), (u32, StackId)>,
    /// Where in `site_frames` the frames of each place start and end.
    sites: Symbolizer<(u32, u32)>,
    site_frames: Vec<u32>,
    /// The latest stack from its root on. The next one tends to start alike, and that part needs no look-ups.
    latest: Vec<(Place, StackId)>,
    /// Its root, and the generation of its names.
    latest_root: (StackId, u64),
}

impl<'t> Worker<'t> {
    fn new(tree: &'t Tree, query: &Query) -> Self {
        Self {
            tree: Writer::new(tree),
            sink: Sink::default(),
            threads: HashMap::default(),
            sites: Symbolizer::new(query.detail),
            site_frames: Vec::new(),
            latest: Vec::new(),
            latest_root: Default::default(),
        }
    }

    fn visit(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder, query: &Query) {
        let (thread, root) = self.thread(&view.task.thread, query, view.timeline);
        let stack = self.stack(root, stacks.of(view), query, view.timeline);
        let event = view.event as u32;
        let period = view.sample.period;
        self.sink.add(Sample { moment: view.moment, period, count: 1, stack, thread, event, is_waiting: false }, query);
    }

    fn thread(&mut self, thread: &perfo_timeline::Thread, query: &Query, timeline: &Timeline) -> (u32, StackId) {
        *self.threads.entry((thread.pid, thread.tid, timeline.first_name(thread))).or_insert_with_key(
            |&(pid, tid, name)| {
                let thread = Thread { pid, tid, name: timeline.name(name).into() };
                let mut root = StackId::EMPTY;
                if query.thread_roots {
                    let function =
                        NamedFunction { name: thread.name.clone(), module: "".into(), kind: FrameKind::Thread };
                    let frame = self.tree.frame(&function, None, 0, None);
                    root = self.tree.steps.push(root, frame);
                }
                (self.tree.thread(&thread), root)
            },
        )
    }

    fn stack(&mut self, root: StackId, frames: &[Frame], query: &Query, timeline: &Timeline) -> StackId {
        let frames = frames.iter().rev();
        let shared = frames.clone().zip(&self.latest).take_while(|(frame, (known, _))| frame.place == *known).count();
        let start = (root, timeline.generation());
        self.latest.truncate(if std::mem::replace(&mut self.latest_root, start) == start { shared } else { 0 });

        let mut stack = self.latest.last().map_or(root, |&(_, stack)| stack);
        for frame in frames.skip(self.latest.len()) {
            let (start, end) = self.sites.of(frame, timeline, |code| {
                let start = self.site_frames.len() as u32;
                self.site_frames.extend(locations(code, query.detail.offset, &mut self.tree));
                (start, self.site_frames.len() as u32)
            });
            for &location in &self.site_frames[start as usize..end as usize] {
                stack = self.tree.steps.push(stack, location);
            }
            self.latest.push((frame.place, stack));
        }
        stack
    }
}

/// The numbers of the calls at `code`, outermost first.
fn locations(code: &Code<'_>, with_place: bool, tree: &mut Writer<'_>) -> impl Iterator<Item = u32> {
    code.calls().rev().zip(0..).map(move |(call, depth)| {
        let function = NamedFunction { name: call.label(), module: call.module_name().into(), kind: call.kind() };
        let position = if call.is_inlined() { call.source.first() } else { call.source.last() };
        let place = with_place.then_some((code.frame.place, depth));
        tree.frame(&function, position.and_then(|it| it.file.as_ref()), position.map_or(0, |it| it.line), place)
    })
}
