//! `annotate` as text, against objdump and recordings of known content.

use std::collections::HashMap;
use std::fs;

use perfo_data::SampleType;
use perfo_data::write::Builder;

use crate::listings::{BASE, Program, assert_line, plain};
use crate::support::{Sandbox, installed, program_source, run, skip};

/// `loops`, with 30 samples on the multiplication in `count`, 10 on its jump, and 10 in `descend`.
fn sampled() -> Program {
    let program = Program::loops();
    let stacks = [program.at("count", "imul"), program.at("count", "jne"), program.at("descend", "call")];
    program.save(
        "perf.data",
        program.recording(SampleType::empty()),
        &[(30, &stacks[..1]), (10, &stacks[1..2]), (10, &stacks[2..])],
    );
    program
}

/// What `annotate` makes of each address of a program that has a sample in every function.
fn disassembled(program: &Program, options: &str) -> HashMap<u64, String> {
    let mut recording = program.recording(SampleType::empty());
    program
        .instructions
        .chunk_by(|a, b| a.function == b.function)
        .for_each(|all| _ = recording.sample(&[BASE + all[0].address]));
    program.save("perf.data", recording, &[]);
    let entry = |line: String| {
        let (address, text) = line.split_once(" : ")?.1.split_once(": ")?;
        Some((u64::from_str_radix(address, 16).ok()?, text.to_owned()))
    };
    program.lines(&format!("annotate --no-source --no-demangle {options}")).into_iter().filter_map(entry).collect()
}

#[test]
fn x86_is_spelled_as_objdump_spells_it() {
    let sandbox = Sandbox::new();
    let path = sandbox.compile("containers.cpp", &["-O2", "-march=x86-64-v3", "-fPIE", "-pie"]);
    let mut program = Program::listed(sandbox, path, &["objdump"]);
    for (style, options) in [("att", ""), ("intel", "-M intel"), ("att", "--objdump objdump")] {
        program = Program::listed(program.sandbox, program.path, &["objdump", "-M", style]);
        let ours = disassembled(&program, options);
        let code = |text: &str| plain(text.split(['<', '#']).next().unwrap());
        let both: Vec<_> =
            program.instructions.iter().filter_map(|it| Some((code(&it.text), code(ours.get(&it.address)?)))).collect();
        assert!(both.len() > 500 && both.len() == ours.len(), "{} of {}", both.len(), ours.len());
        // Versions of objdump differ among themselves in a few spellings.
        let different: Vec<_> = both.iter().filter(|(theirs, ours)| theirs != ours).collect();
        assert!(different.len() * 100 < both.len(), "{options}: {different:#?}");
    }
}

#[test]
fn aarch64_is_decoded_on_any_machine() {
    if !["clang", "ld.lld", "llvm-objdump"].into_iter().all(installed) {
        return skip("needs clang, lld and llvm-objdump");
    }
    let sandbox = Sandbox::new();
    let flags = "--target=aarch64-linux-gnu -O1 -nostdlib -shared -fuse-ld=lld -Wl,-Bsymbolic,-z,separate-code -o arm";
    run(sandbox.command("clang").args(flags.split(' ')).arg(program_source("loops.c"))).success();
    let path = sandbox.path("arm");
    let program = Program::listed(sandbox, path, &["llvm-objdump"]);
    let ours = disassembled(&program, "");
    for theirs in program.of("descend") {
        assert_eq!(ours[&theirs.address].split(' ').next(), theirs.text.split(' ').next());
    }
    assert_line(&program.lines("annotate --stdio2 descend"), &["→ bl descend"]);
    assert_line(&program.lines("annotate --stdio2 count"), &["↑ b.ne"]);
}

#[test]
fn samples_stand_beside_their_instructions() {
    let program = sampled();
    let all = program.lines("annotate");
    let headings: Vec<_> = all.iter().filter(|line| line.contains("Disassembly of loops")).collect();
    assert!(headings.len() == 2 && headings[0].contains("(40 samples") && headings[1].contains("(10 samples"));
    let jump = program.of("count").into_iter().rfind(|it| it.text.starts_with("jne")).unwrap();
    assert!(all.contains(&format!("25.00 : {:x}: {}", jump.address, jump.text)), "{all:#?}");
    assert_line(&all, &["0.00 :", "<total>"]);
    for (options, figure) in
        [("", "75.00 :"), ("-n", "30 :"), ("--show-total-period", "30000 :"), ("--percent-type global-hits", "60.00 :")]
    {
        assert_line(&program.lines(&format!("annotate {options}")), &[figure, "imul"]);
    }
    assert_line(&program.lines("annotate --asm-raw count"), &["c3 ret"]);
    assert!(!program.sandbox.ok("annotate --percent-limit 30").contains("descend"));
    assert!(program.sandbox.fails("annotate absent").contains("no sample is in a function called 'absent'"));

    let compact = program.lines("annotate --stdio2");
    assert_line(&compact, &["25.00 ↑ jne"]);
    assert_line(&compact, &["100.00 → call descend"]);
    assert_line(&compact, &["mov total,%r"]);
}

#[test]
fn source_lines_have_their_true_numbers() {
    let program = sampled();
    let source = fs::read_to_string(program_source("loops.c")).unwrap();
    let number = 1 + source.lines().position(|line| line.contains("/* inlined */")).unwrap();
    let lines = program.lines("annotate -l count");
    assert!(lines.contains(&format!("75.00 loops.c:{number}")), "{lines:#?}");
    assert_line(&lines, &[&format!(": {number} return n * n;")]);
    assert_line(&lines, &["imul", &format!("// loops.c:{number}")]);
    assert_line(&program.lines("annotate --stdio2 --source count"), &["return n * n;", "inlined square"]);

    program.sandbox.write("moved/loops.c", source.replace("inlined */", "\x1b[2J */").replace('\n', "\r\n"));
    let folders = program_source("loops.c").components().count() - 2;
    assert_line(
        &program.lines(&format!("annotate --prefix moved --prefix-strip {folders}")),
        &[r"n * n; /* \x1b[2J */"],
    );
}

#[test]
fn events_of_a_group_share_the_lines() {
    let program = Program::loops();
    let mut recording = program.begin(Builder::with_events(&["first", "second"], SampleType::empty()));
    recording.sample(&[program.at("count", "imul")]).event(1).sample(&[program.at("count", "jne")]);
    program.save("perf.data", recording, &[]);
    assert_line(&program.lines("annotate --group"), &["100.00 0.00 :", "imul"]);
    assert_line(&program.lines("annotate --group"), &["0.00 100.00 :", "jne"]);
    assert_line(&program.lines("annotate"), &["for second (1 samples"]);
}

#[test]
fn missing_code_is_reported_once_for_each_binary() {
    let program = sampled();
    run(program.sandbox.command("objcopy").arg("--only-keep-debug").arg(&program.path)).success();
    let recording = fs::File::options().write(true).open(program.sandbox.path("perf.data")).unwrap();
    recording.set_modified(std::time::SystemTime::now()).unwrap();
    let warnings = program.sandbox.perfo(&["annotate", "--skip-missing"]).success().stderr;
    assert_eq!(warnings.matches("cannot annotate count and 1 more of loops").count(), 1, "{warnings}");
    assert!(program.sandbox.fails("annotate").contains("no function could be annotated"));
}
