//! Options of `record`, `top` and the commands that keep binaries.

use crate::machine::Machine;
use crate::support::{PERFO, Sandbox, skip};

fn with_busy() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    if !rustix::process::geteuid().is_root() || sandbox.perfo(&["doctor"]).status != Some(0) {
        skip("needs root and perf_event_open");
        return None;
    }
    sandbox.compile("busy.c", &["-O2", "-g", "-pthread", "-Wl,--build-id"]);
    Some(sandbox)
}

#[test]
fn record_asks_the_kernel_for_what_its_options_name() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.effects(
        "perfo record -q -e cpu-clock -o a {} true && perfo evlist -v -i a",
        &[
            ("--all-cgroups", "CGROUP"),
            ("--all-kernel", "exclude_user: 1"),
            ("--clockid boottime", "clockid: 7"),
            ("--code-page-size", "CODE_PAGE_SIZE"),
            ("--data-mmap", "mmap_data: 1"),
            ("--data-page-size", "DATA_PAGE_SIZE"),
            ("--call-graph fp --kernel-callchains", "exclude_callchain_user: 1"),
            ("--call-graph fp --user-callchains", "exclude_callchain_kernel: 1"),
            ("--namespaces", "namespaces: 1"),
            ("--no-bpf-event", "!bpf_event: 1"),
            ("--no-buffering", "wakeup_watermark }: 1,"),
            ("--no-period", "!PERIOD"),
            ("--phys-data", "PHYS_ADDR"),
            ("--raw-samples", "RAW"),
            ("--running-time", "TOTAL_TIME_RUNNING"),
            ("--sample-cpu", "|CPU|"),
            ("--sample-mem-info", "DATA_SRC"),
            ("--switch-events", "context_switch: 1"),
            ("--no-timestamp", "!TID|TIME|PERIOD"),
            ("--transaction", "TRANSACTION"),
            ("--weight", "WEIGHT"),
        ],
    );
    sandbox.effects(
        "perfo record -q -o a --per-thread -e cpu-clock {} true; perfo evlist -v -i a",
        &[("--sample-identifier", "IDENTIFIER")],
    );

    let server = Machine::new("server");
    server.effects("perfo record -vv -o a {} true", &[("--branch-filter any_call,u", "USER|ANY_CALL")]);
    let top = "sleep 0.3 & perfo top --stdio -e cpu-clock -p $! {}";
    sandbox.effects(top, &[("--branch-any", "branch stacks"), ("--branch-filter any_call", "branch stacks")]);
}

#[test]
fn record_runs_and_writes_as_asked() {
    let Some(sandbox) = with_busy() else { return };
    let recorder = "perfo record -q -o a {} sh -c 'sleep 0.2; chrt -p $PPID; cat /proc/$PPID/task/*/status'";
    sandbox.effects(recorder, &[("--realtime 3", "SCHED_FIFO"), ("--affinity cpu", "Cpus_allowed_list: 0 ")]);
    let files = "rm -f b b.*; perfo record -q -e cpu-clock -o b {} sh -c './busy 50; sleep 0.2; ./busy 50'; ls b b.*";
    sandbox.effects(&format!("{files} | cut -c1-4"), &[("--timestamp-filename", "b.20")]);
    sandbox
        .effects(&format!("{files} | cut -c1-4"), &[("--switch-output-event sched:sched_process_exec", "b.20 b.20")]);
    let unfinished = format!("perfo record -q -o a {{}} sh -c './busy 600; {} report -i a'", PERFO);
    sandbox.effects(&unfinished, &[("--mmap-flush 100M", "![.] inner")]);
    let attached = "./busy 60000 & sleep 0.1; perfo record -q -o a -p $! {} sleep 0.1; kill $!; perfo script -D -i a";
    let records = format!("{attached} | grep -oE 'RECORD_(SAMPLE|MMAP2)' | uniq | head -n 1; perfo report -i a");
    sandbox.effects(&records, &[("--synth task", "![.] inner"), ("--proc-map-timeout 0", "![.] inner")]);
    let order = format!("{attached} --dump-unsorted-raw-trace | grep -oE 'RECORD_(SAMPLE|MMAP2)' | uniq");
    sandbox.effects(&order, &[("--tail-synthesize", "SAMPLE RECORD_MMAP2")]);
    let drawn = "./busy 60000 & perfo flamegraph -o - --attach $! {} sleep 0.2 | grep -o ';inner '; kill $!; ls";
    sandbox.effects(drawn, &[("--save kept", "kept")]);
    assert!(sandbox.ok("flamegraph -i kept -o -").contains("outer;inner "));

    // These name what is always done, or change only how quickly.
    sandbox.ok("record -o a --aio --timestamp-boundary --num-thread-synthesize 3 ./busy 50");
    assert!(!sandbox.ok("report -i a --header-only").contains("first sample : 0.0"));
    assert!(sandbox.ok("report -i a").contains("[.] inner"));

    sandbox.ok("record -s -o a ./busy 150 threads");
    sandbox.effects("perfo report -i a -T {}", &[("--pretty raw", "Name Raw Count")]);
    sandbox.effects("chown 9 a; perfo diff {} a a", &[("--force", "[.] inner")]);
}

#[test]
fn top_shows_the_rows_that_are_asked_for() {
    let Some(sandbox) = with_busy() else { return };
    let top = "./busy 700 & sleep 0.05; perfo top --stdio -d 0.2 -e cpu-clock -p $! {}";
    sandbox.effects(
        top,
        &[
            ("--count-filter 1000000", "![.] inner"),
            ("--dsos absent", "![.] inner"),
            ("--symbols main", "![.] inner"),
            ("--hide_user_symbols", "![.] inner"),
            ("--sym-annotate inner", "inner /"),
        ],
    );
    sandbox.effects(&top.replace("{}", "-s cgroup {}"), &[("--all-cgroups", "!N/A")]);
    sandbox.effects(&top.replace("{}", "-s cgroup_id {}"), &[("--namespaces", "!0/0x0")]);
    let copying = "timeout 0.7 dd if=/dev/zero of=/dev/null & perfo top --stdio -d 0.2 -p $(sleep 0.1; pgrep -P $!) {}";
    sandbox.effects(copying, &[("--hide_kernel_symbols", "![k]")]);
    let ending = "sh -c './busy 300; sleep 0.8' & perfo top --stdio -d 0.2 -p $(sleep 0.05; pgrep -P $!),$! {} | tac | sed /PerfTop/q";
    sandbox.effects(ending, &[("--zero", "![.] inner")]);
    let own = format!("sleep 0.6 & pid=$!; {PERFO} top --stdio -p $pid {{}} & sleep 0.3; chrt -p $!; wait");
    sandbox.effects(&own, &[("--realtime 3", "SCHED_FIFO")]);
}

#[test]
fn the_running_kernel_and_other_namespaces_give_their_build_ids() {
    let Some(sandbox) = with_busy() else { return };
    let notes = std::fs::read("/sys/kernel/notes").unwrap();
    let start = notes.windows(8).position(|it| it == b"\x03\0\0\0GNU\0").unwrap() + 8;
    let id: String = notes[start..start + 20].iter().map(|byte| format!("{byte:02x}")).collect();
    sandbox.effects("perfo buildid-list {}", &[("--kernel", &id), ("--kernel-maps", "[kernel.kallsyms]")]);
    let hidden = r#"mkdir -p inside; rm -f made; unshare -m sh -c 'mount -t tmpfs none inside; cp busy inside; touch made; exec sleep 60' &
        until [ -e made ]; do sleep 0.01; done; pid=$!; COMMAND; kill $pid"#;
    let adding = hidden.replace("COMMAND", "perfo buildid-cache {} -a $PWD/inside/busy -l");
    sandbox.effects(&adding, &[("--target-ns $pid", "!No such file")]);
    let probing = hidden.replace("COMMAND", "perfo probe {} -x $PWD/inside/busy -F inner");
    sandbox.effects(&probing, &[("--target-ns $pid", "inner")]);
}
