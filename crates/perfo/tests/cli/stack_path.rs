//! Every output has the same samples and stacks, under each option that chooses or shapes them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use perfo_data::features::Capability;
use perfo_data::write::Builder;
use perfo_data::{AttrFlags, Branch, BranchSampleType, CpuMode, SampleType, context};
use serde_json::Value;

use crate::made_up::{LIBRARY, Stage};
use crate::support::{PERFO, Sandbox, installed, run, skip};

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const SECOND: u64 = 1_000_000_000;

/// How many samples of `cpu-clock` have each stack, innermost first.
type Stacks = BTreeMap<String, u64>;

fn counted<'a>(stacks: impl IntoIterator<Item = (Vec<&'a str>, u64)>) -> Stacks {
    let mut all = Stacks::new();
    stacks.into_iter().for_each(|(names, count)| *all.entry(names.join(" ")).or_default() += count);
    all
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// What each output makes of the recording in `sandbox`.
fn outputs(sandbox: &Sandbox, options: &str) -> Vec<(&'static str, Stacks)> {
    let perfo = |command: &str| sandbox.ok(&format!("{command} {options}"));
    let text = |program: &str, arguments: &[&str]| run(sandbox.command(program).args(arguments)).success().stdout;

    let report = perfo("report --stdio -q --no-children -s comm -g folded,0,callee,count");
    let report = report.lines().filter_map(|line| {
        let (count, stack) = line.split_once(' ')?;
        Some((stack.split(';').collect(), count.parse().ok()?))
    });
    let script = perfo("script -F ip,sym");
    let script =
        script.split("\n\n").map(|sample| (words(sample).into_iter().skip(1).step_by(2).collect::<Vec<_>>(), 1));
    let folded = perfo("flamegraph -o -");
    let folded = folded.lines().filter_map(|line| {
        let (stack, period) = line.rsplit_once(' ')?;
        Some((stack.split_once(';')?.1.rsplit(';').collect(), period.parse::<u64>().ok()? / Builder::PERIOD))
    });
    let json: Value = serde_json::from_str(&perfo("data convert --to-json -")).unwrap();
    let json = json["samples"].as_array().unwrap().iter().map(|sample| {
        (sample["callchain"].as_array().unwrap().iter().map(|frame| frame["symbol"].as_str().unwrap()).collect(), 1)
    });
    sandbox.write("names.py", "def process_event(it): print(*(frame['sym']['name'] for frame in it['callchain']))");
    let python = perfo("script -s names.py");
    perfo("data convert -f --to-parquet out.parquet");
    let parquet =
        text("duckdb", &["-list", "-noheader", "-c", "SELECT array_to_string(stack, ' ') FROM 'out.parquet'"]);
    perfo("data convert -f --to-pprof out.pb.gz");
    let pprof =
        text("go", &["tool", "pprof", "-traces", "-symbolize=none", "-sample_index=0", "-taghide=.", "out.pb.gz"]);
    let pprof = pprof.split("-----------+").skip(1).filter_map(|trace| {
        let trace = words(trace);
        Some((trace.get(2..)?.to_vec(), trace[1].parse().ok()?))
    });
    vec![
        ("report", counted(report)),
        ("script", counted(script.filter(|(names, _)| !names.is_empty()))),
        ("folded stacks", counted(folded)),
        ("JSON", counted(json)),
        ("Python", counted(python.lines().map(|line| (words(line), 1)))),
        ("Parquet", counted(parquet.lines().map(|line| (words(line), 1)))),
        ("pprof", counted(pprof)),
    ]
}

#[track_caller]
fn assert_everywhere(stage: &Stage, options: &str, expected: &[(u64, &str)]) {
    let expected = counted(expected.iter().map(|(count, stack)| (words(stack), *count)));
    for (output, found) in outputs(&stage.sandbox, options) {
        assert_eq!(found, expected, "{output} with {options}");
    }
}

fn stage() -> Option<Stage> {
    let stage = ["go", "duckdb", "python3"].into_iter().all(installed).then(Stage::default);
    stage.or_else(|| {
        skip("needs go, duckdb and python3");
        None
    })
}

#[test]
fn each_filter_chooses_the_same_samples_everywhere() {
    let Some(stage) = stage() else { return };
    let all @ [copy, solve, parse] = [(1, "copy solve start"), (2, "solve start"), (4, "parse start")];
    let twin = stage.sandbox.write("twin", fs::read(&stage.library).unwrap());
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    stage.samples(recording.at(SECOND), &[(1, copy.1)]);
    stage.samples(recording.fork(7, 8).task(7, 8).comm("helper").at(2 * SECOND).on_cpu(1), &[(2, solve.1)]);
    stage.samples(
        recording.task(9, 9).exec("other").mmap(LIBRARY, 0, twin.to_str().unwrap()).at(3 * SECOND),
        &[(4, parse.1)],
    );
    stage.save(&recording);
    let address = stage.stack("solve")[0];
    for (options, expected) in [
        ("", &all[..]),
        ("--comms helper,other", &[solve, parse]),
        ("--pid 7", &[copy, solve]),
        ("--tid 8", &[solve]),
        ("--cpu 0", &[copy]),
        ("--time 1.5,2.5", &[solve]),
        ("--dsos twin", &[parse]),
        ("--symbols copy,parse", &[copy, parse]),
        (&format!("--symbols {address:#x}"), &[solve]),
        (&format!("--symbols {:#x}", address - 4), &[solve]),
        (&format!("--symbols {:#x} --addr-range 3", address - 2), &[solve]),
        ("--max-stack 2", &[(1, "copy solve"), solve, parse]),
        ("--stop-bt solve", &[(1, "copy solve"), (2, "solve"), parse]),
    ] {
        assert_everywhere(&stage, options, expected);
    }
}

#[test]
fn a_switch_has_the_same_effect_everywhere() {
    let Some(stage) = stage() else { return };
    let mut recording = stage.begin(Builder::with_events(&["cpu-clock", "on", "off"], SampleType::CALLCHAIN));
    for (event, stack) in [(0, "copy"), (1, "start"), (0, "solve start"), (2, "start"), (0, "parse")] {
        recording.event(event).sample(&stage.stack(stack));
    }
    stage.save(&recording);
    assert_everywhere(&stage, "--switch-on on --switch-off off", &[(1, "solve start")]);
    stage.sandbox.effects(
        "perfo script -F event --switch-on on --switch-off off {}",
        &[("--show-on-off-events", "on: cpu-clock: off:")],
    );
}

#[test]
fn stacks_start_alike_everywhere() {
    let Some(stage) = stage() else { return };
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    recording.events[0].attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
    recording.mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text");
    recording.sample_with(&stage.stack("parse start"), |sample| {
        sample.ip = KERNEL + 8;
        sample.misc = CpuMode::Kernel as u16;
    });
    // The interrupt of a precise sample comes when `solve` has made a call.
    recording.sample_with(&stage.stack("solve"), |sample| {
        sample.callchain = [vec![context::USER], stage.stack("copy solve start")].concat();
    });
    stage.save(&recording);
    assert_everywhere(&stage, "--exact-leaf", &[(1, "parse start"), (1, "solve start")]);
    assert_everywhere(&stage, "--no-exact-leaf", &[(1, "parse start"), (1, "copy solve start")]);
}

#[test]
fn stacks_that_overflow_the_branch_records_are_stitched_everywhere() {
    let Some(stage) = stage() else { return };
    let mut recording = Builder::new(SampleType::BRANCH_STACK | SampleType::CALLCHAIN);
    recording.events[0].attr.branch_sample_type = BranchSampleType::CALL_STACK | BranchSampleType::HW_INDEX;
    recording.features.cpu_capabilities.push(Capability { name: "branches".into(), value: "2".into() });
    let mut recording = stage.begin(recording);
    let calls = ["solve copy", "parse solve", "start parse"].map(|ends| stage.stack(ends));
    let calls = calls.map(|ends| Branch { from: ends[0], to: ends[1], ..Branch::default() });
    for (leaf, slot, ring) in [("solve", 1, &calls[1..]), ("copy", 0, &calls[..2])] {
        recording.sample_with(&stage.stack(leaf), |sample| sample.branches = ring.to_vec());
        // The index of the latest slot stands before the two branches, of three words each, that end the record.
        let index = recording.records.len() - 7 * 8;
        recording.records[index..index + 8].copy_from_slice(&u64::to_ne_bytes(slot));
    }
    stage.save(&recording);
    assert_everywhere(&stage, "--symbols copy", &[(1, "copy solve parse")]);
    assert_everywhere(&stage, "--symbols copy --stitch-lbr", &[(1, "copy solve parse start")]);
    // These are branches too, so nobody is told to record with -b.
    assert!(stage.sandbox.ok("report --stdio -b").contains("Target Symbol"));
}

#[test]
fn every_command_fails_on_a_cut_recording_and_inject_leaves_no_file() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    stage.samples(&mut recording, &[(3000, "copy start")]);
    stage.save(&recording);
    let whole = fs::read(stage.sandbox.path("perf.data")).unwrap();
    stage.sandbox.write("cut", &whole[..whole.len() / 2]);
    stage.sandbox.write("nothing.pl", "");
    let commands = "report --stdio -i, report -D -i, report --stats -i, script -i, script -s nothing.pl -i, \
        annotate --stdio -i, inject -o out -i, inject -b -o out -i, flamegraph -o - --diff, diff perf.data, \
        data convert --to-json - -i, buildid-list -i, evlist -i";
    for command in commands.split(", ") {
        assert!(stage.sandbox.fails(&format!("{command} cut")).contains("cut: only part"), "{command}");
    }
    assert!(!stage.sandbox.path("out").exists());
}

#[test]
fn a_program_is_no_library_whatever_its_name() {
    let stage = Stage::default();
    let copy = |name: &str| stage.sandbox.write(name, fs::read(&stage.library).unwrap()).display().to_string();
    let mut recording = Builder::new(SampleType::CALLCHAIN);
    recording.task(7, 7).exec("app").mmap(LIBRARY, 0, &copy("my.solver"));
    recording.mmap(LIBRARY.end..LIBRARY.end + LIBRARY.start, 0, &copy("addon.node"));
    stage.save(recording.sample(&[stage.stack("copy")[0] + LIBRARY.start, stage.stack("start")[0]]));
    let profile: Value = serde_json::from_str(&stage.sandbox.ok("data convert --to-firefox -")).unwrap();
    let categories = profile["threads"][0]["frameTable"]["category"].as_array().unwrap().iter();
    let names = categories.map(|index| &profile["meta"]["categories"][index.as_u64().unwrap() as usize]["name"]);
    assert_eq!(Vec::from_iter(names), ["Program", "Library"]);
}

#[test]
fn a_generated_function_is_one_row_in_all_its_copies_and_processes() {
    let sandbox = Sandbox::new();
    for (file, pids) in [("old", &[70][..]), ("perf.data", &[80, 90])] {
        let mut recording = Builder::new(SampleType::empty());
        for &pid in pids {
            sandbox.write(&format!("root/tmp/perf-{pid}.map"), "1000 10 hot\n1010 10 hot\n1020 10 cold\n");
            recording.task(pid, pid).exec("node").mmap(0x1000..0x2000, 0, "//anon");
            for address in [0x1000, 0x1010, 0x1010, 0x1020] {
                recording.sample(&[address]);
            }
        }
        recording.save(&sandbox.path(file)).unwrap();
    }
    let rows = |command: &str| words(&sandbox.ok(&format!("{command} -q --symfs root"))).join(" ");
    assert_eq!(rows("report -i old"), "75.00% node [JIT] tid 70 [.] hot 25.00% node [JIT] tid 70 [.] cold");
    assert_eq!(rows("report"), "75.00% node [JIT] [.] hot 25.00% node [JIT] [.] cold");
    assert_eq!(rows("diff old perf.data"), "75.00% +0.00% [JIT] [.] hot 25.00% +0.00% [JIT] [.] cold");
}

#[test]
fn names_that_are_written_while_a_pipe_is_read_replace_unknown_ones() {
    let sandbox = Sandbox::new();
    let mut map = fs::File::create(sandbox.write("root/tmp/perf-7.map", "")).unwrap();
    let mut script = sandbox.command(PERFO);
    script.args("script -F ip,sym --symfs root".split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut script = script.spawn().unwrap();
    let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
    let mut recording = Builder::new(SampleType::empty());
    recording.task(7, 7).exec("node").mmap(0x1000..0x2000, 0, "//anon");
    let mut sent = 0;
    for (listed, name) in [("", "[unknown]"), ("1000 10 late\n", "late"), ("1000 10 later\n", "later")] {
        map.write_all(listed.as_bytes()).unwrap();
        recording.sample(&[0x1004]).comm("node").round().round().save_as_pipe(&sandbox.path("stream")).unwrap();
        let stream = fs::read(sandbox.path("stream")).unwrap();
        script.stdin.as_mut().unwrap().write_all(&stream[std::mem::replace(&mut sent, stream.len())..]).unwrap();
        assert_eq!(words(&lines.next().unwrap().unwrap()), ["1004", name]);
    }
    assert!(script.wait().unwrap().success());
}

#[test]
fn each_thread_that_reuses_an_id_keeps_its_own_name() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    for turn in 0..50_000 {
        recording.task(7, 7).fork(7, 8).task(7, 8).sample(&stage.stack("copy")).comm(&format!("t{turn}")).exit();
    }
    stage.save(&recording);
    let rows = stage.lines("report -q -s pid");
    assert_eq!((rows.len(), &*rows[0], &*rows[49_999]), (50_000, "0.00% 8:t0", "0.00% 8:t9999"));
}
