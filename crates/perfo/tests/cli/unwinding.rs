//! The unwinder, against stacks whose truth is known.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use perfo_binary::{Binary, Kind, Library, Origin, Provenance, Search};
use perfo_data::SampleType;
use perfo_data::write::Builder;
use perfo_unwind::{AddressSpace, Architecture, Code, End, FrameAddress, Precision, Registers, Snapshot, Unwinder};

use crate::support::{Sandbox, installed, program_source, run, skip};

/// Executable mappings, each with the file offset of its start.
struct Space(Vec<(Range<u64>, u64, Arc<Binary>)>);

impl AddressSpace for Space {
    fn code_at(&self, address: u64) -> Option<Code<'_>> {
        let (range, offset, binary) = self.0.iter().find(|(range, ..)| range.contains(&address))?;
        Some(Code { binary: Some(binary), offset: address - range.start + offset })
    }
}

impl Space {
    fn from_maps(maps: &str) -> Self {
        let library = Library::new(Search::default(), Provenance::live());
        let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
        let mapping = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
            [range, "r-xp", offset, _, _, path] => {
                let (start, end) = range.split_once('-')?;
                Some((hex(start)..hex(end), hex(offset), library.binary(&Origin::new(Kind::File, path))))
            }
            _ => None,
        };
        Self(maps.lines().filter_map(mapping).collect())
    }

    fn names(&self, frames: &[FrameAddress]) -> Vec<String> {
        let name = |frame: &FrameAddress| {
            let code = self.code_at(frame.lookup_address())?;
            Some(code.binary?.symbol(code.offset)?.name().to_owned())
        };
        frames.iter().map(|frame| name(frame).unwrap_or_default()).collect()
    }
}

/// Takes registers, a length and that much stack off the front of `dump`.
fn take_snapshot<'a>(dump: &mut &'a [u8], registers: usize) -> (Vec<u64>, &'a [u8]) {
    let words = dump.split_off(..8 * (registers + 1)).unwrap().as_chunks().0;
    let mut words: Vec<u64> = words.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let length = words.pop().unwrap() as usize;
    (words, dump.split_off(..length).unwrap())
}

fn unwind(
    unwinder: &mut Unwinder,
    space: &Space,
    architecture: Architecture,
    values: &[u64],
    stack: &[u8],
) -> (Vec<FrameAddress>, End) {
    let registers = Registers::from_sample(architecture, Registers::sample_mask(architecture), values.iter().copied());
    let mut frames = Vec::new();
    let end = unwinder.unwind(
        &Snapshot { registers: &registers, stack, callchain: &[], precision: Precision::Interrupt },
        space,
        &mut frames,
    );
    (frames, end)
}

/// The truth is a shadow stack, kept by watching each call push its return address.
fn every_instruction_has_its_true_stack(flags: &[&str]) {
    if !cfg!(all(target_arch = "x86_64", target_env = "gnu")) {
        return skip("needs x86-64 and glibc");
    }
    let sandbox = Sandbox::new();
    run(&mut sandbox.command(sandbox.compile("single_step.c", flags))).success();
    let space = Space::from_maps(&fs::read_to_string(sandbox.path("maps")).unwrap());
    let steps = fs::read(sandbox.path("steps")).unwrap();
    let (mut rest, mut unwinder) = (&steps[..], Unwinder::default());
    let (mut shadow, mut before, mut deepest) = (Vec::<(u64, u64)>::new(), (0, 0), 0);
    while !rest.is_empty() {
        let (values, stack) = take_snapshot(&mut rest, 17);
        let (sp, ip, top) = (values[7], values[8], u64::from_le_bytes(*stack.first_chunk().unwrap()));
        shadow.retain(|&(slot, _)| slot >= sp);
        if sp + 8 == before.0 && (2..=8).contains(&top.wrapping_sub(before.1)) && top != ip {
            shadow.insert(0, (sp, top));
        }
        (before, deepest) = ((sp, ip), deepest.max(shadow.len()));

        let (frames, end) = unwind(&mut unwinder, &space, Architecture::X86_64, &values, stack);
        let names = space.names(&frames);
        let truth: Vec<_> = shadow.iter().map(|&(_, address)| FrameAddress::ReturnAddress(address)).collect();
        assert!(frames[1..].starts_with(&truth), "at {ip:x}: {names:?}, {end:?}\n{frames:x?}\n{truth:x?}");
        assert_eq!((end, names.last().unwrap().as_str()), (End::Complete, "_start"), "at {ip:x}: {names:?}");

        // The kernel tells only these two registers of a sleeping thread.
        if names[0] == "compare" {
            let registers = Registers::from_sample(Architecture::X86_64, 0b11 << 7, [sp, ip]);
            let mut found = Vec::new();
            unwinder.unwind(
                &Snapshot { registers: &registers, stack, callchain: &[], precision: Precision::Interrupt },
                &space,
                &mut found,
            );
            assert!(frames.starts_with(&found) && found.len() > 2, "{names:?}: {:?}", space.names(&found));
        }

        // With less of the stack, there are fewer frames, never others.
        let (fewer, end) = unwind(&mut unwinder, &space, Architecture::X86_64, &values, &stack[..stack.len() / 2]);
        assert!(frames.starts_with(&fewer) && (fewer == frames || end != End::Complete), "at {ip:x}: {names:?}");
    }
    assert!(deepest >= 6, "the program did not get as far as its comparison");
}

/// What a precise sample's registers are of, apart from its address.
#[derive(Clone, Copy, Debug)]
enum Reported {
    /// The interrupt, as with IBS and older PEBS.
    AtInterrupt,
    /// The end of the noted instruction, as with adaptive PEBS.
    AfterInstruction,
}

/// The percentages of stacks that are true and false, when each instruction in turn is noted and the interrupt comes
/// `lag` instructions later. Without `has_chain`, the interrupt's address is not known, as in perf's files.
fn precise_model(sandbox: &Sandbox, reported: Reported, lag: usize, has_chain: bool) -> [usize; 2] {
    let space = Space::from_maps(&fs::read_to_string(sandbox.path("maps")).unwrap());
    let dump = fs::read(sandbox.path("steps")).unwrap();
    let mut rest = &dump[..];
    let steps: Vec<_> = std::iter::from_fn(|| (!rest.is_empty()).then(|| take_snapshot(&mut rest, 17))).collect();
    let mut unwinder = Unwinder::default();
    let truth =
        |(values, stack): &(Vec<u64>, &[u8])| unwind(&mut unwinder, &space, Architecture::X86_64, values, stack).0;
    let truths: Vec<_> = steps.iter().map(truth).map(|frames| space.names(&frames)).collect();

    let mut counts = [0; 2];
    for noted in 0..steps.len() - lag {
        let (interrupt, late_stack) = &steps[noted + lag];
        let (mut values, early_stack) = match reported {
            Reported::AtInterrupt => steps[noted + lag].clone(),
            Reported::AfterInstruction => steps[noted + 1].clone(),
        };
        values[8] = steps[noted].0[8];
        // Memory is copied at the interrupt. What has been popped by then is still there.
        let popped = early_stack.len().saturating_sub(late_stack.len());
        let stack = [&early_stack[..popped], &late_stack[late_stack.len() - (early_stack.len() - popped)..]].concat();
        let registers =
            Registers::from_sample(Architecture::X86_64, Registers::sample_mask(Architecture::X86_64), values);
        let callchain = if has_chain { &interrupt[8..=8] } else { &[] };
        let mut frames = Vec::new();
        let snapshot = Snapshot { registers: &registers, stack: &stack, callchain, precision: Precision::Exact };
        let end = unwinder.unwind(&snapshot, &space, &mut frames);
        assert_ne!(end, End::BadTable, "the table is not to blame");
        let names = space.names(&frames);
        let mut moments = truths[noted..=noted + lag].iter();
        counts[0] += usize::from(moments.clone().any(|truth| *truth == names));
        counts[1] += usize::from(!moments.any(|truth| truth.starts_with(&names)));
    }
    counts.map(|count| (100 * count).div_ceil(steps.len() - lag))
}

#[test]
fn precise_samples_are_unwound_from_a_moment_that_registers_and_stack_share() {
    if !cfg!(all(target_arch = "x86_64", target_env = "gnu")) {
        return skip("needs x86-64 and glibc");
    }
    let sandbox = Sandbox::new();
    for frame_pointers in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        run(&mut sandbox.command(sandbox.compile("single_step.c", &["-O2", "-Wl,-z,lazy", frame_pointers]))).success();
        for lag in [1, 3, 10, 30] {
            let model = |reported, has_chain| precise_model(&sandbox, reported, lag, has_chain);
            assert_eq!(model(Reported::AtInterrupt, true), [100, 0], "{frame_pointers}, lag {lag}");
            for has_chain in [true, false] {
                let [right, wrong] = model(Reported::AfterInstruction, has_chain);
                assert!(right >= 80 && wrong <= 7, "{frame_pointers}, lag {lag}: {right}% true, {wrong}% false");
            }
            // Nothing can mend these, and the model checks that they are blamed on the right thing.
            model(Reported::AtInterrupt, false);
        }
    }
}

#[test]
fn arm64_frame_pointers_get_the_caller_that_is_only_in_the_link_register() {
    if !["clang", "ld.lld"].into_iter().all(installed) {
        return skip("needs clang and lld");
    }
    let sandbox = Sandbox::new();
    let flags = "--target=aarch64-linux-gnu -nostdlib -static -fuse-ld=lld -Wl,-e,0,-Ttext=0x10000 -o calls";
    run(sandbox.command("clang").args(flags.split(' ')).arg(program_source("arm64_calls.s"))).success();
    let binary =
        Library::new(Search::default(), Provenance::live()).binary(&Origin::new(Kind::File, sandbox.path("calls")));
    let at = |name: &str| binary.address_of(binary.symbol_named(name).unwrap().start).unwrap();
    let [caller, leaf, framed, bare] = ["caller", "leaf", "framed", "bare"].map(at);

    let mut recording = Builder::new(SampleType::CALLCHAIN | SampleType::REGS_USER);
    recording.events[0].attr.sample_regs_user = 1 << 30;
    recording.features.arch = Some("aarch64".into());
    let path = sandbox.path("calls");
    recording.task(7, 7).exec("calls").mmap(
        0x10000..0x11000,
        binary.offset_of(0x10000).unwrap(),
        path.to_str().unwrap(),
    );
    let signed = 0x5a << 48;
    // The kernel's chain, the link register, and the truth.
    let cases = [
        (vec![leaf], (framed + 16) | signed, "leaf framed"),
        (vec![framed], caller + 4, "framed caller"),
        (vec![framed + 4], caller + 4, "framed caller"),
        (vec![framed + 12, caller + 4], caller + 4, "framed caller"),
        (vec![framed + 16, caller + 4], framed + 16, "framed caller"),
        (vec![framed + 20], caller + 4, "framed caller"),
        (vec![bare], caller + 8, "bare caller"),
        (vec![bare], caller + 4, "bare"),
    ];
    for (chain, link_register, _) in &cases {
        recording.sample_with(chain, |sample| sample.user_registers = vec![*link_register]);
    }
    recording.save(&sandbox.path("perf.data")).unwrap();
    let script = sandbox.ok("script -F ip,sym");
    let stacks = script
        .split_terminator("\n\n")
        .map(|stack| stack.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>().join(" "));
    assert_eq!(stacks.collect::<Vec<_>>(), cases.map(|(.., truth)| truth));
}

#[test]
fn optimised_code_lazy_binding_and_assembly() {
    every_instruction_has_its_true_stack(&["-O2", "-Wl,-z,lazy"]);
}

#[test]
fn frame_pointers_and_protected_stubs() {
    every_instruction_has_its_true_stack(&[
        "-O2",
        "-fno-omit-frame-pointer",
        "-fcf-protection",
        "-no-pie",
        "-Wl,-z,ibtplt",
    ]);
}

#[test]
fn code_without_tables_or_frame_pointers() {
    for optimisation in ["-O1", "-O2", "-Os"] {
        every_instruction_has_its_true_stack(&[
            optimisation,
            "-fomit-frame-pointer",
            "-fno-asynchronous-unwind-tables",
        ]);
    }
}

#[test]
fn static_programs_and_debug_frame() {
    every_instruction_has_its_true_stack(&["-O2", "-g", "-static", "-fno-asynchronous-unwind-tables"]);
}

#[test]
fn other_linkers_whose_stubs_have_no_tables() {
    for (program, flag) in [("ld.lld", "-fuse-ld=lld"), ("mold", "-fuse-ld=mold")] {
        if !installed(program) {
            return skip("needs lld and mold");
        }
        every_instruction_has_its_true_stack(&["-O2", "-Wl,-z,lazy", flag]);
    }
}

#[test]
fn arm64_with_signed_return_addresses_and_a_signal() {
    if !["clang", "ld.lld", "qemu-aarch64"].into_iter().all(installed) {
        return skip("needs clang, lld and qemu-user");
    }
    let sandbox = Sandbox::new();
    let flags = "--target=aarch64-linux-gnu -O2 -mbranch-protection=standard -fasynchronous-unwind-tables \
        -nostdlib -static -fuse-ld=lld -o frames";
    run(sandbox.command("clang").args(flags.split_whitespace()).arg(program_source("arm64_frames.c"))).success();
    let dump = sandbox.command("qemu-aarch64").args(["-cpu", "max", "frames"]).output().unwrap().stdout;
    let (values, stack) = take_snapshot(&mut &dump[..], 33);

    let binary =
        Library::new(Search::default(), Provenance::live()).binary(&Origin::new(Kind::File, sandbox.path("frames")));
    let text = binary.section(".text").unwrap();
    let text = text.address..text.address + text.bytes.len() as u64;
    let is_signed = |word: u64| word >> 48 != 0 && text.contains(&(word << 16 >> 16));
    assert!(stack.as_chunks().0.iter().any(|word| is_signed(u64::from_le_bytes(*word))));
    let space = Space(vec![(text.clone(), binary.offset_of(text.start).unwrap(), binary)]);
    let (frames, end) = unwind(&mut Unwinder::default(), &space, Architecture::Aarch64, &values, stack);
    let truth =
        ["capture", "handler", "restorer", "interrupted", "inner", "without_table", "middle", "outer", "_start"];
    assert_eq!((space.names(&frames), end), (truth.map(String::from).into(), End::Complete));
    assert!(matches!(frames[3], FrameAddress::InstructionPointer(_)));
}
