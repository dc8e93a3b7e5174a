//! `perfo sched replay`.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use perfo_analysis::system::sched::replay::{Action, Script, scripts};
use perfo_view::text::printable;
use rustix::time::{ClockId, clock_gettime};

use crate::Context;
use crate::commands::preset::Source;

const STACK_SIZE: usize = 64 << 10;

pub(super) fn run(context: &Context, source: &Source, repeat: u64) -> Result<()> {
    let mut input = source.open(context, None)?;
    let scripts = scripts(&mut input.session)?;
    input.warn_of_losses();

    let mut out = context.stdout()?;
    let count = |is_it: fn(&&Action) -> bool| scripts.iter().flat_map(|script| &script.actions).filter(is_it).count();
    writeln!(out, "nr_run_events:        {}", count(|action| matches!(action, Action::Run(_))))?;
    writeln!(out, "nr_sleep_events:      {}", count(|action| matches!(action, Action::Sleep)))?;
    writeln!(out, "nr_wakeup_events:     {}", count(|action| matches!(action, Action::Wake(_))))?;
    for (number, Script { name, tid, actions }) in
        scripts.iter().filter(|script| !script.actions.is_empty()).enumerate()
    {
        writeln!(out, "task {number:6} ({:>20}:{tid:10}), nr_events: {}", printable(name), actions.len())?;
    }
    writeln!(out, "{}", "-".repeat(60))?;
    let (mut all_elapsed, mut all_used) = (0.0, 0.0);
    for round in 1..=if repeat == 0 { u64::MAX } else { repeat } {
        out.flush()?;
        let before = time_on(ClockId::ProcessCPUTime);
        let elapsed = act_out(&scripts)?.as_secs_f64() * 1e3;
        let used = time_on(ClockId::ProcessCPUTime).saturating_sub(before).as_secs_f64() * 1e3;
        (all_elapsed, all_used) = (all_elapsed + elapsed, all_used + used);
        let (mean_elapsed, mean_used) = (all_elapsed / round as f64, all_used / round as f64);
        writeln!(out, "#{round:<3}: {elapsed:.3}, ravg: {mean_elapsed:.2}, cpu: {used:.2} / {mean_used:.2}")?;
    }
    Ok(out.finish()?)
}

fn time_on(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Runs each script on a thread of its own, and returns how long that took.
fn act_out(scripts: &[Script]) -> Result<Duration> {
    let (alarms, beds): (Vec<_>, Vec<_>) = scripts.iter().map(|_| mpsc::channel()).unzip();
    let start = thread::scope(|scope| {
        // If a thread cannot be made, these are dropped, and those that would have waited for it never begin.
        let mut signals = Vec::new();
        for (script, bed) in scripts.iter().zip(beds).filter(|(script, _)| !script.actions.is_empty()) {
            let ((signal, begin), alarms) = (mpsc::channel(), &alarms);
            let thread =
                thread::Builder::new().name(format!(":{}", script.name.replace('\0', ""))).stack_size(STACK_SIZE);
            let actor = move || begin.recv().map(|()| act(&script.actions, &bed, alarms));
            thread.spawn_scoped(scope, actor).context("cannot start a thread for each task")?;
            signals.push(signal);
        }
        let start = Instant::now();
        signals.iter().for_each(|signal| _ = signal.send(()));
        anyhow::Ok(start)
    })?;
    Ok(start.elapsed())
}

fn act(actions: &[Action], bed: &Receiver<()>, alarms: &[Sender<()>]) {
    // One deadline for all runs, so that the cost of waking and of reading the clock is part of them.
    let mut deadline = time_on(ClockId::ThreadCPUTime);
    for action in actions {
        match *action {
            Action::Run(length) => {
                deadline = deadline.saturating_add(Duration::from_nanos(length));
                while time_on(ClockId::ThreadCPUTime) < deadline {}
            }
            Action::Sleep => _ = bed.recv(),
            Action::Wake(task) => _ = alarms[task].send(()),
        }
    }
}
