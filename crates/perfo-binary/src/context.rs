//! What all the binaries of one recording share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use perfo_data::BuildId;

use crate::bytes::Bytes;
use crate::kallsyms::KallsymsFiles;
use crate::{BuildIdCache, Catalog, JitDump, Origin, Problem, Provenance, Search};

#[derive(Default)]
pub(crate) struct Context {
    pub(crate) search: Search,
    pub(crate) provenance: Provenance,
    pub(crate) cache: Option<BuildIdCache>,
    pub(crate) kallsyms: KallsymsFiles,
    /// The parts of jitdumps that have been read, by the origin of their binaries.
    pub(crate) jit_dumps: Mutex<HashMap<Origin, Arc<JitDump>>>,
    pub(crate) catalogs: Mutex<HashMap<u64, Arc<Catalog>>>,
    /// What is wrong with each perf map and jitdump, as it was last read.
    pub(crate) jit_faults: Mutex<HashMap<PathBuf, Problem>>,
    /// The source files that were left out for having changed.
    pub(crate) edited_sources: Mutex<BTreeSet<PathBuf>>,
    pub(crate) offered: Mutex<HashMap<BuildId, Bytes>>,
}

impl Context {
    pub(crate) fn offered(&self, build_id: &BuildId) -> Option<Bytes> {
        lock(&self.offered).get(build_id).cloned()
    }

    pub(crate) fn catalog(&self, id: u64) -> Arc<Catalog> {
        Arc::clone(lock(&self.catalogs).entry(id).or_default())
    }

    /// `path` below the directory that stands in for `/`.
    pub(crate) fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.search.symfs {
            Some(root) if self.search.symfs_is_flat => root.join(path.file_name().unwrap_or_default()),
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// Whether `/proc` and `/sys` may be consulted at all.
    pub(crate) fn may_ask_running_kernel(&self) -> bool {
        self.search.symfs.as_ref().is_none_or(|root| root == Path::new("/"))
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
