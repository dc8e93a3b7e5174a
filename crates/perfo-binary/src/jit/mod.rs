//! Names for code that a process generated, and where they come from.

mod debug_info;
mod dump;
mod elf_writer;
mod image;
mod perf_map;
mod v8;

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub use dump::{CodeLoad, JitDump, is_jitdump_path};
use foldhash::HashMap;
pub use perf_map::perf_map_path;

use crate::bytes::Bytes;
use crate::files::{open_regular, read_up_to};
use crate::library::Context;
use crate::{Expanding, Library, Problem};

/// Far beyond the dump of a large JVM.
const LARGEST_FILE: u64 = 4 << 30;

/// A process, and a path as it sees it.
type DumpName = (u32, Box<Path>);

/// What a library has read from runtimes.
#[derive(Default)]
pub(crate) struct JitState {
    dumps: Mutex<HashMap<DumpName, Option<Arc<JitDump>>>>,
    faults: Mutex<Vec<Problem>>,
}

impl Context {
    /// The copy in the recording, or else the file itself if it can be trusted.
    fn jit_file(&self, pid: u32, path: &Path) -> Result<Bytes, Problem> {
        if let Some(kept) = self.provenance.jit_files.iter().find(|kept| kept.pid == pid && *path == *kept.path) {
            let mut contents = Vec::new();
            let read = zstd::Decoder::with_buffer(&*kept.packed)
                .and_then(|decoder| Expanding::new(decoder, kept.packed.len() as u64).read_to_end(&mut contents));
            return read.map(|_| contents.into()).map_err(|error| Problem::unreadable(path, error));
        }
        let path = self.rooted(path);
        let problem = |error| Problem::from_io(&path, &error);
        let file = open_regular(&path).map_err(problem)?;
        let owner = file.metadata().map_err(problem)?.uid();
        if !self.search.force && owner != 0 && owner != rustix::process::geteuid().as_raw() {
            return Err(Problem::Untrusted { path });
        }
        // Read, not mapped: its writer may still be running.
        read_up_to(&file, LARGEST_FILE).map(Bytes::from).map_err(problem)
    }

    fn note_jit_fault(&self, fault: Problem) {
        self.jit.faults.lock().unwrap_or_else(PoisonError::into_inner).push(fault);
    }

    pub(crate) fn jit_dump(&self, pid: u32, path: &Path) -> Option<Arc<JitDump>> {
        let load = || match self.jit_file(pid, path).map(JitDump::parse) {
            Ok(dump) => {
                if dump.as_ref().is_none_or(JitDump::is_cut) {
                    self.note_jit_fault(Problem::Damaged { path: path.into() });
                }
                dump.map(Arc::new)
            }
            Err(Problem::Missing) => None,
            Err(problem) => {
                self.note_jit_fault(problem);
                None
            }
        };
        let mut dumps = self.jit.dumps.lock().unwrap_or_else(PoisonError::into_inner);
        dumps.entry((pid, path.into())).or_insert_with(load).clone()
    }
}

impl Library {
    /// The jitdump that process `pid` mapped from `path`, unless it is gone, cannot be used or is still being written.
    pub fn jit_dump(&self, pid: u32, path: &Path) -> Option<Arc<JitDump>> {
        (!self.context.provenance.is_live).then(|| self.context.jit_dump(pid, path))?
    }

    /// What was wrong with the perf maps and jitdumps that have been read: one problem for each.
    pub fn jit_faults(&self) -> Vec<Problem> {
        let mut faults = self.context.jit.faults.lock().unwrap_or_else(PoisonError::into_inner).clone();
        faults.sort_by_cached_key(Problem::to_string);
        faults
    }
}

#[cfg(test)]
mod tests {
    use perfo_data::features::JitFile;

    use super::*;
    use crate::{Provenance, Search};

    #[test]
    fn a_kept_file_that_expands_too_far_is_refused_with_the_reason() {
        let packed = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap().repeat(200).into();
        let jit_files = vec![JitFile { pid: 7, path: "jit-7.dump".into(), packed }];
        let library = Library::new(Search::default(), Provenance { jit_files, ..Provenance::default() });
        assert!(library.jit_dump(7, Path::new("jit-7.dump")).is_none());
        assert!(library.jit_faults()[0].to_string().ends_with("it expands more than 1100 times"));
    }
}
