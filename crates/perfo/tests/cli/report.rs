//! `report`, on recordings whose profile is known by construction.

use perfo_data::features::Group;
use perfo_data::write::Builder;
use perfo_data::{AttrFlags, Branch, SampleType, Switch};

use crate::made_up::Stage;

/// 100 samples: `copy` 50, under two callers; `solve` 30, recursing; `parse` 20.
fn profile() -> Stage {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    let stacks = [(40, "copy solve start"), (10, "copy parse start"), (30, "solve solve start"), (20, "parse start")];
    stage.samples(&mut recording, &stacks);
    stage.save(&recording);
    stage
}

#[test]
fn callers_are_charged_once_with_what_their_callees_cost() {
    let expected =
        ["100.00% 0.00% [.] start", "70.00% 30.00% [.] solve", "50.00% 50.00% [.] copy", "30.00% 20.00% [.] parse"];
    assert_eq!(profile().lines("report -q -g none -s sym"), expected);
}

#[test]
fn a_call_tree_is_drawn_as_perf_draws_it() {
    let expected = "    50.00%  app      functions
            |
            ---copy
               |
               |--40.00%--solve
               |          start
               |
                --10.00%--parse
                          start";
    let text = profile().sandbox.ok("report -q --no-children -s comm,dso -S copy");
    assert_eq!(text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n"), expected);
}

#[test]
fn graph_shapes_thresholds_and_values() {
    let stage = profile();
    let below_the_row =
        |settings: &str| stage.lines(&format!("report -q --no-children -s comm -S copy -g {settings}")).split_off(1);
    assert_eq!(below_the_row("folded,caller,count"), ["40 start;solve;copy", "10 start;parse;copy"]);
    assert_eq!(below_the_row("folded,15,period"), ["40000 copy;solve;start"]);
    assert_eq!(below_the_row("flat,0,1"), ["40.00%", "copy", "solve", "start"]);
    assert_eq!(below_the_row("fractal,50"), ["|", "---copy", "|", "|--80.00%--solve", "| start", "--20.00%--[...]"]);
}

#[test]
fn filters_keep_or_rescale_shares() {
    let stage = profile();
    let rows = |options: &str| stage.lines(&format!("report -q --no-children -g none -s sym {options}"));
    assert_eq!(rows("-S solve,parse"), ["30.00% [.] solve", "20.00% [.] parse"]);
    assert_eq!(rows("-S solve,parse --percentage relative"), ["60.00% [.] solve", "40.00% [.] parse"]);
    assert_eq!(rows("--time 0%-40%"), ["100.00% [.] copy"]);
    assert_eq!(rows("--percent-limit 25"), ["50.00% [.] copy", "30.00% [.] solve"]);
    assert_eq!(rows("--ignore-callees solve"), ["70.00% [.] solve", "20.00% [.] parse", "10.00% [.] copy"]);
    assert_eq!(rows("-x -p parse"), ["20.00% [.] parse parse", "10.00% [.] copy parse"]);
}

#[test]
fn each_level_of_a_hierarchy_sums_the_one_below() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    stage.samples(&mut recording, &[(1, "copy"), (2, "solve")]);
    stage.samples(recording.fork(7, 8).comm("worker"), &[(5, "copy")]);
    stage.save(&recording);
    let expected = ["62.50% worker", "62.50% [.] copy", "37.50% app", "25.00% [.] solve", "12.50% [.] copy"];
    assert_eq!(stage.lines("report -q -H -s comm,sym"), expected);
}

#[test]
fn a_group_shares_rows_and_can_be_sorted_by_any_member() {
    let stage = Stage::default();
    let mut recording = stage.begin(Builder::with_events(&["time", "faults"], SampleType::empty()));
    recording.features.groups.push(Group { name: "{anon_group}".into(), leader: 0, members: 2 });
    stage.samples(&mut recording, &[(3, "solve"), (1, "copy")]);
    stage.samples(recording.event(1), &[(2, "copy")]);
    stage.save(&recording);
    assert_eq!(
        stage.lines("report -q -s sym --group-sort-idx 1"),
        ["25.00% 100.00% [.] copy", "75.00% 0.00% [.] solve"]
    );
    assert_eq!(stage.lines("report -q -s sym --no-group"), ["75.00% [.] solve", "25.00% [.] copy", "100.00% [.] copy"]);
    assert_eq!(stage.lines("report -q -s sym --no-group --switch-on faults"), ["100.00% [.] copy"]);
}

#[test]
fn latency_divides_a_sample_among_the_threads_that_ran() {
    let stage = Stage::default();
    let mut recording = Builder::new(SampleType::empty());
    recording.events[0].attr.flags |= AttrFlags::CONTEXT_SWITCH;
    let mut recording = stage.begin(recording);
    stage.samples(&mut recording, &[(3, "parse")]);
    (8..11).for_each(|tid| {
        _ = recording
            .task(7, 7)
            .fork(7, tid)
            .encode(|out| out.switch(&Switch { out: false, preempted: false, other: None }))
    });
    stage.samples(&mut recording, &[(4, "solve")]);
    stage.save(&recording);
    assert_eq!(stage.lines("report -q -s sym --latency"), ["75.00% 42.86% [.] parse", "25.00% 57.14% [.] solve"]);
}

fn branch(stage: &Stage, ends: &str, cycles: u16) -> Branch {
    Branch { from: stage.stack(ends)[0], to: stage.stack(ends)[1], predicted: true, cycles, ..Branch::default() }
}

#[test]
fn branches_are_counted_and_their_loops_are_folded() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::BRANCH_STACK);
    let turn = [branch(&stage, "solve copy", 2), branch(&stage, "copy solve", 8)];
    let branches = [&turn[..], &turn, &turn, &turn, &[branch(&stage, "start solve", 5)]].concat();
    recording.sample_with(&stage.stack("copy"), |sample| sample.branches = branches);
    stage.save(&recording);
    let expected = ["4 [.] copy [.] solve", "4 [.] solve [.] copy", "1 [.] start [.] solve"];
    assert_eq!(stage.lines("report -q -F sample,symbol_from,symbol_to"), expected);
    let history = stage.lines("report -q --branch-history --no-children");
    assert!(
        history[0].contains(" 100.0% 0 5"),
        "every branch was predicted, and they took 5 cycles on average: {history:?}"
    );
    assert_eq!(history.last().unwrap(), "start +4 (cycles:5 iter:3 avg_cycles:10)");
}

#[test]
fn names_stay_text_in_every_format() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    recording.comm("a,\"\x1b[2J\nb").sample(&stage.stack("copy"));
    stage.save(&recording);
    assert_eq!(stage.lines("report -q -t , -s comm,sym"), [r#"100.00%,a."\x1b[2J\x0ab,[.] copy"#]);
    let json: serde_json::Value = serde_json::from_str(&stage.sandbox.ok("report --json")).unwrap();
    assert_eq!(json[0]["rows"][0]["comm"], "a,\"\x1b[2J\nb");
    assert_eq!((&json[0]["rows"][0]["symbol"], &json[0]["rows"][0]["overhead"]), (&"copy".into(), &100.0.into()));
}

#[test]
fn a_key_that_cannot_be_used_says_why() {
    let stage = profile();
    assert!(stage.sandbox.fails("report -s symbl").contains("did you mean 'symbol'"));
    assert!(stage.sandbox.fails("report -s dso_from").contains("branch stacks"));
    assert!(stage.sandbox.fails("report -s type").contains("data-type profiling"));
    assert!(stage.sandbox.fails("report --latency").contains("record with --latency"));
}
