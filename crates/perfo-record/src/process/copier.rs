//! The thread that copies binaries to the build-id cache.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use perfo_binary::{
    BuildIdCache, Cached, Debuginfod, Kind, Library, Origin, Provenance, Search, Stamp, Thrifty, open_regular,
};
use perfo_data::BuildId;

use crate::Notice;

/// How often to ask whether to stop waiting.
const POLL: Duration = Duration::from_millis(20);
/// For how long a copy may tidy up once it has been told to stop. A download cannot be told.
const LAST_MOMENT: Duration = Duration::from_millis(500);

/// What there is to copy.
pub(super) enum Original {
    Built(BuildId, Arc<File>),
    Stamped(Stamp, Arc<File>),
    Vdso,
    /// The symbols of the kernel and its modules.
    Kernel,
}

pub(super) struct Copier {
    cache: BuildIdCache,
    jobs: Sender<(PathBuf, Original)>,
    results: Receiver<io::Result<()>>,
    /// The path of each job so far, and the key of its file.
    asked: Vec<(PathBuf, Option<BuildId>)>,
    answered: usize,
    failures: Vec<(PathBuf, String)>,
    is_stopped: Arc<AtomicBool>,
}

fn interruption() -> io::Error {
    io::Error::other("a signal stopped the copy")
}

impl Copier {
    /// With `debuginfod`, it keeps debug files too.
    pub(super) fn start(cache: BuildIdCache, debuginfod: Option<Debuginfod>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<(PathBuf, Original)>();
        let (answers, results) = mpsc::channel();
        let is_stopped = Arc::new(AtomicBool::new(false));
        let copy_all = {
            let cache = cache.clone();
            let is_stopped = Arc::clone(&is_stopped);
            move || {
                cache.remove_abandoned_copies();
                let may_go_on = || if is_stopped.load(Ordering::Relaxed) { Err(interruption()) } else { Ok(()) };
                let thrifty = Thrifty { cache: &cache, may_go_on: &may_go_on };
                for (path, original) in queue {
                    _ = answers.send(may_go_on().and_then(|()| copy(&thrifty, debuginfod.as_ref(), &path, original)));
                }
            }
        };
        thread::Builder::new().name("keep".into()).spawn(copy_all)?;
        Ok(Self { cache, jobs, results, asked: Vec::new(), answered: 0, failures: Vec::new(), is_stopped })
    }

    pub(super) fn add(&mut self, path: PathBuf, key: Option<BuildId>, original: Original) {
        self.asked.push((path.clone(), key));
        _ = self.jobs.send((path, original));
    }

    /// The keys of the files that have been copied since this was last called.
    pub(super) fn take_copied(&mut self) -> Vec<BuildId> {
        let results: Vec<_> = self.results.try_iter().collect();
        results.into_iter().filter_map(|result| self.note(result)).collect()
    }

    fn note(&mut self, result: io::Result<()>) -> Option<BuildId> {
        let (path, key) = self.asked.get(self.answered)?;
        self.answered += 1;
        result.map_err(|cause| self.failures.push((path.clone(), cause.to_string()))).ok().and(*key)
    }

    /// Waits for the copies unless it `is_urged` not to, and says what went wrong.
    pub(super) fn finish(mut self, is_urged: &mut dyn FnMut() -> bool) -> Option<Notice> {
        let mut patience = POLL;
        while self.answered < self.asked.len() {
            if patience == POLL && is_urged() {
                self.is_stopped.store(true, Ordering::Relaxed);
                patience = LAST_MOMENT;
            }
            match self.results.recv_timeout(patience) {
                Ok(result) => drop(self.note(result)),
                Err(mpsc::RecvTimeoutError::Timeout) if patience == POLL => {}
                Err(_) => (self.answered..self.asked.len()).for_each(|_| _ = self.note(Err(interruption()))),
            }
        }
        let others = self.failures.len().checked_sub(1)?;
        let (path, cause) = self.failures.swap_remove(0);
        Some(Notice::NotKept { path, others, cache: self.cache.root().into(), cause })
    }
}

fn copy(cache: &Thrifty<'_>, debuginfod: Option<&Debuginfod>, path: &Path, original: Original) -> io::Result<()> {
    match original {
        Original::Built(id, file) => {
            cache.add_file(path, &id, Cached::Elf, &file)?;
            drop(file);
            debuginfod.map_or(Ok(()), |servers| copy_debug_file(cache, servers, path, id))
        }
        Original::Stamped(stamp, file) => cache.add_stamped(path, stamp, &file),
        Original::Vdso => cache.add_running_vdso(),
        Original::Kernel => cache.add_running_kernel(),
    }
}

fn copy_debug_file(cache: &Thrifty<'_>, servers: &Debuginfod, path: &Path, id: BuildId) -> io::Result<()> {
    let build_id_dir = Some(cache.cache.root().into());
    let search = Search { debuginfod: Some(servers.clone()), build_id_dir, ..Search::default() };
    let origin = Origin { build_id: Some(id), ..Origin::new(Kind::File, path) };
    let binary = Library::new(search, Provenance::live()).binary(&origin);
    match binary.debug_file().filter(|&debug| Some(debug) != binary.file() && debug != path) {
        Some(debug) => cache.add_file(path, &id, Cached::Debug, &open_regular(debug)?),
        None => Ok(()),
    }
}
