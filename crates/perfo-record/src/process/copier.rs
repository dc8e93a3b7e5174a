//! The thread that copies binaries to the build-id cache.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use perfo_binary::{BuildIdCache, Cached, Debuginfod, Kind, Library, Origin, Provenance, Search, Stamp, open_regular};
use perfo_data::BuildId;

use crate::Notice;

/// What there is to copy.
pub(super) enum Original {
    Built(BuildId, File),
    Stamped(Stamp, File),
    Vdso,
    /// The symbols of the kernel and its modules.
    Kernel,
}

pub(super) struct Copier {
    jobs: Sender<(PathBuf, Original)>,
    thread: JoinHandle<Option<Notice>>,
}

impl Copier {
    /// With `debuginfod`, it keeps debug files too.
    pub(super) fn start(cache: BuildIdCache, debuginfod: Option<Debuginfod>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<(PathBuf, Original)>();
        let copy_all = move || {
            let mut failures = queue.into_iter().filter_map(|(path, original)| {
                copy(&cache, debuginfod.as_ref(), &path, original).err().map(|cause| (path, cause.to_string()))
            });
            let (path, cause) = failures.next()?;
            Some(Notice::NotKept { path, others: failures.count(), cache: cache.root().into(), cause })
        };
        Ok(Self { jobs, thread: thread::Builder::new().name("keep".into()).spawn(copy_all)? })
    }

    pub(super) fn add(&self, path: PathBuf, original: Original) {
        _ = self.jobs.send((path, original));
    }

    /// Waits for the copies, and says what went wrong.
    pub(super) fn finish(self) -> Option<Notice> {
        drop(self.jobs);
        self.thread.join().ok().flatten()
    }
}

fn copy(cache: &BuildIdCache, debuginfod: Option<&Debuginfod>, path: &Path, original: Original) -> io::Result<()> {
    match original {
        Original::Built(id, file) => {
            cache.add_file(path, &id, Cached::Elf, &file)?;
            debuginfod.map_or(Ok(()), |servers| copy_debug_file(cache, servers, path, id))
        }
        Original::Stamped(stamp, file) => cache.add_stamped(path, stamp, &file),
        Original::Vdso => cache.add_running_vdso().map(drop),
        Original::Kernel => cache.add_running_kernel().map(drop),
    }
}

fn copy_debug_file(cache: &BuildIdCache, servers: &Debuginfod, path: &Path, id: BuildId) -> io::Result<()> {
    let search =
        Search { debuginfod: Some(servers.clone()), build_id_dir: Some(cache.root().into()), ..Search::default() };
    let origin = Origin { build_id: Some(id), ..Origin::new(Kind::File, path) };
    let binary = Library::new(search, Provenance::live()).binary(&origin);
    match binary.debug_file().filter(|&debug| Some(debug) != binary.file()) {
        Some(debug) => cache.add_file(path, &id, Cached::Debug, &open_regular(debug)?),
        None => Ok(()),
    }
}
