//! What each process's file descriptors are open on, as far as the traced calls tell.

use std::sync::Arc;

use foldhash::HashMap;
use perfo_tracepoint::syscalls::{Arguments, Syscall};

/// The calls, beside those that make descriptors, that must be seen for [`Files`] to stay true.
const CLOSING: [&str; 6] = ["close", "close_range", "execve", "execveat", "fcntl", "fcntl64"];
const F_DUPFD: u32 = 0;
const F_DUPFD_CLOEXEC: u32 = 1030;
const CLOSE_RANGE_CLOEXEC: u64 = 4;

/// Paths by process and descriptor. A descriptor that is in doubt has none.
#[derive(Debug, Default)]
pub struct Files(HashMap<i32, HashMap<i32, Arc<[u8]>>>);

impl Files {
    /// Whether a trace that leaves `call` out would leave stale paths.
    pub fn depend_on(call: &Syscall) -> bool {
        call.makes_descriptor() || CLOSING.contains(&&*call.name)
    }

    /// What `fd` of process `pid` is open on.
    pub fn get(&self, pid: i32, fd: i32) -> Option<&[u8]> {
        self.0.get(&pid)?.get(&fd).map(|path| &**path)
    }

    /// Notes a descriptor that was open before the trace began.
    pub fn insert(&mut self, pid: i32, fd: i32, path: &[u8]) {
        self.0.entry(pid).or_default().insert(fd, path.into());
    }

    pub(super) fn fork(&mut self, parent: i32, child: i32) {
        match self.0.get(&parent).cloned() {
            Some(files) => self.0.insert(child, files),
            None => self.0.remove(&child),
        };
    }

    pub(super) fn forget(&mut self, pid: i32) {
        self.0.remove(&pid);
    }

    /// Takes in a call that they [`depend_on`](Self::depend_on), which succeeded with `result`.
    pub(super) fn apply(&mut self, pid: i32, call: &Syscall, arguments: &Arguments, result: i32) {
        let files = self.0.entry(pid).or_default();
        let [first, second, third, ..] = arguments.values;
        let path = match &*call.name {
            "close" => return drop(files.remove(&(first as i32))),
            "close_range" if third & CLOSE_RANGE_CLOEXEC != 0 => return,
            "close_range" => {
                return files.retain(|fd, _| !(first as u32..=second as u32).contains(&fd.cast_unsigned()));
            }
            // Which descriptors close on exec is not followed; the standard three as good as never do.
            "execve" | "execveat" => return files.retain(|&fd, _| fd <= 2),
            "fcntl" | "fcntl64" if !matches!(second as u32, F_DUPFD | F_DUPFD_CLOEXEC) => return,
            "dup" | "dup2" | "dup3" | "fcntl" | "fcntl64" => files.get(&(first as i32)).cloned(),
            _ => call.paths().next().and_then(|position| arguments.string(position)).map(Arc::from),
        };
        match path {
            Some(path) => files.insert(result, path),
            None => files.remove(&result),
        };
    }
}
