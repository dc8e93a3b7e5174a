//! Options of the commands that trace, and of those that record the whole machine.

use crate::guest;
use crate::support::Sandbox;

#[test]
fn probe_lists_and_limits() {
    let sandbox = Sandbox::new();
    sandbox.compile("probed.c", &["-O0", "-g"]);
    sandbox.effects("perfo probe -x probed -V work {}", &[("--externs", "inlined_calls")]);
    sandbox.effects("perfo probe -x probed -D '*' {}", &[("--max-probes 1", "!p:probe_probed")]);
}

#[test]
fn guest_probes_take_another_name_if_theirs_is_taken() {
    if guest::is_here() {
        let sandbox = Sandbox::new();
        sandbox.compile("probed.c", &["-O0", "-g"]);
        let twice = "perfo probe -x probed work; perfo probe {} -x probed work; perfo probe -d 'probe_probed:*'";
        sandbox.effects(twice, &[("--force", "probe_probed:work_1")]);
    }
}

#[test]
fn guest_trace_shows_what_is_asked_for() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("system_calls.c", &["-O1"]);
    sandbox.effects(
        "perfo trace -e renameat2,dup2 {} ./system_calls",
        &[
            ("--no-comm", "!system_calls/"),
            ("--show-cpu", " [00"),
            ("--print-sample", "raw_syscalls:sys_enter"),
            ("--min-stack 100", "!renameat2"),
            ("--kernel-syscall-graph --max-stack 9", "do_syscall_64"),
            ("--no-syscalls -F min", "!renameat2"),
            ("-s --sched", "msec "),
            ("--proc-map-timeout 100 --max-stack 9", " main ("),
        ],
    );
    let rows = "perfo trace -s -e renameat2,dup2 {} ./system_calls 2>&1 | echo rows=$(grep -cE 'dup2|renameat2')";
    sandbox.effects(rows, &[("--max-summary 1", "rows=1")]);
    let switched =
        "perfo trace -e dup2,sched:sched_process_fork --switch-on sched:sched_process_fork {} ./system_calls";
    sandbox.effects(switched, &[("--show-on-off-events", "sched_process_fork(")]);
    let others = "rm -rf go; (until [ -e go ]; do sleep 0.1; done; exec ./system_calls) &
        perfo trace -a -e dup2 {} sh -c 'mkdir go; sleep 3'";
    sandbox.effects(others, &[("--filter-pids $!", "!dup2(oldfd: 3")]);
    sandbox.effects("perfo trace -a {} -e dup2 ./system_calls", &[("--cgroup absent", "cannot open the cgroup")]);
}

#[test]
fn guest_ftrace_traces_and_sorts_as_asked() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("system_calls.c", &[]);
    sandbox.effects(
        "perfo ftrace -T __x64_sys_dup2 -T __x64_sys_renameat2 {} ./system_calls",
        &[
            ("--notrace-funcs __x64_sys_dup2", "!__x64_sys_dup2"),
            ("--delay 3000", "!__x64_sys_dup2"),
            ("--func-opts call-graph", "<stack trace>"),
            ("--funcs __x64_sys_dup3", "__x64_sys_dup3"),
        ],
    );
    sandbox.effects("perfo ftrace -G __x64_sys_dup2 {} ./system_calls", &[("--nograph-funcs do_dup2", "!do_dup2")]);
    sandbox.effects("perfo ftrace {} true", &[("--tracer absent", "absent")]);
    let size = "perfo ftrace -T vfs_read {} sh -c 'cat /sys/kernel/tracing/instances/*/buffer_size_kb /sys/kernel/tracing/buffer_size_kb | sed s/^/size=/'";
    sandbox.effects(size, &[("--buffer-size 3M", "size=307")]);
    sandbox.effects(
        "perfo ftrace latency -T __x64_sys_dup2 {} ./system_calls",
        &[
            ("--use-nsec", "0 - 1 ns"),
            ("--hide-empty", "!0 - 1 us"),
            ("--bucket-range 7", "7 - 14 us"),
            ("--bucket-range 7 --min-latency 30", "30 - 37 us"),
            ("--bucket-range 7 --max-latency 21", "21 - ... us"),
        ],
    );
}

#[test]
fn guest_the_whole_machine_is_recorded_as_asked() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("busy.c", &["-O2", "-pthread"]);
    let beside = |command: &str| format!("setpriv --reuid 9 ./busy 60000 & sleep 1; {command}; kill $!");
    sandbox.effects(&beside("perfo record -q -F 99 -o a {} sleep 1; perfo report -i a"), &[("--uid 9", "[.] inner")]);
    sandbox.effects(&beside("perfo flamegraph -F 99 -o - {} sleep 1"), &[("--all-cpus", ";inner ")]);
    let writes = "perfo record -q -a -o a -e syscalls:sys_enter_epoll_pwait,syscalls:sys_enter_ppoll {} sleep 0.5; perfo script -i a -F comm";
    sandbox.effects(writes, &[("--exclude-perf", "!perfo")]);
    sandbox
        .effects("perfo record -q -o a -e cs -F 2000000000 {} true; echo status=$?", &[("--strict-freq", "!status=0")]);
    let chart = "perfo timechart record {} -- -q -o a true; perfo evlist -v -i a";
    sandbox.effects(chart, &[("--callchain", "CALLCHAIN"), ("--io-only", "sys_enter_read")]);
    let waits = "perfo lock contention -b {} true";
    sandbox.effects(waits, &[("--cpu 99", "CPU 99"), ("--tid 99999", "99999")]);
}
