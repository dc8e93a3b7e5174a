//! The thread that turns a live session into one histogram after another.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perfo_data::{CpuMode, misc};
use perfo_stacks::Pass;
use perfo_timeline::{Error, Session};

use crate::annotation::Binaries;
use crate::histogram::{Collector, Histogram, Query};

/// The first histogram comes sooner than the delay, so that the screen is not empty for long.
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// How often the binaries that have no samples left are unloaded.
const SWEEP: Duration = Duration::from_secs(60);

/// What the keys of a live view ask of whoever gathers its samples.
#[derive(Debug, Default)]
pub struct LiveControls {
    /// Each histogram starts from nothing.
    pub zero: AtomicBool,
    /// New samples are dropped.
    pub frozen: AtomicBool,
    /// A newer histogram than the one on the screen is waiting, or the end has come.
    pub is_stale: AtomicBool,
}

/// What keys can change about the gathering of samples.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The length of an interval.
    pub delay: Duration,
    /// Samples in the kernel are dropped.
    pub hide_kernel: bool,
    /// Those in user space are.
    pub hide_user: bool,
}

/// The records of one interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Its length.
    pub elapsed: Duration,
    /// Its samples.
    pub samples: u64,
    /// Those in the kernel.
    pub in_kernel: u64,
    /// Those whose address is exact.
    pub exact: u64,
    /// The records that were lost.
    pub lost: u64,
    /// Likewise, since the start.
    pub lost_in_all: u64,
}

impl Counts {
    /// Samples a second.
    pub fn rate(&self) -> f64 {
        self.samples as f64 / self.elapsed.as_secs_f64().max(f64::MIN_POSITIVE)
    }
}

/// The state of things at one refresh.
pub struct Snapshot {
    /// The samples, with what is left of earlier ones.
    pub histogram: Histogram,
    /// Their code.
    pub binaries: Binaries,
    /// The latest interval's.
    pub counts: Counts,
}

#[derive(Default)]
struct Mailbox {
    /// Only the latest is kept, so a view that waits for the user holds nothing up.
    latest: Option<Arc<Snapshot>>,
    has_ended: bool,
}

/// What a view and the thread both have.
pub struct Shared {
    /// What the browser sets.
    pub controls: LiveControls,
    pace: Mutex<Pace>,
    mailbox: Mutex<Mailbox>,
    delivered: Condvar,
}

impl Shared {
    /// To read or change.
    pub fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, change: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = self.mailbox.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut mailbox);
        self.controls.is_stale.store(true, Relaxed);
        self.delivered.notify_all();
    }
}

/// The thread.
pub struct Feed {
    /// The means to steer it.
    pub shared: Arc<Shared>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Feed {
    /// The first snapshot is empty, and comes at once. With `classifies`, counts tell kinds of samples apart.
    pub fn start(session: Session, query: Query, pace: Pace, zero: bool, classifies: bool) -> Result<Self, Error> {
        let controls = LiveControls { zero: zero.into(), ..LiveControls::default() };
        let shared =
            Arc::new(Shared { controls, pace: pace.into(), mailbox: Mutex::default(), delivered: Condvar::new() });
        let pass = Pass::new(&query.pipeline, &session);
        let gatherer = Gatherer { session, query, pass, classifies, shared: Arc::clone(&shared) };
        let thread = thread::Builder::new().name("gather".into()).spawn(move || gatherer.run())?;
        Ok(Self { shared, thread })
    }

    /// Waits for a snapshot that is newer than the last. None when the recording has ended.
    pub fn next(&self) -> Option<Arc<Snapshot>> {
        let mailbox = self.shared.mailbox.lock().unwrap_or_else(PoisonError::into_inner);
        let is_empty = |mailbox: &mut Mailbox| mailbox.latest.is_none() && !mailbox.has_ended;
        let mut mailbox = self.shared.delivered.wait_while(mailbox, is_empty).unwrap_or_else(PoisonError::into_inner);
        self.shared.controls.is_stale.store(mailbox.has_ended, Relaxed);
        mailbox.latest.take()
    }

    /// Waits for the recording to end.
    pub fn finish(self) -> Result<(), Error> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Gatherer {
    session: Session,
    query: Query,
    pass: Pass,
    classifies: bool,
    shared: Arc<Shared>,
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.shared.deliver(|mailbox| mailbox.has_ended = true);
    }
}

impl Gatherer {
    fn run(mut self) -> Result<(), Error> {
        let empty = Collector::new(self.query.clone(), &self.session).finish(self.session.timeline());
        let mut before = self.publish(empty, Counts::default());
        let (mut longest, mut swept) = (FIRST_DELAY, Instant::now());
        loop {
            if swept.elapsed() >= SWEEP && !self.shared.controls.frozen.load(Relaxed) {
                self.sweep(&before);
                swept = Instant::now();
            }
            let Pace { hide_kernel, hide_user, .. } = *self.shared.pace();
            let hidden = [(hide_kernel, CpuMode::Kernel), (hide_user, CpuMode::User)];
            let hidden: Vec<_> = hidden.into_iter().filter_map(|(is_hidden, mode)| is_hidden.then_some(mode)).collect();
            self.pass.hide(hidden.clone());
            self.query.pipeline.filter.hidden_modes = hidden;
            let mut collector = Collector::new(self.query.clone(), &self.session);
            let (counts, goes_on) = self.gather(&mut collector, std::mem::replace(&mut longest, Duration::MAX))?;
            // The last interval is short and gets all that the recorder held back, so its rate would be far too high.
            let is_distorted = !goes_on && !before.counts.elapsed.is_zero();
            let counts =
                if is_distorted { Counts { lost_in_all: counts.lost_in_all, ..before.counts } } else { counts };
            let (controls, timeline) = (&self.shared.controls, self.session.timeline());
            if !controls.frozen.load(Relaxed) {
                let is_afresh = controls.zero.load(Relaxed)
                    || before.histogram.query().pipeline.filter.hidden_modes != self.query.pipeline.filter.hidden_modes;
                let histogram = if is_afresh {
                    collector.finish(timeline)
                } else {
                    collector.finish_after(&before.histogram, timeline)
                };
                before = self.publish(histogram, counts);
            }
            if !goes_on {
                return Ok(());
            }
        }
    }

    /// Adds the samples of one interval, and says whether there will be more.
    fn gather(&mut self, collector: &mut Collector, longest: Duration) -> Result<(Counts, bool), Error> {
        let (start, earlier) = (Instant::now(), self.session.summary());
        let (mut kinds, mut goes_on) = ([Counts::default()], true);
        while start.elapsed() < self.shared.pace().delay.min(longest) {
            goes_on = self.session.next_batch()?;
            if !goes_on {
                break;
            }
            if self.shared.controls.frozen.load(Relaxed) {
                // The pass must still see what flips its switch.
                self.pass.fold_batch(&mut self.session, &mut [()], |(), _, _, _| ())?;
            } else {
                collector.add_batch(&mut self.session, &mut self.pass)?;
            }
            if self.classifies {
                self.session.fold_batch(&mut kinds, |counts, view| {
                    counts.samples += 1;
                    counts.in_kernel += u64::from(view.sample.cpu_mode() == CpuMode::Kernel);
                    counts.exact += u64::from(view.sample.misc & misc::EXACT_IP != 0);
                })?;
            }
        }
        let (summary, [kinds]) = (self.session.summary(), kinds);
        let counts = Counts {
            elapsed: start.elapsed(),
            samples: if self.classifies { kinds.samples } else { summary.samples - earlier.samples },
            lost: summary.lost_records - earlier.lost_records,
            lost_in_all: summary.lost_records,
            ..kinds
        };
        Ok((counts, goes_on))
    }

    fn sweep(&mut self, latest: &Snapshot) {
        let owners = latest.histogram.hits().modules().into_iter().filter_map(|module| latest.binaries.owner(module));
        let sampled: HashSet<_> = owners.map(|owner| owner.binary.id()).collect();
        self.session.release_binaries(|binary| sampled.contains(&binary.id()) || !binary.origin().kind.is_file());
    }

    fn publish(&self, histogram: Histogram, counts: Counts) -> Arc<Snapshot> {
        let snapshot = Arc::new(Snapshot { histogram, binaries: Binaries::new(self.session.timeline()), counts });
        self.shared.deliver(|mailbox| mailbox.latest = Some(Arc::clone(&snapshot)));
        snapshot
    }
}
