//! `perfo script`, on recordings whose content is known.

use perfo_data::{Branch, BranchSampleType, SampleType};
use serde_json::{Value, json};

use crate::made_up::Stage;
use crate::support::{PERFO, run};

const SECOND: u64 = 1_000_000_000;

fn two_samples(extra: SampleType) -> Stage {
    let stage = Stage::default();
    let mut recording = stage.recording(extra);
    recording.at(5 * SECOND).sample(&stage.stack("copy parse start"));
    recording.at(7 * SECOND + 1999).on_cpu(3).sample(&stage.stack("solve start"));
    stage.save(&recording);
    stage
}

#[test]
fn a_sample_has_the_layout_that_flame_graph_tools_read() {
    let stage = two_samples(SampleType::CALLCHAIN);
    let (library, [solve, start]) = (&stage.library, stage.stack("solve start").try_into().unwrap());
    let with_stack = format!(
        "app       7 [003]     7.000001:       1000 cpu-clock: \n\t{solve:16x} solve+0x4 ({library})\n\t{start:16x} start+0x4 ({library})\n\n"
    );
    assert_eq!(stage.sandbox.ok("script -C 3"), with_stack);
    let flat = format!(
        "             app       7 [003]     7.000001:       1000 cpu-clock:  {solve:16x} solve+0x4 ({library})\n"
    );
    assert_eq!(stage.sandbox.ok("script -C 3 -G"), flat);
}

#[test]
fn fields_are_replaced_adjusted_and_chosen_by_kind() {
    let stage = two_samples(SampleType::empty());
    assert_eq!(stage.lines("script -F pid,tid,time --ns"), ["7/7 5.000000000:", "7/7 7.000001999:"]);
    assert_eq!(stage.lines("script -F -ip,-period -F -comm,+misc -S copy"), ["7 [000] U 5.000000: cpu-clock:"]);
    assert_eq!(stage.lines("script -F sw:cpu -F hw:comm"), ["[000]", "[003]"]);
    assert_eq!(stage.sandbox.ok("script -F sw:"), "");
}

#[test]
fn a_field_that_cannot_be_printed_is_refused() {
    let stage = two_samples(SampleType::empty());
    assert!(stage.sandbox.fails("script -F comm,preiod").contains("unknown field 'preiod'; did you mean 'period'?"));
    assert!(
        stage
            .sandbox
            .fails("script -F +addr")
            .contains("ADDR attribute set. Cannot print 'addr' field. Record with -d")
    );
    assert!(stage.sandbox.fails("script -F ip,symoff").contains("'symoff' needs field 'sym'"));
}

#[test]
fn stacks_can_be_cut() {
    let stage = two_samples(SampleType::CALLCHAIN);
    let names = |options| {
        let lines = stage.lines(&format!("script -F ip,sym {options}"));
        lines.iter().map(|line| line.split(' ').nth(1).unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("--max-stack 1"), "copy solve");
    assert_eq!(names("--stop-bt parse"), "copy parse solve start");
}

#[test]
fn side_band_records_stand_among_the_samples() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    stage.save(recording.sample(&stage.stack("copy")).fork(8, 8).task(7, 7).exit());
    let expected = ["app PERF_RECORD_COMM exec: app:7/7", "app", "app PERF_RECORD_FORK(8:8):(7:7)"];
    assert_eq!(stage.lines("script -F comm --show-task-events")[..3], expected);
    let mapping = &stage.lines("script -F comm --show-mmap-events")[0];
    assert!(mapping.contains("PERF_RECORD_MMAP2 7/7: [0x100000(0x100000) @ 0 ") && mapping.ends_with(&stage.library));
}

#[test]
fn branches_are_shown_as_addresses_names_offsets_and_code() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::BRANCH_STACK);
    recording.events[0].attr.branch_sample_type = BranchSampleType::ANY;
    let [from, to] = stage.stack("parse copy").try_into().map(|both: [u64; 2]| both.map(|inside| inside - 4)).unwrap();
    let branch = Branch { from, to, mispredicted: true, cycles: 9, kind: 4, ..Branch::default() };
    stage.save(recording.sample_with(&[to], |sample| sample.branches = vec![branch]));
    assert_eq!(stage.lines("script -F brstack"), [format!("{from:#x}/{to:#x}/M/-/-/9/CALL/-")]);
    assert_eq!(stage.lines("script -F brstacksym"), ["parse+0x0/copy+0x0/M/-/-/9/CALL/-"]);
    assert!(stage.lines("script -F brstackoff")[0].starts_with(&format!("{:#x}/", from - 0x10_0000)));
    let code = stage.lines("script -F sym,brstackinsn");
    assert_eq!([&code[0], &code[2]], ["parse+0x0:", "copy+0x0:"]);
    assert!(code[1].starts_with(&format!("{from:016x} insn: ")) && code[1].ends_with("# MISPRED 9 cycles [9]"));
}

#[test]
fn code_without_a_symbol_is_decoded_too() {
    let stage = Stage::default();
    let entry = stage.stack("copy")[0] - 4;
    stage.save(stage.recording(SampleType::empty()).sample(&[entry]));
    let named = stage.lines("script -F sym,ip,insn");
    run(stage.sandbox.command("strip").args(["-R", ".dynsym"]).arg(&stage.library)).success();
    stage.save(stage.recording(SampleType::empty()).sample(&[entry]));
    assert!(named[0].contains(" copy insn: "), "{named:?}");
    assert_eq!(stage.lines("script -F sym,ip,insn"), [named[0].replace("copy", "[unknown]")]);
}

#[test]
fn a_name_stays_text_on_a_terminal_and_in_json() {
    let (stage, name) = (Stage::default(), "a\x1b[2J\n\"b");
    stage.save(stage.recording(SampleType::CALLCHAIN).comm(name).at(SECOND).sample(&stage.stack("copy start")));
    assert_eq!(stage.lines("script -F comm"), [r#"a\x1b[2J\x0a"b"#]);
    let sample: Value = serde_json::from_str(&stage.sandbox.ok("script --json")).unwrap();
    assert_eq!((&sample["comm"], &sample["time"], &sample["sym"]), (&json!(name), &json!(SECOND), &json!("copy")));
    let address = format!("{:#x}", stage.stack("start")[0]);
    assert_eq!(sample["stack"][1], json!({"ip": address, "sym": "start", "symoff": 4, "dso": stage.library}));
}

/// Enough samples for several slices, so that what one line takes from the one before has to cross them.
#[test]
fn relative_times_and_switches_hold_across_threads() {
    let stage = Stage::default();
    let mut recording =
        stage.begin(perfo_data::write::Builder::with_events(&["work", "on", "off"], SampleType::empty()));
    let stack = stage.stack("copy");
    for step in 0..40_000 {
        let event = usize::from(step == 15_000) + 2 * usize::from(step == 30_001);
        recording.at(SECOND + 1000 * step).event(event).sample(&stack);
    }
    stage.save(&recording);
    for threads in ["1", "4"] {
        let times = |option| {
            let args = ["script", "-F", "time", "--switch-on", "on", "--switch-off", "off", option];
            run(stage.sandbox.command(PERFO).args(args).env("RAYON_NUM_THREADS", threads)).success().stdout
        };
        let expected: String = (0..15_000).map(|step| format!("    0.{step:06}: \n")).collect();
        assert!(times("--reltime") == expected);
        assert!(times("--deltatime") == "    0.000000: \n".to_owned() + &"    0.000001: \n".repeat(14_999));
    }
}

#[test]
fn each_event_can_have_a_file() {
    let stage = Stage::default();
    let mut recording = stage.begin(perfo_data::write::Builder::with_events(&["../a", "b"], SampleType::empty()));
    stage.save(recording.event(1).sample(&[1]).event(0).sample(&[2]).sample(&[3]));
    stage.sandbox.ok("script --per-event-dump -F ip");
    let read = |name| std::fs::read_to_string(stage.sandbox.path(name)).unwrap().split_whitespace().collect::<String>();
    assert_eq!([read("perf.data..._a.dump"), read("perf.data.b.dump")], ["23", "1"]);
}

#[test]
fn a_loaded_filter_chooses_samples_and_prints_between_them() {
    let stage = two_samples(SampleType::empty());
    stage.sandbox.compile("keep_symbol.c", &["-shared", "-fPIC"]);
    assert_eq!(stage.lines("script -F time --dlfilter keep_symbol --dlarg solve"), ["7 solve+4 7.000001:", "stopped"]);
    assert_eq!(stage.lines("script -C 0 --dlfilter keep_symbol --dlarg solve"), ["stopped"]);
    assert!(stage.sandbox.fails("script --dlfilter keep_symbol").contains("start failed with -22"));
    assert!(stage.sandbox.fails("script --dlfilter absent.so").contains("absent.so: cannot load the filter"));
}

#[test]
fn the_counts_of_a_branch_are_letters() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::BRANCH_STACK);
    recording.events[0].attr.branch_sample_type = BranchSampleType::ANY | BranchSampleType::COUNTERS;
    recording.features.cpu_capabilities =
        vec![perfo_data::features::Capability { name: "branch_counter_width".into(), value: "2".into() }];
    let [from, to] = stage.stack("parse copy").try_into().map(|both: [u64; 2]| both.map(|inside| inside - 4)).unwrap();
    let branch = Branch { from, to, counters: 0b11_00_10, ..Branch::default() };
    stage.save(recording.sample_with(&[to], |sample| sample.branches = vec![branch]));
    assert!(stage.sandbox.ok("script -F brstackinsn,brcntr").contains("br_cntr: AACCC+\t"));
}

#[test]
fn diff_and_annotate_dump_records_as_report_does() {
    let stage = two_samples(SampleType::empty());
    let samples = |line| stage.sandbox.ok(line).matches("PERF_RECORD_SAMPLE").count();
    assert_eq!([samples("annotate -D"), samples("diff -D perf.data perf.data")], [2, 4]);
}
