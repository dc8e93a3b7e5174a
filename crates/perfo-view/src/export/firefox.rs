//! The Firefox Profiler's processed format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, ReferenceTimestamp,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use perfo_analysis::profile::{Measure, Profile, Sample, StackId};
use perfo_data::Header;
use perfo_timeline::FrameKind;
use rayon::prelude::*;
use serde_json::value::RawValue;

const CATEGORIES: [(FrameKind, &str, CategoryColor); 7] = [
    (FrameKind::Program, "Program", CategoryColor::Orange),
    (FrameKind::Inlined, "Inlined", CategoryColor::Yellow),
    (FrameKind::Library, "Library", CategoryColor::Blue),
    (FrameKind::Jit, "JIT", CategoryColor::Green),
    (FrameKind::Kernel, "Kernel", CategoryColor::Purple),
    (FrameKind::Waiting, "Waiting", CategoryColor::LightBlue),
    (FrameKind::Unknown, "Unknown", CategoryColor::Gray),
];

/// Writes one measure of a profile that has times, with a track for each thread.
///
/// The format's weights are whole samples, so each thread's periods are counted in units of the mean period.
pub fn write_firefox(
    profile: &Profile,
    measure: &Measure,
    header: &Header,
    title: &str,
    mut out: impl Write,
) -> io::Result<()> {
    let samples = || profile.samples.iter().filter(|sample| measure.includes(sample));
    let (sum, count) = samples()
        .filter(|sample| !sample.is_waiting)
        .fold((0, 0), |(sum, count), sample| (sum + u128::from(sample.period), count + 1));
    let unit = sum.checked_div(count).map_or(1_000_000, |mean| (mean as u64).max(1));

    let start = samples().next().map_or(0, |first| first.moment.time);
    let since_1970 = super::wall_clock_offset(header).map_or(0, |offset| start.wrapping_add_signed(offset));
    let reference = ReferenceTimestamp::from_millis_since_unix_epoch(since_1970 as f64 / 1e6);
    let interval = SamplingInterval::from_nanos(if measure.is_time { unit } else { 1_000_000 });
    let blank = || fx::Profile::new(title, reference, interval);

    let mut plan = Plan { measure, start, unit, processes: HashMap::default() };
    // A track has tables of its own, so it can be made alone. Those that share a thread id stay together, since the
    // library tells them apart.
    let mut by_tid = HashMap::<_, Vec<_>>::default();
    for sample in samples() {
        let thread = &profile.threads[sample.thread as usize];
        let process = plan.processes.entry(thread.pid).or_insert((sample.moment.time, &thread.name));
        if thread.pid == thread.tid {
            process.1 = &thread.name;
        }
        by_tid.entry(thread.tid).or_default().push(sample);
    }
    let mut groups: Vec<_> = by_tid.into_values().collect();
    groups.sort_by_cached_key(|samples| {
        let thread = &profile.threads[samples[0].thread as usize];
        (plan.processes[&thread.pid].0, thread.pid, thread.pid != thread.tid, samples[0].moment)
    });
    let tracks = groups.par_iter().with_max_len(1).map(|samples| {
        let mut export = Export::new(profile, blank());
        export.add(samples, &plan);
        let document = serde_json::to_string(&export.target)?;
        Ok(members(&document)?.get("threads").map(|list| list.get().trim_matches(['[', ']']).to_owned()))
    });
    let tracks: Vec<_> = tracks.collect::<serde_json::Result<_>>()?;

    let rest = serde_json::to_string(&Export::new(profile, blank()).target)?;
    out.write_all(b"{")?;
    for (name, value) in members(&rest)?.into_iter().filter(|(name, _)| *name != "threads") {
        write!(out, r#""{name}":{value},"#)?;
    }
    out.write_all(br#""threads":["#)?;
    for (index, track) in tracks.iter().flatten().enumerate() {
        write!(out, "{}{track}", if index > 0 { "," } else { "" })?;
    }
    out.write_all(b"]}")
}

fn members(object: &str) -> serde_json::Result<BTreeMap<&str, &RawValue>> {
    serde_json::from_str(object)
}

/// What all tracks agree on.
struct Plan<'p> {
    measure: &'p Measure,
    start: u64,
    /// The period that weighs one sample.
    unit: u64,
    /// The first time and the last name of each process.
    processes: HashMap<i32, (u64, &'p str)>,
}

/// A document with some of the tracks.
struct Export<'p> {
    source: &'p Profile,
    target: fx::Profile,
    categories: HashMap<FrameKind, CategoryHandle>,
    frames: HashMap<(ThreadHandle, u32), FrameHandle>,
    stacks: HashMap<(ThreadHandle, StackId), StackHandle>,
}

impl<'p> Export<'p> {
    fn new(source: &'p Profile, mut target: fx::Profile) -> Self {
        target.set_symbolicated(true);
        let categories =
            CATEGORIES.into_iter().map(|(kind, name, colour)| (kind, target.add_category(name, colour))).collect();
        Self { source, target, categories, frames: HashMap::default(), stacks: HashMap::default() }
    }

    /// Adds the samples of one thread id.
    fn add(&mut self, samples: &[&Sample], plan: &Plan<'_>) {
        let since_start = |time: u64| Timestamp::from_nanos_since_reference(time - plan.start);
        let mut tracks = HashMap::default();
        for sample in samples {
            let time = since_start(sample.moment.time);
            let thread = &self.source.threads[sample.thread as usize];
            let (track, name, left_over) = tracks.entry(thread.pid).or_insert_with(|| {
                let (started, name) = plan.processes[&thread.pid];
                let process = self.target.add_process(name, thread.pid.cast_unsigned(), since_start(started));
                let is_main = thread.pid == thread.tid;
                (self.target.add_thread(process, thread.tid.cast_unsigned(), time, is_main), None, plan.unit / 2)
            });
            if name.replace(sample.thread) != Some(sample.thread) {
                self.target.set_thread_name(*track, &thread.name);
            }
            let periods = left_over.saturating_add(sample.period);
            *left_over = periods % plan.unit;
            let busy = if sample.is_waiting {
                0
            } else if plan.measure.is_time {
                sample.period
            } else {
                1_000_000
            };
            let stack = self.stack(*track, sample.stack);
            let weight = i32::try_from(periods / plan.unit).unwrap_or(i32::MAX);
            self.target.add_sample(*track, time, stack, CpuDelta::from_nanos(busy), weight);
        }
    }

    fn frame(&mut self, track: ThreadHandle, frame: u32) -> FrameHandle {
        *self.frames.entry((track, frame)).or_insert_with(|| {
            let function = self.source.stacks.function_of(frame);
            let category = self.categories.get(&function.kind).copied().unwrap_or(CategoryHandle::OTHER);
            let frame = Frame::Label(self.target.intern_string(&function.name));
            self.target
                .intern_frame(track, FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() })
        })
    }

    fn stack(&mut self, track: ThreadHandle, mut stack: StackId) -> Option<StackHandle> {
        let mut missing = Vec::new();
        while !self.stacks.contains_key(&(track, stack))
            && let Some((parent, frame)) = self.source.stacks.step(stack)
        {
            missing.push((stack, frame));
            stack = parent;
        }
        let mut handle = self.stacks.get(&(track, stack)).copied();
        for (stack, frame) in missing.into_iter().rev() {
            let frame = self.frame(track, frame);
            let longer = *handle.insert(self.target.intern_stack(track, handle, frame));
            self.stacks.insert((track, stack), longer);
        }
        handle
    }
}
