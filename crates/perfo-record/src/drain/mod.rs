//! Gets records out of the kernel before it has to drop them.
//!
//! Rings are dealt to lanes. Each lane has a thread that does nothing but move records from rings that fill up
//! into memory, so neither a slow disk nor a large binary costs samples. [`Drain::collect`] passes over all rings
//! and takes that memory, which makes a round.

mod lanes;
mod sentry;
mod tap;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use lanes::{Lane, parse_lanes};
use perfo_data::{Attr, AttrFlags, Layout};
use perfo_kernel::poll::{Bell, Watcher};
use perfo_kernel::ring::{Ring, WhenFull};
use perfo_kernel::scheduling;
pub(crate) use sentry::Observer;
use sentry::{Post, Sentry};
use tap::Tap;

use crate::error::During;
use crate::sampling::is_hardware;
use crate::{Counter, Error, EventSet};

/// A lane that holds this much asks to be collected.
const ROUND_BYTES: usize = 1 << 20;
/// All lanes together hold no more than this. Then the rings fill, and the kernel counts what it drops.
const BACKLOG_BYTES: usize = 512 << 20;
/// A lane that holds this much has a backlog: the recorder is busy with something else.
const BACKLOG_BEGINS: usize = 4 * ROUND_BYTES;
/// The memory of a backlog is kept this long for the next, since faulting it in takes longer than filling it.
const BACKLOG_MEMORY_KEPT: Duration = Duration::from_secs(10);
const STOP: u64 = u64::MAX;

/// How the threads of the lanes behave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Urgency {
    /// Every wake-up asks for a round.
    pub(crate) unbuffered: bool,
    /// They have inherited a real-time priority, and need ask for nothing.
    pub(crate) real_time: bool,
    /// They are recorded themselves, so a sentry that woke at a switch or a tracepoint would wake itself.
    pub(crate) is_system_wide: bool,
}

/// The rings of one lane, and the records taken from them.
struct Basin {
    rings: Vec<(Arc<Mutex<Tap>>, WhenFull)>,
    records: Vec<u8>,
    /// Its share of [`BACKLOG_BYTES`].
    room: usize,
    latest_backlog: Option<Instant>,
}

impl Basin {
    fn drain(&mut self, index: usize) -> io::Result<()> {
        if self.records.len() >= BACKLOG_BEGINS {
            self.latest_backlog = Some(Instant::now());
        }
        self.rings.get(index).map_or(Ok(()), |(tap, _)| lock(tap).drain(&mut self.records))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every ring of a recording, and the threads that watch them.
pub(crate) struct Drain {
    basins: Vec<Arc<Mutex<Basin>>>,
    filled: Arc<Bell>,
    stop: Bell,
    threads: Vec<JoinHandle<()>>,
    posts: Vec<Arc<Post>>,
    sentries: Option<Vec<Sentry>>,
    urgency: Urgency,
}

impl Drain {
    /// Maps a ring of `size` bytes for each processor or, where counters follow their threads, for each thread.
    pub(crate) fn start(
        set: &EventSet,
        layout: &Arc<Layout>,
        size: usize,
        lanes: &[Lane],
        urgency: Urgency,
    ) -> Result<Self, Error> {
        let mut sharers: BTreeMap<_, Vec<(&Counter, &Attr)>> = BTreeMap::new();
        for event in &set.events {
            let backward = event.request.spec.attr.flags.contains(AttrFlags::WRITE_BACKWARD);
            let when_full = if backward { WhenFull::Overwrite } else { WhenFull::Drop };
            for counter in &event.counters {
                let thread = counter.task.filter(|_| counter.cpu.is_none());
                sharers.entry((counter.cpu, thread, when_full)).or_default().push((counter, &event.request.spec.attr));
            }
        }

        let setup = "watch the rings";
        let (filled, stop) = (Arc::new(Bell::new().during(setup)?), Bell::new().during(setup)?);
        let stacks = layout.attrs().iter().any(|attr| attr.sample_stack_user > 0).then(|| Arc::clone(layout));
        let mut parts = Vec::new();
        for _ in lanes {
            let watcher = Arc::new(Watcher::new().during(setup)?);
            watcher.add(&stop, STOP).during(setup)?;
            let room = BACKLOG_BYTES / lanes.len();
            parts.push((Basin { rings: Vec::new(), records: Vec::new(), room, latest_backlog: None }, watcher));
        }
        let (mut posts, room) = (Vec::new(), BACKLOG_BYTES / sharers.len().max(1));
        for ((cpu, _, when_full), counters) in sharers {
            let lane = lanes.iter().position(|lane| cpu.is_some_and(|cpu| lane.cpus.contains(cpu))).unwrap_or(0);
            let (Some((basin, watcher)), [(owner, _), others @ ..]) = (parts.get_mut(lane), &counters[..]) else {
                continue;
            };
            let ring =
                Ring::map(Arc::clone(&owner.fd), size, when_full).map_err(|cause| Error::Ring { size, cause })?;
            others
                .iter()
                .try_for_each(|(other, _)| other.fd.redirect(&owner.fd))
                .during("share a ring among events")?;
            let (tap, token) = (Arc::new(Mutex::new(Tap::new(ring, stacks.clone()))), basin.rings.len() as u64);
            basin.rings.push((Arc::clone(&tap), when_full));
            if when_full == WhenFull::Drop {
                // The kernel wakes every counter of a ring, on the program's time, and each that is watched costs more.
                watcher.add(&*owner.fd, token).during(setup)?;
                let wakes = |attr: &Attr| {
                    attr.sample_stack_user > 0 && (!urgency.is_system_wide || attr.is_clock() || is_hardware(attr))
                };
                let events: Vec<_> = counters.iter().filter(|it| wakes(it.1)).map(|it| Arc::clone(&it.0.fd)).collect();
                let (owner, watcher, filled) = (Arc::clone(&owner.fd), Arc::clone(watcher), Arc::clone(&filled));
                let post = Post { tap, cpu, events, owner, watcher, token, room, filled };
                posts.extend((!post.events.is_empty()).then(|| Arc::new(post)));
            }
        }

        let mut drain = Self { basins: Vec::new(), filled, stop, threads: Vec::new(), posts, sentries: None, urgency };
        for ((basin, watcher), lane) in parts.into_iter().zip(lanes) {
            let basin = Arc::new(Mutex::new(basin));
            drain.basins.push(Arc::clone(&basin));
            let (filled, affinity) = (Arc::clone(&drain.filled), lane.affinity.clone());
            let watch = move || {
                if let Some(cpus) = affinity {
                    let _ = scheduling::stay_on(&cpus.iter().collect::<Vec<_>>());
                }
                watch(&basin, &watcher, &filled, urgency);
            };
            drain.threads.push(thread::Builder::new().name("drain".into()).spawn(watch).during("start a thread")?);
        }
        Ok(drain)
    }

    /// Has sentries show each sample with a copy of the stack to an observer as it is taken or, with none, no longer.
    pub(crate) fn post_sentries(&mut self, observer: Option<&Observer>) {
        let start = |observer: &Observer| {
            let start =
                |post: &Arc<Post>| Sentry::start(Arc::clone(post), Arc::clone(observer), self.urgency.real_time).ok();
            self.posts.iter().filter_map(start).collect()
        };
        if observer.is_some() != self.sentries.is_some() {
            self.sentries = observer.map(start);
        }
    }

    /// Readable when a lane asks to be collected.
    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.filled.as_fd()
    }

    /// Replaces each lane's part of `round` with its new records. Rings that overwrite give theirs at a `snapshot`.
    pub(crate) fn collect(&self, round: &mut Vec<Vec<u8>>, snapshot: bool) -> Result<(), Error> {
        self.filled.silence();
        round.resize_with(self.basins.len(), Vec::new);
        for (basin, part) in self.basins.iter().zip(round) {
            let mut basin = lock(basin);
            for index in 0..basin.rings.len() {
                if snapshot || basin.rings[index].1 == WhenFull::Drop {
                    basin.drain(index).during("read a ring")?;
                }
            }
            part.clear();
            if basin.latest_backlog.is_none_or(|time| time.elapsed() > BACKLOG_MEMORY_KEPT) {
                part.shrink_to(2 * BACKLOG_BEGINS);
            }
            std::mem::swap(part, &mut basin.records);
        }
        Ok(())
    }
}

/// The life of a lane's thread. Were it to fail, collecting would still drain every ring.
fn watch(basin: &Mutex<Basin>, watcher: &Watcher, filled: &Bell, urgency: Urgency) {
    if !urgency.real_time {
        scheduling::wake_promptly();
    }
    while let Some(rings) = watcher.wait().ok().filter(|tokens| !tokens.contains(&STOP)) {
        let mut basin = lock(basin);
        for ring in rings {
            if basin.records.len() < basin.room && basin.drain(ring as usize).is_err() {
                return;
            }
        }
        let is_due = urgency.unbuffered || basin.records.len() >= ROUND_BYTES;
        drop(basin);
        if is_due {
            filled.ring();
        }
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.sentries = None;
        self.stop.ring();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
