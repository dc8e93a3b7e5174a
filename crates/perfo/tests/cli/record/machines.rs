//! Recording and counting on processors that this machine is not, with their drivers' rules.

use perfo_data::{AttrFlags, BranchSampleType, Event, Reader};

use super::{expect_mostly, read, with_busy};
use crate::machine::Machine;
use crate::support::skip;

const ALL: [&str; 5] = ["server", "amd", "hybrid", "big_little", "apple"];

/// A machine whose counters count nanoseconds, with `./two_cores`.
fn machine(name: &str) -> Option<Machine> {
    with_busy()?;
    if !rustix::thread::sched_getaffinity(None).is_ok_and(|cpus| cpus.is_set(0) && cpus.is_set(1)) {
        skip("needs CPUs 0 and 1");
        return None;
    }
    let machine = Machine::new(name).with("clock");
    machine.sandbox.compile("two_cores.c", &["-O2", "-fomit-frame-pointer"]);
    Some(machine)
}

fn sampled_events(machine: &Machine, file: &str) -> Vec<Event> {
    let all = Reader::open(&machine.sandbox.path(file)).unwrap().header().events.clone();
    all.into_iter().filter(|event| !event.attr.is_dummy()).collect()
}

/// The milliseconds in the folded stacks that contain `frames`.
fn milliseconds(machine: &Machine, options: &str, frames: &str) -> u64 {
    let folded = machine.sandbox.ok(&format!("flamegraph -o - {options}"));
    let weights = folded.lines().filter(|line| line.contains(frames)).filter_map(|line| line.rsplit(' ').next());
    weights.map(|weight| weight.parse::<u64>().unwrap()).sum::<u64>() / 1_000_000
}

#[test]
fn every_machine_samples_each_moment_once_with_its_true_stack_and_no_precision() {
    for name in ALL {
        let Some(machine) = machine(name) else { return };
        machine.perfo("record -o perf.data -g -F 999 ./two_cores 0").success();
        for event in sampled_events(&machine, "perf.data") {
            assert!(event.name.contains("cycles") && event.attr.precise_ip == 0, "{name}: {event:?}");
        }
        let [prepare, solve] = ["main;prepare", "main;solve"].map(|frames| milliseconds(&machine, "", frames));
        assert!((40..90).contains(&prepare) && (180..330).contains(&solve), "{name}: {prepare} and {solve} ms");
    }
}

#[test]
fn every_machine_counts_each_moment_once() {
    for name in ALL {
        let Some(machine) = machine(name) else { return };
        let csv =
            machine.perfo("stat -x, -e {cycles,instructions},task-clock --hybrid-merge ./two_cores 1").success().stderr;
        let counts: Vec<f64> = csv.lines().filter_map(|line| line.split(',').next()?.parse().ok()).collect();
        let [cycles, instructions, clock] = counts[..] else { panic!("{name}: {csv}") };
        assert!([cycles, instructions].iter().all(|count| (count / 1e6 / clock - 1.0).abs() < 0.05), "{name}: {csv}");
    }
}

#[test]
fn without_stack_copies_the_default_is_as_precise_as_the_driver_allows() {
    for (name, options, precision) in [("server", "-N", 3), ("amd", "-N", 2), ("amd", "--all-user", 0)] {
        let Some(machine) = machine(name) else { return };
        machine.perfo(&format!("record -o perf.data {options} true")).success();
        let is_privileged = perfo_kernel::limits::may_monitor() || name != "amd";
        assert_eq!(sampled_events(&machine, "perf.data")[0].attr.precise_ip, if is_privileged { precision } else { 0 });
    }
}

#[test]
fn a_precise_event_leaves_readers_a_dump_and_no_chain_of_frame_pointers() {
    let Some(machine) = machine("server") else { return };
    machine.perfo("record -o perf.data -e cycles:upp --call-graph dwarf -F 499 ./two_cores 0").success();
    expect_mostly(&read(&machine.sandbox, "perf.data"), "solve;main;");
    assert!(sampled_events(&machine, "perf.data")[0].attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER));
    let dump = machine.sandbox.ok("report -D");
    assert!(dump.contains("chain: nr:0") && !dump.contains("fffffffffffffe00"));
}

#[test]
fn kinds_of_core_are_summed_and_can_be_told_apart() {
    let Some(hybrid) = machine("hybrid") else { return };
    hybrid.perfo("record -g -F 999 -o old ./two_cores 1").success();
    hybrid.perfo("record -o perf.data -g -F 999 ./two_cores 0").success();
    let sandbox = &hybrid.sandbox;
    let whole = milliseconds(&hybrid, "", "solve");
    let on = |event: &str| milliseconds(&hybrid, &format!("-e {event}"), "solve");
    assert!(whole > 150);
    // It may start on the other kind, before it moves.
    let elsewhere = whole - on("cpu_core");
    assert!(elsewhere < 10 && on("cpu_atom/cycles/").abs_diff(elsewhere) <= 1);
    assert_eq!([on("cycles"), on("cpu_core/cycles/")], [whole, whole - elsewhere]);

    // The same work on the other kind of core is no regression.
    sandbox.ok("diff --fail-above 40 old perf.data");
    assert!(sandbox.fails("diff --fail-above 40 --no-hybrid-merge old perf.data").contains("solve"));
    let compared = sandbox.ok("flamegraph --diff old -o -");
    assert!(compared.lines().any(|line| line.contains("main;solve ") && !line.contains(" 0")), "{compared}");

    let sections = |options: &str| sandbox.ok(&format!("report {options} -g none")).matches("cycles").count();
    assert_eq!(["--stdio", "--stdio --hybrid-merge", "--json", "--json --no-hybrid-merge"].map(sections), [2, 1, 1, 2]);
    let firefox = sandbox.ok("data convert --to-firefox -");
    assert!(firefox.contains("\"prepare\"") && firefox.contains("\"solve\""));
}

#[test]
fn a_baseline_from_another_kind_of_machine_is_compared_whole() {
    let (Some(hybrid), Some(server)) = (machine("hybrid"), machine("server")) else { return };
    let old = hybrid.sandbox.path("perf.data");
    hybrid.perfo("record -o perf.data -F 999 ./two_cores 0").success();
    server.perfo("record -o perf.data -g -F 999 ./two_cores 0").success();
    let compared = server.sandbox.ok(&format!("flamegraph --diff {} -o -", old.display()));
    let before = compared.lines().map(|line| line.rsplit(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(before / 1_000_000, milliseconds(&hybrid, "", ""));
    server.sandbox.ok(&format!("diff --fail-above 40 {} perf.data", old.display()));
}

#[test]
fn without_counters_one_clock_stands_for_all_kinds_of_core() {
    let Some(hybrid) = machine("hybrid") else { return };
    let hybrid = hybrid.with("no-counters");
    assert!(hybrid.perfo("record -o perf.data true").success().stderr.contains("CPU clock"));
    assert_eq!(sampled_events(&hybrid, "perf.data").len(), 1);
}

#[test]
fn an_old_kernel_gives_branch_stacks_without_their_index() {
    for (kernel, has_index) in [("linux-7", true), ("linux-5.4", false)] {
        let Some(server) = machine("server") else { return };
        let server = server.with(kernel);
        server.perfo("record -o perf.data -n --call-graph lbr -e cycles true").success();
        let branches = sampled_events(&server, "perf.data")[0].attr.branch_sample_type;
        assert!(branches.contains(BranchSampleType::CALL_STACK));
        assert_eq!(branches.contains(BranchSampleType::HW_INDEX), has_index);
    }
}

#[test]
fn top_down_events_stay_with_slots_when_a_weak_group_falls_apart() {
    let Some(server) = machine("server") else { return };
    let csv = server.perfo("stat -x, -e {slots,r1,r2,r3,r4,r5,r6,r7,r8,r9,topdown-retiring}:W true").success().stderr;
    assert_eq!(csv.lines().filter(|line| line.starts_with(|first: char| first.is_ascii_digit())).count(), 11, "{csv}");
}

#[test]
fn a_group_that_slots_leads_samples_on_its_next_event() {
    let Some(server) = machine("server") else { return };
    server.perfo("record -o perf.data -F 499 -e {slots,cycles,topdown-retiring}:S ./two_cores 0").success();
    let events = sampled_events(&server, "perf.data");
    assert_eq!(events.iter().map(|event| event.attr.sample_period).collect::<Vec<_>>(), [0, 499, 0]);
    let samples = read(&server.sandbox, "perf.data");
    for event in events {
        let total: u64 = samples.iter().filter(|sample| sample.event == event.name).map(|sample| sample.period).sum();
        assert!(total > 250_000_000, "{}: {total}", event.name);
    }
}
