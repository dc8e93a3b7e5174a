//! The readers on the memory of real runtimes, with words of it changed as a hostile process might.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use perfo_kernel::memory::{read_existing, read_ranges};
use perfo_kernel::process::{self, Mapping, Task};
use perfo_runtime::{Chain, Link, Loaded, Memory, RuntimeBinary, Source};
use perfo_unwind::{Architecture, End, FrameAddress, GeneratedFrame, Registers, Stack};
use rustix::process::{Pid, Signal, kill_process};

use super::Program;
use crate::support::skip;

/// The bits of `sample_regs_user` for the frame pointer, the stack pointer and the instruction pointer.
const POINTERS: u64 = 0b111 << 6;

struct Damaged {
    code: Vec<Mapping>,
    /// Zero for no damage.
    seed: AtomicU64,
}

impl Damaged {
    fn word(&self, address: u64, word: u64) -> u64 {
        let (seed, mut hasher) = (self.seed.load(Relaxed), DefaultHasher::new());
        (seed, address).hash(&mut hasher);
        let (chance, choice) = (hasher.finish() >> 32, hasher.finish() as usize % (1 << 16));
        let bit = 1 << (choice / 16 % 64);
        let (high, low) = (u64::from(u32::MAX) << 32, u64::from(u32::MAX));
        let others =
            [0, u64::MAX, i64::MAX as u64, high >> 1 & high, word | high, word | low, word | low >> 1, word & high];
        let cycles =
            [address, address - 8, address - 7, address - 15, address - 24, word ^ bit, word ^ bit, word ^ bit];
        if seed == 0 || chance % (8 << (seed % 7)) != 0 { word } else { [others, cycles].as_flattened()[choice % 16] }
    }
}

impl Source for Damaged {
    fn read(&self, tid: u32, ranges: &[Range<u64>], out: &mut [u8]) -> usize {
        let read = read_ranges(tid, ranges, out).unwrap_or(0);
        let addresses = ranges.iter().flat_map(|range| range.clone().step_by(8));
        for (address, word) in addresses.zip(out[..read].as_chunks_mut().0).take(1024) {
            *word = self.word(address, u64::from_le_bytes(*word)).to_le_bytes();
        }
        read
    }

    fn generated_around(&self, address: u64) -> Option<Range<u64>> {
        self.code.iter().filter(|it| it.path.is_empty()).map(|it| it.start..it.end).find(|it| it.contains(&address))
    }

    fn is_remapped(&self, address: u64) -> bool {
        self.code.iter().any(|it| (it.start..it.end).contains(&address))
    }

    fn own_tid(&self, tid: u32) -> Option<u32> {
        Some(tid)
    }
}

/// Asks all that the recorder would, of every word of a stack that might be a return address. Gives how many had names.
fn exercise(loaded: &Loaded<'_>, source: &Arc<Damaged>, seed: u64, stacks: &[(u32, u64, Vec<u8>)]) -> usize {
    let mut memory = Memory::new(source.clone());
    // Few runtimes open with damage, so most runs have it only afterwards.
    source.seed.store(if seed.is_multiple_of(4) { seed } else { 0 }, Relaxed);
    memory.begin(loaded.pid);
    let Ok(mut runtime) = loaded.open(&mut memory) else { return 0 };
    source.seed.store(seed, Relaxed);
    let mut named = 0;
    for (tid, top, bytes) in stacks {
        let words = bytes.as_chunks().0.iter().zip((*top..).step_by(8));
        let bytes: Vec<u8> =
            words.flat_map(|(word, at)| source.word(at, u64::from_le_bytes(*word)).to_le_bytes()).collect();
        let stack = Stack::new(*top, &bytes);
        let registers = (top + 8..stack.end()).step_by(8).filter_map(|slot| {
            let address = stack.read(slot).filter(|&word| source.is_remapped(word))?;
            Some(Registers::from_sample(Architecture::X86_64, POINTERS, [stack.read(slot - 8)?, slot + 8, address]))
        });
        let registers: Vec<_> = registers.collect();
        memory.begin(*tid);
        let mut links = Vec::new();
        for registers in &registers {
            let at = registers.instruction_pointer().unwrap();
            for address in [FrameAddress::InstructionPointer(at - seed % 64), FrameAddress::ReturnAddress(at)] {
                runtime.exit_of(&mut memory, &GeneratedFrame { address, registers, stack });
                named += usize::from(runtime.locate(&mut memory, address).is_some());
            }
            links.push(Link::native(FrameAddress::ReturnAddress(at), Some(registers)));
        }
        let glimpse = runtime.glimpse(&mut memory, stack);
        let mut chain = Chain { links, end: End::Complete, stack, glimpse, has_gaps: false };
        runtime.name(&mut memory, &mut chain);
        named += chain.links.iter().filter(|link| link.location.is_some()).count();
    }
    named
}

/// `PERFO_TEST_SEEDS` asks for more runs.
#[test]
fn damaged_memory_neither_crashes_nor_stalls_a_reader() {
    if !cfg!(target_arch = "x86_64") {
        return skip("needs x86-64");
    }
    let seeds = std::env::var("PERFO_TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for version in ["python3.9", "python3", "python3.14t", "java8", "java25", "node18", "node24"] {
        let Some(program) = Program::of(version) else { return };
        let service = program.serve("recompile");
        let pid = service.0.id();
        std::thread::sleep(Duration::from_millis(300));
        kill_process(Pid::from_child(&service.0), Signal::STOP).unwrap();
        let stack = |Task { tid, .. }| loop {
            let line = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
            let Some(top) = line.split(' ').nth_back(1) else { continue };
            let top = u64::from_str_radix(&top[2..], 16).unwrap();
            return Some((tid, top, read_existing(tid, top, 16 << 10).ok()?));
        };
        let stacks: Vec<_> = process::threads(pid).into_iter().take(2).filter_map(stack).collect();
        let code: Vec<_> = process::mappings(Task { pid, tid: pid }).unwrap().filter(Mapping::is_executable).collect();
        let recognise = |map: &Mapping| {
            let binary = RuntimeBinary::recognise(&File::open(str::from_utf8(&map.path).ok()?).ok()?)?;
            Some((binary.bias(map.start..map.end, map.offset)?, binary))
        };
        let (bias, binary) = code.iter().find_map(recognise).unwrap();
        let loaded = Loaded { binary: &binary, bias, pid, may_set_up: false };
        let source = Arc::new(Damaged { code, seed: AtomicU64::new(0) });
        assert!(exercise(&loaded, &source, 0, &stacks) > 0, "{version}");
        assert!((1..=seeds).map(|seed| exercise(&loaded, &source, seed, &stacks)).sum::<usize>() > 0, "{version}");
    }
}
