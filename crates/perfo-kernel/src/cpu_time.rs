//! The processor time that the scheduler has accounted, in its own coarse ticks.

use std::fs;
use std::time::Duration;

use crate::process::{Task, numbers, stat_numbers};

/// The field `utime` of a task's `stat` file, which `stime`, `cutime` and `cstime` follow.
const USER_TIME: usize = 14;

/// Time in user space and in the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    /// In user space.
    pub user: Duration,
    /// In the kernel.
    pub system: Duration,
}

impl CpuTime {
    /// The time of each CPU since it started, with its number.
    pub fn of_cpus() -> Vec<(u32, Self)> {
        let text = fs::read_to_string("/proc/stat").unwrap_or_default();
        let cpu = |line: &str| {
            let (number, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
            let [user, nice, system] = numbers(columns, 0)?;
            Some((number.parse().ok()?, Self::from_ticks(user + nice, system)))
        };
        text.lines().filter_map(cpu).collect()
    }

    /// The time of one thread.
    pub fn of_thread(task: Task) -> Option<Self> {
        let [user, system] = stat_numbers(&task.stat_path(), USER_TIME)?;
        Some(Self::from_ticks(user, system))
    }

    /// The time of a process, with that of the children it has waited for.
    pub fn of_process(pid: u32) -> Option<Self> {
        let [user, system, child_user, child_system] = stat_numbers(&format!("/proc/{pid}/stat"), USER_TIME)?;
        Some(Self::from_ticks(user + child_user, system + child_system))
    }

    fn from_ticks(user: u64, system: u64) -> Self {
        let duration = |ticks: u64| Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second().max(1) as u32;
        Self { user: duration(user), system: duration(system) }
    }
}
