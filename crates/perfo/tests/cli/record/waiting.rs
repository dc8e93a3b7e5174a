use super::permissions::{unprivileged, with_usual_rights};
use super::{Running, Seen, read, wait_until, with_busy};
use crate::support::Sandbox;

fn time_in(samples: &[Seen], function: &str) -> f64 {
    let is_wait = |sample: &&Seen| sample.event == "offcpu-time" || sample.stack.starts_with('[');
    samples.iter().filter(is_wait).filter(|sample| sample.stack.contains(function)).map(|it| it.period as f64).sum()
}

/// Compares the recording `a` with what `waits` has printed of itself.
#[track_caller]
fn expect_true_times(sandbox: &Sandbox, truth: &str, functions: &[&str]) {
    let samples = read(sandbox, "a");
    for function in functions {
        let line = truth.lines().find_map(|line| line.strip_prefix(function)).unwrap();
        let share = time_in(&samples, &format!(";{function};main;")) / line.trim().parse::<f64>().unwrap();
        assert!((0.95..1.05).contains(&share), "{function} got {share} of its time");
    }
}

const LONG_WAITS: &[&str] = &["in_sleep", "in_lock", "in_pipe"];

#[test]
fn each_wait_goes_to_the_stack_that_blocked() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.compile("waits.c", &["-O2", "-pthread"]);
    expect_true_times(&sandbox, &sandbox.ok("record --off-cpu -o a ./waits"), LONG_WAITS);
    assert_eq!(time_in(&read(&sandbox, "a"), "compute;"), 0.0);
}

#[test]
fn an_ordinary_user_gets_waits_too() {
    let Some(sandbox) = with_usual_rights() else { return };
    sandbox.compile("waits.c", &["-O2", "-pthread"]);
    expect_true_times(&sandbox, &unprivileged(&sandbox, "record --off-cpu -o a ./waits").success().stdout, LONG_WAITS);
}

#[test]
fn elapsed_time_is_one_event_with_waits_told_apart() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.compile("waits.c", &["-O2", "-pthread"]);
    expect_true_times(&sandbox, &sandbox.ok("record --wall --off-cpu-thresh 5 -o a ./waits"), LONG_WAITS);
    let samples = read(&sandbox, "a");
    assert!(samples.iter().all(|sample| sample.event.starts_with("wall-clock")));
    assert!(samples.iter().any(|sample| sample.stack.starts_with("compute;main;")));
    let naps =
        samples.iter().filter(|sample| sample.stack.starts_with("[waiting];") && sample.stack.contains("in_naps"));
    assert!((1..100).contains(&naps.count()));
}

#[test]
fn a_thread_that_waits_from_start_to_end_is_seen() {
    let Some(sandbox) = with_busy() else { return };
    if !super::is_root() {
        return crate::support::skip("needs root, to inspect a process that is not the recorder's child");
    }
    let target = Running::start(&sandbox, "sleep", "600");
    wait_until(|| is_asleep(&target));
    sandbox.ok(&format!("record --off-cpu -o a -p {} sleep 0.3", target.0.id()));
    assert!(time_in(&read(&sandbox, "a"), "nanosleep") >= 0.29e9);
}

#[test]
fn guest_a_system_wide_recording_sees_threads_that_were_waiting_already() {
    if !crate::guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    let target = Running::start(&sandbox, "sleep", "600");
    wait_until(|| is_asleep(&target));
    sandbox.ok("record --off-cpu -a -F 99 -o a true");
    assert!(
        sandbox
            .ok("script -i a -G -F tid,event")
            .lines()
            .any(|line| { line.split_whitespace().eq([&*target.0.id().to_string(), "offcpu-time:"]) })
    );
}

fn is_asleep(target: &Running) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", target.0.id())).unwrap().contains("(sleep) S")
}
