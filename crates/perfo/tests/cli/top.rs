//! `top`, on a program that spins in a known function.

use std::process::Child;

use crate::listings::Program;
use crate::support::skip;
use crate::terminal::Terminal;

/// `loops`, running until this is dropped.
struct Spinner {
    program: Program,
    child: Child,
}

impl Spinner {
    /// None if this user may not sample.
    fn start() -> Option<Self> {
        let program = Program::loops();
        let may_sample = program.sandbox.perfo(&["record", "-o", "probe.data", "true"]).status == Some(0);
        may_sample.then(|| Self { child: program.sandbox.command(&program.path).spawn().unwrap(), program })
    }

    fn top(&self, options: &str) -> Terminal {
        Terminal::start(&self.program.sandbox, &format!("top -F 499 -d 0.2 -p {} {options}", self.child.id()), &[])
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn the_browser_shows_stacks_and_code_as_they_run() {
    let Some(mut spinner) = Spinner::start() else { return skip("may not use perf events") };
    let mut terminal = spinner.top("-g --no-inline");
    terminal.shows("loops [.] main").shows("lost: ").press("/count\r").selects("loops [.] count");
    terminal.press("a").shows("/* hot */");
    let title = terminal.lines()[0].clone();
    terminal.until("newer samples", |it| it.lines()[0] != title).shows("/* hot */");
    terminal.press("qz").shows("[zero]").press("f").shows("[frozen]").press("f").hides("[frozen]");
    spinner.child.kill().unwrap();
    spinner.child.wait().unwrap();
    assert!(terminal.ends().success(), "it ends with its target");
}

#[test]
fn text_mode_has_its_own_keys() {
    let Some(spinner) = Spinner::start() else { return skip("may not use perf events") };
    let mut terminal = spinner.top("--stdio -E 3 --sort comm,sym");
    terminal.shows("PerfTop:").shows("% loops [.] count");
    terminal.press("scount\n").shows("count /").hides("[.] count").press("S").shows("[.] count");
    terminal.press("U").hides("[.] count").press("?").shows("Press a key").press("U").shows("[.] count");
    assert!(terminal.press("q").ends().success());
}

#[test]
fn samples_count_only_between_the_on_and_off_events() {
    let Some(spinner) = Spinner::start() else { return skip("may not use perf events") };
    let mut terminal = spinner.top("--stdio -e cpu-clock,task-clock,alignment-faults --switch-on task-clock");
    terminal.shows("[.] count");
    // The program makes no misaligned access, so this switch never comes on.
    let mut terminal = spinner.top("--stdio -e cpu-clock,alignment-faults --switch-on alignment-faults");
    let has_samples = |line: &String| line.starts_with("PerfTop:") && !line.starts_with("PerfTop: 0 ");
    terminal.until("samples", |it| it.lines().iter().any(has_samples)).press("?").shows("Press a key");
    assert!(!terminal.screen().contents().contains("[.] count"));
}

#[test]
fn the_first_of_the_chosen_fields_orders_the_rows() {
    let Some(spinner) = Spinner::start() else { return skip("may not use perf events") };
    let mut terminal = spinner.top("--stdio -E 1 --fields overhead,sym");
    terminal.until("the hottest function alone", |it| it.lines().iter().any(|line| line.ends_with("% [.] count")));
}
