//! `trace`, on a program whose system calls are known.

use perfo_kernel::tracefs::Tracefs;
use perfo_tracepoint::{Abi, TracingData};

use crate::guest;
use crate::support::Sandbox;

/// The lines of a trace without their times and threads, and with single blanks.
fn calls(trace: &str) -> Vec<String> {
    let call = |line: &str| Some(line.split_once("): ")?.1.split_whitespace().skip(1).collect::<Vec<_>>().join(" "));
    trace.lines().filter_map(call).collect()
}

fn trace(sandbox: &Sandbox, options: &str) -> String {
    sandbox.ok(&format!("trace -o trace.txt {options}"));
    std::fs::read_to_string(sandbox.path("trace.txt")).unwrap()
}

#[test]
fn guest_totals_are_kept_by_control_group() {
    if guest::is_here() {
        let sandbox = Sandbox::new();
        sandbox.compile("system_calls.c", &["-O1"]);
        let text = trace(&sandbox, "-s --summary-mode cgroup -e lseek ./system_calls");
        assert!(text.contains(" cgroup /") && text.contains(", 202 events"), "{text}");
    }
}

#[test]
fn guest_calls_show_their_flags_paths_errors_and_totals() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("system_calls.c", &["-O1"]);

    let text = trace(&sandbox, "-S --errno-summary -e openat,lseek,rename* ./system_calls");
    let calls = calls(&text);
    let count = |call: &str| calls.iter().filter(|line| *line == call).count();
    let opened = r#"openat(dfd: CWD, filename: "a\"b", flags: CLOEXEC|CREAT|WRONLY, mode: IRUSR|IWUSR) = 3"#;
    let renamed = r#"renameat2(olddfd: CWD, oldname: "absent", newdfd: CWD, newname: "other", flags: NOREPLACE)"#;
    assert_eq!(count(opened), 1, "{text}");
    assert_eq!(count(r#"lseek(fd: 20<a"b>, offset: 5, whence: SET) = 5"#), 100, "{text}");
    assert_eq!(count("lseek(fd: 20, whence: END) = -1 EBADF (Bad file descriptor)"), 1, "{text}");
    assert_eq!(count(&format!("{renamed} = -1 ENOENT (No such file or directory)")), 1, "{text}");
    assert!(
        !text.contains("close")
            && text.contains("   lseek                100      0 ")
            && text.contains("\tEBADF: 1\n"),
        "{text}"
    );

    let slow = trace(&sandbox, "--duration 190 --max-stack 8 -e !wait4,execve ./system_calls");
    let (_, stack) = slow.split_once("nanosleep(rqtp: 0x").unwrap();
    let callers: Vec<_> = stack.lines().skip(1).filter_map(|line| line.split_whitespace().next()).take(3).collect();
    assert_eq!(callers, ["syscall", "nap", "main"], "{slow}");
    assert!(!slow.contains("lseek"), "{slow}");

    assert_eq!(trace(&sandbox, "-F min --max-events 3 ./system_calls").matches(" minfault [").count(), 3);
    assert!(Tracefs::find().unwrap().probes().unwrap().is_empty());

    sandbox.ok("trace record -o perf.data -e sched:sched_process_exec ./system_calls");
    let failures = self::calls(&trace(&sandbox, "-i perf.data --failure -e lseek,sched:*"));
    assert!(failures[0].starts_with(r#"sched:sched_process_exec(filename: "./system_calls", pid: "#), "{failures:?}");
    assert_eq!(failures[1..], ["lseek(fd: 20, whence: END) = -1 EBADF (Bad file descriptor)"]);
}

#[test]
fn guest_formats_parse_and_nearly_all_compile() {
    if !guest::is_here() {
        return;
    }
    let (tracefs, data) = (Tracefs::find().unwrap(), TracingData::new(Abi::NATIVE, 4096, String::new()));
    let (mut count, mut fallbacks) = (0, Vec::new());
    for system in tracefs.systems().unwrap() {
        for name in tracefs.events(&system).unwrap() {
            let printer = data.printer(&tracefs.parsed_format(&system, &name).unwrap());
            fallbacks.extend(printer.fallback_reason().map(|reason| (name, reason.clone())));
            count += 1;
        }
    }
    assert!(count > 1000 && fallbacks.len() * 40 < count, "of {count}: {fallbacks:#?}");
    assert!(
        fallbacks.iter().all(|(_, reason)| matches!(reason, perfo_tracepoint::CompileError::Unknown(_))),
        "{fallbacks:#?}"
    );
}

#[test]
fn wrong_choices_are_named() {
    let sandbox = Sandbox::new();
    assert!(sandbox.fails("trace -e !nosuchcall true").contains("'nosuchcall' is none"));
    assert!(sandbox.fails("trace -e read --filter fd==1 true").contains("syscalls:sys_enter_NAME"));
    assert!(sandbox.fails("trace -s record true").contains("--summary"));
}
