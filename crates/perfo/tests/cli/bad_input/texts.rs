//! What people type.

use perfo_data::SampleType;
use perfo_events::Catalog;
use serde_json::json;

use super::{Dice, assert_survived};
use crate::made_up::Stage;
use crate::support::{PERFO, Sandbox, run};

#[test]
fn a_mistyped_event_is_understood_or_explained() {
    const EVENTS: [&str; 4] = [
        "{cpu-clock,page-faults/period=100,name='a b'/u}:S,r1a8:kpp",
        "software/config=0x3,call-graph=dwarf,stack-size=64/k",
        "mem:0x1000/8:rw",
        "L1-dcache-load-misses:W,duration_time",
    ];
    let (catalog, mut dice) = (Catalog::new(), Dice::new());
    for text in EVENTS.iter().cycle().take(8000).map(|text| dice.mistype(text)) {
        match catalog.parse(&text) {
            Ok(groups) => assert!(groups.iter().all(|group| !group.events.is_empty()), "{text:?}"),
            Err(error) => assert!(!error.to_string().is_empty(), "{text:?}"),
        }
    }
}

#[test]
fn mistyped_metrics_do_not_hide_a_sound_one() {
    const SOUND: &str =
        r"max(d_ratio(page\-faults, 2), 1e3) if #num_cpus > 1 else software@cpu\-clock@ % 7 - duration_time";
    let (sandbox, mut dice) = (Sandbox::new(), Dice::new());
    let deep = ["(".repeat(100_000), "-".repeat(100_000) + "1", "1+".repeat(100_000) + "1"];
    let expressions = (0..3000).map(|_| dice.mistype(SOUND)).chain(deep).chain([SOUND.into()]);
    let metrics: Vec<_> =
        expressions.enumerate().map(|(n, text)| json!({"MetricName": format!("m{n}"), "MetricExpr": text})).collect();
    sandbox.write("metrics.json", json!(metrics).to_string());
    let listed =
        run(sandbox.command(PERFO).args(["list", "metric"]).env("PERFO_EVENT_TABLES", sandbox.path(""))).success();
    assert!(listed.stdout.contains(&format!("m{}", metrics.len() - 1)));
}

#[test]
fn a_mistyped_configuration_is_survived() {
    const CONFIG: &str = "[report]\n\tpercent-limit = 0.5 # low\n\tsort_order = \"dso,sym\"\n[call-graph]\nthreshold = 1\nprint-limit = 4k\n";
    let (stage, mut dice) = (Stage::default(), Dice::new());
    stage.save(stage.recording(SampleType::CALLCHAIN).sample(&stage.stack("copy start")));
    for text in (0..300).map(|_| dice.mistype(CONFIG)) {
        stage.sandbox.write(".perfconfig", &text);
        assert_survived(&stage.sandbox.perfo(&["report", "--stdio"]), &text);
    }
}
