//! Threads, and what they can address.

use std::ops::Range;

use perfo_data::{CpuMode, Sample};

use super::{Maps, Moment};

/// The name of a thread, as a small value. [`Timeline::name`] gives the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NameId {
    /// A name from the recording. Equal names have equal numbers.
    Known(u32),
    /// The recording does not name this thread.
    Unknown(i32),
}

impl NameId {
    const IDLE: Self = Self::Known(0);
}

/// A thread as it was for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its process.
    pub pid: i32,
    /// Its own id, which a later thread may reuse.
    pub tid: i32,
    /// The thread that made it; -1 if that was not recorded.
    pub parent_tid: i32,
    /// Its name.
    pub name: NameId,
    /// Its place among all threads in the order of their births, which tells it from others with its id; 0 if unknown.
    pub birth: u64,
    /// When it ended, if it has.
    pub exited: Option<Moment>,
    /// The device and inode of its control group namespace; zeros if not recorded.
    pub cgroup_namespace: (u64, u64),
}

impl Thread {
    pub(super) fn unknown(pid: i32, tid: i32) -> Self {
        let name = if tid == 0 { NameId::IDLE } else { NameId::Unknown(tid) };
        Self { pid, tid, parent_tid: -1, name, birth: 0, exited: None, cgroup_namespace: (0, 0) }
    }
}

/// A thread and all that it could address, at one moment.
#[derive(Clone, Debug)]
pub struct Task<'t> {
    /// The thread.
    pub thread: Thread,
    /// The maps of its process.
    pub maps: &'t Maps,
    /// The maps of the host's kernel.
    pub kernel: &'t Maps,
    pub(crate) before_exec: &'t Maps,
    /// The moments for which all of this is the same.
    pub(crate) unchanged: Range<Moment>,
}

impl<'t> Task<'t> {
    /// The maps for a user stack that starts at `address`: the old program's, while the kernel is still inside the
    /// exec that took it away.
    pub fn maps_holding(&self, sample: &Sample<'_>, address: u64) -> &'t Maps {
        if sample.cpu_mode() == CpuMode::Kernel && self.maps.find(address).is_none() {
            self.before_exec
        } else {
            self.maps
        }
    }
}
