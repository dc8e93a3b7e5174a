//! Generated code: its lines and instructions, and the jitdumps and perf maps that users turn on.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::flamegraph::weight;
use crate::support::{PERFO, Sandbox, installed, program_source, run, skip};

const RECORD: &str = "record -o perf.data -e cpu-clock -F 999";

/// The share of the recording `file` in stacks that contain `part`.
fn share(sandbox: &Sandbox, file: &str, part: &str) -> f64 {
    let folded = sandbox.ok(&format!("flamegraph -i {file} -o -"));
    weight(&folded, part) as f64 / weight(&folded, "") as f64
}

/// The heaviest stack.
fn hottest(sandbox: &Sandbox, file: &str) -> String {
    let folded = sandbox.ok(&format!("flamegraph -i {file} -o -"));
    folded.lines().max_by_key(|line| weight(line, "")).unwrap().to_owned()
}

#[track_caller]
fn assert_in_order(stack: &str, functions: &[&str]) {
    let found = functions.iter().try_fold(stack, |rest, function| Some(rest.split_once(function)?.1));
    assert!(found.is_some(), "{functions:?} in {stack}");
}

fn with_program(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(name, fs::read(program_source(name)).unwrap());
    sandbox
}

fn files_named(sandbox: &Sandbox, start: &str) -> Vec<String> {
    let names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(start)).collect()
}

/// Checks the top line and its annotated code, as recorded and after `inject --jit`.
fn assert_line_and_code(sandbox: &Sandbox, stack: &[&str], line: &str, source: &str) {
    sandbox.ok("inject --jit -i perf.data -o jitted.data");
    for file in ["perf.data", "jitted.data"] {
        assert_in_order(&hottest(sandbox, file), stack);
        let lines = sandbox.ok(&format!("report -i {file} --stdio -q --no-children -g none -s srcline"));
        assert!(lines.lines().next().unwrap().contains(line), "{lines}");
        let code = sandbox.ok(&format!("annotate -i {file} --stdio --percent-limit 20"));
        assert!(code.contains(source) && code.contains("mul"), "{code}");
    }
}

#[test]
fn node_has_lines_and_code_with_its_own_jitdump_or_without() {
    if !installed("node") {
        return skip("needs node");
    }
    for (options, dumps) in [("", 0), ("--perf-prof --interpreted-frames-native-stack", 1)] {
        let sandbox = with_program("churn.js");
        sandbox.ok(&format!("{RECORD} -g node {options} churn.js"));
        assert_eq!(files_named(&sandbox, "jit-").len(), dumps);
        assert_line_and_code(
            &sandbox,
            &["node::Start", "outer", "Stringif", "toJSON"],
            "churn.js:4",
            "Math.imul(x, x)",
        );
        assert!(share(&sandbox, "perf.data", "churnNumbers") > 0.5);
    }
}

#[test]
fn a_jitdump_is_followed_while_it_grows() {
    let Some(sandbox) = with_java_program() else { return skip("needs a JDK") };
    let java = format!("java -agentpath:$('{PERFO}' jvm-agent)=. {KEEP_APART} Churn");
    let line = format!("'{PERFO}' record -q -e cpu-clock -F 999 -o - {java} | '{PERFO}' flamegraph -o -");
    let folded = run(sandbox.command("sh").args(["-c", &line])).success().stdout;
    assert!(weight(&folded, "churnNumbers") * 2 > weight(&folded, ""), "{folded}");
}

const KEEP_APART: &str = "-XX:CompileCommand=dontinline,Churn::churnNumbers";

fn with_java_program() -> Option<Sandbox> {
    let sandbox = installed("javac").then(|| with_program("Churn.java"))?;
    run(sandbox.command("javac").arg("Churn.java")).success();
    Some(sandbox)
}

#[test]
fn java_needs_no_flags_and_shows_inlined_methods() {
    let Some(sandbox) = with_java_program() else { return skip("needs a JDK") };
    // With one compiler, each method has one version.
    let options = "-XX:TieredStopAtLevel=1 -XX:CompileCommand=inline,Churn::mix -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints";
    sandbox.ok(&format!("{RECORD} -g java {options} {KEEP_APART} Churn"));
    let stack = ["JavaMain", "Churn.churnNumbers(int);Churn.mix(long, int)"];
    assert_line_and_code(&sandbox, &stack, "Churn.java:6", "x = x * x * x + i");
}

#[test]
fn the_agent_attaches_to_a_running_jvm() {
    let Some(sandbox) = with_java_program() else { return skip("needs a JDK") };
    let mut java = sandbox.command("java");
    java.args(["-XX:CompileCommand=quiet", KEEP_APART, "Churn", "wait"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut java = java.spawn().unwrap();
    BufReader::new(java.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let (pid, agent) = (java.id().to_string(), sandbox.ok("jvm-agent"));
    run(sandbox.command("jcmd").args([&pid, "JVMTI.agent_load", agent.trim()]).arg(sandbox.path(""))).success();

    // The workload starts once the recording has, and lets the JVM go on.
    let mut record = sandbox.command(PERFO);
    let wait = format!("echo; while grep -qs 'State:.[RSD]' /proc/{pid}/status; do sleep 0.05; done");
    record.args(RECORD.split(' ')).args(["-p", &pid, "sh", "-c", &wait]).stdout(java.stdin.take().unwrap());
    run(&mut record).success();
    java.wait().unwrap();
    assert!(share(&sandbox, "perf.data", "Churn.churnNumbers(int)") > 0.7);
}

#[test]
fn python_functions_lie_between_native_ones() {
    let Some(python) = ["python3.12", "python3.13", "python3.14"]
        .into_iter()
        .find(|python| installed(python) && run(Sandbox::new().command(python).arg("-V")).status == Some(0))
    else {
        return skip("needs Python 3.12 or later");
    };
    let sandbox = with_program("churn.py");
    sandbox.ok(&format!("{RECORD} -g {python} churn.py"));
    let stack = ["_start;", "py::outer", "sort", "py::churn_numbers"];
    assert_in_order(&hottest(&sandbox, "perf.data"), &stack);
    sandbox.ok(&format!("{RECORD} -g {python} -X perf churn.py"));
    let with_trampolines = hottest(&sandbox, "perf.data");
    assert_in_order(&with_trampolines, &stack);
    assert_eq!(with_trampolines.matches("py::outer").count(), 1);
    if python != "python3.12" {
        sandbox.ok(&format!("{RECORD} -k 1 --call-graph dwarf,32768 {python} -X perf_jit churn.py"));
        sandbox.ok("inject --jit -i perf.data -o jitted.data");
        assert_in_order(&hottest(&sandbox, "jitted.data"), &stack);
    }
}

/// Records the tiny JIT, and gives the file that it wrote.
fn tiny_jit(options: &str, kind: &str) -> Option<(Sandbox, std::path::PathBuf)> {
    let sandbox = cfg!(target_arch = "x86_64").then(Sandbox::new)?;
    sandbox.compile("tiny_jit.c", &["-O1"]);
    let written = sandbox.path(sandbox.ok(&format!("{options} ./tiny_jit {kind}")).trim());
    Some((sandbox, written))
}

#[test]
fn reused_and_moved_code_is_named_by_time_after_the_dump_is_gone() {
    let Some((sandbox, dump)) = tiny_jit(&format!("{RECORD} --call-graph dwarf,4096"), "dump") else {
        return skip("needs x86-64");
    };
    fs::remove_file(dump).unwrap();
    sandbox.ok("inject --jit -i perf.data -o jitted.data");
    // Each function with an unwind table has an image of its own.
    let script = "for image in jitted-*; do readelf -h $image | grep Machine
    addr2line -f -e $image $(printf %x $((0x$(nm $image | cut -c1-16) + 3))); rm $image; done";
    let lines = run(sandbox.command("sh").args(["-c", script])).success().stdout;
    assert_in_order(&lines, &["X86-64\nsecond\n", "script.tiny:22\n"]);
    for file in ["perf.data", "jitted.data"] {
        assert!((0.25..0.42).contains(&share(&sandbox, file, ";main;run;first")), "{}", hottest(&sandbox, file));
        assert!((0.55..0.75).contains(&share(&sandbox, file, ";main;run;second")), "{}", hottest(&sandbox, file));
    }
}

#[test]
fn the_latest_entry_of_a_kept_perf_map_wins() {
    let Some((sandbox, map)) = tiny_jit(RECORD, "map") else { return skip("needs x86-64") };
    fs::remove_file(map).unwrap();
    assert!(share(&sandbox, "perf.data", ";second") > 0.9);
}

#[test]
fn a_process_in_its_own_namespaces_is_found() {
    let sandbox = Sandbox::new();
    let unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount"];
    if !cfg!(target_arch = "x86_64") || run(sandbox.command("env").args(unshare).arg("true")).status != Some(0) {
        return skip("needs x86-64 and user namespaces");
    }
    sandbox.compile("tiny_jit.c", &["-O1"]);
    let script = "exec 3<tiny_jit && mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 $0";
    for (kind, written) in [("map", "/tmp/perf-1.map\n"), ("dump", "jit-1.dump\n")] {
        let mut record = sandbox.command(PERFO);
        assert_eq!(
            run(record.args(RECORD.split(' ')).args(unshare).args(["sh", "-c", script, kind])).success().stdout,
            written
        );
        assert!(share(&sandbox, "perf.data", ";second") > 0.5, "{kind}");
    }
}

#[test]
fn a_cut_file_gives_what_is_whole_and_a_strangers_nothing() {
    if !cfg!(target_arch = "x86_64") {
        return skip("needs x86-64");
    }
    for kind in ["map", "dump"] {
        // A stream holds no copies, so the files themselves are read.
        let sandbox = Sandbox::new();
        sandbox.compile("tiny_jit.c", &["-O1"]);
        let record = format!("{PERFO} record -q -e cpu-clock -o - ./tiny_jit {kind} >perf.data");
        let path = sandbox.path(run(sandbox.command("sh").args(["-c", &record])).success().stderr.trim());
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() - 3]).unwrap();
        let report = sandbox.perfo(&["report", "--stdio"]).success();
        assert_eq!(report.stderr.matches("cut short").count(), 1, "{report:?}");
        assert!(report.stdout.contains("second"), "{report:?}");

        if std::os::unix::fs::chown(&path, Some(12345), None).is_ok() {
            let report = sandbox.perfo(&["report", "--stdio"]).success();
            assert!(
                report.stderr.contains("belongs to another user") && !report.stdout.contains("second"),
                "{report:?}"
            );
            assert!(sandbox.ok("report --stdio -f").contains("second"));
        }
        fs::remove_file(path).unwrap();
    }
}
