//! Damaged input: whatever is wrong with it, perfo ends by itself and does not crash.
//!
//! These run whole commands. The parsers one by one are in `fuzz/`.

mod paths;
mod recordings;
mod texts;

use crate::support::Outcome;

#[track_caller]
fn assert_survived(outcome: &Outcome, what: &str) {
    const PANIC: i32 = 101;
    let is_explained = outcome.status == Some(0) || !outcome.stderr.is_empty();
    assert!(outcome.status.is_some_and(|status| status != PANIC) && is_explained, "{what}: {outcome:#?}");
}
