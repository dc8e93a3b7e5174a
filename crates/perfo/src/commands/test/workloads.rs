//! Small programs of known behaviour, for tests of profilers. Their names and symbols are those that scripts written
//! for perf look for.
// SAFETY: each name that is not mangled is unique in the program, and no library that it links exports one.
#![expect(unsafe_code, reason = "the symbols must not be mangled")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use anyhow::{Context as _, Result, ensure};

/// The numbers after a workload's name.
pub(super) struct Parameters(pub(super) Vec<f64>);

impl Parameters {
    fn count(&self, position: usize, usual: u64) -> u64 {
        self.0.get(position).map_or(usual, |&number| number as u64)
    }

    /// When the seconds in the first parameter, or else one, will have passed.
    fn deadline(&self) -> Result<Instant> {
        let time = Duration::try_from_secs_f64(self.0.first().copied().unwrap_or(1.0))?;
        Instant::now().checked_add(time).context("that is too long")
    }
}

type Workload = fn(&Parameters) -> Result<()>;

pub(super) const WORKLOADS: &[(&str, Workload)] = &[
    ("noploop", |given| given.deadline().map(noploop)),
    ("thloop", thloop),
    ("named_threads", named_threads),
    ("leafloop", |given| given.deadline().map(leafloop)),
    ("sqrtloop", sqrtloop),
    ("brstack", |given| infallible(|| brstack(given.count(0, 999_999)))),
    ("datasym", |given| given.deadline().map(datasym)),
    ("inlineloop", |given| given.deadline().map(inlineloop)),
    ("context_switch_loop", context_switch_loop),
    ("deterministic", |_| infallible(|| deterministic(100_000))),
    ("callchain", |_| infallible(|| callchain(100_000))),
];

fn infallible(work: impl FnOnce()) -> Result<()> {
    work();
    Ok(())
}

/// Repeats a statement in the calling function itself, and looks at the clock too seldom to show in a profile.
macro_rules! until {
    ($deadline:expr, $step:ident => $body:expr) => {
        while Instant::now() < $deadline {
            let mut $step = 0_u64;
            while $step < 1_000_000 {
                $step += 1;
                $body;
            }
        }
    };
}

#[unsafe(no_mangle)]
#[inline(never)]
fn noploop(deadline: Instant) {
    // Scripts look for the task by this name; under another it still does its job.
    let _ = rustix::thread::set_name(c"perf-noploop");
    until!(deadline, step => black_box(step));
}

#[unsafe(no_mangle)]
#[inline(never)]
fn test_loop(deadline: Instant) {
    // No two of these loops are alike, or the compiler would make one function of them.
    until!(deadline, step => black_box(step ^ 1));
}

/// Seconds, then threads.
fn thloop(given: &Parameters) -> Result<()> {
    let deadline = given.deadline()?;
    thread::scope(|scope| {
        for _ in 1..given.count(1, 2) {
            thread::Builder::new().spawn_scoped(scope, || test_loop(deadline))?;
        }
        test_loop(deadline);
        Ok(())
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
fn named_threads_work(loops: u64) {
    (0..loops).for_each(|step| _ = black_box(step ^ 2));
}

/// Threads, then loops in each.
fn named_threads(given: &Parameters) -> Result<()> {
    thread::scope(|scope| {
        for number in 1..=given.count(0, 1) {
            let builder = thread::Builder::new().name(format!("thread{number}"));
            builder.spawn_scoped(scope, || named_threads_work(given.count(1, 500)))?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
fn leaf(deadline: Instant) {
    until!(deadline, step => black_box(step ^ 3));
}

#[unsafe(no_mangle)]
#[inline(never)]
fn parent(deadline: Instant) {
    leaf(deadline);
    // Something after the call keeps it from becoming a jump.
    black_box(1);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn leafloop(deadline: Instant) {
    parent(deadline);
    black_box(2);
}

/// Works in a child process, which it tells by a second parameter.
#[unsafe(no_mangle)]
#[inline(never)]
fn sqrtloop(given: &Parameters) -> Result<()> {
    let deadline = given.deadline()?;
    if given.0.len() < 2 {
        let seconds = given.0.first().unwrap_or(&1.0).to_string();
        let status =
            process::Command::new(env::current_exe()?).args(["test", "-w", "sqrtloop", &seconds, "1"]).status()?;
        ensure!(status.success(), "the child failed");
        return Ok(());
    }
    until!(deadline, step => black_box((step as f64).sqrt()));
    Ok(())
}

#[unsafe(no_mangle)]
#[inline(never)]
fn brstack_bar() {
    black_box(3);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn brstack_foo() {
    brstack_bar();
    black_box(4);
}

/// A branch of each kind: conditional, direct and indirect calls, and returns.
#[unsafe(no_mangle)]
#[inline(never)]
fn brstack_bench(step: u64) {
    if step.is_multiple_of(2) {
        brstack_foo();
    }
    brstack_bar();
    black_box(brstack_foo as fn())();
    black_box(5);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn brstack(loops: u64) {
    (0..loops).for_each(brstack_bench);
}

/// One cache line, of which only the bytes at 0 and 0x38 are touched.
#[repr(C, align(64))]
struct Line(AtomicU8, [u8; 55], AtomicU64);

#[unsafe(export_name = "workload_datasym_buf1")]
static LINE: Line = Line(AtomicU8::new(1), [1; 55], AtomicU64::new(1));

#[unsafe(no_mangle)]
#[inline(never)]
fn datasym(deadline: Instant) {
    until!(deadline, step => LINE.2.fetch_add(LINE.0.fetch_add(step as u8, Ordering::Relaxed).into(), Ordering::Relaxed));
}

#[inline(always)]
fn inlined_leaf(step: u64) -> u64 {
    black_box(step).wrapping_mul(step)
}

#[inline(always)]
fn inlined_middle(step: u64) -> u64 {
    black_box(inlined_leaf(step))
}

#[unsafe(no_mangle)]
#[inline(never)]
fn inlineloop(deadline: Instant) {
    until!(deadline, step => inlined_middle(step));
}

/// Two threads wake each other this many times.
fn context_switch_loop(given: &Parameters) -> Result<()> {
    let ((ask, asked), (answer, answered)) = (mpsc::sync_channel(0), mpsc::sync_channel(0));
    thread::Builder::new().spawn(move || asked.iter().try_for_each(|()| answer.send(())))?;
    (0..given.count(0, 100)).try_for_each(|_| Ok(ask.send(()).map(|()| answered.recv())??))
}

/// The same instructions on every run.
#[unsafe(no_mangle)]
#[inline(never)]
fn deterministic(loops: u64) {
    (0..loops).for_each(|step| _ = black_box(step ^ 6));
}

/// System calls from a known depth.
#[unsafe(no_mangle)]
#[inline(never)]
fn callchain(loops: u64) {
    (0..loops).for_each(|_| callchain_foo());
}

#[unsafe(no_mangle)]
#[inline(never)]
fn callchain_foo() {
    callchain_do_syscall();
    black_box(7);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn callchain_do_syscall() {
    black_box(rustix::process::getppid());
}
