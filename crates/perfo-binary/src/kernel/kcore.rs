//! The kernel's code as it was in memory: from `/proc/kcore`, or a copy of it beside a copy of kallsyms.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::elf::Elf;
use crate::files::open_kernel_file;
use crate::library::Context;
use crate::running;

/// Enough for the header and the segment table of a machine with many memory ranges.
const HEADERS_SIZE: usize = 64 << 10;
/// Several times the text of any kernel.
const MOST_CODE: u64 = 256 << 20;

impl Context {
    /// The memory at `addresses`, from a kernel that had the symbol `name` where they start.
    pub(crate) fn kernel_memory(&self, addresses: Range<u64>, name: &[u8]) -> Option<Elf> {
        let is_same_boot = |directory: &PathBuf| {
            self.kallsyms.open(&directory.join("kallsyms")).is_ok_and(|listed| listed.has(addresses.start, name))
        };
        self.core_directories().into_iter().filter(is_same_boot).find_map(|it| read(&it.join("kcore"), &addresses))
    }

    fn core_directories(&self) -> Vec<PathBuf> {
        let mut directories = Vec::from_iter(self.search.kcore_dir.clone());
        if self.may_ask_running_kernel() && self.provenance.is_this_kernel() {
            let kept = self.cache.as_ref().zip(running::kernel_build_id()).map(|(cache, id)| cache.core_directory(&id));
            directories.extend(
                kept.and_then(|kept| fs::read_dir(kept).ok()).into_iter().flatten().flatten().map(|it| it.path()),
            );
            directories.push("/proc".into());
        }
        directories
    }
}

/// `/proc/kcore` claims to be terabytes long and cannot be mapped.
fn read(path: &Path, addresses: &Range<u64>) -> Option<Elf> {
    let file = open_kernel_file(path).ok()?;
    let mut headers = vec![0; HEADERS_SIZE];
    file.read_at(&mut headers, 0).ok()?;
    let core = Elf::parse(path, headers.into()).ok()?;
    let size = addresses.end.checked_sub(addresses.start).filter(|&size| size <= MOST_CODE)?;
    let mut code = vec![0; size as usize];
    // A module's last symbol has no known end, so this may run past what was copied.
    let length = file.read_at(&mut code, core.offset_of(addresses.start)?).ok()?;
    code.truncate(length);
    Some(core.holding_only(addresses.start, code.into()))
}
