//! Damaged input: whatever is wrong with it, perfo ends by itself and does not crash.
//!
//! These run whole commands. The parsers one by one are in `fuzz/`.

mod paths;
mod recordings;
mod texts;

use std::process::Command;

use crate::made_up::Stage;
use crate::support::{Outcome, PERFO};

/// Runs perfo with `arguments` in 1 GB. If it waits for ever it is ended, and so fails.
fn with_little_memory(stage: &Stage, arguments: &str) -> Command {
    let mut shell = stage.sandbox.command("sh");
    // Each thread's stack and heap count.
    shell
        .env("RAYON_NUM_THREADS", "2")
        .arg("-c")
        .arg(format!("ulimit -d 1000000; exec timeout 300 \"$0\" {arguments}"))
        .arg(PERFO);
    shell
}

#[track_caller]
fn assert_survived(outcome: &Outcome, what: &str) {
    const PANIC: i32 = 101;
    let is_explained = outcome.status == Some(0) || !outcome.stderr.is_empty();
    assert!(outcome.status.is_some_and(|status| status != PANIC) && is_explained, "{what}: {outcome:#?}");
}
