//! Several files as one recording, times of day, and the children of a running process.

use std::process::Stdio;

use perfo_data::SampleType;
use perfo_data::features::{ClockReference, SampleTimes};
use perfo_data::write::Builder;

use crate::flamegraph::weight;
use crate::support::{PERFO, Sandbox, run};

const MINUTE: u64 = 60_000_000_000;

/// A file with a sample in each of `minutes` after 16:00 UTC, of a process that is called `name`.
fn part(sandbox: &Sandbox, file: &str, name: &str, minutes: std::ops::Range<u64>, change: impl FnOnce(&mut Builder)) {
    let mut recording = Builder::new(SampleType::empty());
    let times = minutes.map(|minute| minute * MINUTE + MINUTE / 2);
    let (first, last) = (times.clone().min().unwrap(), times.clone().max().unwrap());
    recording.at(0).task(7, 7).comm(name).round();
    times.for_each(|time| _ = recording.at(time).sample(&[0x1000]).round().round());
    recording.features.sample_times = Some(SampleTimes { first, last });
    recording.features.clock_reference =
        Some(ClockReference { version: 1, clockid: 1, wall_clock: 16 * 60 * MINUTE, clock: 0 });
    change(&mut recording);
    recording.save(&sandbox.path(file)).unwrap();
}

fn minutes(sandbox: &Sandbox, options: &str) -> Vec<u64> {
    let mut script = sandbox.command(PERFO);
    let times = run(script.env("TZ", "UTC0").args(["script", "-F", "time"]).args(options.split(' '))).success().stdout;
    times.lines().map(|line| line.trim().split('.').next().unwrap().parse::<u64>().unwrap() / 60).collect()
}

#[test]
fn the_files_of_a_rotation_are_one_recording_however_they_are_named() {
    let sandbox = Sandbox::new();
    let [a, b] = ["perf.data.2027010416150000", "perf.data.2027010416180000"];
    part(&sandbox, a, "service", 13..16, |_| ());
    part(&sandbox, b, "service", 16..18, |_| ());
    for options in [format!("-i {b} -i {a}"), format!("-i {a} {b}"), "-i perf.data".into(), "-f".into()] {
        assert_eq!(minutes(&sandbox, &options), [13, 14, 15, 16, 17], "{options}");
    }
    assert_eq!(minutes(&sandbox, "--time 16:15,16:17"), [15, 16]);
    assert_eq!(minutes(&sandbox, "--time 50%-100%"), [15, 16, 17]);
    assert!(sandbox.fails("script --time 3:00,3:01").contains("lies outside the recording"));
    sandbox.ok("inject -i perf.data -o joined");
    assert_eq!(minutes(&sandbox, "-i joined"), [13, 14, 15, 16, 17]);
}

#[test]
fn files_that_do_not_belong_together_are_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    part(&sandbox, "a", "service", 1..4, |_| ());
    part(&sandbox, "overlap", "service", 2..6, |_| ());
    part(&sandbox, "other", "service", 7..9, |it| it.events[0].name = "cycles".into());
    part(&sandbox, "foreign", "service", 7..9, |it| it.features.hostname = Some("elsewhere".into()));
    for (file, cause) in
        [("overlap", "overlap in time"), ("other", "different events"), ("foreign", "different machines")]
    {
        let error = sandbox.fails(&format!("report -i a -i {file}"));
        assert!(error.contains(&format!("a and {file} cannot be read as one")) && error.contains(cause), "{error}");
    }
    assert!(sandbox.fails("report -i a -i absent").contains("absent: "));
}

#[test]
fn real_recordings_add_up_and_keep_their_names() {
    let sandbox = Sandbox::new();
    sandbox.compile("busy.c", &["-O2", "-pthread"]);
    sandbox.ok("record -g -e cpu-clock -F 999 -o a --switch-output=1s ./busy 1300");
    sandbox.ok("record -g -e cpu-clock -F 499 -o b ./busy 200");
    let parts = run(sandbox.command("sh").args(["-c", "ls a.* b"])).success().stdout;
    let inner = |files: &str| weight(&sandbox.ok(&format!("flamegraph -o - -i {files}")), ";main;outer;inner");
    assert!(parts.lines().count() > 2);
    assert_eq!(inner("a -i b"), parts.lines().map(inner).sum::<u64>());
    assert_eq!(sandbox.ok("report -i a -q -g none -s pid").lines().filter(|line| line.contains(":busy")).count(), 1);
}

#[test]
fn children_that_exist_are_recorded_on_request_until_the_last_has_ended() {
    let sandbox = Sandbox::new();
    sandbox.compile("busy.c", &["-O2", "-pthread"]);
    // The master ends first, and its worker after it has started one of its own.
    let worker = "echo; while ! test -e go; do ./busy 30; done; (./busy 600; touch done) &";
    let mut master = sandbox.command("sh");
    master.args(["-c", &format!("sh -c '{worker}' & read line")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut master = master.spawn().unwrap();
    std::io::Read::read_exact(master.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let record = format!("record -g -e cpu-clock -F 999 -o perf.data -p {}", master.id());

    let alone = run(sandbox.command(PERFO).args(record.split(' ')).args(["sleep", "1"])).success().stderr;
    assert!(alone.contains("add --subprocesses"), "{alone}");
    let drawn = sandbox.ok(&format!("flamegraph -F 999 -o - -p {} sleep 0.5", master.id()));
    assert!(weight(&drawn, ";inner") > 0, "{drawn}");

    let mut recorder = sandbox.command(PERFO);
    let mut recorder = recorder.args(record.split(' ')).args(["-q", "--subprocesses", "-o", "all"]).spawn().unwrap();
    while !sandbox.path("all").exists() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    drop(master.stdin.take());
    master.wait().unwrap();
    sandbox.write("go", "");
    assert!(recorder.wait().unwrap().success() && sandbox.path("done").exists());
    assert!(weight(&sandbox.ok("flamegraph -i all -o -"), ";inner") > 300_000_000);
}
