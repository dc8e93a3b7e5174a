//! What the cycle counts of branch stacks give: IPC, the hottest blocks, and their changes.

use perfo_data::{Branch, SampleType};

use crate::listings::{BASE, Program, assert_line};

/// Saves ten samples in which the loop of `count` ran four times, in `cycles` each. Gives the loop's instructions.
fn looping(program: &Program, name: &str, cycles: u16) -> usize {
    let (from, all) = (program.at("count", "jne"), program.of("count"));
    let jump = all.iter().position(|it| BASE + it.address == from).unwrap();
    let target = u64::from_str_radix(all[jump].text.split(' ').nth(1).unwrap(), 16).unwrap();
    let branch = Branch { from, to: BASE + target, cycles, predicted: true, ..Branch::default() };
    let mut recording = program.recording(SampleType::BRANCH_STACK);
    (0..10).for_each(|_| _ = recording.sample_with(&[branch.to], |sample| sample.branches = vec![branch; 4]));
    program.save(name, recording, &[]);
    jump + 1 - all.iter().position(|it| it.address == target).unwrap()
}

#[test]
fn ipc_is_instructions_over_cycles() {
    let program = Program::loops();
    let instructions = looping(&program, "perf.data", 4) as f64;
    let (ipc, coverage) = (instructions / 4.0, 100.0 * instructions / program.of("count").len() as f64);
    assert_line(&program.lines("annotate --stdio2"), &[&format!("{ipc:.2} 4 ↑ jne")]);
    assert_line(&program.lines("report -s symbol"), &[&format!("100.00% [.] count {ipc:.2} [ {coverage:.1}%]")]);
    assert_line(&program.lines("report --total-cycles"), &["100.00% 160 100.00% 4 [loops.c:", "loops"]);
}

#[test]
fn diff_shows_which_blocks_got_slower() {
    let program = Program::loops();
    looping(&program, "perf.data.old", 4);
    looping(&program, "perf.data", 9);
    assert_line(&program.lines("diff -c cycles"), &["100.00% [loops.c:", "] 5 loops [.] count"]);
    assert_line(&program.lines("diff -c cycles --cycles-hist"), &["] 5 ± 0.0% ▁▁▁▁▁▁▁▁ loops"]);
    assert_line(&program.lines("diff --stream"), &["cycles: 4, hits: 100.00% cycles: 9, hits: 100.00%"]);
    assert!(program.sandbox.fails("diff --cycles-hist").contains("needs -c cycles"));

    program.save("perf.data", program.recording(SampleType::empty()), &[(1, &[program.at("count", "jne")])]);
    assert!(program.sandbox.fails("diff --stream").contains("perf.data has no branch stacks"));
    assert!(program.sandbox.fails("report --total-cycles").contains("no branch has a count of cycles"));
}
