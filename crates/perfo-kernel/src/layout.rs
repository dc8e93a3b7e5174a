//! Where the running kernel's code lies. All of it is hidden from those whom `kernel.kptr_restrict` excludes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// No generated function is taken to be longer than this: /proc says where they start, but not where they end.
const LONGEST_PROGRAM: u64 = 64 << 10;

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

/// Addresses and names, read as they are asked for: all of them take the kernel a twentieth of a second to print.
fn symbols() -> impl Iterator<Item = (u64, String)> {
    let lines = File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::with_capacity(2048, file).lines());
    lines.map_while(Result::ok).filter_map(|line| {
        let (address, rest) = line.split_once(' ')?;
        Some((hex(address)?, rest.get(2..)?.to_owned()))
    })
}

/// Whether the kernel or a loaded module has a symbol called `name`. Names are never hidden.
pub fn has_symbol(name: &str) -> bool {
    symbols().any(|(_, listed)| listed.split('\t').next() == Some(name))
}

/// The kernel's own text, and the symbol at its start.
pub fn text() -> Option<(String, Range<u64>)> {
    let mut symbols = symbols();
    let (mut start, mut name) = symbols.find(|(_, name)| name == "_text" || name == "_stext")?;
    if start == 0 {
        return None;
    }
    // The two often share an address, and `_text` is the one that readers expect.
    if let Some(text) = symbols.by_ref().take(16).find(|(_, other)| other == "_text") {
        (start, name) = text;
    }
    let stated = fs::read_to_string("/proc/iomem").ok().filter(|_| cfg!(target_arch = "x86_64")).and_then(|memory| {
        let (first, last) = memory.lines().find_map(|line| line.strip_suffix(" : Kernel code"))?.split_once('-')?;
        hex(last)?.checked_sub(hex(first)?).filter(|&size| size > 0).map(|size| start + size + 1)
    });
    let end = stated.or_else(|| symbols.find(|(_, name)| name == "_etext").map(|(address, _)| address))?;
    Some((name, start..end.max(start)))
}

/// The loaded modules by address, each cut off where the next begins.
pub fn modules() -> Vec<(String, Range<u64>)> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = hex(start).filter(|&start| start != 0)?;
        Some((name.to_owned(), start..start.saturating_add(size.parse().ok()?)))
    };
    // The size counts a module's data too, which lies elsewhere since Linux 6.4.
    without_overlaps(list.lines().filter_map(module).collect())
}

/// The name by which the kernel knows the module in the file `path`.
pub fn module_name(path: &str) -> String {
    path.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or(path).replace('-', "_")
}

/// The file of each installed module, by its name.
pub fn module_files() -> HashMap<String, String> {
    let folder = format!("/lib/modules/{}", rustix::system::uname().release().to_string_lossy());
    let index = fs::read_to_string(format!("{folder}/modules.dep")).unwrap_or_default();
    let paths = index.lines().filter_map(|line| Some(line.split_once(':')?.0));
    paths.map(|path| (module_name(path), format!("{folder}/{path}"))).collect()
}

/// The compiled BPF programs by address, each cut off where the next, or a module, begins.
pub fn bpf_programs() -> Vec<(String, Range<u64>)> {
    let program = |(start, name): (u64, String)| {
        Some((name.strip_suffix("\t[bpf]")?.to_owned(), start..start.saturating_add(LONGEST_PROGRAM)))
    };
    let programs = symbols().filter(|&(start, _)| start != 0).filter_map(program);
    let nameless_modules = modules().into_iter().map(|(_, place)| (String::new(), place));
    let mut all = without_overlaps(programs.chain(nameless_modules).collect());
    all.retain(|(name, _)| !name.is_empty());
    all
}

fn without_overlaps(mut places: Vec<(String, Range<u64>)>) -> Vec<(String, Range<u64>)> {
    places.sort_by_key(|(_, place)| place.start);
    for index in 1..places.len() {
        places[index - 1].1.end = places[index - 1].1.end.min(places[index].1.start);
    }
    places
}
