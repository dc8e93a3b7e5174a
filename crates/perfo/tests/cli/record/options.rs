use std::fs::{self, OpenOptions};
use std::io::{Read, Write};

use perfo_data::Reader;
use rustix::process::Signal;

use super::{Running, expect_mostly, read, wait_until, with_busy};
use crate::support::{PERFO, Sandbox, run};

fn stamped_files(sandbox: &Sandbox) -> Vec<String> {
    let names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("a.2")).collect()
}

#[test]
fn attaching_names_what_was_mapped_and_follows_new_threads() {
    let Some(sandbox) = with_busy() else { return };
    let target = Running::start(&sandbox, "./busy", "60000 threads");
    wait_until(|| sandbox.path("ready").exists());
    let _recorder = Running::perfo(&sandbox, &format!("record -q -g -F 999 -o a -p {}", target.0.id()));
    wait_until(|| sandbox.path("a").exists() && read(&sandbox, "a").len() > 200);
    expect_mostly(&read(&sandbox, "a"), "inner;late_thread;");
}

#[test]
fn a_recording_ends_with_the_process_that_it_attached_to() {
    let Some(sandbox) = with_busy() else { return };
    let target = Running::start(&sandbox, "sleep", "600");
    let mut recorder = Running::perfo(&sandbox, &format!("record -q -o a -p {}", target.0.id()));
    wait_until(|| sandbox.path("a").exists());
    drop(target);
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn a_pipe_gets_the_recording_and_none_of_the_workloads_output() {
    let Some(sandbox) = with_busy() else { return };
    let piped = sandbox.command(PERFO).args(["record", "sh", "-c", "echo hello; ./busy 100"]).output().unwrap();
    assert!(String::from_utf8_lossy(&piped.stderr).contains("hello") && !sandbox.path("perf.data").exists());
    sandbox.write("a", piped.stdout);
    expect_mostly(&read(&sandbox, "a"), "inner;");
}

#[test]
fn every_new_file_stands_alone_and_only_the_latest_are_kept() {
    let Some(sandbox) = with_busy() else { return };
    sandbox
        .perfo(&["record", "-o", "a", "--switch-output=16K", "--switch-max-files=3", "sh", "-c", "./busy 900; true"])
        .success();
    let mut files = stamped_files(&sandbox);
    files.sort();
    assert!((2..=3).contains(&files.len()), "{files:?}");
    expect_mostly(&read(&sandbox, &files[files.len() - 2]), "inner;");
}

#[test]
fn a_flight_recorder_writes_its_latest_samples_when_asked() {
    for stacks in ["", " -g --call-graph unwind,24000"] {
        let Some(sandbox) = with_busy() else { return };
        let pages = if stacks.is_empty() { 1 } else { 256 };
        let line = format!("record -q -e cpu-clock:u --overwrite --switch-output -m {pages}{stacks} -o a ./busy 60000");
        let recorder = Running::perfo(&sandbox, &line);
        wait_until(|| sandbox.path("ready").exists());
        assert!(read(&sandbox, "a").is_empty());
        recorder.signal(Signal::USR2);
        wait_until(|| !stamped_files(&sandbox).is_empty());
        let samples = read(&sandbox, &stamped_files(&sandbox)[0]);
        expect_mostly(&samples, "inner;");
        assert!(pages > 1 || samples.len() < 350, "{}", samples.len());
    }
}

#[test]
fn the_size_limit_holds() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record --max-size 20K -o a ./busy 60000");
    let data = Reader::open(&sandbox.path("a")).unwrap().header().data.clone().unwrap();
    assert!((19 << 10..=(20 << 10) + 8).contains(&(data.end - data.start)), "{data:?}");
}

#[test]
fn a_controller_decides_when_to_sample() {
    let Some(sandbox) = with_busy() else { return };
    run(sandbox.command("mkfifo").args(["orders", "acks"])).success();
    let mut recorder = Running::perfo(&sandbox, "record -q -D -1 --control fifo:orders,acks -o a ./busy 60000");
    let open = |name| OpenOptions::new().read(true).write(true).open(sandbox.path(name)).unwrap();
    let order = |line: &str| {
        let (mut acks, mut ack) = (open("acks"), [0; 5]);
        open("orders").write_all(line.as_bytes()).unwrap();
        acks.read_exact(&mut ack).unwrap();
        assert_eq!(&ack, b"ack\n\0");
    };
    wait_until(|| sandbox.path("ready").exists());
    let enabled_at = perfo_kernel::clock::now(perfo_kernel::clock::MONOTONIC).unwrap().as_nanos() as u64;
    order("enable\n");
    wait_until(|| read(&sandbox, "a").len() > 100);
    order("stop\n");
    assert!(recorder.0.wait().unwrap().success());
    let samples = read(&sandbox, "a");
    expect_mostly(&samples, "inner;");
    assert!(samples.iter().all(|sample| sample.time > enabled_at));
}

#[test]
fn filters_and_limits_choose_samples() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record -e page-faults/period=1,nr=5/u -e cpu-clock:u --filter period==1 -o a ./busy 20");
    let samples = read(&sandbox, "a");
    assert_eq!(samples.iter().map(|sample| &sample.event[..5]).collect::<Vec<_>>(), ["page-"; 5]);
}

#[test]
fn contradictions_are_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("-F 9 -c 9", "cannot be used with"),
        ("--filter a", "after the -e"),
        ("--call-graph dwarf,70000", "65528"),
        ("--switch-max-files 2", "--switch-output"),
        ("-S", "hardware tracing"),
        ("-e duration_time", "cannot be sampled"),
        ("-e cpu-clock -G /", "-a or -C"),
    ] {
        let message = sandbox.fails(&format!("record -o a {line} touch ran"));
        assert!(message.contains(cause) && !sandbox.path("ran").exists(), "{line}: {message}");
    }
}
