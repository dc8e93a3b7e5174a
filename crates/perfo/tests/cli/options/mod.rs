//! Options that no other test is about, each with what it changes. See [`effects`](crate::support::effects).

mod counting;
mod reading;
mod recording;
mod tracing;

use crate::support::{Sandbox, run};
use crate::terminal::Terminal;

#[test]
fn options_before_the_command_and_of_small_commands() {
    let sandbox = Sandbox::new();
    sandbox.effects("perfo {} stat -e task-clock true", &[("--debug perf-event-open", "perf_event_attr:")]);
    sandbox.effects(
        "perfo --debug verbose=2 {} stat -e task-clock true 2>/dev/null; cat log",
        &[("--debug-file log", "perf_event_attr:")],
    );
    sandbox.effects("perfo version {}", &[("--build-options", "zstd: [ on ]")]);
    sandbox.effects("perfo bench {} futex wake -t1", &[("--repeat 2", "![Run 3]")]);
    sandbox.write(".perfconfig", "[a]\nb = mine\n");
    sandbox.write("other", "[a]\nb = other\n");
    sandbox.effects("perfo config {} a.b", &[("--system", "!mine")]);
    sandbox.effects("export PERF_CONFIG=other; perfo config {} a.b", &[("--user", "mine")]);

    let pager = [("PERF_PAGER", "sed s/^/paged:/")];
    Terminal::start(&sandbox, "help config", &pager).shows("paged:Usage");
    let mut plain = Terminal::start(&sandbox, "--no-pager help config", &pager);
    assert!(!plain.shows("Usage").screen().contents().contains("paged:"));
}

#[test]
fn the_self_test_takes_a_binary_and_runs_workloads() {
    let sandbox = Sandbox::new();
    sandbox.effects("perfo test {} Symbols", &[("--dso absent", "FAILED")]);
    sandbox.effects("perfo test {} list", &[("--list-workloads", "leafloop")]);
    sandbox.effects("perfo test {} 999", &[("--workload absent", "workload 'absent'")]);
    run(sandbox.command("mkfifo").args(["control", "ack"])).success();
    let script = format!(
        "perfo record -o a -e task-clock -D -1 --control fifo:control,ack -- {} test --workload noploop {{}} 0.05",
        crate::support::PERFO
    );
    sandbox.effects(&script, &[("--record-ctl fifo:control,ack", "Events enabled")]);
}

#[test]
fn the_daemon_takes_its_file_and_folder_from_options() {
    let sandbox = Sandbox::new();
    sandbox.write("sessions", "[session-one]\nrun = -e task-clock sleep 200\n");
    let script = r#"
        set -- daemon --config sessions --base "$PWD/base"
        (perfo "$@" start --foreground; echo ended) &
        for _ in $(seq 600); do perfo "$@" ping 2>/dev/null | grep -q OK && break; sleep 0.1; done
        perfo "$@" {}; echo stopping; perfo "$@" stop; wait"#;
    sandbox.effects(script, &[("--field-separator=@", "@one@-e task-clock sleep 200@")]);
    let listed =
        run(sandbox.command("sh").args(["-c", &script.replace("perfo", crate::support::PERFO).replace("{}", "")]));
    assert!(listed.stdout.ends_with("stopping\nended\n") && sandbox.path("base/session-one").is_dir(), "{listed:?}");
}
