//! What the installed perf records, read by perf and by perfo. It may be of any release, so layouts are not compared.

use std::collections::BTreeSet;

use crate::listings::plain;
use crate::support::{Sandbox, installed, run, skip};

struct Peer(Sandbox);

impl Peer {
    /// With `two_phases`, recorded with each of the options into a file of that number.
    fn new(recordings: &[&str]) -> Option<Self> {
        if !installed("perf") {
            skip("needs perf");
            return None;
        }
        let peer = Self(Sandbox::new());
        peer.0.compile("two_phases.c", &["-O1", "-g", "-pthread", "-fno-omit-frame-pointer"]);
        for (number, options) in recordings.iter().enumerate() {
            peer.perf(&format!(
                "record -q -F 999 -e cpu-clock:u {options} -o {number} ./two_phases {}",
                60 + 40 * number
            ));
        }
        Some(peer)
    }

    fn perf(&self, line: &str) -> String {
        run(self.0.command("perf").args(line.split_whitespace())).success().stdout
    }

    /// Expects that `digest` makes the same, and something, of the lines of both.
    #[track_caller]
    fn agree<T: PartialEq + std::fmt::Debug + Default>(&self, line: &str, digest: impl Fn(Vec<String>) -> T) {
        let lines = |text: String| {
            // Older perfs stretch `_init` over the linker's stubs.
            let is_stub = |line: &str| line.ends_with("] _init") || line.ends_with("@plt");
            text.lines()
                .filter(|it| !it.starts_with('#'))
                .map(plain)
                .filter(|it| !it.is_empty() && !is_stub(it))
                .collect()
        };
        let theirs = digest(lines(self.perf(line)));
        assert_ne!(theirs, T::default(), "{line}");
        assert_eq!(digest(lines(self.0.ok(line))), theirs, "{line}");
    }
}

/// Rows that weigh the same may come in any order.
fn unordered(lines: Vec<String>) -> BTreeSet<String> {
    lines.into_iter().collect()
}

#[test]
fn report_has_the_rows_of_perf() {
    let Some(peer) = Peer::new(&["--sample-cpu", "-g", "-g -z", "--call-graph dwarf"]) else { return };
    let own = "--stdio -d two_phases --no-inline";
    for options in
        ["", "-n --show-total-period -s sym", "-s pid,cpu,dso", "--percentage relative", "-c two_phases -s comm,sym"]
    {
        peer.agree(&format!("report -i 0 {own} {options}"), unordered);
    }
    for file in 1..=3 {
        peer.agree(&format!("report -i {file} {own} --no-children -g none"), unordered);
    }
    peer.agree(
        &format!("report -i 1 {own} --no-children -s comm,sym -g folded,0,callee,count --max-stack 2 -S burn"),
        unordered,
    );
}

#[test]
fn script_has_the_lines_of_perf() {
    let Some(peer) = Peer::new(&["--sample-cpu", "-g", "--call-graph dwarf"]) else { return };
    for options in ["", "-F pid,tid,cpu,time,period,event --ns", "-F ip,sym,symoff,dso --reltime -F +time", "-c worker"]
    {
        peer.agree(&format!("script -i 0 -S burn {options}"), |lines| lines);
    }
    let names =
        |lines: Vec<String>| Vec::from_iter(lines.iter().filter_map(|it| Some(it.split_once(' ')?.1.to_owned())));
    for file in [1, 2] {
        peer.agree(&format!("script -i {file} -S burn -F ip,sym --no-inline --max-stack 2"), names);
    }
}

#[test]
fn diff_has_the_figures_of_perf() {
    let Some(peer) = Peer::new(&["", ""]) else { return };
    for options in ["", "-c ratio", "-c wdiff:1,2", "-p"] {
        peer.agree(&format!("diff -s sym -S burn {options} 0 1"), unordered);
    }
}

#[test]
fn annotate_has_the_samples_of_perf_on_the_same_instructions() {
    let Some(peer) = Peer::new(&[""]) else { return };
    let instruction = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
        [count, ":", address, operation, ..] => {
            Some((count.parse::<u32>().ok()?, address.to_owned(), operation.to_owned()))
        }
        _ => None,
    };
    peer.agree("annotate -i 0 --stdio -n -s burn", |lines| Vec::from_iter(lines.iter().filter_map(instruction)));
}
