//! Options of the commands that read samples.

use std::fs;

use perfo_data::features::{CpuPlace, CpuTopology, Group};
use perfo_data::write::Builder;
use perfo_data::{AttrFlags, Branch, BranchSampleType, CpuMode, Ksymbol, RecordKind, SampleType, Switch};

use crate::listings::Program;
use crate::made_up::Stage;
use crate::support::{Sandbox, program_source, run};
use crate::terminal::Terminal;

const KERNEL: u64 = 0xffff_ffff_8100_0000;

#[test]
fn report_shapes_and_filters_its_rows() {
    let stage = Stage::default();
    let extra = SampleType::CALLCHAIN | SampleType::DATA_SRC | SampleType::WEIGHT;
    let mut recording = stage.begin(Builder::with_events(&["cpu-clock", "idle"], extra));
    recording.events[0].attr.flags |= AttrFlags::CONTEXT_SWITCH;
    let places = [0, 1].map(|socket| CpuPlace { socket, core: 0 }).to_vec();
    recording.features.cpu_counts = Some(perfo_data::features::CpuCounts { available: 2, online: 2 });
    recording.features.cpu_topology = Some(CpuTopology { places, ..CpuTopology::default() });
    stage.samples(recording.at(1_030_000_000), &[(2, "copy start")]);
    recording.sample(&[0x10]).encode(|out| out.switch(&Switch { out: false, preempted: false, other: None }));
    stage.samples(recording.on_cpu(1), &[(1, "solve start")]);
    stage.save(&recording);
    stage.sandbox.effects(
        "perfo report --stdio --no-children -g folded -s overhead,time,sym {}",
        &[
            ("--hide-unresolved", "!0x0000000000000010"),
            ("--inverted", "start;copy"),
            ("--mem-mode", "Total weight"),
            ("--parallelism 1", "!solve"),
            ("--socket-filter 1", "!copy"),
            ("--symbol-filter olv", "!copy"),
            ("--show-cpu-utilization", "50.00% 0.00% 50.00%"),
            ("--show-nr-samples", "50.00% 2 "),
            ("--no-skip-empty", "of event 'idle'"),
            ("--time-quantum 10ms", "1.030000"),
            ("--column-widths 0,0,6", "!] solve"),
        ],
    );
    stage.sandbox.effects("perfo diff -s sym {} perf.data perf.data", &[("--period", "50.00% 2000")]);
    stage.sandbox.effects("perfo flamegraph --format svg -o - {}", &[("--title Tuesday", ">Tuesday<")]);
    stage.sandbox.write("xdg-open", "#!/bin/sh\necho opened \"$1\"");
    let opening = "chmod +x xdg-open; export PATH=$PWD:$PATH; perfo flamegraph {} | sed \"s,$PWD,,\"";
    stage.sandbox.effects(opening, &[("--open", "opened /flamegraph.html")]);
}

#[test]
fn a_group_shows_its_leaders_stacks_and_hides_its_empty_members() {
    let program = Program::loops();
    let stack = [program.at("count", "imul"), program.at("main", "call")];
    let mut recording = Builder::with_events(&["first", "second/call-graph=no/", "third"], SampleType::CALLCHAIN);
    recording.events[1].attr.sample_type -= SampleType::CALLCHAIN;
    let mut recording = program.begin(recording);
    recording.sample(&stack).event(1).sample(&stack[..1]);
    program.save("perf.data", recording.clone(), &[]);
    program.sandbox.effects("perfo report --stdio {}", &[("--show-ref-call-graph", "show reference callgraph")]);
    recording.features.groups = vec![Group { name: "{anon_group}".into(), leader: 0, members: 3 }];
    program.save("perf.data", recording, &[]);
    program.sandbox.effects("perfo annotate --stdio {}", &[("--skip-empty", "!100.00 100.00 0.00")]);
}

#[test]
fn source_and_code_are_found_and_spelled_as_asked() {
    let program = Program::loops();
    let source = program_source("loops.c").display().to_string();
    program.save("perf.data", program.recording(SampleType::empty()), &[(1, &[program.at("count", "imul")])]);
    let sandbox = &program.sandbox;
    sandbox.effects("perfo report -s srcline {}", &[("--full-source-path", &source)]);
    sandbox.effects("perfo script -F ip,srcline {}", &[("--full-source-path", &source)]);
    let path = program.path.to_str().unwrap();
    sandbox.effects("perfo annotate --stdio {}", &[("--full-paths", path), ("--stdio-color always", "\x1b[")]);
    for command in ["report", "annotate"] {
        let mut browser = Terminal::start(sandbox, &format!("{command} --stdio --tui"), &[]);
        assert!(browser.shows("count").screen().alternate_screen());
    }
    fs::rename(path, sandbox.write(&format!("root{path}"), "")).unwrap();
    sandbox.effects("perfo report {}", &[("--symfs root", "[.] count")]);
}

#[test]
fn names_and_lines_of_templates_are_folded_to_what_the_user_wrote() {
    let sandbox = Sandbox::new();
    let path = sandbox.compile("containers.cpp", &["-O2", "-g", "-fPIE", "-pie"]);
    let program = Program::listed(sandbox, path, &["objdump"]);
    let mut recording = program.recording(SampleType::empty());
    program.instructions.iter().for_each(|it| _ = recording.sample(&[crate::listings::BASE + it.address]));
    program.save("perf.data", recording, &[]);
    let sandbox = &program.sandbox;
    sandbox.effects("perfo diff {} perf.data perf.data", &[("--short-names", "!allocator<char>")]);
    sandbox.effects("perfo data convert --to-firefox - {}", &[("--short-names", "!allocator<char>")]);
    sandbox.effects("perfo report -S main -s srcline {}", &[("--own-source", "!.h:")]);
}

#[test]
fn kernels_are_named_from_the_files_that_are_given() {
    let stage = Stage::default();
    let sandbox = &stage.sandbox;
    let text = "-Wl,-Ttext=0xffffffff81000000,--defsym=_text=0xffffffff81000000,-e,start,--build-id=0x1234567812345678";
    let image = sandbox.compile("functions.c", &["-nostdlib", "-static", "-mcmodel=kernel", "-fno-pie", text]);
    fs::rename(image, sandbox.path("vmlinux")).unwrap();
    let mut recording = Builder::new(SampleType::empty());
    recording.mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text").sample(&[KERNEL + 4]);
    let build_id = "1234567812345678".parse().ok();
    let entry =
        perfo_data::BuildIdEntry { mode: CpuMode::Kernel, machine: -1, build_id, path: "[kernel.kallsyms]".into() };
    recording.features.build_ids.push(entry);
    stage.save(&recording);
    sandbox.effects(
        "perfo script -F ip,sym,dso {}",
        &[("--ignore-vmlinux", "[unknown]"), ("--show-kernel-path", "(vmlinux)")],
    );
    sandbox.write(
        "kallsyms",
        format!("{KERNEL:x} T _text\n{:x} T _ZN4disk4readEv\n{:x} T _etext\n", KERNEL + 2, KERNEL + 9),
    );
    sandbox.effects("perfo report --kallsyms kallsyms {}", &[("--demangle-kernel", "disk::read")]);

    let symbols = run(sandbox.command("nm").arg("vmlinux")).success().stdout;
    let in_guest = u64::from_str_radix(&symbols.lines().find(|it| it.ends_with(" solve")).unwrap()[..16], 16).unwrap();
    let mut recording = stage.recording(SampleType::empty());
    recording.sample_with(&[in_guest], |sample| sample.misc = CpuMode::GuestKernel as u16);
    recording.sample_with(&[crate::made_up::LIBRARY.start], |sample| sample.misc = CpuMode::GuestUser as u16);
    stage.save(&recording);
    sandbox.effects("perfo report {}", &[("--guestvmlinux vmlinux", "[g] solve"), ("--guest-code", "functions [u]")]);
}

#[test]
fn script_shows_the_other_records_that_are_asked_for() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::BRANCH_STACK);
    recording.events[0].attr.branch_sample_type = BranchSampleType::ANY;
    let branches = ["solve", "parse", "start"].map(|name| stage.stack(name)[0] - 4).map(|at| Branch {
        from: at,
        to: at,
        ..Branch::default()
    });
    recording.at(9000).sample_with(&[branches[0].to], |sample| sample.branches = branches.to_vec()).at(8000);
    recording.encode(|out| {
        out.switch(&Switch { out: true, preempted: false, other: None });
        out.namespaces(7, 7, &[(1, 2)]);
        out.cgroup(3, b"/jobs");
        out.ksymbol(&Ksymbol { start: KERNEL, length: 16, kind: 1, flags: 0, name: b"bpf_prog" });
        out.kernel_record(RecordKind::LOST, 0, &[&[0; 8], &5_u64.to_ne_bytes()]);
        out.kernel_record(RecordKind::TEXT_POKE, 0, &[&KERNEL.to_ne_bytes(), &[0; 8]]);
    });
    stage.save(recording.round());
    stage.sandbox.effects(
        "perfo script {}",
        &[
            ("--show-switch-events", "PERF_RECORD_SWITCH OUT"),
            ("--show-namespace-events", "PERF_RECORD_NAMESPACES 7/7"),
            ("--show-cgroup-events", "PERF_RECORD_CGROUP cgroup: 3 /jobs"),
            ("--show-bpf-events", "name bpf_prog"),
            ("--show-lost-events", "PERF_RECORD_LOST lost 5"),
            ("--show-text-poke-events", "PERF_RECORD_TEXT_POKE"),
            ("--show-round-events", "PERF_RECORD_FINISHED_ROUND"),
            ("--list-dlfilters", "available dlfilters"),
        ],
    );
    let order = "perfo script -D {} | grep -oE 'RECORD_(SAMPLE|SWITCH)'";
    stage.sandbox.effects(order, &[("--dump-unsorted-raw-trace", "SAMPLE RECORD_SWITCH")]);
    stage.sandbox.effects("perfo script -F sym,brstackinsn {}", &[("--max-blocks 1", "!start+0x0")]);
}
