use std::fs;

use super::{Running, expect_mostly, read, wait_until, with_busy};
use crate::support::{PERFO, installed, run, skip};

#[test]
fn stacks_are_true_without_frame_pointers_and_hold_nothing_of_the_stack() {
    let Some(sandbox) = with_busy() else { return };
    run(sandbox.command(PERFO).env("SECRET", "swordfish").args("record -g -o a ./busy 150".split(' '))).success();
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
    assert!(!fs::read(sandbox.path("a")).unwrap().windows(9).any(|bytes| bytes == b"swordfish"));
}

#[test]
fn a_frame_whose_pages_were_never_touched_does_not_cut_stacks_for_long() {
    let Some(sandbox) = with_busy() else { return };
    let _recorder = Running::perfo(&sandbox, "record -q -g -F 499 -o a ./busy 60000 holes");
    let is_whole = |sample: &super::Seen| sample.stack.starts_with("inner;outer;thread_with_holes;");
    wait_until(|| sandbox.path("a").exists() && read(&sandbox, "a").last().is_some_and(is_whole));
}

#[test]
fn dumps_hold_large_frames_and_only_the_bytes_in_use() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record --call-graph dwarf -F 999 -o a ./busy 150");
    let samples = read(&sandbox, "a");
    expect_mostly(&samples, "inner;outer;main;");
    assert!(sandbox.path("a").metadata().unwrap().len() < 24_000 * samples.len() as u64);
}

#[test]
fn perf_reads_every_shape_of_recording_and_finds_the_same_stacks() {
    let Some(sandbox) = with_busy() else { return };
    if !installed("perf") {
        return skip("needs perf");
    }
    for options in ["-g", "-g -z", "-g --threads", "-g --overwrite", "-g -e {cpu-clock,page-faults}"] {
        sandbox.ok(&format!("record {options} -o a ./busy 60"));
        let script = run(sandbox.command("perf").args("script -i a -F tid,ip,sym --no-inline".split(' '))).success();
        let stacks = script.stdout.split_terminator("\n\n").map(|sample| {
            sample.lines().skip(1).filter_map(|line| line.split_whitespace().nth(1)).collect::<Vec<_>>().join(";")
        });
        let (theirs, ours): (Vec<_>, _) = (stacks.collect(), read(&sandbox, "a"));
        let in_inner = |stack: &str| stack.starts_with("inner;outer;main;");
        assert_eq!(theirs.len(), ours.len(), "{options}");
        let (theirs, ours) =
            (theirs.iter().filter(|it| in_inner(it)).count(), ours.iter().filter(|it| in_inner(&it.stack)));
        assert!(theirs > 0 && theirs == ours.count(), "{options}");
    }
}

#[test]
fn samples_go_on_when_the_thread_that_owns_the_rings_has_ended() {
    let Some(sandbox) = with_busy() else { return };
    let mut first = Running::start(&sandbox, "sleep", "600");
    sandbox.write("job", "while [ ! -e go ]; do sleep 0.1; done; exec ./busy 1000");
    let second = Running::start(&sandbox, "sh", "job");
    let line = format!("record -g -m 256K -F 999 -o a -p {},{}", first.0.id(), second.0.id());
    let mut recorder = Running::perfo(&sandbox, &line);
    wait_until(|| sandbox.path("a").exists());
    first.0.kill().unwrap();
    sandbox.write("go", "");
    assert!(recorder.0.wait().unwrap().success());
    // Without wake-ups, a ring that holds 16 samples would be drained 16 times a second.
    assert!(read(&sandbox, "a").len() > 500);
}
