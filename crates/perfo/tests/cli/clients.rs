//! Other people's tools, with perfo in perf's place.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::flamegraph::{recorded, reported};
use crate::support::{PERFO, Sandbox, installed, run, skip};

#[test]
fn cargo_flamegraph_records_and_draws() {
    if !installed("flamegraph") {
        return skip("needs cargo-flamegraph");
    }
    let sandbox = Sandbox::new();
    sandbox.compile("two_phases.c", &["-O1", "-g", "-pthread"]);
    run(sandbox.command("flamegraph").env("PERF", PERFO).stdout(Stdio::null()).args(["--", "./two_phases", "100"]))
        .success();
    let svg = fs::read_to_string(sandbox.path("flamegraph.svg")).unwrap();
    assert!(["main", "parse", "burn"].iter().all(|name| svg.contains(&format!("<title>{name} ("))), "{svg}");
}

#[test]
fn samply_imports_every_sample() {
    if !installed("samply") {
        return skip("needs samply");
    }
    let sandbox = recorded("");
    run(sandbox.command("samply").args(["import", "--save-only", "-o", "out.json", "perf.data"])).success();
    let profile: serde_json::Value = serde_json::from_slice(&fs::read(sandbox.path("out.json")).unwrap()).unwrap();
    let imported: u64 =
        profile["threads"].as_array().unwrap().iter().flat_map(|it| it["samples"]["length"].as_u64()).sum();
    assert_eq!(imported, reported(&sandbox, "sample").values().map(|count| count.parse::<u64>().unwrap()).sum::<u64>());
    assert!(profile["libs"].as_array().unwrap().iter().any(|library| library["name"] == "two_phases"));
}

#[test]
fn perf2bolt_attributes_samples() {
    if !installed("perf2bolt-16") {
        return skip("needs perf2bolt-16");
    }
    let sandbox = Sandbox::new();
    sandbox.compile("two_phases.c", &["-O1", "-pthread", "-Wl,-q"]);
    sandbox.ok("record -o perf.data -e cpu-clock:u ./two_phases 50");
    symlink(PERFO, sandbox.path("perf")).unwrap();
    let mut bolt = sandbox.command("/usr/bin/env");
    bolt.arg(format!("PATH={}:/usr/bin", sandbox.path("").display()));
    run(bolt.args(["perf2bolt-16", "--aggregate-only", "-nl", "-p", "perf.data", "-o", "out.fdata", "./two_phases"]))
        .success();
    let profile = fs::read_to_string(sandbox.path("out.fdata")).unwrap();
    let counts = profile.lines().filter(|line| line.contains(" burn ")).filter_map(|line| line.rsplit(' ').next());
    let in_burn: u64 = counts.map(|count| count.parse::<u64>().unwrap()).sum();
    assert_eq!(in_burn.to_string(), reported(&sandbox, "sample")["burn"]);
}
