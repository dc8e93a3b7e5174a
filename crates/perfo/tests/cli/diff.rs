//! `diff`, on recordings whose difference is known by construction.

use std::fs;

use perfo_data::SampleType;
use perfo_data::write::Builder;

use crate::made_up::{LIBRARY, Stage};

/// `solve` takes three times as long in the second recording, `copy` stays within noise, and `parse` is gone.
fn recordings(second_library: &str) -> Stage {
    let stage = Stage::default();
    let renamed = stage.sandbox.path(second_library);
    fs::write(&renamed, fs::read(&stage.library).unwrap()).unwrap();
    let mut old = stage.recording(SampleType::empty());
    stage.samples(&mut old, &[(500, "copy"), (400, "solve"), (100, "parse")]);
    old.save(&stage.sandbox.path("perf.data.old")).unwrap();
    let mut new = Builder::new(SampleType::empty());
    new.task(9, 9).exec("app").mmap(LIBRARY, 0, renamed.to_str().unwrap());
    stage.samples(&mut new, &[(520, "copy"), (1200, "solve")]);
    stage.save(&new);
    stage
}

#[test]
fn each_method_computes_what_its_name_says() {
    let stage = recordings("functions");
    let rows = |options: &str| stage.lines(&format!("diff -q -s sym {options}"));
    assert_eq!(rows(""), ["40.00% +29.77% [.] solve", "50.00% -19.77% [.] copy", "10.00% [.] parse"]);
    assert_eq!(rows("-b -c ratio -o 0"), ["50.00% 1.040000 [.] copy", "40.00% 3.000000 [.] solve"]);
    assert_eq!(rows("-b -c wdiff:2,1"), ["40.00% 400000 [.] solve", "50.00% -480000 [.] copy"]);
    assert!(stage.sandbox.perfo(&["diff"]).stderr.contains("-c time"), "the totals differ, so shares mislead");
}

#[test]
fn time_matches_a_renamed_binary_and_marks_noise() {
    let expected = [
        "0.4 ms 1.2 ms +0.8 ms +200.0% functions [.] solve",
        "0.1 ms -0.1 ms -100.0% functions [.] parse",
        "0.5 ms 0.5 ms +0.0 ms +4.0% ~ functions [.] copy",
    ];
    assert_eq!(recordings("next-build").lines("diff -q -c time"), expected);
}

#[test]
fn a_regression_beyond_the_limit_fails_and_is_named() {
    let stage = recordings("next-build");
    let message = stage.sandbox.fails("diff --fail-above 10");
    assert!(message.contains("solve grew") && !message.contains("copy"), "{message}");
    stage.sandbox.ok("diff --fail-above 90");
    stage.sandbox.ok("diff --fail-above 10 perf.data perf.data");
}
