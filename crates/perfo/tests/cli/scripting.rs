//! `perfo script -s`, with real interpreters.

use perfo_data::write::Builder;
use perfo_data::{Attr, SampleType};
use perfo_tracepoint::{Abi, Format, TracingData};

use crate::made_up::Stage;
use crate::support::{PERFO, Sandbox, installed, run, skip};

const FORMAT: &str = r#"name: door
ID: 0
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:unsigned char common_flags;	offset:2;	size:1;	signed:0;
	field:unsigned char common_preempt_count;	offset:3;	size:1;	signed:0;
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:s64 from;	offset:8;	size:8;	signed:1;
	field:unsigned int mode;	offset:16;	size:4;	signed:0;
	field:char who[8];	offset:20;	size:8;	signed:0;

print fmt: "%lld %s %s", REC->from, __print_flags(REC->mode, "|", { 1, "IN" }, { 2, "OUT" }), REC->who
"#;

/// A sample of the tracepoint `house:door`, and then one of the clock. None if `interpreter` is not installed.
fn stage_for(interpreter: &str) -> Option<Stage> {
    if !installed(interpreter) {
        skip(&format!("needs {interpreter}"));
        return None;
    }
    let stage = Stage::default();
    let mut recording = Builder::with_events(&["house:door", "task-clock"], SampleType::RAW | SampleType::CALLCHAIN);
    let mut formats = TracingData::new(Abi::NATIVE, 4096, String::new());
    formats.add(Format::parse("house", FORMAT, Abi::NATIVE).unwrap());
    recording.events[0].attr.kind = Attr::TRACEPOINT;
    recording.features.tracing_data = Some(formats.to_bytes());
    let raw =
        [&[0, 0, 1, 2][..], &7_i32.to_ne_bytes(), &(-5_i64).to_ne_bytes(), &3_u32.to_ne_bytes(), b"ann\0\0\0\0\0"];
    let mut recording = stage.begin(recording);
    recording.at(3_000_000_004).sample_with(&stage.stack("copy start"), |sample| sample.raw = raw.concat());
    stage.save(recording.event(1).sample(&stage.stack("solve parse start")));
    Some(stage)
}

#[test]
fn python_handlers_get_fields_stacks_and_helpers() {
    let Some(stage) = stage_for("python3") else { return };
    stage.sandbox.write(".perfconfig", "[my]\nkey = value\n");
    let script = r#"
import os, sys
sys.path.append(os.environ['PERF_EXEC_PATH'] + '/scripts/python/Perf-Trace-Util/lib/Perf/Trace')
from perf_trace_context import *
from Core import *
from Util import *
def trace_begin(): print(sys.argv[1:], __name__, perf_config_get('my.key'), strerror(-2))
def house__door(name, context, cpu, secs, ns, pid, comm, stack, origin, mode, who):
    print(name, common_pc(context), nsecs(secs, ns), pid, comm, stack[1]['sym']['name'], origin, flag_str(name, 'mode', mode), who)
def process_event(event):
    print(event['ev_name'], event['symbol'], event['sample']['period'], [frame['sym']['name'] for frame in event['callchain']])
def trace_end(): print('end')
"#;
    stage.sandbox.write("my.py", script);
    let expected = [
        "['a', '--b'] __main__ value ENOENT",
        "house__door 2 3000000004 7 app start -5 IN | OUT ann",
        "task-clock solve 1000 ['solve', 'parse', 'start']",
        "end",
    ];
    assert_eq!(stage.lines("script -s my.py a --b"), expected);
    assert_eq!(stage.lines("script -s my.py -S solve").len(), 3);
}

#[test]
fn an_exception_shows_the_traceback_and_fails_the_command() {
    let Some(stage) = stage_for("python3") else { return };
    stage.sandbox.write("my.py", "def process_event(event):\n    event['absent']\ndef trace_end(): print('end')\n");
    let outcome = stage.sandbox.perfo(&["script", "-s", "my.py"]);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""));
    assert!(outcome.stderr.contains("\"my.py\", line 2, in process_event") && !outcome.stderr.contains("perfo_host"));
}

#[test]
fn database_rows_come_before_those_that_refer_to_them() {
    let Some(stage) = stage_for("python3") else { return };
    let script = r#"
perf_db_export_mode = perf_db_export_callchains = True
names, paths = {0: ''}, {0: ''}
def symbol_table(id, dso, start, end, binding, name): names[id] = name
def call_path_table(id, parent, symbol, ip): paths[id] = paths[parent] + ' ' + names[symbol]
def sample_table(*row): print(names[row[6]], row[15], paths[row[21]])
"#;
    stage.sandbox.write("my.py", script);
    assert_eq!(stage.lines("script -s my.py"), ["solve 1000 start parse solve"]);
}

#[test]
fn perl_handlers_get_fields_stacks_and_helpers() {
    let Some(stage) = stage_for("perl") else { return };
    let script = r#"
use Perf::Trace::Core; use Perf::Trace::Context; use Perf::Trace::Util;
sub house::door {
    my ($name, $context, $cpu, $secs, $ns, $pid, $comm, $stack, $from, $mode, $who) = @_;
    print join(' ', $name, common_pc($context), nsecs($secs, $ns), $comm, $stack->[1]{sym}{name}, $from, flag_str($name, 'mode', $mode), $who), "\n";
}
sub trace_end { print "@ARGV\n"; die "on purpose" if @ARGV > 1 }
"#;
    stage.sandbox.write("my.pl", script);
    assert_eq!(stage.lines("script -s my.pl a"), ["house::door 2 3000000004 app start -5 IN | OUT ann", "a"]);
    assert!(stage.sandbox.fails("script -s my.pl a b").contains("on purpose at ./my.pl line"));
}

#[test]
fn a_python_script_gets_the_counts_that_stat_recorded() {
    let sandbox = Sandbox::new();
    let counted = sandbox.perfo(&["stat", "record", "-o", "perf.data", "-x,", "-e", "page-faults", "true"]);
    if !installed("python3") || counted.status != Some(0) {
        return skip("needs python3 and perf events");
    }
    let script = r#"
def stat__page_faults(cpu, thread, time, value, enabled, running): print(cpu, thread, value)
stat__page_faults_u = stat__page_faults
def stat__interval(time): print('interval')
"#;
    sandbox.write("my.py", script);
    let faults = counted.stderr.split(',').next().unwrap();
    assert_eq!(sandbox.ok("script -s my.py"), format!("-1 -1 {faults}\ninterval\n"));
}

#[test]
fn a_starter_runs_as_it_is() {
    for (interpreter, file) in [("python3", "new.py"), ("perl", "new.pl")] {
        let Some(stage) = stage_for(interpreter) else { continue };
        stage.sandbox.write(file, "my work");
        stage.sandbox.ok(&format!("script -g {file}"));
        stage.sandbox.write(file, "more work");
        (0..2).for_each(|_| _ = stage.sandbox.ok(&format!("script -g {file}")));
        let kept = ["old", "old.1", "old.2"].map(|it| std::fs::read(stage.sandbox.path(&format!("{file}.{it}"))).ok());
        assert_eq!(kept, [Some(b"my work".into()), Some(b"more work".into()), None]);
        let line = &stage.lines(&format!("script -s {file}"))[1];
        assert!(line.ends_with("door 0 00003.000000004 7 app from=-5, mode=IN | OUT, who=ann"), "{line}");
    }
}

#[test]
fn an_installed_script_is_listed_and_its_perf_is_perfo() {
    let stage = Stage::default();
    stage
        .sandbox
        .write("core/scripts/python/bin/mine-report", "# description: my own\n# args: [x]\nperf --version; echo $@\n");
    let perfo = |args: &[&str]| {
        run(stage.sandbox.command(PERFO).args(args).env("PERF_EXEC_PATH", stage.sandbox.path("core"))).success().stdout
    };
    assert!(perfo(&["script", "--list"]).ends_with(&format!("  {:36} my own\n", "mine [x]")));
    assert_eq!(perfo(&["script", "report", "mine", "--ns"]), stage.sandbox.ok("--version") + "--ns\n");
}
