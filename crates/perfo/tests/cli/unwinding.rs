//! The unwinder, against stacks whose truth is known.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use perfo_binary::{Binary, Kind, Library, Origin, Provenance, Search};
use perfo_unwind::{AddressSpace, Architecture, Code, End, Frame, Registers, Snapshot, Unwinder};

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

    fn names(&self, frames: &[Frame]) -> Vec<String> {
        let name = |frame: &Frame| {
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
) -> (Vec<Frame>, End) {
    let registers = Registers::from_sample(architecture, Registers::sample_mask(architecture), values.iter().copied());
    let mut frames = Vec::new();
    let end = unwinder.unwind(&Snapshot { registers: &registers, stack, callchain: &[] }, space, &mut frames);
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
        let truth: Vec<_> = shadow.iter().map(|&(_, address)| Frame::ReturnAddress(address)).collect();
        assert!(frames[1..].starts_with(&truth), "at {ip:x}: {names:?}, {end:?}\n{frames:x?}\n{truth:x?}");
        assert_eq!((end, names.last().unwrap().as_str()), (End::Complete, "_start"), "at {ip:x}: {names:?}");

        // The kernel tells only these two registers of a sleeping thread.
        if names[0] == "compare" {
            let registers = Registers::from_sample(Architecture::X86_64, 0b11 << 7, [sp, ip]);
            let mut found = Vec::new();
            unwinder.unwind(&Snapshot { registers: &registers, stack, callchain: &[] }, &space, &mut found);
            assert!(frames.starts_with(&found) && found.len() > 2, "{names:?}: {:?}", space.names(&found));
        }

        // With less of the stack, there are fewer frames, never others.
        let (fewer, end) = unwind(&mut unwinder, &space, Architecture::X86_64, &values, &stack[..stack.len() / 2]);
        assert!(frames.starts_with(&fewer) && (fewer == frames || end != End::Complete), "at {ip:x}: {names:?}");
    }
    assert!(deepest >= 6, "the program did not get as far as its comparison");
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
    assert!(matches!(frames[3], Frame::InstructionPointer(_)));
}
