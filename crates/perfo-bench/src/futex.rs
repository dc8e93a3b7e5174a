//! Futexes: looking them up, waking, requeueing, and locks with priority inheritance.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::{Args, Subcommand};
use rustix::io::Errno;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::thread::futex::{self, Flags};

use crate::report::mean;
use crate::{Report, crew, positive};

/// How long threads get to fall asleep once all have said that they are about to.
const SETTLING: Duration = Duration::from_millis(100);

#[derive(Debug, Subcommand)]
pub enum Futex {
    /// Look futexes up in the kernel's table, without sleeping
    Hash {
        #[command(flatten)]
        common: Common,
        /// Futexes for each thread
        #[arg(short, long, value_name = "N", default_value_t = 1024, value_parser = positive())]
        futexes: u32,
        /// How long to run
        #[arg(short, long, value_name = "SECONDS", default_value_t = 10, value_parser = positive())]
        runtime: u32,
    },
    /// Wake sleeping threads from one thread
    Wake {
        #[command(flatten)]
        common: Common,
        /// How many each call wakes
        #[arg(short = 'w', long, value_name = "N", default_value_t = 1, value_parser = positive())]
        nwakes: u32,
    },
    /// Wake sleeping threads from several threads at once
    WakeParallel {
        #[command(flatten)]
        common: Common,
        /// How many threads wake the others [default: as many as sleep]
        #[arg(short = 'w', long, value_name = "N", value_parser = positive())]
        nwakers: Option<u32>,
    },
    /// Move sleeping threads from one futex to another
    Requeue {
        #[command(flatten)]
        common: Common,
        /// How many each call moves
        #[arg(short = 'q', long, value_name = "N", default_value_t = 1, value_parser = positive())]
        nrequeue: u32,
        /// Move all with one call
        #[arg(short = 'B', long)]
        broadcast: bool,
        /// Move them to a lock with priority inheritance
        #[arg(short, long)]
        pi: bool,
    },
    /// Take and release a lock with priority inheritance
    LockPi {
        #[command(flatten)]
        common: Common,
        /// Give each thread its own lock
        #[arg(short = 'M', long)]
        multi: bool,
        /// How long to run
        #[arg(short, long, value_name = "SECONDS", default_value_t = 10, value_parser = positive())]
        runtime: u32,
    },
}

#[derive(Debug, Args)]
pub struct Common {
    /// How many threads [default: one for each CPU]
    #[arg(short, long, value_name = "N", default_value_t = crew::cpu_count(), hide_default_value = true, value_parser = positive())]
    threads: u32,
    /// Use futexes that processes could share
    #[arg(short = 'S', long)]
    shared: bool,
    /// Print only the overall result
    #[arg(short, long)]
    silent: bool,
    /// Keep all memory resident
    #[arg(short, long)]
    mlockall: bool,
}

impl Futex {
    pub(crate) fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        let (Self::Hash { common, .. }
        | Self::Wake { common, .. }
        | Self::WakeParallel { common, .. }
        | Self::Requeue { common, .. }
        | Self::LockPi { common, .. }) = self;
        if common.mlockall {
            mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE)?;
        }
        match *self {
            Self::Hash { futexes, runtime, .. } => common.hash(report, futexes, runtime),
            Self::Wake { nwakes, .. } => common.wake(report, nwakes),
            Self::WakeParallel { nwakers, .. } => common.wake_parallel(report, nwakers.unwrap_or(common.threads)),
            Self::Requeue { nrequeue, broadcast, pi, .. } => {
                common.requeue(report, if broadcast { common.threads } else { nrequeue }, pi)
            }
            Self::LockPi { multi, runtime, .. } => common.lock_pi(report, multi, runtime),
        }
    }
}

impl Common {
    fn flags(&self) -> Flags {
        if self.shared { Flags::empty() } else { Flags::PRIVATE }
    }

    fn scope(&self) -> &'static str {
        if self.shared { "[shared]" } else { "[private]" }
    }

    fn hash(&self, report: &mut Report<'_>, futexes: u32, seconds: u32) -> io::Result<()> {
        report.summary(format_args!(
            "{} threads, each operating on {futexes} {} futexes for {seconds} secs",
            self.threads,
            self.scope()
        ))?;
        let words: Vec<Vec<AtomicU32>> =
            (0..self.threads).map(|_| (0..futexes).map(|_| AtomicU32::new(0)).collect()).collect();
        let counts = crew::run_for(seconds, self.threads, true, |thread, whistle| {
            whistle.count(|| {
                // The value never matches, so each call finds its bucket and returns.
                words[thread].iter().for_each(|word| _ = futex::wait(word, self.flags(), 1, None));
                Ok(futexes.into())
            })
        })?;
        let label = |thread: usize| {
            let range = words[thread].as_ptr_range();
            format!("futexes: {:p} ... {:p}", range.start, range.end.wrapping_sub(1))
        };
        report.rates(&counts, seconds, (!self.silent).then_some(&label))
    }

    fn lock_pi(&self, report: &mut Report<'_>, own_locks: bool, seconds: u32) -> io::Result<()> {
        report.summary(format_args!("{} threads doing pi lock/unlock pairing for {seconds} secs", self.threads))?;
        let locks: Vec<AtomicU32> = (0..self.threads).map(|_| AtomicU32::new(0)).collect();
        let lock = |thread: usize| &locks[if own_locks { thread } else { 0 }];
        let counts = crew::run_for(seconds, self.threads, true, |thread, whistle| {
            whistle.count(|| {
                futex::lock_pi(lock(thread), self.flags(), None)?;
                thread::sleep(Duration::from_micros(1));
                futex::unlock_pi(lock(thread), self.flags())?;
                Ok(1)
            })
        })?;
        let label = |thread: usize| format!("futex: {:p}", lock(thread));
        report.rates(&counts, seconds, (!self.silent).then_some(&label))
    }

    fn wake(&self, report: &mut Report<'_>, at_once: u32) -> io::Result<()> {
        let (word, threads) = (&AtomicU32::new(0), self.threads);
        report.summary(format_args!(
            "blocking on {threads} threads (at {} futex {word:p}), waking up {at_once} at a time",
            self.scope()
        ))?;
        let wake_all = || until(threads, || futex::wake(word, self.flags(), at_once));
        self.repeat(report, &format!("Wokeup {threads} of {threads} threads"), || {
            self.with_sleepers(word, None, wake_all)
        })
    }

    fn wake_parallel(&self, report: &mut Report<'_>, wakers: u32) -> io::Result<()> {
        let (word, threads) = (&AtomicU32::new(0), self.threads);
        if !threads.is_multiple_of(wakers) {
            return Err(io::Error::other(format!(
                "{threads} sleeping threads cannot be dealt evenly to {wakers} wakers"
            )));
        }
        let each = threads / wakers;
        report.summary(format_args!(
            "blocking on {threads} threads (at {} futex {word:p}), {wakers} threads waking up {each} at a time",
            self.scope()
        ))?;
        let wake_together = || {
            let (times, ()) =
                crew::run(wakers, true, |_, _| until(1, || futex::wake(word, self.flags(), each)), || Ok(()))?;
            Ok(times.iter().sum::<Duration>() / wakers)
        };
        let what = format!("Avg per-thread latency (waking {each}/{threads} threads)");
        self.repeat(report, &what, || self.with_sleepers(word, None, wake_together))
    }

    fn requeue(&self, report: &mut Report<'_>, at_once: u32, pi: bool) -> io::Result<()> {
        let (from, to, threads) = (&AtomicU32::new(0), &AtomicU32::new(0), self.threads);
        report.summary(format_args!(
            "Requeuing {threads} threads (from {} {from:p} to {to:p}), {at_once} at a time",
            self.scope()
        ))?;
        let move_all = || {
            if pi {
                return until(threads, || futex::cmp_requeue_pi(from, self.flags(), at_once, to, 0));
            }
            let time = until(threads, || futex::cmp_requeue(from, self.flags(), 0, at_once, to, 0));
            from.store(1, Ordering::SeqCst);
            futex::wake(to, self.flags(), threads)?;
            time
        };
        self.repeat(report, &format!("Requeued {threads} of {threads} threads"), || {
            self.with_sleepers(from, pi.then_some(to), move_all)
        })
    }

    /// Runs `action` while every thread sleeps on `word`, each ready to be moved to `pi_lock` if there is one.
    fn with_sleepers(
        &self,
        word: &AtomicU32,
        pi_lock: Option<&AtomicU32>,
        action: impl FnOnce() -> io::Result<Duration>,
    ) -> io::Result<Duration> {
        let arrived = AtomicU32::new(0);
        word.store(0, Ordering::SeqCst);
        let sleep = |_, whistle: &crew::Whistle| {
            arrived.fetch_add(1, Ordering::SeqCst);
            let patience = futex::Timespec { tv_sec: 5, tv_nsec: 0 };
            while !whistle.is_blown() {
                let woken = match pi_lock {
                    Some(lock) => futex::wait_requeue_pi(word, self.flags(), 0, None, lock)
                        .and_then(|()| futex::unlock_pi(lock, self.flags())),
                    None => futex::wait(word, self.flags(), 0, Some(&patience)),
                };
                match woken {
                    Err(Errno::INTR | Errno::TIMEDOUT) => {}
                    Ok(()) | Err(Errno::AGAIN) => break,
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(())
        };
        let lead = || {
            while arrived.load(Ordering::SeqCst) < self.threads {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(SETTLING);
            let time = action();
            word.store(1, Ordering::SeqCst);
            _ = futex::wake(word, self.flags(), self.threads);
            time
        };
        Ok(crew::run(self.threads, true, sleep, lead)?.1)
    }

    fn repeat(&self, report: &mut Report<'_>, what: &str, run: impl Fn() -> io::Result<Duration>) -> io::Result<()> {
        let mut times = Vec::new();
        for number in 1..=report.repeat {
            let milliseconds = run()?.as_secs_f64() * 1e3;
            times.push(milliseconds);
            if !self.silent {
                report.line(format_args!("[Run {number}]: {what} in {milliseconds:.4} ms"))?;
            }
        }
        let mean = mean(times);
        report.result(
            format_args!("{what} in {:.4} ms (+-{:.2}%)", mean.value, mean.spread() * 100.0),
            format_args!("{:.4}", mean.value),
        )
    }
}

/// How long it takes for calls of `step` to handle `wanted` threads.
fn until(wanted: u32, step: impl Fn() -> rustix::io::Result<usize>) -> io::Result<Duration> {
    let (began, mut handled) = (Instant::now(), 0);
    while handled < wanted as usize {
        handled += step()?;
    }
    Ok(began.elapsed())
}
