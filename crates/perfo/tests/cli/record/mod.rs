//! `record` and its companions, on programs whose behaviour is known by construction.

mod harmless;
mod inject;
mod machines;
mod names;
mod options;
pub(crate) mod permissions;
mod safety;
mod stacks;
mod system;
mod waiting;

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use perfo_binary::Search;
use perfo_data::Reader;
use perfo_stacks::{Leaf, Pipeline, StackOptions, Step};
use perfo_timeline::{Options, Session};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{PERFO, Sandbox, skip};

/// One sample, as the library reads it.
#[derive(Debug)]
struct Seen {
    event: String,
    period: u64,
    time: u64,
    /// The names of its frames, innermost first, each followed by a semicolon.
    stack: String,
}

fn read(sandbox: &Sandbox, name: impl AsRef<Path>) -> Vec<Seen> {
    let reader = Reader::open(&sandbox.path("").join(name)).unwrap();
    let events: Vec<_> = reader.header().events.iter().map(|event| event.name.clone()).collect();
    let search = Search { build_id_dir: Some(sandbox.path(".debug")), ..Search::default() };
    let mut all = Vec::new();
    let visit = |step: Step<'_>| {
        if let Step::Sample(view, _, stacks) = step {
            let frames = stacks.of(view).iter();
            let names = frames.map(|frame| view.timeline.symbol(frame.place).map_or("?", |symbol| symbol.name()));
            let stack = names.flat_map(|name| [name, ";"]).collect();
            all.push(Seen {
                event: events[view.event].clone(),
                period: view.sample.period,
                time: view.sample.id.time,
                stack,
            });
        }
        Ok::<_, perfo_timeline::Error>(())
    };
    let pipeline =
        Pipeline { stacks: StackOptions { leaf: Leaf::IfEmpty, ..Default::default() }, ..Default::default() };
    pipeline.for_each(&mut Session::open(reader, Options { search, ..Options::default() }), visit).unwrap();
    all
}

/// Expects a fair number of samples, most of whose stacks start with `frames`.
#[track_caller]
fn expect_mostly(mut samples: &[Seen], frames: &str) {
    if crate::guest::is_emulated() {
        // There it takes longer to start and end a program than the program computes.
        let is_right = |sample: &Seen| sample.stack.starts_with(frames);
        samples = &samples[samples.iter().position(is_right).unwrap_or(0)..];
        samples = &samples[..samples.iter().rposition(is_right).map_or(samples.len(), |last| last + 1)];
    }
    let right = samples.iter().filter(|sample| sample.stack.starts_with(frames)).count();
    assert!(
        right >= 20 && right * 10 >= samples.len() * 7,
        "{right} of {} start {frames}: {:?}",
        samples.len(),
        samples.last()
    );
}

/// A sandbox with `./busy`, built without frame pointers; none, after a skip, where nothing can be sampled.
fn with_busy() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    if sandbox.perfo(&["doctor"]).status != Some(0) {
        skip("needs perf_event_open");
        return None;
    }
    sandbox.compile("busy.c", &["-O2", "-fomit-frame-pointer", "-pthread", "-Wl,--build-id"]);
    Some(sandbox)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A process that is killed, with its group, when the test ends.
struct Running(Child);

impl Running {
    fn start(sandbox: &Sandbox, program: &str, line: &str) -> Self {
        use std::os::unix::process::CommandExt;
        let mut command = sandbox.command(program);
        Self(command.args(line.split(' ')).process_group(0).stdout(Stdio::null()).spawn().unwrap())
    }

    fn perfo(sandbox: &Sandbox, line: &str) -> Self {
        Self::start(sandbox, PERFO, line)
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
