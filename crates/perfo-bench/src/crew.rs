//! Threads that start together, and work until they are told to stop.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use perfo_kernel::scheduling;
use perfo_kernel::sysfs::Sysfs;

/// How many CPUs are online.
pub(crate) fn cpu_count() -> u32 {
    Sysfs::from_env().online_cpus().len() as u32
}

/// Tells workers when their time is up.
#[derive(Default)]
pub(crate) struct Whistle(AtomicBool);

impl Whistle {
    pub(crate) fn is_blown(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Repeats `step` until the time is up, and gives the sum of the operations that it reports.
    pub(crate) fn count(&self, mut step: impl FnMut() -> io::Result<u64>) -> io::Result<u64> {
        let mut total = 0;
        while !self.is_blown() {
            total += step()?;
        }
        Ok(total)
    }
}

/// Runs `work` on `size` threads, dealt over the CPUs if `pinned`, while this thread runs `lead`.
/// The whistle blows when `lead` returns.
pub(crate) fn run<T: Send, L>(
    size: u32,
    pinned: bool,
    work: impl Fn(usize, &Whistle) -> io::Result<T> + Sync,
    lead: impl FnOnce() -> io::Result<L>,
) -> io::Result<(Vec<T>, L)> {
    let cpus: Vec<u32> = Sysfs::from_env().online_cpus().iter().collect();
    let (whistle, gate, work) = (&Whistle::default(), &RwLock::new(()), &work);
    thread::scope(|scope| {
        let closed = gate.write();
        let spawn = |(index, cpu): (usize, u32)| {
            thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, move || {
                // A CPU outside this process's cpuset refuses, and the thread then runs where it may.
                _ = pinned.then(|| scheduling::stay_on(&[cpu]));
                drop(gate.read());
                work(index, whistle)
            })
        };
        let threads: io::Result<Vec<_>> =
            cpus.iter().copied().cycle().take(size as usize).enumerate().map(spawn).collect();
        drop(closed);
        let led = threads.and_then(|threads| Ok((threads, lead()?)));
        whistle.0.store(true, Ordering::Relaxed);
        let (threads, led) = led?;
        let join = |thread: thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|_| Err(io::Error::other("a thread failed")))
        };
        Ok((threads.into_iter().map(join).collect::<io::Result<_>>()?, led))
    })
}

/// Runs `work` on `size` threads for `seconds`.
pub(crate) fn run_for<T: Send>(
    seconds: u32,
    size: u32,
    pinned: bool,
    work: impl Fn(usize, &Whistle) -> io::Result<T> + Sync,
) -> io::Result<Vec<T>> {
    let wait = || {
        thread::sleep(Duration::from_secs(seconds.into()));
        Ok(())
    };
    Ok(run(size, pinned, work, wait)?.0)
}

/// Indexes that look random, by xorshift. `seed` must not be 0.
pub(crate) fn shuffled(seed: u64, below: usize) -> impl Iterator<Item = usize> {
    let next = |state: &u64| {
        Some([13, -7, 17].iter().fold(*state, |x, &by: &i32| x ^ if by > 0 { x << by } else { x >> -by }))
    };
    std::iter::successors(Some(seed), next).skip(8).map(move |state| (state % below as u64) as usize)
}
