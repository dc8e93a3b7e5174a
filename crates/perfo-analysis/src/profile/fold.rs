//! Each thread gathers a profile of its own, and they are merged in time order.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use perfo_stacks::{Code, StackBuilder, Symbolizer};
use perfo_timeline::{Error, Frame, FrameKind, NameId, Place, SampleView, Session, Timeline};

use super::{NamedFunction, Profile, Query, Sample, Source, StackId, Stacks, Thread, is_waiting, number};

impl Profile {
    /// Reads all of `session`.
    pub fn collect(session: &mut Session, query: &Query) -> Result<Self, Error> {
        let mut workers: Vec<_> = (0..session.threads()).map(|_| Worker::new(query)).collect();
        query.pipeline.fold(session, &mut workers, |worker, view, stacks| worker.visit(view, stacks, query))?;

        let mut samples = Vec::with_capacity(workers.iter().map(|worker| worker.sink.samples.len()).sum());
        for (index, worker) in workers.iter_mut().enumerate() {
            samples.extend(std::mem::take(&mut worker.sink.samples).into_iter().map(|sample| (sample, index)));
        }
        samples.sort_by_key(|(sample, _)| (sample.moment, sample.event));

        let mut sources: Vec<_> = workers.iter().map(|worker| Source::new(&worker.profile)).collect();
        let (mut profile, mut sink) = (Self::default(), Sink::default());
        for (sample, worker) in samples {
            sink.add(sources[worker].import(&sample, &mut profile), query);
        }
        let (events, stacks) = (&session.header().events, &profile.stacks);
        for sample in &mut sink.samples {
            let leaf = stacks.step(sample.stack).map(|(_, frame)| stacks.function_of(frame).kind);
            sample.is_waiting = leaf == Some(FrameKind::Waiting) || is_waiting(&events[sample.event as usize]);
        }
        profile.samples = sink.samples;
        profile.times = session.summary().sample_times;
        profile.find_measures(events);
        Ok(profile)
    }
}

/// Keeps samples, apart or summed.
#[derive(Default)]
struct Sink {
    samples: Vec<Sample>,
    sums: HashMap<(StackId, u32, u32), u32>,
}

impl Sink {
    #[inline]
    fn add(&mut self, sample: Sample, query: &Query) {
        if query.times {
            return self.samples.push(sample);
        }
        match self.sums.entry((sample.stack, sample.thread, sample.event)) {
            Entry::Vacant(place) => {
                place.insert(self.samples.len() as u32);
                self.samples.push(sample);
            }
            Entry::Occupied(place) => {
                let sum = &mut self.samples[*place.get() as usize];
                sum.moment = sum.moment.min(sample.moment);
                sum.period = sum.period.saturating_add(sample.period);
                sum.count = sum.count.saturating_add(sample.count);
            }
        }
    }
}

struct Worker {
    profile: Profile,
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

impl Worker {
    fn new(query: &Query) -> Self {
        Self {
            profile: Profile::default(),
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
        let Profile { threads, stacks, .. } = &mut self.profile;
        *self.threads.entry((thread.pid, thread.tid, timeline.first_name(thread))).or_insert_with_key(
            |&(pid, tid, name)| {
                let thread = Thread { pid, tid, name: timeline.name(name).into() };
                let mut root = StackId::EMPTY;
                if query.thread_roots {
                    let function =
                        NamedFunction { name: thread.name.clone(), module: "".into(), kind: FrameKind::Thread };
                    let frame = stacks.frame(function, None, 0, None);
                    root = stacks.push(root, frame);
                }
                (number(threads, thread), root)
            },
        )
    }

    fn stack(&mut self, root: StackId, frames: &[Frame], query: &Query, timeline: &Timeline) -> StackId {
        let stacks = &mut self.profile.stacks;
        let frames = frames.iter().rev();
        let shared = frames.clone().zip(&self.latest).take_while(|(frame, (known, _))| frame.place == *known).count();
        let start = (root, timeline.generation());
        self.latest.truncate(if std::mem::replace(&mut self.latest_root, start) == start { shared } else { 0 });

        let mut stack = self.latest.last().map_or(root, |&(_, stack)| stack);
        for frame in frames.skip(self.latest.len()) {
            let (start, end) = self.sites.of(frame, timeline, |code| {
                let start = self.site_frames.len() as u32;
                self.site_frames.extend(locations(code, query.detail.offset, stacks));
                (start, self.site_frames.len() as u32)
            });
            for &location in &self.site_frames[start as usize..end as usize] {
                stack = stacks.push(stack, location);
            }
            self.latest.push((frame.place, stack));
        }
        stack
    }
}

/// The numbers of the calls at `code`, outermost first.
fn locations(code: &Code<'_>, with_place: bool, stacks: &mut Stacks) -> impl Iterator<Item = u32> {
    code.calls().rev().zip(0..).map(move |(call, depth)| {
        let function = NamedFunction { name: call.label(), module: call.module_name().into(), kind: call.kind() };
        let position = if call.is_inlined() { call.source.first() } else { call.source.last() };
        let place = with_place.then_some((code.frame.place, depth));
        stacks.frame(function, position.and_then(|it| it.file.clone()), position.map_or(0, |it| it.line), place)
    })
}
