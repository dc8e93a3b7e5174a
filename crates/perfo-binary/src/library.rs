//! The binaries of one recording.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use perfo_data::BuildId;

use crate::bytes::Bytes;
use crate::context::{Context, lock};
use crate::{
    Binary, BuildIdCache, Catalog, DumpReader, Guests, JitDump, Kind, Origin, Problem, Provenance, Search, SourceFault,
    SourceText, perf_map_path,
};

/// Hands out the binaries of one recording, one for each distinct [`Origin`].
pub struct Library {
    context: Arc<Context>,
    binaries: Mutex<HashMap<Origin, Arc<Binary>>>,
    guests: Mutex<HashMap<i32, Library>>,
}

impl Library {
    /// Opens nothing yet.
    pub fn new(search: Search, provenance: Provenance) -> Self {
        let cache = search.symfs.as_ref().map(|root| root.join(".debug")).or_else(|| search.build_id_dir.clone());
        let context = Context { search, provenance, cache: cache.map(BuildIdCache::new), ..Context::default() };
        Self { context: Arc::new(context), binaries: Mutex::default(), guests: Mutex::default() }
    }

    /// The binary for `origin`. Opens nothing yet.
    pub fn binary(&self, origin: &Origin) -> Arc<Binary> {
        let Some(guest) = Guests::owner_of(&origin.path) else { return self.own_binary(origin) };
        let new =
            || Self::new(self.search().for_guest(guest), Provenance { release: None, ..self.provenance().clone() });
        lock(&self.guests).entry(guest).or_insert_with(new).own_binary(origin)
    }

    fn own_binary(&self, origin: &Origin) -> Arc<Binary> {
        let mut binaries = lock(&self.binaries);
        if let Some(binary) = binaries.get(origin) {
            return Arc::clone(binary);
        }
        let binary = Arc::new(Binary::new(origin.clone(), Arc::clone(&self.context)));
        binaries.insert(origin.clone(), Arc::clone(&binary));
        binary
    }

    /// Lets go of the binary for `origin`, which is freed once nobody else holds it. Asking again makes a new one.
    pub fn release(&self, origin: &Origin) {
        lock(&self.binaries).remove(origin);
        if self.provenance().is_live {
            lock(&self.context.jit_dumps).remove(origin);
        }
    }

    /// Starts on the jitdump that process `pid` mapped from `path`, unless it is gone or cannot be used.
    pub fn open_jit_dump(&self, pid: u32, path: &Path) -> Option<DumpReader> {
        DumpReader::open(&self.context, pid, path)
    }

    /// The part of a jitdump that a [`DumpReader`] has given this origin.
    pub fn jit_dump(&self, origin: &Origin) -> Option<Arc<JitDump>> {
        lock(&self.context.jit_dumps).get(origin).cloned()
    }

    /// The catalog with this id, which is empty at first.
    pub fn catalog(&self, id: u64) -> Arc<Catalog> {
        self.context.catalog(id)
    }

    /// Whether process `pid` has a perf map that can be used.
    pub fn has_perf_map(&self, pid: u32) -> bool {
        self.binary(&Origin::new(Kind::Jit { pid }, perf_map_path(pid))).problem().is_none()
    }

    /// What is wrong with the perf maps and jitdumps that have been read: one problem for each.
    pub fn jit_faults(&self) -> Vec<Problem> {
        let mut faults: Vec<_> = lock(&self.context.jit_faults).values().cloned().collect();
        faults.sort_by_cached_key(Problem::to_string);
        faults
    }

    /// As [`Binary::source_text`], if it suits every binary that has named the file.
    pub fn source_text(&self, named: &str, path: &Path) -> Result<SourceText, SourceFault> {
        let binaries: Vec<_> = lock(&self.binaries).values().cloned().collect();
        let users = binaries.iter().filter(|binary| binary.named_sources.checksum_of(named).is_some());
        let texts = users.map(|binary| binary.source_text(named, path));
        texts.reduce(Result::and).unwrap_or_else(|| Ok(SourceText::read(path)?))
    }

    /// The source files that have been left out because they changed after they were compiled.
    pub fn edited_sources(&self) -> Vec<PathBuf> {
        lock(&self.context.edited_sources).iter().cloned().collect()
    }

    /// Uses `file` for this build until it is withdrawn, even after it is closed or deleted.
    pub fn offer(&self, build_id: BuildId, file: &File) -> io::Result<()> {
        let contents = Bytes::of(file)?;
        lock(&self.context.offered).insert(build_id, contents);
        Ok(())
    }

    /// Takes back what was offered for this build.
    pub fn withdraw(&self, build_id: &BuildId) {
        lock(&self.context.offered).remove(build_id);
    }

    /// Where and when its recording was made.
    pub fn provenance(&self) -> &Provenance {
        &self.context.provenance
    }

    /// The settings that it was made with.
    pub fn search(&self) -> &Search {
        &self.context.search
    }
}
