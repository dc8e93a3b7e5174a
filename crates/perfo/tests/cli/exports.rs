//! `perfo data convert`, read back by the programs that each format is for.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use perfo_data::write::Builder;
use perfo_data::{Attr, SampleType};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::flamegraph::{recorded, reported};
use crate::made_up::Stage;
use crate::support::{PERFO, Sandbox, installed, run, skip};

fn json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path(name)).unwrap()).unwrap()
}

fn sample_count(sandbox: &Sandbox) -> usize {
    reported(sandbox, "sample").values().map(|count| count.parse::<usize>().unwrap()).sum()
}

#[test]
fn pprof_agrees_with_report() {
    if !installed("go") {
        return skip("needs go, for `go tool pprof`");
    }
    let sandbox = Sandbox::new();
    sandbox.compile("word_index.cpp", &["-O2", "-g", "-pthread"]);
    sandbox.ok("record -o perf.data -g -e cpu-clock ./word_index 2000");
    sandbox.ok("data convert --to-pprof out.pb.gz");
    let top = |options: &[&str]| {
        let common = ["tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", "-symbolize=none"];
        run(sandbox.command("go").args(common).args(options).arg("out.pb.gz")).success().stdout
    };
    let (by_symbol, periods) = (top(&["-noinlines"]), reported(&sandbox, "period"));
    let own: Vec<_> = periods.iter().filter(|(name, _)| name.contains("std::")).collect();
    assert!(own.len() > 3, "{periods:?}");
    for (name, period) in own {
        let row = by_symbol.lines().find(|row| row.ends_with(&format!("%  {name}"))).expect(name);
        assert!(row.trim_start().starts_with(&format!("{period}ns ")), "{row} against {period}");
    }
    let by_line = top(&["-lines"]);
    assert!(by_line.contains("(inline)") && by_line.contains("word_index.cpp:"), "{by_line}");
}

#[test]
fn json_has_every_sample_with_its_stack() {
    let sandbox = recorded("");
    sandbox.ok("data convert --to-json out.json");
    let samples = json(&sandbox, "out.json")["samples"].as_array().unwrap().clone();
    assert_eq!(samples.len(), sample_count(&sandbox));
    assert!(samples.is_sorted_by_key(|sample| sample["timestamp"].as_u64()));
    let in_burn: Vec<_> = samples.iter().filter(|sample| sample["callchain"][0]["symbol"] == "burn").collect();
    assert_eq!(in_burn.len().to_string(), reported(&sandbox, "sample")["burn"]);
    assert_eq!(in_burn[0]["callchain"][1]["symbol"], "parse");
    assert_eq!(in_burn[in_burn.len() - 1]["comm"], "worker");

    assert!(sandbox.fails("data convert --to-json out.json").contains("add -f"));
    sandbox.ok("data convert -f --to-json out.json --comms nobody");
    assert_eq!(json(&sandbox, "out.json")["samples"], serde_json::json!([]));
}

#[test]
fn the_firefox_profile_has_a_track_for_each_thread() {
    let sandbox = recorded("");
    sandbox.ok("data convert --to-firefox out.json");
    let profile = json(&sandbox, "out.json");
    let mut in_burn = 0;
    for (thread, name) in profile["threads"].as_array().unwrap().iter().zip(["two_phases", "worker"]) {
        assert_eq!(thread["name"], name);
        let follow =
            |index: &Value, table: &str, column: &str| thread[table][column][index.as_u64().unwrap() as usize].clone();
        let samples = |column: &str| thread["samples"][column].as_array().unwrap();
        for (stack, weight) in samples("stack").iter().zip(samples("weight")) {
            let name =
                follow(&follow(&follow(stack, "stackTable", "frame"), "frameTable", "func"), "funcTable", "name");
            if thread["stringArray"][name.as_u64().unwrap() as usize] == "burn" {
                in_burn += weight.as_u64().unwrap();
            }
        }
    }
    assert_eq!(in_burn.to_string(), reported(&sandbox, "sample")["burn"]);
}

#[test]
fn babeltrace_reads_samples_and_side_band_records() {
    if !installed("babeltrace2") {
        return skip("needs babeltrace2");
    }
    let sandbox = recorded("-k monotonic");
    sandbox.ok("data convert --all --tod --to-ctf trace");
    let trace = run(sandbox.command("babeltrace2").args(["--clock-seconds", "trace"])).success().stdout;
    assert_eq!(trace.matches(" cpu-clock: ").count(), sample_count(&sandbox));
    assert!(trace.contains("perf_callchain = [ [0] = 0xFFFFFFFFFFFFF") && trace.contains("comm = \"worker\""));
    let first: f64 = trace[1..trace.find(']').unwrap()].parse().unwrap();
    let last: f64 = trace.lines().last().and_then(|line| line[1..].split(']').next()).unwrap().parse().unwrap();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(first <= last && (now - 3600.0..now + 1.0).contains(&last), "{last} against {now}");

    sandbox.write("trace/notes.txt", "mine");
    assert!(sandbox.fails("data convert -f --to-ctf trace").contains("not a trace"));
}

#[test]
fn babeltrace_reads_tracepoint_fields() {
    let sandbox = Sandbox::new();
    let events = "sched:sched_process_exec,raw_syscalls:sys_enter";
    if !installed("babeltrace2")
        || sandbox.perfo(&["record", "-o", "perf.data", "-e", events, "/bin/sh", "-c", "exit 42"]).status == Some(255)
    {
        return skip("needs babeltrace2 and access to tracepoints");
    }
    sandbox.ok("data convert --to-ctf trace");
    let trace = run(sandbox.command("babeltrace2").arg("trace")).success().stdout;
    assert!(trace.contains("filename = \"/bin/sh\"") && trace.contains("args = [ [0] = 0x2A,"), "{trace}");
    sandbox.ok("data convert --to-json out.json");
    assert!(
        json(&sandbox, "out.json")["samples"].as_array().unwrap().iter().any(|sample| sample["filename"] == "/bin/sh")
    );
}

#[test]
fn duckdb_and_spark_find_the_top_functions_of_a_fleet() {
    if !installed("duckdb") || !installed("spark-sql") {
        return skip("needs duckdb and spark-sql");
    }
    let (fleet, mut period) = (Sandbox::new(), 0);
    fs::create_dir(fleet.path("fleet")).unwrap();
    for host in ["a", "b"] {
        let machine = recorded("-k monotonic");
        let table = fleet.path(&format!("fleet/{host}.parquet"));
        machine.ok(&format!("data convert --host {host} --to-parquet {}", table.display()));
        period += reported(&machine, "period")["burn"].parse::<u64>().unwrap();
    }
    let query = "SELECT function, module, count(DISTINCT host), sum(period), count(time) = count(*),
            bool_and(process = 'two_phases' AND array_contains(stack, 'helper') = (thread = 'worker'))
        FROM samples GROUP BY function, module ORDER BY sum(period) DESC LIMIT 1";
    let expected = format!("burn|two_phases|2|{period}|true|true");

    let in_duckdb = format!("CREATE VIEW samples AS FROM 'fleet/*.parquet'; {query}");
    let duckdb = run(fleet.command("duckdb").args(["-list", "-noheader", "-c", &in_duckdb])).success();
    assert_eq!(duckdb.stdout.trim(), expected);

    let in_spark = format!("CREATE TEMPORARY VIEW samples USING parquet OPTIONS (path 'fleet'); {query}");
    let mut spark = fleet.command("spark-sql");
    spark.env("SPARK_LOCAL_IP", "127.0.0.1").args([
        "--master",
        "local[1]",
        "--driver-java-options",
        "-XX:TieredStopAtLevel=1",
    ]);
    for setting in
        ["spark.sql.catalogImplementation=in-memory", "spark.ui.enabled=false", "spark.sql.shuffle.partitions=1"]
    {
        spark.args(["--conf", setting]);
    }
    let spark = run(spark.args(["-e", &in_spark])).success();
    assert_eq!(spark.stdout.trim().replace('\t', "|").lines().last(), Some(&*expected));
}

#[test]
fn babeltrace_reads_what_a_bpf_program_wrote() {
    if !installed("babeltrace2") {
        return skip("needs babeltrace2");
    }
    let (sandbox, mut recording) = (Sandbox::new(), Builder::with_events(&["bpf-output"], SampleType::RAW));
    (recording.events[0].attr.kind, recording.events[0].attr.config) = (Attr::SOFTWARE, 10);
    let words = [0x1234_u32, 0xcafe, 7].map(u32::to_ne_bytes).concat();
    recording.sample_with(&[0x1000], |sample| sample.raw = words).save(&sandbox.path("perf.data")).unwrap();
    sandbox.ok("data convert --to-ctf trace");
    let trace = run(sandbox.command("babeltrace2").arg("trace")).success().stdout;
    assert!(trace.contains("raw_len = 3, raw_data = [ [0] = 0x1234, [1] = 0xCAFE, [2] = 0x7 ]"), "{trace}");
}

#[test]
fn the_recording_is_never_the_output() {
    let stage = Stage::default();
    stage.save(stage.recording(SampleType::empty()).sample(&stage.stack("copy")));
    let (sandbox, before) = (&stage.sandbox, fs::read(stage.sandbox.path("perf.data")).unwrap());
    let mut convert = sandbox.command(PERFO);
    convert.args(["data", "convert", "-f", "-i", "-", "--to-json", "perf.data"]);
    assert!(run(convert.stdin(fs::File::open(sandbox.path("perf.data")).unwrap())).stderr.contains("recording itself"));
    sandbox.write("folder/data", &before);
    assert!(sandbox.fails("data convert -f -i folder --to-json folder/data").contains("part of the recording"));
    assert!(sandbox.fails("data convert --to-ctf -").contains("is a folder"));
    assert_eq!(fs::read(sandbox.path("perf.data")).unwrap(), before);
}

#[test]
fn a_cut_recording_is_converted_as_far_as_it_goes_and_fails_the_command() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    stage.samples(&mut recording, &[(1000, "copy")]);
    stage.save(&recording);
    let whole = fs::read(stage.sandbox.path("perf.data")).unwrap();
    stage.sandbox.write("perf.data", &whole[..whole.len() / 2]);
    for command in ["data convert --to-json out.json", "flamegraph -o out.folded"] {
        assert!(stage.sandbox.fails(command).contains("only part of the recording"));
    }
    assert!(json(&stage.sandbox, "out.json")["samples"].as_array().unwrap().len() > 400);
    assert!(fs::read_to_string(stage.sandbox.path("out.folded")).unwrap().starts_with("app;copy "));
}

#[test]
fn ctrl_c_on_a_pipeline_loses_nothing() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    stage.samples(&mut recording, &[(20_000, "copy")]);
    recording.save_as_pipe(&stage.sandbox.path("stream")).unwrap();
    let mut convert = stage.sandbox.command(PERFO);
    convert.args(["data", "convert", "--to-json", "out.json"]).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut convert = convert.spawn().unwrap();
    // It is more than a pipe holds, so perfo is reading once this returns.
    convert.stdin.as_mut().unwrap().write_all(&fs::read(stage.sandbox.path("stream")).unwrap()).unwrap();
    kill_process(Pid::from_child(&convert), Signal::INT).unwrap();
    assert!(convert.wait().unwrap().success());
    assert_eq!(json(&stage.sandbox, "out.json")["samples"].as_array().unwrap().len(), 20_000);
}
