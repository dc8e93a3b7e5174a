//! Keeps the perf maps and jitdumps that users turn on, so that generated code has names after they are gone.
//!
//! The way to them is opened while the process lives, because it may have its own /tmp and its own idea of its id.

use std::collections::BTreeMap;

use std::fs::{self, File};
use std::io::{self, Read, Seek};

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perfo_binary::{is_jitdump_path, open_regular, perf_map_path};
use perfo_data::FileIdentity;
use perfo_data::features::JitFile;
use perfo_kernel::process::Task;
use rustix::fs::{Mode, OFlags};

use super::mapped::Mapped;
use crate::Notice;

/// Allows for the coarse clocks of file systems and of /proc.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// A process that generates code.
struct Generator {
    /// Its /tmp, if that is not ours.
    own_tmp: Option<File>,
    /// Its id as it knows it.
    own_pid: u32,
    user: Option<u32>,
    /// A perf map from before this is that of an earlier process with the same id.
    born: SystemTime,
    dumps: BTreeMap<PathBuf, File>,
    /// How many files of the recording have been finished since it ended.
    files_since_end: u32,
}

pub(super) struct JitKeeper {
    generators: BTreeMap<u32, Generator>,
    began: SystemTime,
    /// A file that could not be kept the last time, and why.
    failure: Option<(PathBuf, io::Error)>,
}

impl JitKeeper {
    pub(super) fn new() -> Self {
        Self { generators: BTreeMap::new(), began: SystemTime::now(), failure: None }
    }

    /// Takes note of a mapping in a process. True if it announces a jitdump that can be kept.
    pub(super) fn see(&mut self, mapped: &Mapped<'_>) -> bool {
        let map = mapped.map;
        let (pid, is_dump) = (map.pid.cast_unsigned(), is_jitdump_path(map.path));
        if !map.is_executable() || !(is_dump || map.is_anonymous()) {
            return false;
        }
        let generator = self.generators.entry(pid).or_insert_with(|| Generator::new(pid, self.began));
        if is_dump {
            let is_it = |file: &File| {
                !matches!(map.identity, FileIdentity::Inode { .. })
                    || file.metadata().is_ok_and(|about| mapped.has_inode(&about))
            };
            let file = mapped.paths().iter().flat_map(|path| open_file(rustix::fs::CWD, path)).find(is_it);
            generator.dumps.extend(file.map(|file| (mapped.path().to_owned(), file)));
        }
        is_dump && generator.dumps.contains_key(mapped.path())
    }

    /// Their files as they are now, for a file of the recording that is being finished.
    pub(super) fn files(&mut self) -> Vec<JitFile> {
        // The last samples of a process can be in the file after the one that it ended in, but in no later one.
        self.generators.retain(|_, generator| generator.files_since_end < 2);

        let mut kept = Vec::new();
        self.failure = None;
        for (&pid, generator) in &mut self.generators {
            generator.files_since_end = if is_running(pid) { 0 } else { generator.files_since_end + 1 };
            let (map_path, map) = (PathBuf::from(perf_map_path(pid)), generator.perf_map());
            for (path, file) in generator.dumps.iter().chain(map.as_ref().map(|map| (&map_path, map))) {
                match generator.pack(file) {
                    Ok(packed) => {
                        kept.push(JitFile { pid, path: path.to_string_lossy().into(), packed: packed.into() })
                    }
                    Err(error) => _ = self.failure.get_or_insert((path.clone(), error)),
                }
            }
        }
        kept
    }

    /// Says what could not be kept.
    pub(super) fn finish(&mut self) -> Option<Notice> {
        self.failure.take().map(|(path, cause)| Notice::JitNotKept { path, cause: cause.to_string() })
    }
}

impl Generator {
    /// For a process that is gone already, the best guess is that it saw what we see.
    fn new(pid: u32, began: SystemTime) -> Self {
        let task = Task { pid, tid: pid };

        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let tmp = rustix::fs::open(format!("/proc/{pid}/root/tmp"), flags, Mode::empty()).ok().map(File::from);
        Self {
            own_tmp: tmp.filter(|tmp| identity(tmp.metadata()) != identity(fs::metadata("/tmp"))),
            own_pid: task.own_id().unwrap_or(pid),
            user: task.owner(),
            born: task.age().and_then(|age| SystemTime::now().checked_sub(age)).unwrap_or(began) - CLOCK_SLACK,
            dumps: BTreeMap::new(),
            files_since_end: 0,
        }
    }

    fn perf_map(&self) -> Option<File> {
        let path = PathBuf::from(perf_map_path(self.own_pid));
        let file = match &self.own_tmp {
            Some(tmp) => open_file(tmp, Path::new(path.file_name()?)),
            None => open_file(rustix::fs::CWD, &path),
        };
        file.ok()
    }

    fn pack(&self, mut file: &File) -> io::Result<Vec<u8>> {
        let about = file.metadata()?;
        if ![Some(0), Some(rustix::process::geteuid().as_raw()), self.user].contains(&Some(about.uid())) {
            return Err(io::Error::other("it belongs to another user than the process"));
        }
        // An empty copy keeps readers from falling back on the stale file.
        let length = if about.modified()? < self.born { 0 } else { about.len() };
        file.rewind()?;
        zstd::encode_all(file.take(length), 1)
    }
}

fn identity(about: io::Result<fs::Metadata>) -> Option<(u64, u64)> {
    about.ok().map(|about| (about.dev(), about.ino()))
}

fn is_running(pid: u32) -> bool {
    Task { pid, tid: pid }.is_alive()
}

/// Anyone may have put a link or a FIFO there. It is looked at first, because even opening a device can act.
fn open_file(folder: impl std::os::fd::AsFd, path: &Path) -> io::Result<File> {
    let found = rustix::fs::openat(folder, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    open_regular(Path::new(&format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&found))))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use perfo_data::{CpuMode, Mmap};

    use super::*;

    #[test]
    fn a_process_that_has_ended_is_not_kept_in_every_later_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jit-1.dump");
        fs::write(&path, "code").unwrap();
        let mut keeper = JitKeeper::new();
        let map = &Mmap {
            pid: i32::MAX,
            tid: i32::MAX,
            start: 0x1000,
            length: 0x1000,
            offset: 0,
            identity: FileIdentity::Unknown,
            protection: 5,
            flags: 0,
            path: path.as_os_str().as_bytes(),
        };
        keeper.see(&Mapped { map, mode: CpuMode::User, parent: None, time: None });
        assert_eq!([(); 3].map(|()| keeper.files().len()), [1, 1, 0]);
        assert!(path.exists());
    }
}
