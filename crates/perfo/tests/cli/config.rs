//! `perfo config`.

use std::fs;

use crate::support::{PERFO, Sandbox, run};

#[test]
fn a_change_keeps_comments_and_layout() {
    let sandbox = Sandbox::new();
    let file = sandbox.write(".perfconfig", "# mine\n[report]\n  children = true # why\n\n[ui]\n");
    sandbox.ok("config report.children=false report.group=no call-graph.order=a#b");
    let expected =
        "# mine\n[report]\n  children = false # why\n\tgroup = no\n\n[ui]\n[call-graph]\n\torder = \"a#b\"\n";
    assert_eq!(fs::read_to_string(file).unwrap(), expected);
    assert_eq!(sandbox.ok("config -l"), "report.children=false\nreport.group=no\ncall-graph.order=a#b\n");
    assert_eq!(sandbox.ok("config report.group report.absent"), "report.group=no\n");
}

#[test]
fn a_bad_change_changes_nothing() {
    let sandbox = Sandbox::new();
    let file = sandbox.write(".perfconfig", "[a]\nb = 1\n");
    assert!(sandbox.fails("config a.b=2 nodot=3").contains("'nodot' is not of the form SECTION.NAME"));
    assert_eq!(fs::read_to_string(file).unwrap(), "[a]\nb = 1\n");
}

#[test]
fn the_environment_can_choose_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write(".perfconfig", "[a]\nb = home\n");
    let other = sandbox.write("other", "[a]\nc = other\n");
    assert_eq!(run(sandbox.command(PERFO).arg("config").env("PERF_CONFIG", other)).stdout, "a.c=other\n");
}
