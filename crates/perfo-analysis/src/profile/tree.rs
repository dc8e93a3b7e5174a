//! The stacks of a profile while threads gather it, and their way into numbers that do not depend on timing.

use std::sync::Arc;

use perfo_stacks::{Interner, RecentIds};
use perfo_timeline::Place;

use super::steps::{StepWriter, Steps, WrittenSteps};
use super::{Location, NamedFunction, Profile, Sample, StackId, Thread};

/// What [`Stacks`](super::Stacks) holds, and threads. All workers add to one, so nothing has to be merged.
#[derive(Default)]
pub(super) struct Tree {
    threads: Interner<Thread>,
    functions: Interner<NamedFunction>,
    files: Interner<Arc<str>>,
    frames: Interner<Location>,
    steps: Steps,
}

/// One thread's access to a [`Tree`].
pub(super) struct Writer<'t> {
    tree: &'t Tree,
    recent_functions: RecentIds,
    recent_files: RecentIds,
    pub(super) steps: StepWriter<'t>,
}

impl<'t> Writer<'t> {
    pub(super) fn new(tree: &'t Tree) -> Self {
        let steps = StepWriter::new(&tree.steps);
        Self { tree, recent_functions: RecentIds::default(), recent_files: RecentIds::default(), steps }
    }

    pub(super) fn thread(&self, thread: &Thread) -> u32 {
        self.tree.threads.intern(thread, Clone::clone)
    }

    pub(super) fn frame(
        &mut self,
        function: &NamedFunction,
        file: Option<&Arc<str>>,
        line: u32,
        place: Option<(Place, u32)>,
    ) -> u32 {
        let function = self.tree.functions.intern_often(function, Clone::clone, &mut self.recent_functions);
        let file = file.map(|file| self.tree.files.intern_often(file, Clone::clone, &mut self.recent_files));
        self.tree.frames.intern(&Location { function, file, line, place }, Clone::clone)
    }

    /// Takes in the stacks of `profile`, and gives its samples in the numbers of this tree.
    pub(super) fn import(&mut self, profile: &Profile) -> Vec<Sample> {
        let source = &profile.stacks;
        let threads = Vec::from_iter(profile.threads.iter().map(|thread| self.thread(thread)));
        let frames = Vec::from_iter(source.frames.iter().map(|frame| {
            let file = frame.file.map(|file| &source.files[file as usize]);
            self.frame(&source.functions[frame.function as usize], file, frame.line, frame.place)
        }));

        let mut stacks = vec![StackId::EMPTY];
        for (_, parent, frame) in source.steps() {
            stacks.push(self.steps.push(stacks[parent.index()], frames[frame as usize]));
        }
        let import =
            |it: &Sample| Sample { thread: threads[it.thread as usize], stack: stacks[it.stack.index()], ..*it };
        profile.samples.iter().map(import).collect()
    }
}

impl Tree {
    /// Gives `profile` the threads and stacks of its samples, which have this tree's numbers, in the order of first use.
    pub(super) fn settle(&self, written: &WrittenSteps, profile: &mut Profile) {
        let mut threads = Renumbered::new(&self.threads);
        let mut functions = Renumbered::new(&self.functions);
        let mut files = Renumbered::new(&self.files);
        let mut frames = Renumbered::new(&self.frames);
        let mut steps = Vec::with_capacity(written.bound());
        let mut settled = vec![StackId::EMPTY; written.bound()];
        let mut pending = Vec::new();
        for sample in profile.samples.iter_mut().chain(profile.baseline.iter_mut().flatten()) {
            sample.thread = threads.of(sample.thread, Clone::clone);
            let mut stack = sample.stack;
            while settled[stack.index()] == StackId::EMPTY
                && let Some((parent, frame)) = written.of(stack)
            {
                pending.push((stack, frame));
                stack = parent;
            }
            sample.stack = settled[stack.index()];
            while let Some((stack, frame)) = pending.pop() {
                let frame = frames.of(frame, |frame| Location {
                    function: functions.of(frame.function, Clone::clone),
                    file: frame.file.map(|file| files.of(file, Clone::clone)),
                    ..*frame
                });
                steps.push((sample.stack, frame));
                sample.stack = StackId(steps.len() as u32);
                settled[stack.index()] = sample.stack;
            }
        }
        profile.threads = threads.values;
        let stacks = &mut profile.stacks;
        stacks.functions = functions.values;
        stacks.files = files.values;
        stacks.frames = frames.values;
        stacks.steps = steps;
    }
}

/// The values of an interner, in the order in which they are asked for.
struct Renumbered<'i, T> {
    source: &'i Interner<T>,
    /// One more than each new number; 0 for a value that has none yet.
    numbers: Vec<u32>,
    values: Vec<T>,
}

impl<'i, T> Renumbered<'i, T> {
    fn new(source: &'i Interner<T>) -> Self {
        Self { source, numbers: vec![0; source.count()], values: Vec::with_capacity(source.count()) }
    }

    fn of(&mut self, old: u32, copy: impl FnOnce(&T) -> T) -> u32 {
        self.numbers[old as usize].checked_sub(1).unwrap_or_else(|| {
            self.values.push(copy(&self.source[old]));
            self.numbers[old as usize] = self.values.len() as u32;
            self.values.len() as u32 - 1
        })
    }
}
