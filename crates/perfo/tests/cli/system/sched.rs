//! The scheduler's analyses, and the picture of it.

use std::fs;

use perfo_analysis::system::timechart::{Chart, Resolution};
use perfo_data::Reader;
use perfo_timeline::{Options, Session};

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
        ("sched:sched_migrate_task", "comm pid orig_cpu dest_cpu", r#""""#),
        ("power:cpu_idle", "state cpu_id", r#""""#),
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
fn a_chart_keeps_only_the_runs_that_it_can_show_but_counts_them_all() {
    const RUNS: u64 = 40_000;
    let mut trace = trace();
    for run in 0..RUNS {
        switch(&mut trace, 2 * run, 0, RUNNING, 1);
        switch(&mut trace, 2 * run + 1, 1, SLEEPING, 0);
    }
    let sandbox = trace.saved();
    let mut session = Session::open(Reader::open(&sandbox.path("perf.data")).unwrap(), Options::default());
    let resolution =
        Resolution { steps: 100, long_run: u64::MAX, skip_eagain: false, least_transfer: 0, merge_distance: 0 };
    let chart = Chart::read(&mut session, resolution).unwrap();
    let life = chart.lives.iter().find(|life| life.task.tid == 1).unwrap();
    assert_eq!(life.busy, RUNS * MS);
    assert!(life.stretches.len() < 1000, "{}", life.stretches.len());
    let step = 2 * RUNS * MS / 100;
    assert!(life.stretches.windows(2).all(|pair| pair[1].time.start - pair[0].time.end <= step));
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

#[test]
fn the_schedulers_tables_have_the_rows_and_columns_that_are_asked_for() {
    let mut trace = two_tasks();
    switch(&mut trace, 24, 0, RUNNING, 1);
    trace.at(25, 3, 0).emit("switch", &[T("swapper/3"), N(0), N(120), N(RUNNING), T("one"), N(3)]);
    trace.at(26, 3, 3).emit("switch", &[T("one"), N(3), N(99), N(SLEEPING), T("swapper/3"), N(0)]);
    trace.at(27, 0, 1).emit("waking", &[T("one"), N(3)]);
    trace.at(29, 0, 1).emit("migrate_task", &[T("one"), N(3), N(3), N(0)]);
    trace.at(30, 0, 1).emit("switch", &[T("one"), N(1), N(120), N(SLEEPING), T("one"), N(3)]);
    trace.at(31, 0, 3).emit("switch", &[T("one"), N(3), N(99), N(SLEEPING), T("swapper/0"), N(0)]);
    let sandbox = trace.saved();
    sandbox.effects(
        "perfo sched timehist {}",
        &[
            ("--cpu-visual", "[0000] s one[3]"),
            ("--migrations", "migrated: one[3] cpu 3 => 0"),
            ("--wakeups", "awakened: <t&o>[2]"),
            ("--next", "next: <t&o>[2]"),
            ("--show-prio", "one[3] 99"),
            ("--prio 99", "!one[1]"),
            ("--pre-migrations", "3.000 1.000 2.000"),
            ("--idle-hist", "!3.000 5.000"),
        ],
    );
    sandbox.effects(
        "perfo sched latency {}",
        &[
            ("--pids", "one:3"),
            ("--histogram", "2 - 4 ms | 2 | 50.0%"),
            ("--histogram --hist-mode linear", "2.0 - 2.1 ms | 1 |"),
        ],
    );
    sandbox.write(".perfconfig", "[color]\nui = always\n");
    sandbox.effects(
        "perfo sched map {}",
        &[
            ("--cpus 3", "!1.010000"),
            ("--task-name '<t&o>'", "!1.025000"),
            ("--color-cpus 3", "\x1b["),
            ("--color-pids 2", "\x1b["),
        ],
    );
    sandbox.effects("perfo sched map --task-name 't&' {}", &[("--fuzzy-name", "1.010000")]);
    sandbox.effects("perfo sched map {} | tr ' ' _", &[("--compact", "(CPU_3)")]);
    sandbox.effects("perfo evlist {}", &[("--trace-fields", "prev_comm,prev_pid")]);
    sandbox.effects("perfo report {}", &[("--raw-trace", "prev_comm")]);
}

#[test]
fn the_chart_has_the_rows_that_are_asked_for() {
    let mut trace = two_tasks();
    trace.at(21, 1, 0).emit("cpu_idle", &[N(1), N(1)]);
    trace.at(22, 1, 0).emit("cpu_idle", &[N(u32::MAX.into()), N(1)]);
    switch(&mut trace, 100_000, 0, RUNNING, 1);
    switch(&mut trace, 200_000, 1, SLEEPING, 0);
    let features = &mut trace.recording.features;
    features.cpu_counts = Some(perfo_data::features::CpuCounts { available: 2, online: 2 });
    let lists = vec!["1".to_owned(), "0".to_owned()];
    let places = [1, 0].map(|socket| perfo_data::features::CpuPlace { socket, core: 0 }).to_vec();
    features.cpu_topology =
        Some(perfo_data::features::CpuTopology { sockets: lists.clone(), cores: lists, places, ..Default::default() });
    let sandbox = trace.saved();
    let chart = "perfo timechart {} -o chart.svg; cat chart.svg";
    sandbox.effects(
        chart,
        &[
            ("--width 777", "width=\"777"),
            ("--power-only", "!>one (1)</text>"),
            ("--tasks-only", "!CPU 1 power"),
            ("--process one", "!o&gt; (2)</text>"),
            ("--proc-num 1", "!o&gt; (2)</text>"),
        ],
    );
    sandbox.effects(&format!("{chart} | grep -oE '>CPU [01]'"), &[("--topology", "CPU 1 >CPU 0")]);

    let mut calls =
        Trace::new(&[("syscalls:sys_enter_read", "fd", r#""""#), ("syscalls:sys_exit_read", "ret", r#""""#)]);
    for (time, result) in [(0, 10), (4, 10), (20, -11_i64)] {
        calls
            .at(time, 0, 5)
            .emit("enter_read", &[N(3)])
            .at(time + 2, 0, 5)
            .emit("exit_read", &[N(result.cast_unsigned())]);
    }
    calls.saved().effects(
        chart,
        &[
            ("--io-skip-eagain", "!error 11"),
            ("--io-merge-dist 3ms", "2 x read of fd 3: 20 bytes"),
            ("--io-min-time 3ms", "width=\"109.09"),
        ],
    );
}
