//! Finds the `PyThreadState` of a thread.

use std::ops::Range;
use std::time::Instant;

use foldhash::HashMap;

use super::frames::Frames;
use super::layout::Layout;
use crate::Memory;

const MOST_STATES: usize = 64 << 10;
const MOST_THREADS: usize = 16 << 10;
/// Listing the states takes at most one part in this many of the time, for threads that have been seen before.
const PATIENCE: u32 = 20;
/// Both glibc and musl keep the kernel's id of a thread within this many bytes of the start of its `pthread_t`.
const DESCRIPTOR_SIZE: u64 = 1024;

#[derive(Default)]
struct Thread {
    own_tid: Option<u32>,
    /// Its `pthread_t`.
    descriptor: u64,
    /// One for each interpreter that it has entered.
    states: Vec<u64>,
    /// What was read for its last sample.
    blocks: Vec<Range<u64>>,
}

#[derive(Default)]
pub(super) struct Threads {
    known: HashMap<u32, Thread>,
    next_listing: Option<Instant>,
}

impl Threads {
    /// Those of the thread in hand.
    pub(super) fn frames(&mut self, layout: &Layout, memory: &mut Memory, stack_pointer: u64) -> Option<Frames> {
        if self.known.len() >= MOST_THREADS {
            self.known.clear();
        }
        let thread = self.known.entry(memory.tid).or_default();
        memory.fetch(thread.blocks.drain(..));
        let mut frames = thread.frames(layout, memory);
        if frames.is_some() {
            thread.blocks.extend(memory.used());
        } else if thread.own_tid.is_none() || self.next_listing.is_none_or(|next| memory.now >= next) {
            let began = Instant::now();
            thread.bind(layout, memory, stack_pointer);
            self.next_listing = Some(began + began.elapsed() * PATIENCE);
            frames = thread.frames(layout, memory);
        }
        frames
    }
}

impl Thread {
    fn frames(&self, layout: &Layout, memory: &mut Memory) -> Option<Frames> {
        let mut frames = Frames::default();
        for &state in &self.states {
            if memory.u64(state + layout.thread_id) == Some(self.descriptor) {
                frames.read(layout, memory, state);
            }
        }
        frames.finish()
    }

    /// Python knows its threads by their `pthread_t`, which lies just above the stack of all but the first.
    fn bind(&mut self, layout: &Layout, memory: &mut Memory, stack_pointer: u64) -> Option<()> {
        let own_tid = *self.own_tid.get_or_insert_with(|| memory.source.own_tid(memory.tid).unwrap_or(memory.tid));
        self.states.clear();
        let states = list_states(layout, memory);
        let above = states.iter().map(|&(descriptor, _)| descriptor).filter(|&it| it > stack_pointer).min();
        let oldest = states.last().map(|&(descriptor, _)| descriptor);
        self.descriptor = above.into_iter().chain(oldest).find(|&descriptor| {
            let bytes = memory.bytes(descriptor, DESCRIPTOR_SIZE, DESCRIPTOR_SIZE).unwrap_or_default();
            bytes.as_chunks().0.contains(&own_tid.to_le_bytes())
        })?;
        self.states.extend(states.iter().filter(|it| it.0 == self.descriptor).map(|it| it.1));
        Some(())
    }
}

/// The `pthread_t` and the address of every state, newest first.
fn list_states(layout: &Layout, memory: &mut Memory) -> Vec<(u64, u64)> {
    let (mut states, mut steps) = (Vec::new(), 0..MOST_STATES);
    let mut next_interpreter = memory.pointer(layout.interpreters);
    while let Some((interpreter, _)) = next_interpreter.zip(steps.next()) {
        let mut next = memory.pointer(interpreter + layout.interpreter_threads);
        while let Some((state, _)) = next.zip(steps.next()) {
            states.extend(memory.pointer(state + layout.thread_id).map(|descriptor| (descriptor, state)));
            next = memory.pointer(state + layout.thread_next);
        }
        next_interpreter = memory.pointer(interpreter + layout.interpreter_next);
    }
    states
}
