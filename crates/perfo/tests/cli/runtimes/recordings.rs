//! The names of runtimes in every kind of recording, and what recording leaves alone.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Program, RECORD, is_hot, own_frames, share};
use crate::guest;
use crate::record::permissions::unprivileged;
use crate::support::{PERFO, Sandbox, installed, run, skip};

/// One that keeps frames on the heap, and the two that compile.
fn each_kind() -> impl Iterator<Item = Program> {
    ["python3.14", "java25", "node24"].into_iter().filter_map(Program::of)
}

impl Program {
    #[track_caller]
    fn expect_named(&self, options: &str) {
        let folded = self.folded(options);
        assert!(share(&folded, is_hot) > 0.3, "{:?} {options}: {}", self.words, &folded[..folded.len().min(4000)]);
    }

    fn shell(&self, script: &str) -> String {
        run(self.sandbox.command("sh").args(["-c", &script.replace("perfo ", &format!("'{PERFO}' "))])).success().stdout
    }
}

#[test]
fn every_way_of_recording_has_the_names() {
    for program in each_kind() {
        let service = program.serve("plain");
        let target = format!("-p {} sleep 0.7", service.0.id());
        for options in ["--call-graph dwarf", "-g -z", "-g --threads", "-g --overwrite"] {
            program.sandbox.ok(&format!("{RECORD} {options} {target}"));
            program.expect_named("");
        }
        let piped =
            program.shell(&format!("perfo record -q -e cpu-clock -F 999 -g -o - {target} | perfo flamegraph -o -"));
        assert!(share(&piped, is_hot) > 0.3, "{piped}");
        let top =
            program.shell(&format!("sleep 2 | perfo top --stdio -g -d 1 -e cpu-clock -F 999 -p {}", service.0.id()));
        assert!(top.contains("spin"), "{top}");
    }
}

#[test]
fn a_running_python_is_sampled_gently_unless_a_rate_is_given() {
    let Some(program) = Program::of("python3.14") else { return };
    let service = program.serve("plain");
    for (option, rate) in [("", " 999"), ("-F 1200", " 1200")] {
        program.sandbox.ok(&format!("record -o perf.data -e cpu-clock -g {option} -p {} sleep 0.1", service.0.id()));
        let listed = program.sandbox.ok("evlist -F").replace('=', " ");
        assert!(listed.lines().next().unwrap().ends_with(rate), "{listed}");
    }
}

#[test]
fn compiled_code_is_named_without_stacks() {
    for program in ["java25", "node24"].into_iter().filter_map(Program::of) {
        let service = program.serve("plain");
        std::thread::sleep(Duration::from_millis(500));
        program.sandbox.ok(&format!("{RECORD} -p {} sleep 0.7", service.0.id()));
        assert!(share(&program.folded(""), |stack| !own_frames(stack).is_empty()) > 0.5);
    }
}

#[test]
fn each_rotated_file_stands_alone_and_so_does_that_of_a_killed_recorder() {
    for program in each_kind() {
        let service = program.serve("plain");
        let mut record = program.sandbox.command(PERFO);
        record.args(format!("{RECORD} -g --switch-output=1s -p {}", service.0.id()).split(' ')).stderr(Stdio::null());
        let mut record = record.spawn().unwrap();
        let (began, parts) = (Instant::now(), || program.shell("ls | grep 'perf.data.[0-9]' || true"));
        while parts().lines().count() < 2 && began.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(50));
        }
        let size = || fs::metadata(program.sandbox.path("perf.data")).map_or(0, |about| about.len());
        let (start, began) = (size(), Instant::now());
        while size() < start + 40_000 && began.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(20));
        }
        record.kill().unwrap();
        record.wait().unwrap();
        parts().lines().take(2).chain(["perf.data"]).for_each(|file| program.expect_named(&format!("-i {file}")));
        program.expect_named(&format!("-i {} perf.data", parts().replace('\n', " ")));
    }
}

#[test]
fn names_count_towards_the_size_limit_and_hold_no_data() {
    for (version, mode) in [("python3.14", "plain"), ("node24", "pattern")] {
        let Some(program) = Program::of(version) else { return };
        let service = program.serve(mode);
        program.sandbox.ok(&format!("{RECORD} -g --max-size=200K -p {}", service.0.id()));
        let bytes = fs::read(program.sandbox.path("perf.data")).unwrap();
        assert!(bytes.len() < 230 << 10, "{}", bytes.len());
        let secret = regex_lite::Regex::new("not.for.the.recording").unwrap();
        assert!(!secret.is_match(&String::from_utf8_lossy(&bytes)));
        assert!(share(&program.folded(""), |stack| own_frames(stack).contains(&"spin")) > 0.3);
    }
}

#[test]
fn perf_reads_the_native_frames_and_after_inject_the_rest() {
    if !installed("perf") {
        return skip("needs perf");
    }
    for program in each_kind() {
        let service = program.serve("plain");
        program.sandbox.ok(&format!("{RECORD} -g -p {} sleep 0.7", service.0.id()));
        let plain = program.shell("perf script -F ip,sym --no-inline");
        assert!(["Py_RunMain", "JavaMain", "node::Start"].iter().any(|native| plain.contains(native)), "{plain}");
        program.sandbox.ok("inject --jit -i perf.data -o jitted.data");
        program.expect_named("-i jitted.data");
        let injected = program.shell("perf script -i jitted.data -F ip,sym --no-inline");
        assert!(["py::run:", "Truth.main(", "JS:run "].iter().any(|own| injected.contains(own)), "{injected}");
    }
}

#[test]
fn a_wait_and_a_system_call_have_their_python_callers() {
    let Some(program) = Program::of("python3.14") else { return };
    let is_dozing = |stack: &str| stack.contains("py::doze:");
    program.sandbox.ok(&format!("record -o perf.data --wall -F 999 {}", program.line("sleep", 1.5)));
    assert!(share(&program.folded(""), is_dozing) > 0.5);
    let service = program.serve("sleep");
    std::thread::sleep(Duration::from_millis(200));
    program.sandbox.ok(&format!("record -o perf.data --wall -p {} sleep 0.5", service.0.id()));
    assert!(share(&program.folded(""), is_dozing) > 0.9);
}

#[test]
fn an_ordinary_user_reads_a_python_of_their_own() {
    if !std::path::Path::new("/usr/bin/python3").exists() || perfo_kernel::limits::paranoid_level() > Some(2) {
        return skip("needs /usr/bin/python3, and perf events for ordinary users");
    }
    let Some(program) = Program::of("python3") else { return };
    unprivileged(&program.sandbox, &format!("{RECORD} -g /usr/bin/python3 truth.py plain 1")).success();
    program.expect_named("-f");
}

#[test]
fn a_runtime_in_a_container_behind_a_script_is_found() {
    let unshare = "unshare --map-root-user --pid --fork --mount --mount-proc";
    if run(Sandbox::new().command("sh").args(["-c", &format!("{unshare} true")])).status != Some(0) {
        return skip("needs user namespaces");
    }
    for program in each_kind() {
        let mode = if program.words[1].ends_with(".py") { "threads" } else { "plain" };
        program.sandbox.write("start", format!("env A=1 {}; true", program.line(mode, 1.5)));
        program.sandbox.ok(&format!("{RECORD} -g {unshare} sh start"));
        program.expect_named("");
    }
}

#[test]
fn the_command_is_started_as_it_was_given() {
    for (version, show) in [("python3.14", "-cimport\tos;print(os.environ)"), ("node24", "-p process.env")] {
        let Some(program) = Program::of(version) else { return };
        let arguments = || [&*program.words[0]].into_iter().chain(show.split(' '));
        let plain = run(program.sandbox.command("env").args(arguments())).success().stdout;
        let recorded = run(program.sandbox.command(PERFO).args(RECORD.split(' ')).arg("-Ng").args(arguments()));
        assert_eq!(recorded.success().stdout, plain);
        assert_eq!(program.shell("ls | grep -v '^truth'"), "perf.data\n");
    }
}

#[test]
fn an_unknown_version_gives_native_frames_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.compile("future_python.c", &["-rdynamic"]);
    let told = run(sandbox.command(PERFO).args(RECORD.split(' ')).args(["-g", "./future_python"])).success().stderr;
    assert_eq!(told.matches("Python shows only its native frames: version 3.99 is not known").count(), 1, "{told}");
    assert!(share(&sandbox.ok("flamegraph -o -"), |stack| stack.contains(";main")) > 0.8);
}

#[test]
fn guest_python_is_read_in_a_whole_machine_and_in_a_trace() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write(
        "loop.py",
        "import os\ndef ask():\n    os.getppid()\nprint(flush=True)\nwhile True: ask(); sum(range(50000))",
    );
    let script = "/usr/bin/python3 -S loop.py >ready & while ! test -s ready; do sleep 0.2; done; perfo {}; kill $!";
    sandbox.effects(
        &script.replace("{}", "record -q -a -F 99 -e cpu-clock -o a {} sleep 3; perfo script -i a"),
        &[("-g", "py::<module>:")],
    );
    sandbox.effects(
        &script.replace("{}", "trace -e getppid --max-events 20 -p $! {} 2>&1"),
        &[("--call-graph dwarf", "py::ask:")],
    );
}
