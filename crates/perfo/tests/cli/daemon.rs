//! `perfo daemon`.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::support::Sandbox;

/// Stops the daemon, also when the test fails.
struct Running<'a>(&'a Sandbox);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.perfo(&["daemon", "stop"]);
    }
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn sessions_follow_the_configuration_and_switch_files_on_a_signal() {
    let sandbox = Sandbox::new();
    let configure = |name: &str| {
        sandbox.write(
            ".perfconfig",
            format!("[daemon]\nbase = ~/base\n[session-{name}]\nrun = -e task-clock --switch-output sleep 200\n"),
        )
    };
    let recordings = |name: &str| {
        let files = fs::read_dir(sandbox.path(&format!("base/session-{name}"))).unwrap().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with("perf.data.2")).count()
    };
    configure("one");
    sandbox.ok("daemon start");
    let running = Running(&sandbox);
    assert!(sandbox.fails("daemon start").contains("already runs"));
    eventually(|| sandbox.perfo(&["daemon", "ping"]).stdout == "OK   one\n");
    assert!(sandbox.ok("daemon").contains(":one] perf record -e task-clock --switch-output sleep 200\n"));
    sandbox.ok("daemon signal --session one");
    eventually(|| recordings("one") == 1);

    configure("two");
    eventually(|| sandbox.perfo(&["daemon", "ping"]).stdout == "OK   two\n");
    drop(running);
    assert_eq!((recordings("one"), recordings("two")), (2, 1));
    assert!(sandbox.fails("daemon").contains("no daemon runs"));
}
