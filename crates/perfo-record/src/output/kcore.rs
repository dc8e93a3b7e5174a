//! `--kcore`: the running kernel's code and symbols, copied into a recording.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use perfo_data::{Cursor, Endian};
use perfo_kernel::layout;

const ELF_HEADER: usize = 64;
const SEGMENT_HEADER: usize = 56;
const LOAD: u32 = 1;
const READ_EXECUTE: u32 = 5;
const PAGE: u64 = 4096;

/// Copies the kernel's code, symbols and list of modules to the files that `create` makes for those names.
pub fn copy_running_kernel(create: impl Fn(&str) -> io::Result<File>) -> io::Result<()> {
    let unreadable = |cause: io::Error| io::Error::other(format!("cannot read /proc/kcore: {cause}"));
    let core = File::open("/proc/kcore").map_err(unreadable)?;
    let (_, text) = layout::text().ok_or_else(|| io::Error::other("the kernel hides its addresses"))?;
    let code = [text].into_iter().chain(layout::modules().into_iter().map(|(_, place)| place));
    write_core(&core, code.collect(), &mut create("kcore")?)?;
    io::copy(&mut File::open("/proc/kallsyms")?, &mut create("kallsyms")?)?;
    let mut modules = create("modules")?;
    // A kernel that cannot load modules has no such file.
    File::open("/proc/modules").map_or(Ok(0), |mut list| io::copy(&mut list, &mut modules)).map(drop)
}

/// Writes a core file that has only the `wanted` addresses of `core`, a 64-bit one.
fn write_core(core: &File, wanted: Vec<Range<u64>>, out: &mut File) -> io::Result<()> {
    let malformed = |_| io::Error::other("/proc/kcore is not a 64-bit core file");
    let mut header = [0; ELF_HEADER];
    core.read_exact_at(&mut header, 0)?;
    let field = |at: usize| Cursor::new(&header[at..], Endian::NATIVE);
    let mut table = vec![0; usize::from(field(56).u16().map_err(malformed)?) * SEGMENT_HEADER];
    core.read_exact_at(&mut table, field(32).u64().map_err(malformed)?)?;

    let mut pieces = Vec::new();
    for segment in table.chunks(SEGMENT_HEADER) {
        let mut fields = Cursor::new(segment, Endian::NATIVE);
        let (kind, _flags) = (fields.u32().map_err(malformed)?, fields.u32());
        let words: Vec<u64> = fields.words(4).map_err(malformed)?.iter().collect();
        let (LOAD, &[offset, address, _, size]) = (kind, &words[..]) else { continue };
        let inside = |place: &&Range<u64>| place.start >= address && place.end - address <= size;
        pieces.extend(wanted.iter().filter(inside).map(|place| (place.clone(), offset + (place.start - address))));
    }
    pieces.sort_by_key(|(place, _)| place.start);
    pieces.dedup_by_key(|(place, _)| place.start);

    header[32..40].copy_from_slice(&(ELF_HEADER as u64).to_ne_bytes());
    header[56..58].copy_from_slice(&(pieces.len() as u16).to_ne_bytes());
    out.write_all(&header)?;
    let mut position = ((ELF_HEADER + pieces.len() * SEGMENT_HEADER) as u64).next_multiple_of(PAGE);
    for (place, offset) in pieces {
        let size = place.end - place.start;
        let words = [position, place.start, 0, size, size, PAGE].map(u64::to_ne_bytes);
        out.write_all(&[[LOAD, READ_EXECUTE].map(u32::to_ne_bytes).concat(), words.concat()].concat())?;
        let mut bytes = vec![0; size as usize];
        core.read_exact_at(&mut bytes, offset)?;
        out.write_all_at(&bytes, position)?;
        position = (position + size).next_multiple_of(PAGE);
    }
    Ok(())
}
