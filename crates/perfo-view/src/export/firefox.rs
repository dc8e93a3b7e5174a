//! The Firefox Profiler's processed format.

use std::io::{self, Write};

use foldhash::HashMap;
use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, FrameFlags, FrameInfo, ReferenceTimestamp, SamplingInterval, StackHandle,
    ThreadHandle, Timestamp,
};
use perfo_analysis::profile::{Measure, Profile, StackId};
use perfo_data::Header;
use perfo_timeline::FrameKind;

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
    out: impl Write,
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
    let mut export = Export::new(profile, fx::Profile::new(title, reference, interval));

    let (mut processes, mut tracks) = (HashMap::default(), HashMap::default());
    for sample in samples() {
        let time = Timestamp::from_nanos_since_reference(sample.moment.time - start);
        let thread = &profile.threads[sample.thread as usize];
        let (pid, tid, target) = (thread.pid.cast_unsigned(), thread.tid.cast_unsigned(), &mut export.target);
        let process = *processes.entry(pid).or_insert_with(|| target.add_process(&thread.name, pid, time));
        let (track, name, left_over) = tracks
            .entry((pid, tid))
            .or_insert_with(|| (target.add_thread(process, tid, time, pid == tid), None, unit / 2));
        if name.replace(sample.thread) != Some(sample.thread) {
            target.set_thread_name(*track, &thread.name);
            if pid == tid {
                target.set_process_name(process, &thread.name);
            }
        }
        let periods = left_over.saturating_add(sample.period);
        *left_over = periods % unit;
        let busy = if sample.is_waiting {
            0
        } else if measure.is_time {
            sample.period
        } else {
            1_000_000
        };
        let stack = export.stack(*track, sample.stack);
        let weight = i32::try_from(periods / unit).unwrap_or(i32::MAX);
        export.target.add_sample(*track, time, stack, CpuDelta::from_nanos(busy), weight);
    }
    Ok(serde_json::to_writer(out, &export.target)?)
}

/// Each track has stacks of its own.
struct Export<'p> {
    source: &'p Profile,
    target: fx::Profile,
    frames: Vec<FrameInfo>,
    stacks: HashMap<(ThreadHandle, StackId), StackHandle>,
}

impl<'p> Export<'p> {
    fn new(source: &'p Profile, mut target: fx::Profile) -> Self {
        target.set_symbolicated(true);
        let categories: HashMap<_, _> =
            CATEGORIES.into_iter().map(|(kind, name, colour)| (kind, target.add_category(name, colour))).collect();
        let frames = (0..source.stacks.frames.len() as u32).map(|frame| {
            let function = source.stacks.function_of(frame);
            let category = categories.get(&function.kind).copied().unwrap_or(fx::CategoryHandle::OTHER);
            let frame = fx::Frame::Label(target.intern_string(&function.name));
            FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
        });
        Self { source, frames: frames.collect(), target, stacks: HashMap::default() }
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
            let frame = self.target.intern_frame(track, self.frames[frame as usize].clone());
            let longer = *handle.insert(self.target.intern_stack(track, handle, frame));
            self.stacks.insert((track, stack), longer);
        }
        handle
    }
}
