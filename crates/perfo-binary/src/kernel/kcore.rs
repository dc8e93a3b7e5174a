//! The kernel's code as it was in memory: from `/proc/kcore`, or a copy of it beside a copy of kallsyms.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::elf::Elf;
use crate::files::open_kernel_file;
use crate::{Kind, Origin, running};

/// Enough for the header and the segment table of a machine with many memory ranges.
const HEADERS_SIZE: usize = 64 << 10;
/// Several times the text of any kernel.
const MOST_CODE: u64 = 256 << 20;

impl Context {
    /// The code that `origin` had at `addresses`, where the symbol `name` starts.
    pub(crate) fn kernel_memory(&self, origin: &Origin, addresses: Range<u64>, name: &[u8]) -> Option<Elf> {
        // The kernel moves at each boot, but stays the same. Nothing says that of a module or a BPF program.
        let may_have_moved = matches!(origin.kind, Kind::Kernel { .. })
            && origin.build_id.is_some_and(|recorded| running::kernel_build_id() == Some(recorded));
        self.core_directories().into_iter().find_map(|directory| {
            let file = open_kernel_file(&directory.join("kcore")).ok()?;
            let listed = self.kallsyms.open(&directory.join("kallsyms")).ok()?;
            let start = listed.addresses_of(name).find(|&address| address == addresses.start || may_have_moved)?;
            read(&file, &directory, start, &addresses)
        })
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

/// The code that was recorded at `addresses`, and is at `start` in this core. `/proc/kcore` claims to be terabytes long
/// and cannot be mapped.
fn read(file: &File, directory: &Path, start: u64, addresses: &Range<u64>) -> Option<Elf> {
    let mut headers = vec![0; HEADERS_SIZE];
    file.read_at(&mut headers, 0).ok()?;
    let core = Elf::parse(&directory.join("kcore"), headers.into()).ok()?;
    let size = addresses.end.checked_sub(addresses.start).filter(|&size| size <= MOST_CODE)?;
    let mut code = vec![0; size as usize];
    // A module's last symbol has no known end, so this may run past what was copied.
    let length = file.read_at(&mut code, core.offset_of(start)?).ok()?;
    code.truncate(length);
    Some(core.holding_only(addresses.start, code.into()))
}
