//! Damaged recordings.

use std::fs;

use perfo_data::write::Builder;
use perfo_data::{Branch, SampleType};
use perfo_fuzz::Dice;

use super::{assert_survived, with_little_memory};
use crate::made_up::{LIBRARY, Stage};
use crate::support::run;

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
    assert_survived(&stage.sandbox.perfo(&words), &format!("{command}, {what}"));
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
    let (stage, mut dice) = (Stage::default(), Dice::default());
    let originals = recordings(&stage);
    for round in 0..1000 {
        let original = &originals[dice.below(2)];
        let bytes = dice.corrupt(original);
        survives(&stage, &bytes, COMMANDS[round % COMMANDS.len()], &format!("corruption {round}"));
    }
}

#[test]
fn no_text_from_a_recording_acts_on_a_terminal() {
    const TEXT: &str = "a\x1b[2Jb";
    let stage = Stage::default();
    let library = format!("{}{TEXT}", stage.library);
    run(stage.sandbox.command("objcopy").args([&format!("--redefine-sym=copy={TEXT}"), "functions", &library]))
        .success();
    let mut recording = Builder::with_events(&[TEXT], SampleType::CALLCHAIN);
    let features = &mut recording.features;
    (features.hostname, features.os_release) = (Some(TEXT.into()), Some(TEXT.into()));
    features.command_line = vec![TEXT.into()];
    recording.task(7, 7).exec(TEXT).mmap(LIBRARY, 0, &library).mmap(0x1000..0x2000, 0, &format!("/gone/{TEXT}"));
    (0..9).for_each(|_| _ = recording.sample(&stage.stack("copy start")).sample(&[0x1000]));
    stage.save(&recording);
    let others =
        ["report --tasks --mmaps", "report --stats", "evlist -v", "diff perf.data perf.data", "buildid-list -H"];
    for command in
        COMMANDS.into_iter().filter(|it| !it.contains("--branch-history") && !it.starts_with("inject")).chain(others)
    {
        let outcome = stage.sandbox.perfo(&command.split(' ').collect::<Vec<_>>()).success();
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains(r"a\x1b[2Jb") && !shown.contains('\x1b'), "{command}: {shown:?}");
    }
}

#[test]
fn a_kernel_that_is_mapped_again_and_again_does_not_fill_memory() {
    const KERNEL: u64 = 0xffff_ffff_8000_0000;
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    for start in (KERNEL + 0x1000..).step_by(0x1000).take(5000) {
        recording.mmap(start..start + 0x1000, 0, "[module]");
    }
    (0..5000).for_each(|_| _ = recording.mmap(KERNEL..KERNEL + 0x1000, 0, "[kernel.kallsyms]_text"));
    stage.save(recording.sample(&stage.stack("copy")));
    assert!(run(&mut with_little_memory(&stage, "script")).success().stdout.contains("copy"));
}
