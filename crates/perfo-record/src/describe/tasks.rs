//! Records for the tasks, maps and control groups that were there before a recording began.

use std::time::{Duration, Instant};

use perfo_data::write::Encoder;
use perfo_data::{Attr, AttrFlags, Comm, CpuMode, FileIdentity, Mmap, TaskChange, misc};
use perfo_kernel::cgroup::Cgroups;
use perfo_kernel::process::{self, Task};

/// What to describe from /proc.
#[derive(Clone, Copy, Debug)]
pub struct Synthesis {
    /// Threads and their names.
    pub tasks: bool,
    /// The maps of processes.
    pub maps: bool,
    /// Control groups, if they are being recorded.
    pub cgroups: bool,
    /// Describes them as they are when a file ends, not when it begins.
    pub at_end: bool,
    /// The longest to spend on the maps of one process.
    pub patience: Duration,
    /// How many threads share the work.
    pub threads: usize,
}

impl Default for Synthesis {
    fn default() -> Self {
        Self { tasks: true, maps: true, cgroups: true, at_end: false, patience: Duration::from_millis(500), threads: 1 }
    }
}

/// Writes records in the layout of `attr`, of the kinds that `side_band` asks of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct TaskDescriber<'a> {
    pub(crate) attr: &'a Attr,
    pub(crate) side_band: AttrFlags,
    pub(crate) synthesis: Synthesis,
}

impl TaskDescriber<'_> {
    /// Describes `processes`, and gives those whose maps took too long to read.
    pub(crate) fn describe(self, processes: &[u32], out: &mut Vec<u8>) -> Vec<u32> {
        if self.synthesis.cgroups && self.side_band.contains(AttrFlags::CGROUP) {
            for cgroup in Cgroups::find().iter().flat_map(Cgroups::all) {
                Encoder::new(out, self.attr).cgroup(cgroup.id, cgroup.path.as_bytes());
            }
        }
        if !self.synthesis.tasks {
            return Vec::new();
        }
        let shares: Vec<_> = processes.chunks(processes.len().div_ceil(self.synthesis.threads.max(1)).max(1)).collect();
        let described = crate::in_parallel(shares, |share| {
            let mut records = Vec::new();
            let slow: Vec<u32> = share.iter().copied().filter(|&pid| !self.process(pid, &mut records)).collect();
            (records, slow)
        });
        described.iter().for_each(|(records, _)| out.extend_from_slice(records));
        described.into_iter().flat_map(|(_, slow)| slow).collect()
    }

    /// False if some of its maps were left out.
    fn process(self, pid: u32, out: &mut Vec<u8>) -> bool {
        let mut encoder = Encoder::new(out, self.attr);
        let mut with_memory = None;
        for task in process::threads(pid) {
            let Some(description) = task.describe() else { continue };
            let parent = if task.tid == pid { description.parent } else { pid }.cast_signed();
            let (pid, tid) = (pid.cast_signed(), task.tid.cast_signed());
            encoder.fork(&TaskChange { pid, tid, parent_pid: parent, parent_tid: parent, time: 0 }, true);
            encoder.comm(&Comm { pid, tid, name: &description.name, exec: false });
            if self.side_band.contains(AttrFlags::NAMESPACES) {
                encoder.namespaces(pid, tid, &task.namespaces());
            }
            // A first thread that has ended shows no maps, though the others run on.
            with_memory = with_memory.or((!description.ended).then_some(task));
        }
        with_memory.filter(|_| self.synthesis.maps).is_none_or(|task| self.maps(task, &mut encoder))
    }

    fn maps(self, task: Task, encoder: &mut Encoder<'_>) -> bool {
        let began = Instant::now();
        for map in process::mappings(task).into_iter().flatten() {
            let too_slow = began.elapsed() > self.synthesis.patience;
            if map.is_executable() || self.side_band.contains(AttrFlags::MMAP_DATA) || too_slow {
                let ((major, minor), pid) = (map.device, task.pid.cast_signed());
                let record = Mmap {
                    pid,
                    tid: pid,
                    start: map.start,
                    length: map.end - map.start,
                    offset: map.offset,
                    identity: FileIdentity::Inode { major, minor, inode: map.inode, generation: 0 },
                    protection: map.protection,
                    flags: map.flags,
                    path: if map.path.is_empty() || map.path.starts_with(b"[anon:") { b"//anon" } else { &map.path },
                };
                encoder.mmap(&record, CpuMode::User as u16 | if too_slow { misc::PROC_MAP_PARSE_TIMEOUT } else { 0 });
            }
            if too_slow {
                return false;
            }
        }
        true
    }
}
