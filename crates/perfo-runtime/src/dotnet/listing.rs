//! Has the runtime list its code in files, and takes those out of sight at once.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use perfo_binary::{CodeLog, open_regular};
use perfo_kernel::process::{Task, as_seen_by};

use super::diagnostics::Port;
use crate::Unreadable;

/// A runtime that has no socket at this age will have none.
const START_UP: Duration = Duration::from_secs(5);

/// Dropping it ends the listing.
pub(super) struct Listing {
    port: Port,
    logs: Vec<CodeLog>,
    files: Vec<File>,
}

/// A file in which the process lists its code.
struct Written {
    path: PathBuf,
    file: File,
    is_deleted: bool,
}

impl Listing {
    pub(super) fn begin(pid: u32) -> Result<Self, Unreadable> {
        let failure = |error: io::Error| Unreadable::Other(format!("its diagnostics socket cannot be used: {error}"));
        // Files that the user asked for are kept in the recording as they are.
        if written_by(pid).map_err(failure)?.iter().any(|written| !written.is_deleted) {
            return Err(Unreadable::Declined);
        }
        let is_young = Task { pid, tid: pid }.age().is_none_or(|age| age < START_UP);
        // The runtime is asked only once it runs managed code, which it does when it has loaded its compiler.
        let has_compiler = fs::read(format!("/proc/{pid}/maps"))
            .is_ok_and(|maps| memchr::memmem::find(&maps, b"libclrjit.so").is_some());
        let port = match Port::find(pid) {
            Ok(port) if has_compiler || !is_young => port,
            Err(error) if !is_young => return Err(failure(error)),
            _ => return Err(Unreadable::NotYet),
        };
        port.enable_listing().map_err(failure)?;
        let mut listing = Self { port, logs: Vec::new(), files: Vec::new() };
        for Written { path, file, .. } in written_by(pid).map_err(failure)? {
            let (seen, identity) = (as_seen_by(pid, &path), |about: fs::Metadata| (about.dev(), about.ino()));
            if seen.symlink_metadata().is_ok_and(|found| file.metadata().ok().map(identity) == Some(identity(found))) {
                _ = fs::remove_file(seen);
            }
            listing.files.extend(file.try_clone());
            listing.logs.push(CodeLog::new(file, path.extension().is_some_and(|it| it == "dump")));
        }
        Ok(listing)
    }

    /// Gives `each` the first address, the size and the name of the methods that are new.
    pub(super) fn read_on(&mut self, mut each: impl FnMut(u64, u64, &[u8])) {
        self.logs.iter_mut().for_each(|log| log.read_on(&mut each));
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        _ = self.port.disable_listing();
        // .NET 8 never closes its jitdump, whose room on the disk would stay taken.
        for file in self.files.iter().filter(|file| file.metadata().is_ok_and(|about| about.nlink() == 0)) {
            _ = File::options().write(true).truncate(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()));
        }
    }
}

/// Through its descriptors, which lead into any container, and to the files of a recorder that was killed.
fn written_by(pid: u32) -> io::Result<Vec<Written>> {
    let own_pid = Task { pid, tid: pid }.own_id().unwrap_or(pid);
    let names = [format!("jit-{own_pid}.dump"), format!("perf-{own_pid}.map"), format!("perfinfo-{own_pid}.map")];
    let written = |link: PathBuf| {
        let target = fs::read_link(&link).ok()?.into_os_string().into_string().ok()?;
        let path = PathBuf::from(target.strip_suffix(" (deleted)").unwrap_or(&target));
        let file = names.iter().any(|name| path.ends_with(name)).then(|| open_regular(&link).ok())??;
        Some(Written { is_deleted: file.metadata().ok()?.nlink() == 0, path, file })
    };
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().filter_map(|entry| written(entry.path())).collect())
}
