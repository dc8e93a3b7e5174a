//! What programs and runtimes say of their code.

use std::fs;
use std::sync::Arc;

use perfo_binary::{Binary, Kind, Library, Origin, Provenance, Search};
use perfo_unwind::{AddressSpace, Architecture, Code, Registers, Snapshot, Unwinder};

use super::Dice;
use crate::support::Sandbox;

fn library() -> Library {
    Library::new(Search::default(), Provenance { is_live: false, ..Provenance::live() })
}

/// Looks up `offsets`, and returns how many have a name. A symbol never starts after what it names.
fn named(binary: &Binary, offsets: impl Iterator<Item = u64>) -> usize {
    let has_name = |&offset: &u64| {
        binary.source_frames(offset);
        binary.symbol(offset).inspect(|it| assert!(it.start <= offset, "{}", it.name())).is_some()
    };
    offsets.filter(has_name).count()
}

#[test]
fn a_damaged_perf_map_is_survived() {
    const MAP: &str =
        "1000 20 first\n0x1010 100 Second::overlapping (a.js:1)\r\n2000 0 empty\nfffffffffffffff0 f last\n";
    let (sandbox, mut dice, mut found) = (Sandbox::new(), Dice::new(), 0);
    fs::create_dir_all(sandbox.path("tmp")).unwrap();
    for _ in 0..2000 {
        let origin = Origin::new(Kind::Jit { pid: 7 }, sandbox.write("tmp/perf-7.map", dice.mistype(MAP)));
        let library = Library::new(Search { symfs: Some(sandbox.path("")), ..Search::default() }, Provenance::live());
        found += named(&library.binary(&origin), [0, 0x1000, 0x1018, 0x2000, u64::MAX - 2, u64::MAX].into_iter());
    }
    assert!(found > 2000, "sound lines were lost");
}

#[test]
fn a_damaged_jitdump_is_survived() {
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let record = |kind: u64, fields: &[u64], rest: &[u8]| {
        let size = (16 + 8 * fields.len() + rest.len()) as u64;
        [&words(&[kind | size << 32, 1]), &words(fields), rest].concat()
    };
    let sound = [
        words(&[0x4a69_5444 | 1 << 32, 40 | 62 << 32, 7 << 32, 1, 0]),
        record(2, &[0x1000, 1, 0x1000, 12], b"file.js\0"),
        record(4, &[16, 8, 16], &[0; 16]),
        record(0, &[7 | 7 << 32, 0x1000, 0x1000, 8, 1], b"compute\0\x90\x90\x90\x90\x90\x90\x90\xc3"),
        record(1, &[7 | 7 << 32, 0x2000, 0x1000, 0x2000, 8, 1], b""),
    ];
    let (sandbox, mut dice, mut found) = (Sandbox::new(), Dice::new(), 0);
    for _ in 0..3000 {
        let mut bytes = sound.concat();
        dice.corrupt(&mut bytes);
        let (path, library) = (sandbox.write("jit-7.dump", bytes), library());
        if let Some(dump) = library.jit_dump(7, &path) {
            let binary = library.binary(&Origin::new(Kind::JitDump { pid: 7 }, path));
            found += named(&binary, dump.loads().iter().map(|load| load.offset));
        }
    }
    assert!(found > 1000, "sound records were lost");
}

/// A file that is mapped at address 0.
struct Whole(Arc<Binary>);

impl AddressSpace for Whole {
    fn code_at(&self, offset: u64) -> Option<Code<'_>> {
        Some(Code { binary: Some(&self.0), offset })
    }
}

#[test]
fn damaged_unwind_rules_are_survived() {
    let (sandbox, mut dice) = (Sandbox::new(), Dice::new());
    let path = sandbox.compile("functions.c", &["-shared", "-fPIC"]);
    let (sound, binary) = (fs::read(&path).unwrap(), library().binary(&Origin::new(Kind::File, &path)));
    let rules = binary.section(".eh_frame").unwrap().bytes;
    let start = sound.windows(rules.len()).position(|part| part == rules).unwrap();
    let inside: Vec<_> = binary.symbols().map(|symbol| symbol.start + 4).collect();
    // Each word of the stack looks like a return address.
    let stack: Vec<_> = inside.iter().cycle().take(64).flat_map(|address| address.to_le_bytes()).collect();
    let architecture: Architecture = binary.architecture().unwrap();
    for _ in 0..1000 {
        let mut bytes = sound.clone();
        dice.corrupt(&mut bytes[start..][..rules.len()]);
        let space = Whole(library().binary(&Origin::new(Kind::File, sandbox.write("damaged", bytes))));
        let mut unwinder = Unwinder::default();
        for &address in &inside {
            let registers = Registers::from_sample(architecture, Registers::sample_mask(architecture), [address; 33]);
            let mut frames = Vec::new();
            unwinder.unwind(&Snapshot { registers: &registers, stack: &stack, callchain: &[] }, &space, &mut frames);
            assert_eq!(frames[0].address(), address);
        }
    }
}
