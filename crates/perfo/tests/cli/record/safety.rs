use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::{Running, expect_mostly, read, wait_until, with_busy};
use crate::support::{PERFO, Sandbox, run};
use crate::terminal::Terminal;

#[test]
fn a_killed_recorder_leaves_samples_with_names() {
    for compression in ["0", "1"] {
        let Some(sandbox) = with_busy() else { return };
        let recorder = Running::perfo(&sandbox, &format!("record -q -e cpu-clock:u -z{compression} -o a ./busy 60000"));
        wait_until(|| sandbox.path("ready").exists() && read(&sandbox, "a").len() > 100);
        drop(recorder);
        let samples = read(&sandbox, "a");
        expect_mostly(&samples, "inner;");
        assert_eq!(samples[0].event, "cpu-clock:u");
    }
}

#[test]
fn an_interrupt_finishes_the_file_and_is_passed_on() {
    let Some(sandbox) = with_busy() else { return };
    let mut recorder = Running::perfo(&sandbox, "record -q -o a ./busy 60000");
    wait_until(|| sandbox.path("ready").exists());
    recorder.signal(Signal::INT);
    assert_eq!(recorder.0.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(perfo_data::Reader::open(&sandbox.path("a")).unwrap().damage(), []);
    expect_mostly(&read(&sandbox, "a"), "inner;");
}

#[test]
fn the_workloads_status_is_passed_on() {
    let Some(sandbox) = with_busy() else { return };
    assert_eq!(sandbox.perfo(&["record", "-o", "a", "sh", "-c", "exit 7"]).status, Some(7));
    let killed = sandbox.perfo(&["record", "-o", "a", "sh", "-c", "kill -SEGV $$"]);
    assert!(killed.status.is_none() && killed.stderr.contains("SIGSEGV"), "{killed:?}");
}

#[test]
fn an_earlier_recording_moves_aside_only_for_one_that_starts() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.write("a", "earlier");
    for line in ["./missing", "-e no-such-event true", "-p 99999999", "-C 60000 true"] {
        sandbox.fails(&format!("record -o a {line}"));
    }
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
    sandbox.ok("record -o a true");
    assert_eq!(fs::read_to_string(sandbox.path("a.old")).unwrap(), "earlier");
    assert_eq!(sandbox.path("a").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_folder_that_is_no_recording_is_left_alone() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.write("work/thesis", "precious");
    assert!(sandbox.fails("record --threads -o work true").contains("not a recording"));
    assert!(sandbox.path("work/thesis").exists());
}

#[test]
fn a_full_disk_is_an_error_and_loses_nothing_before_it() {
    let Some(sandbox) = with_busy() else { return };
    let script = format!("ulimit -f 60; exec {PERFO} record -N -e cpu-clock:u -o a sh -c './busy 1500 && echo done'");
    let outcome = run(sandbox.command("bash").args(["-c", &script]));
    assert!(outcome.status.is_some_and(|code| code != 0) && outcome.stderr.contains("cannot write a"), "{outcome:?}");
    assert_eq!(outcome.stdout, "done\n");
    let samples = read(&sandbox, "a");
    expect_mostly(&samples, "inner;");
    assert!(samples.len() > 1000, "{}", samples.len());
}

#[test]
fn a_program_that_is_deleted_or_overwritten_keeps_its_names_and_stacks() {
    let Some(sandbox) = with_busy() else { return };
    fs::copy(sandbox.path("busy"), sandbox.path("brief")).unwrap();
    sandbox.ok("record -g -o a ./brief 300 unlink");
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");

    fs::remove_dir_all(sandbox.path(".debug")).unwrap();
    sandbox.ok("record -o b ./busy 60");
    fs::write(sandbox.path("busy"), fs::read("/bin/sh").unwrap()).unwrap();
    expect_mostly(&read(&sandbox, "b"), "inner;");
}

/// A sandbox with two programs without build-ids that differ only in one name: `busy`, and `other`.
fn with_unmarked_twins() -> Option<Sandbox> {
    let sandbox = with_busy()?;
    let flags = ["-O2", "-pthread", "-Wl,--build-id=none", "-Dinner=other"];
    fs::rename(sandbox.compile("busy.c", &flags), sandbox.path("other")).unwrap();
    sandbox.compile("busy.c", &flags[..3]);
    Some(sandbox)
}

#[test]
fn a_program_without_a_build_id_is_kept_too() {
    let Some(sandbox) = with_unmarked_twins() else { return };
    sandbox.ok("record -g -o a ./busy 300 unlink");
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
}

#[test]
fn a_program_without_a_build_id_never_gets_the_names_of_what_overwrote_it() {
    let Some(sandbox) = with_unmarked_twins() else { return };
    sandbox.write("both", "./busy 100; cp -p other busy; ./busy 100");
    sandbox.ok("record -N -o a sh both");
    let samples = read(&sandbox, "a");
    let times = |name: &'static str| samples.iter().filter(move |it| it.stack == name).map(|it| it.time);
    let second_began = times("other;").min().unwrap();
    assert!(times("?;").filter(|&time| time < second_began).count() >= 20 && times("inner;").count() == 0);
}

#[test]
fn ctrl_c_lets_the_workload_clean_up() {
    for command in ["record -o a", "stat"] {
        let Some(sandbox) = with_busy() else { return };
        // Were SIGTERM to come, it would end the shell in the middle of its trap.
        sandbox.write("tidy", "trap 'sleep 1; echo tidied; exit' INT; echo ready; while :; do sleep 0.1; done");
        Terminal::start(&sandbox, &format!("{command} sh tidy"), &[])
            .until("the start", |terminal| terminal.lines().concat().contains("ready"))
            .press("\x03")
            .until("the end of the trap", |terminal| terminal.lines().concat().contains("tidied"));
    }
}

#[test]
fn losses_are_counted_and_given_a_remedy() {
    let Some(sandbox) = with_busy() else { return };
    // The workload stops the recorder while it fills the ring.
    let script = "kill -STOP $PPID; ./busy 200; kill -CONT $PPID";
    let outcome = sandbox.perfo(&["record", "-e", "cpu-clock:u", "-m", "1", "-o", "a", "sh", "-c", script]).success();
    assert!(outcome.stderr.contains("were lost") && outcome.stderr.contains("-m "), "{outcome:?}");
}
