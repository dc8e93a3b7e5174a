//! `perfo flamegraph`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::support::{Sandbox, installed, run, skip};

const HOSTILE: &str = "</script><img src>]]>&amp;\"";

/// A sandbox with `two_phases` in it, and its recording in perf.data.
pub(crate) fn recorded(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("two_phases.c", &["-O1", "-g", "-pthread"]);
    run(sandbox.command("objcopy").arg(format!("--redefine-sym=hostile={HOSTILE}")).arg(program)).success();
    sandbox.ok(&format!("record -o perf.data -g -F 999 -e cpu-clock {options} ./two_phases 300"));
    sandbox
}

/// The fields of each symbol in the first event of a report.
pub(crate) fn reported(sandbox: &Sandbox, fields: &str) -> HashMap<String, String> {
    let children = if fields.contains("children") { "--children" } else { "--no-children" };
    let report = sandbox.ok(&format!("report --stdio -g none {children} -s sym -F {fields},sym"));
    let rows = report.lines().skip_while(|line| line.starts_with('#')).take_while(|line| !line.starts_with('#'));
    let rows = rows.filter_map(|row| row.split_once(" [.] ").or(row.split_once(" [k] ")));
    rows.map(|(figures, name)| (name.trim().to_owned(), figures.trim().to_owned())).collect()
}

/// The weight of the folded stacks that contain `part`.
pub(crate) fn weight(folded: &str, part: &str) -> u64 {
    let stacks =
        folded.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(stack, _)| format!("{stack}$").contains(part));
    stacks.map(|(_, weight)| weight.parse::<u64>().unwrap()).sum()
}

#[test]
fn folded_stacks_and_the_svg_add_up_to_the_report() {
    let sandbox = recorded("");
    let (folded, periods) = (sandbox.ok("flamegraph --no-inline -o -"), reported(&sandbox, "period"));
    let whole: u64 = periods.values().map(|period| period.parse::<u64>().unwrap()).sum();
    assert_eq!(weight(&folded, ""), whole);
    assert_eq!(weight(&folded, ";burn$").to_string(), periods["burn"]);
    assert!(sandbox.ok("flamegraph --format svg -o -").contains(&format!("<title>all ({whole} ns, 100.00%)")));

    let share = |part| weight(&folded, part) as f64 / whole as f64;
    assert!((0.5..0.7).contains(&share(";main;parse;burn")), "{folded}");
    assert!((0.1..0.3).contains(&share(";helper;burn")), "{folded}");
    assert_eq!(weight(&sandbox.ok("flamegraph --comms worker -o -"), ""), weight(&folded, "worker;"));
}

#[test]
fn a_command_is_recorded_and_drawn_and_its_status_passed_on() {
    let sandbox = Sandbox::new();
    sandbox.compile("two_phases.c", &["-O1", "-pthread"]);
    let outcome = sandbox.perfo(&["flamegraph", "-o", "out.folded", "--", "sh", "-c", "./two_phases 50; exit 3"]);
    assert_eq!(outcome.status, Some(3), "{outcome:?}");
    let folded = fs::read_to_string(sandbox.path("out.folded")).unwrap();
    assert!(weight(&folded, ";main;parse;burn") > 0, "{folded}");
    assert_eq!(sandbox.ok("flamegraph -o -"), folded);
}

#[test]
fn waiting_is_told_apart() {
    let sandbox = Sandbox::new();
    let folded = sandbox.ok("flamegraph --wall -o - sleep 0.3");
    assert!(weight(&folded, ";[waiting]$") > 270_000_000, "{folded}");
    assert!(sandbox.ok("flamegraph --format svg -o -").contains("ns waiting)</title>"));
    sandbox.ok("record -o perf.data --off-cpu -g sleep 0.3");
    assert!(weight(&sandbox.ok("flamegraph -o -"), ";[waiting]$") > 270_000_000);
}

#[test]
fn the_page_is_the_same_at_any_thread_count() {
    let sandbox = Sandbox::new();
    sandbox.compile("word_index.cpp", &["-O2", "-g", "-pthread"]);
    sandbox.ok("record -o perf.data --call-graph dwarf,8192 -F 999 ./word_index 2000");
    let page = |threads| {
        let mut command = sandbox.command(crate::support::PERFO);
        run(command.env("RAYON_NUM_THREADS", threads).args(["flamegraph", "--format=html", "-o-"])).success().stdout
    };
    assert!(page("1") == page("4"));
}

#[test]
fn mistakes_are_refused_and_lose_nothing() {
    let sandbox = recorded("");
    sandbox.write("old.svg", "kept");
    assert!(sandbox.fails("flamegraph -o ./perf.data --format svg").contains("the recording itself"));
    assert!(sandbox.fails("flamegraph -o out.png").contains("--format"));
    assert!(sandbox.fails("flamegraph -e cycles -o old.svg").contains("but of cpu-clock"));
    assert!(sandbox.fails("flamegraph --comms nobody -o old.svg").contains("no such samples"));
    assert_eq!(fs::read_to_string(sandbox.path("old.svg")).unwrap(), "kept");
}

#[test]
fn the_page_and_the_svg_work_in_a_browser() {
    let crate_root = Path::new(env!("CARGO_MANIFEST_DIR"));
    if !installed("chromium") || !installed("node") || !crate_root.join("../../node_modules/playwright-core").exists() {
        return skip("needs chromium, node and `npm ci`");
    }
    let sandbox = recorded("-e page-faults/period=1/");
    sandbox.ok("record -g -F 999 -e cpu-clock -o old.data ./two_phases 10");
    for options in ["-o page.html", "-o graph.svg", "-o diff.html --diff old.data"] {
        sandbox.ok(&format!("flamegraph {options}"));
    }
    let (own, total) = (reported(&sandbox, "overhead"), reported(&sandbox, "overhead_children"));
    let mut node = sandbox.command("node");
    node.arg(crate_root.join("tests/browser/flame_graph.js"));
    run(node.args([HOSTILE, &own["burn"], &total["parse"], &total[HOSTILE]])).success();
}
