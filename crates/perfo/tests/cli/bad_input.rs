//! Damaged recordings: whatever is wrong with one, a command ends by itself and does not crash.

use std::fs;

use perfo_data::write::Builder;
use perfo_data::{Branch, SampleType};

use crate::made_up::Stage;

const PANIC: i32 = 101;
const COMMANDS: [&str; 6] = [
    "report --stdio --no-branch-stack --header -I",
    "report --stdio --branch-history --hierarchy",
    "report -D",
    "script --show-mmap-events --show-task-events",
    "annotate --stdio",
    "inject -b -o injected.data",
];

/// A recording with most kinds of field and record, as a file and as a pipe.
fn recordings(stage: &Stage) -> [Vec<u8>; 2] {
    let fields = SampleType::CALLCHAIN | SampleType::BRANCH_STACK | SampleType::ADDR | SampleType::RAW;
    let mut recording = stage.begin(Builder::with_events(&["time", "faults"], fields));
    let stack = stage.stack("copy solve start");
    for child in 8..14 {
        recording.task(7, 7).fork(child, child).comm("child").event(child as usize % 2);
        let branch = Branch { from: stack[1], to: stack[0], cycles: 3, ..Branch::default() };
        recording.sample_with(&stack, |sample| sample.branches = vec![branch; 3]).sample(&stack[1..]).exit().round();
    }
    stage.save(&recording);
    recording.save_as_pipe(&stage.sandbox.path("pipe.data")).unwrap();
    ["perf.data", "pipe.data"].map(|name| fs::read(stage.sandbox.path(name)).unwrap())
}

#[track_caller]
fn survives(stage: &Stage, bytes: &[u8], command: &str, what: &str) {
    stage.sandbox.write("damaged.data", bytes);
    let words: Vec<_> = command.split(' ').chain(["-i", "damaged.data"]).collect();
    let outcome = stage.sandbox.perfo(&words);
    let is_explained = outcome.status == Some(0) || !outcome.stderr.is_empty();
    assert!(outcome.status.is_some_and(|status| status != PANIC) && is_explained, "{command}, {what}: {outcome:#?}");
}

#[test]
fn a_cut_anywhere_is_survived() {
    let stage = Stage::default();
    for whole in recordings(&stage) {
        for length in (0..whole.len()).step_by(97) {
            for command in COMMANDS {
                survives(&stage, &whole[..length], command, &format!("cut at {length}"));
            }
        }
    }
}

#[test]
fn random_corruption_is_survived() {
    const EXTREMES: [u64; 5] = [0, u64::MAX, i64::MAX as u64, 1 << 63, u32::MAX as u64];
    let stage = Stage::default();
    let originals = recordings(&stage);
    // A fixed seed, so that a failure can be repeated.
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for round in 0..1000 {
        let mut bytes = originals[below(2)].clone();
        for _ in 0..=below(4) {
            let at = below(bytes.len() - 8);
            match EXTREMES.get(below(2 * EXTREMES.len())) {
                Some(extreme) => bytes[at & !7..][..8].copy_from_slice(&extreme.to_le_bytes()),
                None => bytes[at] = below(256) as u8,
            }
        }
        survives(&stage, &bytes, COMMANDS[round % COMMANDS.len()], &format!("corruption {round}"));
    }
}
