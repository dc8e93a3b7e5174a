//! `perfo stat` on this machine's kernel, against a program whose counts are known.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::{PERFO, Sandbox, run, skip};

const WRITES: &str = "mem:0x20000000:w:u";
const NO_BREAKPOINTS: &str = "needs hardware breakpoints";

fn stat(sandbox: &Sandbox, line: &str) -> String {
    run(sandbox.command(PERFO).arg("stat").args(line.split(' '))).success().stderr
}

/// A sandbox with the program `./watched`, if its writes can be counted here.
fn watched() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    sandbox.compile("watched.c", &["-O1"]);
    (sandbox.perfo(&["stat", "-e", WRITES, "true"]).status == Some(0)).then_some(sandbox)
}

fn column(csv: &str, index: usize) -> Vec<&str> {
    csv.lines().filter_map(|line| line.split(',').nth(index)).collect()
}

#[test]
fn counts_are_exact_in_every_format() {
    let Some(sandbox) = watched() else { return skip(NO_BREAKPOINTS) };
    let text = stat(&sandbox, &format!("-e {WRITES} ./watched"));
    assert!(text.contains(&format!("\n{:>18}      {WRITES} ", 1000)), "{text}");
    let csv = stat(&sandbox, &format!("-x, -e {{task-clock,{WRITES}}},{WRITES} ./watched"));
    assert_eq!(column(&csv, 0)[1..], ["1000", "1000"]);
    let json: serde_json::Value = serde_json::from_str(&stat(&sandbox, &format!("-j -e {WRITES} ./watched"))).unwrap();
    assert_eq!((&json["counter-value"], &json["event"]), (&"1000.000000".into(), &WRITES.into()));
}

#[test]
fn children_count_unless_they_are_left_out() {
    let Some(sandbox) = watched() else { return skip(NO_BREAKPOINTS) };
    sandbox.write("twice", "./watched; ./watched; true");
    assert_eq!(column(&stat(&sandbox, &format!("-x, -e {WRITES} sh twice")), 0), ["2000"]);
    assert_eq!(column(&stat(&sandbox, &format!("-i -x, -e {WRITES} sh twice")), 0), ["0"]);
}

#[test]
fn repeats_give_the_mean_and_its_error() {
    let Some(sandbox) = watched() else { return skip(NO_BREAKPOINTS) };
    // 1000, 2000 and 3000: a standard deviation of 1000, so an error of 577 on a mean of 2000.
    sandbox.write("grow", "echo ./watched >>work");
    let words = ["stat", "-r3", "-x,", "--pre", "sh grow", "-e", WRITES, "sh", "work"];
    let csv = sandbox.perfo(&words).success().stderr;
    assert!(csv.starts_with(&format!("2000,,{WRITES},28.87%,")), "{csv}");
}

#[test]
fn a_thread_that_lives_for_one_run_is_not_passed_off_as_a_mean() {
    assert!(Sandbox::new().fails("stat -r2 --per-thread true").contains("nothing to average"));
}

#[test]
fn intervals_add_up_to_the_summary_and_a_recording_repeats_them() {
    let Some(sandbox) = watched() else { return skip(NO_BREAKPOINTS) };
    sandbox.write("slow", "./watched; sleep 0.1; ./watched");
    let live = stat(&sandbox, &format!("record -I20 --summary -x, -e {WRITES} sh slow"));
    let counts: Vec<u64> = column(&live, 1).iter().map(|count| count.parse().unwrap_or(0)).collect();
    let (total, intervals) = counts.split_last().unwrap();
    assert_eq!((*total, intervals.iter().sum()), (2000, 2000), "{live}");
    assert!(intervals.len() > 1 && live.lines().last().unwrap().starts_with("summary,"), "{live}");
    assert_eq!(stat(&sandbox, "report --summary -x, -i perf.data"), live);
    let readings = sandbox.ok("script -i perf.data");
    let gains = readings.lines().skip(1).map(|line| line.split_whitespace().nth(2).unwrap().parse::<u64>().unwrap());
    assert_eq!(gains.sum::<u64>(), 2000, "{readings}");
}

#[test]
fn an_attached_thread_counts_only_while_enabled_and_its_name_breaks_no_field() {
    let Some(sandbox) = watched() else { return skip(NO_BREAKPOINTS) };
    run(sandbox.command("mkfifo").args(["control", "ack"])).success();
    let fifo = |name| OpenOptions::new().read(true).write(true).open(sandbox.path(name)).unwrap();
    let (mut control, mut acks) = (fifo("control"), BufReader::new(fifo("ack")).lines());
    let mut target =
        sandbox.command("./watched").arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut replies) =
        (target.stdin.take().unwrap(), BufReader::new(target.stdout.take().unwrap()).lines());
    replies.next();
    let options = format!("stat -D-1 --control=fifo:control,ack --per-thread -x, -oout -e{WRITES} -p{}", target.id());
    let mut counter = sandbox.command(PERFO).args(options.split(' ')).stderr(Stdio::null()).spawn().unwrap();
    for command in ["ping", "enable", "ping", "disable", "stop"] {
        writeln!(control, "{command}").unwrap();
        acks.next();
        input.write_all(b"x").unwrap();
        replies.next();
    }
    drop(input);
    assert!(counter.wait().unwrap().success() && target.wait().unwrap().success());
    let out = fs::read_to_string(sandbox.path("out")).unwrap();
    let fields: Vec<&str> = out.lines().last().unwrap().split(',').collect();
    assert_eq!((fields.len(), fields[0], fields[1]), (8, &*format!(r"a_b\x0a_c-{}", target.id()), "2000"), "{out}");
}

#[test]
fn the_default_metrics_follow_from_the_counts() {
    let csv = stat(&Sandbox::new(), "-x, true");
    let row = |event: &str| csv.lines().find(|line| line.contains(event)).unwrap().split(',').collect::<Vec<_>>();
    let number = |field: &str| field.parse::<f64>().unwrap();
    let (faults, clock) = (row("page-faults"), row("task-clock"));
    let expected = number(faults[0]) / (number(clock[3]) / 1e9);
    assert!((number(faults[5]) / expected - 1.0).abs() < 0.02, "{csv}");
    assert!(number(clock[5]) <= 1.1 && !csv.contains("nan"), "{csv}");
}

#[test]
fn the_ending_of_the_workload_is_passed_on() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.perfo(&["stat", "-n", "sh", "-c", "exit 7"]).status, Some(7));
    let killed = sandbox.command(PERFO).args(["stat", "-n", "sh", "-c", "kill $$"]).output().unwrap();
    assert_eq!(killed.status.signal(), Some(15));
    assert!(String::from_utf8_lossy(&killed.stderr).contains("seconds time elapsed"));
}

#[test]
fn a_workload_that_cannot_start_leaves_the_last_recording() {
    let sandbox = Sandbox::new();
    let earlier = sandbox.write("perf.data", "earlier");
    assert!(sandbox.fails("stat record -e task-clock ./absent").contains("cannot run ./absent"));
    assert_eq!(fs::read_to_string(earlier).unwrap(), "earlier");
}

#[test]
fn a_fault_in_an_event_is_pointed_at() {
    let sandbox = Sandbox::new();
    for (list, fault) in
        [("cs,cycles:uz", "z"), ("{cs,faults", ""), ("cs/period=x/", "x/"), ("cs,nonesuch", "nonesuch")]
    {
        let message = sandbox.fails(&format!("stat -e {list} true"));
        let [_, shown, caret] = message.lines().collect::<Vec<_>>()[..3] else { panic!("{message}") };
        assert_eq!(&shown[caret.len() - 1..], fault, "{message}");
    }
}
