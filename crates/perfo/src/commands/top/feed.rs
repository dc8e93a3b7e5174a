//! The thread that turns a live session into one profile after another.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use perfo_analysis::annotation::Binaries;
use perfo_analysis::histogram::{Collector, Profile, Query, Switching};
use perfo_data::CpuMode;
use perfo_timeline::Session;
use perfo_view::browser::LiveControls;

/// The first profile comes sooner than the delay, so that the screen is not empty for long.
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// How often the binaries that have no samples left are unloaded.
const SWEEP: Duration = Duration::from_secs(60);
/// `PERF_RECORD_MISC_EXACT_IP`
const EXACT_IP: u16 = 1 << 14;

/// What keys can change about the gathering of samples.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub(super) delay: Duration,
    pub(super) hide_kernel: bool,
    pub(super) hide_user: bool,
}

/// The records of one interval.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) elapsed: Duration,
    pub(super) samples: u64,
    pub(super) in_kernel: u64,
    pub(super) exact: u64,
    pub(super) lost: u64,
    pub(super) lost_in_all: u64,
}

impl Counts {
    /// Samples a second.
    pub(super) fn rate(&self) -> f64 {
        self.samples as f64 / self.elapsed.as_secs_f64().max(f64::MIN_POSITIVE)
    }
}

/// The state of things at one refresh.
pub(super) struct Snapshot {
    pub(super) profile: Profile,
    pub(super) binaries: Binaries,
    pub(super) counts: Counts,
}

#[derive(Default)]
struct Mailbox {
    /// Only the latest is kept, so a view that waits for the user holds nothing up.
    latest: Option<Arc<Snapshot>>,
    has_ended: bool,
}

pub(super) struct Shared {
    pub(super) controls: LiveControls,
    pace: Mutex<Pace>,
    mailbox: Mutex<Mailbox>,
    delivered: Condvar,
}

impl Shared {
    pub(super) fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, change: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = self.mailbox.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut mailbox);
        self.controls.is_stale.store(true, Relaxed);
        self.delivered.notify_all();
    }
}

pub(super) struct Feed {
    pub(super) shared: Arc<Shared>,
    thread: JoinHandle<Result<()>>,
}

impl Feed {
    /// The first snapshot is empty, and comes at once. With `classifies`, counts tell kinds of samples apart.
    pub(super) fn start(session: Session, query: Query, pace: Pace, zero: bool, classifies: bool) -> Result<Self> {
        let controls = LiveControls { zero: zero.into(), ..LiveControls::default() };
        let shared =
            Arc::new(Shared { controls, pace: pace.into(), mailbox: Mutex::default(), delivered: Condvar::new() });
        let switching = Switching::new(query.switch);
        let gatherer = Gatherer { session, query, switching, classifies, shared: Arc::clone(&shared) };
        let thread = thread::Builder::new().name("gather".into()).spawn(move || gatherer.run())?;
        Ok(Self { shared, thread })
    }

    /// Waits for a snapshot that is newer than the last. None when the recording has ended.
    pub(super) fn next(&self) -> Option<Arc<Snapshot>> {
        let mailbox = self.shared.mailbox.lock().unwrap_or_else(PoisonError::into_inner);
        let is_empty = |mailbox: &mut Mailbox| mailbox.latest.is_none() && !mailbox.has_ended;
        let mut mailbox = self.shared.delivered.wait_while(mailbox, is_empty).unwrap_or_else(PoisonError::into_inner);
        self.shared.controls.is_stale.store(mailbox.has_ended, Relaxed);
        mailbox.latest.take()
    }

    /// Waits for the recording to end.
    pub(super) fn finish(self) -> Result<()> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Gatherer {
    session: Session,
    query: Query,
    switching: Switching,
    classifies: bool,
    shared: Arc<Shared>,
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.shared.deliver(|mailbox| mailbox.has_ended = true);
    }
}

impl Gatherer {
    fn run(mut self) -> Result<()> {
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
            self.query.hidden_modes =
                hidden.into_iter().filter_map(|(is_hidden, mode)| is_hidden.then_some(mode)).collect();
            let mut collector = Collector::new(self.query.clone(), &self.session);
            let (counts, goes_on) = self.gather(&mut collector, std::mem::replace(&mut longest, Duration::MAX))?;
            // The last interval is short and gets all that the recorder held back, so its rate would be far too high.
            let is_distorted = !goes_on && !before.counts.elapsed.is_zero();
            let counts =
                if is_distorted { Counts { lost_in_all: counts.lost_in_all, ..before.counts } } else { counts };
            let (controls, timeline) = (&self.shared.controls, self.session.timeline());
            if !controls.frozen.load(Relaxed) {
                let is_afresh =
                    controls.zero.load(Relaxed) || before.profile.query().hidden_modes != self.query.hidden_modes;
                let profile = if is_afresh {
                    collector.finish(timeline)
                } else {
                    collector.finish_after(&before.profile, timeline)
                };
                before = self.publish(profile, counts);
            }
            if !goes_on {
                return Ok(());
            }
        }
    }

    /// Adds the samples of one interval, and says whether there will be more.
    fn gather(&mut self, collector: &mut Collector, longest: Duration) -> Result<(Counts, bool)> {
        let (start, earlier) = (Instant::now(), self.session.summary());
        let (mut kinds, mut goes_on) = ([Counts::default()], true);
        while start.elapsed() < self.shared.pace().delay.min(longest) {
            goes_on = self.session.next_batch()?;
            if !goes_on {
                break;
            }
            self.switching.follow(&mut self.session)?;
            if !self.shared.controls.frozen.load(Relaxed) {
                collector.add_batch(&mut self.session, &self.switching)?;
            }
            if self.classifies {
                self.session.fold_batch(&mut kinds, |counts, view| {
                    counts.samples += 1;
                    counts.in_kernel += u64::from(view.sample.cpu_mode() == CpuMode::Kernel);
                    counts.exact += u64::from(view.record.misc & EXACT_IP != 0);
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
        let owners = latest.profile.hits().modules().into_iter().filter_map(|module| latest.binaries.owner(module));
        let sampled: HashSet<_> = owners.map(|owner| owner.binary.id()).collect();
        self.session.release_binaries(|binary| sampled.contains(&binary.id()) || !binary.origin().kind.is_file());
    }

    fn publish(&self, profile: Profile, counts: Counts) -> Arc<Snapshot> {
        let snapshot = Arc::new(Snapshot { profile, binaries: Binaries::new(self.session.timeline()), counts });
        self.shared.deliver(|mailbox| mailbox.latest = Some(Arc::clone(&snapshot)));
        snapshot
    }
}
