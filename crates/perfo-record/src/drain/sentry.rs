//! Looks at each sample while its thread still stands where it was sampled.
//!
//! A sentry is a thread that stays on the processor of one ring, and that the kernel wakes at each sample. It takes
//! that processor from the sampled thread on the way back from the interrupt, for some microseconds. This needs no
//! privileges, and sends the program no signal.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perfo_kernel::alarm::Alarm;
use perfo_kernel::event::EventFd;
use perfo_kernel::poll::{Bell, Watcher};
use perfo_kernel::scheduling;

use super::tap::Tap;
use super::{ROUND_BYTES, lock};

/// It works for at most so much of each window, however fast samples come. The rest are looked at later.
const WINDOW: Duration = Duration::from_millis(40);
const MOST_WORK: Duration = Duration::from_millis(12);

/// What is shown the records that a sentry takes.
pub(crate) type Observer = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A ring that a sentry can take over from its lane.
pub(super) struct Post {
    pub(super) tap: Arc<Mutex<Tap>>,
    pub(super) cpu: Option<u32>,
    /// The events whose samples wake it.
    pub(super) events: Vec<Arc<EventFd>>,
    /// How the lane waits for the ring. It would be woken at each sample too.
    pub(super) owner: Arc<EventFd>,
    pub(super) watcher: Arc<Watcher>,
    pub(super) token: u64,
    /// The most bytes that may wait for a round.
    pub(super) room: usize,
    pub(super) filled: Arc<Bell>,
}

/// Dropping it gives the ring back.
pub(super) struct Sentry {
    alarm: Alarm,
    is_relieved: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Sentry {
    pub(super) fn start(post: Arc<Post>, observer: Observer, real_time: bool) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let is_relieved = Arc::new(AtomicBool::new(false));
        let relieved = Arc::clone(&is_relieved);
        let stand = move || {
            let alarm = Alarm::for_this_thread();
            _ = sender.send(alarm);
            // Without either, it comes later and says less.
            _ = post.cpu.map(|cpu| scheduling::stay_on(&[cpu]));
            if !real_time && scheduling::run_in_real_time(1).is_err() {
                scheduling::wake_promptly();
            }
            post.take_over(true);
            if post.events.iter().all(|event| alarm.follow(event, true).is_ok()) {
                post.watch(alarm, &observer, &relieved);
            }
            post.events.iter().for_each(|event| _ = alarm.follow(event, false));
            post.take_over(false);
        };
        let thread = Some(thread::Builder::new().name("sentry".into()).spawn(stand)?);
        Ok(Self { alarm: receiver.recv().map_err(io::Error::other)?, is_relieved, thread })
    }
}

impl Post {
    /// If that fails, rounds still drain the ring.
    fn take_over(&self, is_ours: bool) {
        _ = if is_ours { self.watcher.remove(&*self.owner) } else { self.watcher.add(&*self.owner, self.token) };
    }

    fn watch(&self, alarm: Alarm, observer: &Observer, is_relieved: &AtomicBool) {
        let (mut window, mut work) = (Instant::now(), Duration::ZERO);
        while !is_relieved.load(Ordering::Relaxed) {
            alarm.wait();
            let began = Instant::now();
            // The lock is held throughout, so that no round takes a sample before it has been looked at.
            let mut tap = lock(&self.tap);
            let mut seen = std::mem::take(&mut tap.seen);
            let before = seen.len();
            if before < self.room && tap.drain_ring(&mut seen).is_ok() {
                observer(&seen[before..]);
            }
            let is_due = before < ROUND_BYTES && seen.len() >= ROUND_BYTES;
            tap.seen = seen;
            drop(tap);
            if is_due {
                self.filled.ring();
            }
            if began > window + WINDOW {
                (window, work) = (began, Duration::ZERO);
            }
            work += began.elapsed();
            if work > MOST_WORK {
                self.take_over(false);
                thread::sleep(WINDOW.saturating_sub(window.elapsed()));
                self.take_over(true);
            }
        }
    }
}

impl Drop for Sentry {
    fn drop(&mut self) {
        self.is_relieved.store(true, Ordering::Relaxed);
        self.alarm.ring();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
