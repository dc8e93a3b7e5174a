//! What programs and runtimes say of their code: ELF, DWARF, unwind tables and jitdumps.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use perfo_binary::{Binary, Kind, Library, Origin, Provenance};
use perfo_unwind::{AddressSpace, Code, Precision, Registers, Snapshot, Unwinder};

use super::names::look_around;
use crate::{Target, scratch};

/// A shared library, with its symbols, debug information and unwind tables.
pub const ELF: Target = Target {
    seeds: || [&["-g"][..], &["-gdwarf-4", "-gz"], &["-g", "-fno-asynchronous-unwind-tables"]].map(compile).into(),
    words: "",
    exercise: |input| {
        let binary = open(input);
        unwind(&binary) | look_around(&binary)
    },
};

/// The contents of `.eh_frame`.
pub const UNWIND_RULES: Target = Target {
    seeds: || vec![WITH_RULES.0[WITH_RULES.1.clone()].to_vec()],
    words: "",
    exercise: |input| {
        let (mut library, place) = WITH_RULES.clone();
        library[place].iter_mut().zip(input).for_each(|(byte, new)| *byte = *new);
        unwind(&open(&library))
    },
};

/// `jit-PID.dump`, and the ELF image that is made of it.
pub const JITDUMP: Target = Target {
    seeds: || vec![jitdump(0, 0), jitdump(0xdead_beef, 0x40)],
    words: "",
    exercise: |input| {
        let (path, library) = (scratch::write("jit-7.dump", input), library());
        let Some(dump) = library.open_jit_dump(7, &path).and_then(|mut it| it.next_part()) else { return false };
        let binary = library.binary(&Origin::new(Kind::JitDump { pid: 7, part: 0 }, path));
        assert!(binary.file_problem().is_none());
        assert!(
            dump.loads().iter().all(|load| binary.code(load.offset).is_some_and(|it| it.len() as u64 >= load.size))
        );
        unwind(&binary) | look_around(&binary)
    },
};

/// A library, and where its unwind table lies. It has no index, which would have to agree with the table.
static WITH_RULES: LazyLock<(Vec<u8>, Range<usize>)> = LazyLock::new(|| {
    let library = compile(&["-Wl,--no-eh-frame-hdr"]);
    let rules = open(&library).section(".eh_frame").unwrap().bytes.to_vec();
    let start = library.windows(rules.len()).position(|part| part == rules).unwrap();
    (library, start..start + rules.len())
});

fn compile(flags: &[&str]) -> Vec<u8> {
    let (source, output) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/frames.c"), scratch::path("frames"));
    let small = ["-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096"];
    assert!(Command::new("cc").args(small).args(flags).arg(source).arg("-o").arg(&output).status().unwrap().success());
    fs::read(output).unwrap()
}

/// V8 marks its dumps by the padding of their header, and adds to the addresses of lines.
fn jitdump(padding: u64, line_bias: u64) -> Vec<u8> {
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let record = |kind: u64, fields: &[u64], rest: &[u8]| {
        let size = (16 + 8 * fields.len() + rest.len()) as u64;
        [&words(&[kind | size << 32, 1]), &words(fields), rest].concat()
    };
    let row = |address: u64, line, file: &[u8]| [&words(&[address + line_bias, line]), file].concat();
    // Two strings. The first row is in one inlined call, and the second in none.
    let inlines =
        [&b"INLINES\0\x02\0\0\0inner\0a.js\0"[..], &[1_u32, 0, 1, 9, 0].map(u32::to_le_bytes).concat()].concat();
    let rows = [row(0x1000, 12, b"/a/long/path/to/the/file.js\0"), row(0x1004, 13, b"other.js\0"), inlines].concat();
    let rules = &WITH_RULES.0[WITH_RULES.1.clone()];
    let parts = [
        words(&[0x4a69_5444 | 1 << 32, 40 | 62 << 32, padding | 7 << 32, 1, 0]),
        record(2, &[0x1000, 2], &rows),
        record(4, &[rules.len() as u64, 0, 0], rules),
        record(0, &[7 | 7 << 32, 0x1000, 0x1000, 8, 1], b"compute a.js:1:2\0\x90\x90\x90\x90\x90\x90\x90\xc3"),
        record(1, &[7 | 7 << 32, 0x2000, 0x1000, 0x2000, 8, 1], b""),
    ];
    parts.concat()
}

fn library() -> Library {
    Library::new(scratch::search(), Provenance::default())
}

fn open(elf: &[u8]) -> Arc<Binary> {
    library().binary(&Origin::new(Kind::File, scratch::write("library", elf)))
}

/// A file that is mapped at address 0.
struct Whole<'a>(&'a Binary);

impl AddressSpace for Whole<'_> {
    fn code_at(&self, offset: u64) -> Option<Code<'_>> {
        self.0.code(offset).map(|_| Code { binary: Some(self.0), offset })
    }
}

/// Unwinds from several places in each function, and says whether a caller was ever found.
fn unwind(binary: &Binary) -> bool {
    const STACK: u64 = 0x7000_0000;
    let Some(architecture) = binary.architecture() else { return false };
    let places =
        binary.symbols().take(8).flat_map(|it| [0, 1, 4].map(|eighths| it.start.wrapping_add(it.size * eighths / 8)));
    let places: Vec<_> = places.collect();
    // Its words look like return addresses and like pointers into it.
    let words = places.iter().cycle().zip(1..32).flat_map(|(&place, index)| [STACK + 32 * index, place]);
    let stack: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    let (mut unwinder, mask) = (Unwinder::default(), Registers::sample_mask(architecture));
    let climbs = |&&place: &&u64| {
        // The instruction pointer is the ninth register of a sample on x86, and the last on arm64.
        let values = (0..33).map(|number| if number == 8 || number == 32 { place } else { STACK });
        let (registers, mut frames) = (Registers::from_sample(architecture, mask, values), Vec::new());
        for precision in [Precision::Exact, Precision::Following, Precision::Interrupt] {
            let snapshot = Snapshot { registers: &registers, stack: &stack, callchain: &places, precision };
            frames.clear();
            unwinder.unwind(&snapshot, &Whole(binary), &mut frames);
        }
        assert!(frames.first().is_none_or(|innermost| innermost.address() == place));
        frames.len() > 1
    };
    places.iter().filter(climbs).count() > 0
}
