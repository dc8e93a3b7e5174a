//! What people type.

use perfo_data::SampleType;
use perfo_fuzz::Dice;
use serde_json::json;

use super::assert_survived;
use crate::made_up::Stage;
use crate::support::{PERFO, Sandbox, run};

#[test]
fn mistyped_metrics_do_not_hide_a_sound_one() {
    const SOUND: &str =
        r"max(d_ratio(page\-faults, 2), 1e3) if #num_cpus > 1 else software@cpu\-clock@ % 7 - duration_time";
    let (sandbox, mut dice) = (Sandbox::new(), Dice::default());
    let deep = ["(".repeat(100_000), "-".repeat(100_000) + "1", "1+".repeat(100_000) + "1"];
    let expressions = (0..300)
        .map(|_| String::from_utf8_lossy(&dice.mistype(SOUND.as_bytes(), "")).into())
        .chain(deep)
        .chain([SOUND.into()]);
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
    let (stage, mut dice) = (Stage::default(), Dice::default());
    stage.save(stage.recording(SampleType::CALLCHAIN).sample(&stage.stack("copy start")));
    for text in (0..300).map(|_| dice.mistype(CONFIG.as_bytes(), "")) {
        stage.sandbox.write(".perfconfig", &text);
        assert_survived(&stage.sandbox.perfo(&["report", "--stdio"]), &text.escape_ascii().to_string());
    }
}
