//! The scheduler's analyses, and the picture of it.

use std::fs;

use super::Raw::{N, T};
use super::{MS, Trace, rows};

const RUNNING: u64 = 0;
const SLEEPING: u64 = 1;
const NAMES: [&str; 3] = ["swapper/0", "one", "<t&o>"];

fn trace() -> Trace {
    Trace::new(&[
        (
            "sched:sched_switch",
            "prev_comm prev_pid prev_prio prev_state next_comm next_pid",
            r#""prev_state=%s ==>", REC->prev_state ? "S" : "R""#,
        ),
        ("sched:sched_waking", "comm pid", r#""""#),
        ("sched:sched_stat_runtime", "pid runtime", r#""""#),
    ])
}

fn switch(trace: &mut Trace, time: u64, prev: usize, state: u64, next: usize) {
    let fields = [T(NAMES[prev]), N(prev as u64), N(120), N(state), T(NAMES[next]), N(next as u64)];
    trace.at(time, 0, prev as i32).emit("switch", &fields);
}

/// Task 1 runs for 10 ms and wakes task 2, which waits 3 ms, runs for 5 and is preempted for 2.
fn two_tasks() -> Trace {
    let mut trace = trace();
    switch(&mut trace, 0, 0, RUNNING, 1);
    trace.at(7, 0, 1).emit("waking", &[T(NAMES[2]), N(2)]);
    switch(&mut trace, 10, 1, SLEEPING, 2);
    trace.at(14, 0, 2).emit("waking", &[T(NAMES[1]), N(1)]);
    switch(&mut trace, 15, 2, RUNNING, 1);
    switch(&mut trace, 17, 1, SLEEPING, 2);
    // A task that has exited still runs for a moment.
    trace.at(18, 0, 2).recording.exit();
    switch(&mut trace, 20, 2, SLEEPING, 0);
    trace
}

#[test]
fn delays_and_run_times_are_those_of_the_events() {
    let sandbox = two_tasks().saved();
    assert_eq!(
        rows(&sandbox.ok("sched latency"), "o>:"),
        ["<t&o>:2 8.000 ms 2 2.500 ms 3.000 ms 1.007000 s 1.010000 s"]
    );
    assert_eq!(
        rows(&sandbox.ok("sched timehist --state"), "o>[2]"),
        ["1.015000 [0000] <t&o>[2] 0.000 3.000 5.000 R", "1.020000 [0000] <t&o>[2] 2.000 2.000 3.000 S"]
    );
    assert_eq!(rows(&sandbox.ok("sched timehist -s"), "one[1]"), ["one[1] -1 2 12.000 2.000 6.000 10.000 66.67 0"]);
    assert_eq!(
        rows(&sandbox.ok("sched timehist --time 1.002,1.006"), "one["),
        ["1.006000 [0000] one[1] 0.000 0.000 4.000"]
    );
    assert_eq!(
        rows(&sandbox.ok("sched map"), "=>")[..2],
        ["*A0 1.000000 secs A0 => one:1", "*B0 1.010000 secs B0 => <t&o>:2"]
    );
    assert!(sandbox.fails("sched latency -s avrg").contains("avrg"));
}

#[test]
fn a_sleep_is_not_run_time_when_only_one_task_is_recorded() {
    let mut trace = trace();
    switch(&mut trace, 0, 1, SLEEPING, 0);
    switch(&mut trace, 500, 1, SLEEPING, 0);
    trace.at(999, 0, 1).emit("runtime", &[N(1), N(2 * MS)]);
    switch(&mut trace, 1000, 1, SLEEPING, 0);
    let expected = ["1.500000 [0000] one[1] 0.000 0.000 0.000", "2.000000 [0000] one[1] 498.000 0.000 2.000"];
    assert_eq!(rows(&trace.saved().ok("sched timehist"), "one[")[1..], expected);
}

#[test]
fn a_replay_acts_out_each_run_and_wakeup() {
    let text = two_tasks().saved().ok("sched replay -r 2");
    assert_eq!(rows(&text, "nr_")[..3], ["nr_run_events: 6", "nr_sleep_events: 2", "nr_wakeup_events: 2"]);
    assert_eq!(rows(&text, "ravg").len(), 2);
}

#[test]
fn the_chart_has_each_run_and_keeps_names_as_text() {
    let sandbox = two_tasks().saved();
    sandbox.ok("timechart --highlight 6000000");
    let svg = fs::read_to_string(sandbox.path("output.svg")).unwrap();
    assert!(svg.contains("&lt;t&amp;o&gt; (2)") && !svg.contains(NAMES[2]), "{svg}");
    assert_eq!(rows(&svg, "ran on CPU 0").len(), 4);
    assert!(matches!(&rows(&svg, "ran on CPU 0 for 10.0 ms")[..], [run] if run.contains("marked")));
}

#[test]
fn a_recording_of_other_events_is_refused_with_the_command_that_makes_the_right_one() {
    let sandbox = Trace::new(&[("other:event", "field", r#""""#)]).saved();
    for (line, advice) in [
        ("sched latency", "sched record"),
        ("lock contention", "lock record"),
        ("kmem stat", "kmem --slab record"),
        ("kwork report", "kwork record"),
        ("kvm -i perf.data stat report", "kvm stat record"),
        ("timechart", "timechart record"),
        ("c2c report", "c2c record"),
    ] {
        assert!(sandbox.fails(line).contains(advice), "{line}");
    }
}
