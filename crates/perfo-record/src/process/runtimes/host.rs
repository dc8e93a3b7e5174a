//! One process that may have runtimes, and those who read them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use perfo_data::SampleId;
use perfo_runtime::{Chain, Glimpse, Loaded, Location, Memory, Runtime, RuntimeBinary, Unreadable};
use perfo_unwind::{Exit, FrameAddress, GeneratedFrame, Stack};

use super::lock;
use super::memory::ProcessMemory;
use crate::Notice;

/// How soon a runtime that had not started is tried again, at the earliest.
const RETRY_INTERVAL: Duration = Duration::from_millis(2);
/// No runtime is busy starting for as long as these take.
const MANY_ATTEMPTS: u32 = 200;
/// Trying takes at most one part in this many of the time.
const PATIENCE: u32 = 5;
/// The glimpses of samples that were never unwound, as when a ring is corrupt, are forgotten beyond this many.
const MOST_GLIMPSES: usize = 1 << 18;
/// The share of samples, in percent, from which missing frames are worth a word.
const NOTABLE_PERCENT: u64 = 5;
const FEWEST_NOTABLE: u64 = 50;

pub(super) struct Host {
    pub(super) memory: Arc<ProcessMemory>,
    /// When it got its program.
    pub(super) since: u64,
    /// The user has had it write a jitdump, and that names its code.
    pub(super) has_jitdump: AtomicBool,
    may_set_up: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    guests: Vec<Guest>,
    /// One for each thread that has asked at once.
    idle: Vec<Parts>,
    /// By thread and time.
    glimpses: HashMap<(i32, u64), Option<Glimpse>>,
    sampled_at: Option<Instant>,
    /// How many chains have been named, and how many of those lack frames.
    chains: u64,
    chains_with_gaps: u64,
}

/// A runtime in the process.
struct Guest {
    binary: Arc<RuntimeBinary>,
    bias: u64,
    /// What readers are made from.
    opened: Result<Box<dyn Runtime>, Unreadable>,
    next_attempt: Option<Instant>,
    attempts: u32,
}

struct Parts {
    memory: Memory,
    /// In the order of the guests.
    runtimes: Vec<Option<Box<dyn Runtime>>>,
}

/// Reads the runtimes of one process, for one sample.
pub(crate) struct Reader {
    host: Arc<Host>,
    /// They go back to the host when this is dropped.
    parts: Option<Parts>,
}

/// What a host needs of the recorder.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    /// It has a runtime with frames on the heap.
    pub(super) glimpses: bool,
    /// It has one with compiled code.
    pub(super) short_rounds: bool,
    pub(super) sampled_at: Option<Instant>,
}

impl Host {
    pub(super) fn new(memory: ProcessMemory, since: u64, may_set_up: bool) -> Self {
        Self {
            memory: Arc::new(memory),
            since,
            has_jitdump: AtomicBool::new(false),
            may_set_up,
            state: Mutex::default(),
        }
    }

    pub(super) fn forked(&self, pid: u32, since: u64) -> Self {
        let child = Self::new(self.memory.forked(pid), since, self.may_set_up);
        lock(&self.state).guests.iter().for_each(|guest| child.add(&guest.binary, guest.bias));
        child
    }

    pub(super) fn add(&self, binary: &Arc<RuntimeBinary>, bias: u64) {
        let guests = &mut lock(&self.state).guests;
        if !guests.iter().any(|guest| guest.bias == bias && guest.binary.name() == binary.name()) {
            guests.push(Guest {
                binary: Arc::clone(binary),
                bias,
                opened: Err(Unreadable::NotYet),
                next_attempt: None,
                attempts: 0,
            });
        }
    }

    pub(super) fn has_runtime(&self) -> bool {
        !lock(&self.state).guests.is_empty()
    }

    pub(super) fn needs(&self) -> Needs {
        let state = lock(&self.state);
        let is_refused = self.memory.is_refused.load(Ordering::Relaxed);
        let hopeful =
            state.guests.iter().filter(|it| !is_refused && matches!(it.opened, Ok(_) | Err(Unreadable::NotYet)));
        let has = |heap_frames| hopeful.clone().any(|guest| guest.binary.has_heap_frames() == heap_frames);
        Needs { glimpses: has(true), short_rounds: has(false), sampled_at: state.sampled_at }
    }

    pub(super) fn reader(self: Arc<Self>, tid: i32) -> Option<Reader> {
        let mut state = lock(&self.state);
        let fresh = || Parts { memory: Memory::new(self.memory.clone()), runtimes: Vec::new() };
        let mut parts = state.idle.pop().unwrap_or_else(fresh);
        parts.memory.begin(tid.cast_unsigned());
        parts.runtimes.resize_with(state.guests.len(), || None);
        for (guest, runtime) in state.guests.iter_mut().zip(&mut parts.runtimes).filter(|(_, it)| it.is_none()) {
            *runtime = guest.open(&self, &mut parts.memory).map(Runtime::twin);
        }
        state.sampled_at = Some(Instant::now());
        drop(state);
        let is_useful = parts.runtimes.iter().any(Option::is_some);
        Some(Reader { host: self, parts: Some(parts) }).filter(|_| is_useful)
    }

    /// Does nothing for a sample that has had its glimpse.
    pub(super) fn glimpse(self: Arc<Self>, id: SampleId, stack: Stack<'_>) -> Option<()> {
        let (state, key) = (lock(&self.state), (id.tid, id.time));
        let is_needed = state.guests.iter().any(|it| it.binary.has_heap_frames()) && !state.glimpses.contains_key(&key);
        drop(state);
        let mut reader = is_needed.then(|| self.reader(id.tid))??;
        let glimpse = reader.find(|runtime, memory| runtime.glimpse(memory, stack));
        let glimpses = &mut lock(&reader.host.state).glimpses;
        if glimpses.len() >= MOST_GLIMPSES {
            glimpses.clear();
        }
        glimpses.insert(key, glimpse);
        Some(())
    }

    /// What the user should know of it.
    pub(super) fn notices(&self) -> Vec<Notice> {
        let (state, pid) = (lock(&self.state), self.memory.pid);
        let is_refused = self.memory.is_refused.load(Ordering::Relaxed);
        let mut notices = Vec::new();
        for guest in state.guests.iter().filter(|_| state.sampled_at.is_some()) {
            let (runtime, percent) = (guest.binary.name(), 100 * state.chains_with_gaps / state.chains.max(1));
            let is_notable = percent >= NOTABLE_PERCENT && state.chains_with_gaps >= FEWEST_NOTABLE;
            notices.extend(match &guest.opened {
                Err(Unreadable::Declined) => None,
                _ if is_refused => Some(Notice::RuntimeHidden { runtime, pid }),
                Ok(_) => {
                    (is_notable && guest.binary.has_heap_frames()).then_some(Notice::RuntimeLate { runtime, percent })
                }
                Err(Unreadable::NotYet) if guest.attempts < MANY_ATTEMPTS => None,
                Err(why) => Some(Notice::RuntimeUnread { runtime, why: why.to_string() }),
            });
        }
        let runtimes = state.idle.iter().flat_map(|parts| parts.runtimes.iter().flatten());
        notices.extend(runtimes.filter_map(|runtime| runtime.caveat()).map(Notice::RuntimeCaveat));
        notices
    }
}

impl Guest {
    fn open(&mut self, host: &Host, memory: &mut Memory) -> Option<&dyn Runtime> {
        let began = Instant::now();
        if matches!(self.opened, Err(Unreadable::NotYet)) && self.next_attempt.is_none_or(|next| began >= next) {
            let loaded =
                Loaded { binary: &self.binary, bias: self.bias, pid: host.memory.pid, may_set_up: host.may_set_up };
            self.opened = loaded.open(memory);
            self.attempts = self.attempts.saturating_add(1);
            self.next_attempt = Some(began + RETRY_INTERVAL.max(began.elapsed() * PATIENCE));
        }
        self.opened.as_deref().ok()
    }
}

impl Reader {
    fn find<T>(&mut self, mut ask: impl FnMut(&mut dyn Runtime, &mut Memory) -> Option<T>) -> Option<T> {
        let Parts { memory, runtimes } = self.parts.as_mut()?;
        runtimes.iter_mut().flatten().find_map(|runtime| ask(&mut **runtime, memory))
    }

    /// Whether names are ours to give.
    pub(crate) fn names(&self) -> bool {
        !self.host.has_jitdump.load(Ordering::Relaxed)
    }

    pub(crate) fn exit_of(&mut self, frame: &GeneratedFrame<'_>) -> Option<Exit> {
        self.find(|runtime, memory| runtime.exit_of(memory, frame))
    }

    /// Adds the interpreted frames to the chain of the sample with this `id`.
    pub(crate) fn name(&mut self, id: SampleId, chain: &mut Chain<'_>) {
        chain.glimpse = lock(&self.host.state).glimpses.remove(&(id.tid, id.time)).flatten();
        if self.names() {
            self.find(|runtime, memory| {
                runtime.name(memory, chain);
                None::<()>
            });
        }
        let mut state = lock(&self.host.state);
        state.chains += 1;
        state.chains_with_gaps += u64::from(chain.has_gaps);
    }

    pub(super) fn locate(&mut self, address: FrameAddress) -> Option<Location> {
        self.names().then(|| self.find(|runtime, memory| runtime.locate(memory, address)))?
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        lock(&self.host.state).idle.extend(self.parts.take());
    }
}
