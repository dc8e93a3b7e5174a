//! Each thread gathers a profile of its own, and they are merged in time order.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;
use perfo_timeline::{Error, Frame, ModuleId, NameId, Place, SampleView, Session, Timeline};

use super::{Call, Function, Kind, Profile, Query, Sample, Source, StackId, Thread, is_waiting, number, stack_of};

impl Profile {
    /// Reads all of `session`.
    pub fn collect(session: &mut Session, query: &Query) -> Result<Self, Error> {
        let mut workers: Vec<_> = (0..session.threads()).map(|_| Worker::default()).collect();
        session.fold(&mut workers, |worker, sample| worker.visit(sample, query))?;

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
            sample.is_waiting = leaf == Some(Kind::Waiting) || is_waiting(&events[sample.event as usize]);
        }
        profile.samples = sink.samples;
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

#[derive(Default)]
struct Worker {
    profile: Profile,
    sink: Sink,
    /// The number of each thread, and the stack that its stacks start with.
    threads: HashMap<(i32, i32, NameId), (u32, StackId)>,
    admitted: HashMap<Place, bool>,
    /// Where in `site_frames` the frames of each place are.
    sites: HashMap<Place, Range<u32>>,
    /// Likewise for whole symbols, since most places need no frames of their own.
    symbols: HashMap<(ModuleId, Option<u32>), Range<u32>>,
    site_frames: Vec<u32>,
    addresses: Vec<Frame>,
    /// The latest stack from its root on. The next one tends to start alike, and that part needs no look-ups.
    latest: (StackId, Vec<(Place, StackId)>),
}

impl Worker {
    fn visit(&mut self, view: &mut SampleView<'_, '_>, query: &Query) {
        let timeline = view.timeline;
        if !query.samples.admits_time_and_cpu(&view.sample.id)
            || !query.samples.admits_thread(&view.task.thread, timeline)
            || !(query.places.is_empty() || self.admits(view.leaf().place, query, timeline))
        {
            return;
        }
        let (thread, root) = self.thread(&view.task.thread, query, timeline);
        stack_of(view, &mut self.addresses);
        let stack = self.stack(root, query, timeline);
        let (moment, period, event) = (view.moment, view.sample.period, view.event as u32);
        self.sink.add(Sample { moment, period, count: 1, stack, thread, event, is_waiting: false }, query);
    }

    fn admits(&mut self, place: Place, query: &Query, timeline: &Timeline) -> bool {
        *self.admitted.entry(place).or_insert_with(|| query.places.admits(place, timeline))
    }

    fn thread(&mut self, thread: &perfo_timeline::Thread, query: &Query, timeline: &Timeline) -> (u32, StackId) {
        let Profile { threads, stacks, .. } = &mut self.profile;
        *self.threads.entry((thread.pid, thread.tid, timeline.first_name(thread))).or_insert_with_key(
            |&(pid, tid, name)| {
                let thread = Thread { pid, tid, name: timeline.name(name).into() };
                let mut root = StackId::EMPTY;
                if query.thread_roots {
                    let function = Function { name: thread.name.clone(), module: "".into(), kind: Kind::Thread };
                    let frame = stacks.frame(Call { function, file: None, line: 0 }, None);
                    root = stacks.push(root, frame);
                }
                (number(threads, thread), root)
            },
        )
    }

    fn stack(&mut self, root: StackId, query: &Query, timeline: &Timeline) -> StackId {
        let (stacks, (latest_root, latest)) = (&mut self.profile.stacks, &mut self.latest);
        let places = self.addresses.iter().rev().map(|frame| frame.place);
        let shared = places.clone().zip(&*latest).take_while(|(place, (known, _))| place == known).count();
        latest.truncate(if std::mem::replace(latest_root, root) == root { shared } else { 0 });

        let mut stack = latest.last().map_or(root, |&(_, stack)| stack);
        for place in places.skip(latest.len()) {
            let site = self.sites.entry(place).or_insert_with(|| {
                let mut add_frames = || {
                    let start = self.site_frames.len() as u32;
                    for (depth, call) in (0..).zip(query.naming.calls(place, timeline)) {
                        self.site_frames.push(stacks.frame(call, query.addresses.then_some((place, depth))));
                    }
                    start..self.site_frames.len() as u32
                };
                match query.naming.deciding_symbol(place, timeline).filter(|_| !query.addresses) {
                    Some(symbol) => self.symbols.entry(symbol).or_insert_with(add_frames).clone(),
                    None => add_frames(),
                }
            });
            for &frame in &self.site_frames[site.start as usize..site.end as usize] {
                stack = stacks.push(stack, frame);
            }
            latest.push((place, stack));
        }
        stack
    }
}
