//! Options of `stat` and `list`.

use crate::machine::Machine;
use crate::support::Sandbox;

#[test]
fn stat_repeats_times_and_prints_as_asked() {
    let sandbox = Sandbox::new();
    sandbox.effects(
        "perfo stat -e task-clock,alignment-faults {} true 3>/dev/null",
        &[
            ("--hide-zero-events", "!alignment-faults"),
            ("--log-fd 3", "!task-clock"),
            ("--post 'echo afterwards'", "afterwards"),
            ("--repeat 3", "(3 runs)"),
            ("--repeat 2 --table", "Table of individual measurements"),
            ("--metric-only", "CPUs_utilized"),
        ],
    );
    sandbox.effects("perfo stat -e task-clock {} sh -c 'sleep 1; echo $((6*7))nd'", &[("--timeout 20", "!42nd")]);
    let intervals = "perfo stat -e task-clock -x, --interval-print 10 {} sleep 0.3";
    sandbox.effects(&format!("{intervals} 2>&1 | echo lines=$(wc -l)."), &[("--interval-count 2", "lines=2.")]);
    sandbox.effects(&intervals.replace("{}", "--summary {}"), &[("--no-csv-summary", "!summary")]);
    sandbox.effects(&intervals.replace("-x,", ""), &[("--interval-clear", "\x1b[")]);
    // A locale whose only trait is that it groups digits.
    sandbox.write("grouped", "LC_NUMERIC\ndecimal_point \".\"\nthousands_sep \"~\"\ngrouping 3\nEND LC_NUMERIC\n");
    sandbox.write("letters", "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U002E> \\x2e\n<U007E> \\x7e\nEND CHARMAP\n");
    let grouped = "localedef -c -f ./letters -i ./grouped ./xx 2>/dev/null; export LOCPATH=$PWD LC_ALL=xx";
    sandbox.effects(&format!("{grouped}; perfo stat -e duration_time {{}} true"), &[("--no-big-num", "!~")]);
}

#[test]
fn stat_chooses_events_on_a_server() {
    let server = Machine::new("server");
    server.effects("perfo stat -vv -e cycles {} true", &[("--all-kernel", "exclude_user 1")]);
    let table = |name: &str, text: &str| server.sandbox.write(&format!(".local/share/perfo/events/x86/{name}"), text);
    table("mapfile.csv", "Family-model,Version,Filename,EventType\nGenuineIntel-6-6A,v1,icx,core\n");
    table(
        "icx/own.json",
        r#"[{"EventName": "MY.A", "EventCode": "0xa", "BriefDescription": "In short", "PublicDescription": "At length"},
            {"EventName": "MY.B", "EventCode": "0xb"}, {"EventName": "MY.C", "EventCode": "0xc", "Deprecated": "1"},
            {"MetricName": "one", "MetricExpr": "MY.A / MY.B"}, {"MetricName": "two", "MetricExpr": "MY.B / MY.A"},
            {"MetricName": "three", "MetricExpr": "MY.C", "MetricThreshold": "three > 0 & one > 0"}]"#,
    );
    let count =
        |metrics: &str, line: &str| format!("perfo stat -vv {{}} -M {metrics} true 2>&1 | echo $(grep -c '{line}').");
    server.effects(&count("one,two", "^perf_event_attr"), &[("--metric-no-merge", "4.")]);
    server.effects(&count("three", "^perf_event_attr"), &[("--metric-no-threshold", "1.")]);
    server.effects(&count("one", "^ *disabled"), &[("--metric-no-group", "2.")]);
    server.effects(
        "perfo list {} my.",
        &[
            ("--details", "cpu/event=0xa/"),
            ("--no-desc", "!In short"),
            ("--long-desc", "At length"),
            ("--deprecated", "my.c"),
        ],
    );
    let device = |file: &str, text: &str| server.sandbox.write(&format!("sys/bus/event_source/devices/{file}"), text);
    for (number, name) in ["heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"].iter().enumerate() {
        device(&format!("cpu/events/topdown-{name}"), &format!("event=0,umask={}", 0x84 + number));
    }
    server.effects("perfo stat --topdown {} true", &[("--td-level 2", "memory_bound")]);
    server.effects(
        "perfo stat {} true",
        &[("--transaction", "'cycles-t'"), ("--smi-cost", "'msr'"), ("--iostat=list", "S0-uncore_iio_0<0000:16>")],
    );
    Machine::new("hybrid").effects("perfo stat -e cycles {} true", &[("--pmu-filter cpu_atom", "!cpu_core")]);
}

#[test]
fn guest_stat_sums_by_place_and_by_control_group() {
    if !crate::guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.effects(
        "perfo stat -a -x, -e cpu-clock {} true",
        &[
            ("--per-socket", "S0,2,"),
            ("--per-die", "S0-D0,2,"),
            ("--per-cluster", "S0-D0-CLS"),
            ("--per-cache=L2", "S0-D0-L2-ID"),
            ("--per-node", "N0,2,"),
            ("--cgroup /", "cpu-clock,/,"),
            ("--for-each-cgroup /", "cpu-clock,/,"),
        ],
    );
    sandbox.effects("perfo stat -a -A -x, -e cpu-clock/percore/ {} true", &[("--percore-show-thread", "CPU1,")]);
    let calls = format!("perfo trace -e sync {} stat {{}} true", crate::support::PERFO);
    sandbox.effects(&calls, &[("--sync", " sync(")]);
}
