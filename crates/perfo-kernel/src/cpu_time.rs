//! The processor time that the scheduler has accounted, in its own coarse ticks.

use std::fs;
use std::time::Duration;

use crate::process::Task;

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
            let [user, nice, system] = ticks(columns, 0)?;
            Some((number.parse().ok()?, Self::from_ticks(user + nice, system)))
        };
        text.lines().filter_map(cpu).collect()
    }

    /// The time of one thread.
    pub fn of_thread(task: Task) -> Option<Self> {
        let [user, system, ..] = task_ticks(&format!("/proc/{}/task/{}/stat", task.pid, task.tid))?;
        Some(Self::from_ticks(user, system))
    }

    /// The time of a process, with that of the children it has waited for.
    pub fn of_process(pid: u32) -> Option<Self> {
        let [user, system, child_user, child_system] = task_ticks(&format!("/proc/{pid}/stat"))?;
        Some(Self::from_ticks(user + child_user, system + child_system))
    }

    fn from_ticks(user: u64, system: u64) -> Self {
        let duration = |ticks: u64| Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second().max(1) as u32;
        Self { user: duration(user), system: duration(system) }
    }
}

fn task_ticks(path: &str) -> Option<[u64; 4]> {
    // The name, in brackets, can hold anything.
    ticks(String::from_utf8_lossy(&fs::read(path).ok()?).rsplit_once(')')?.1, 11)
}

fn ticks<const N: usize>(columns: &str, first: usize) -> Option<[u64; N]> {
    let numbers = columns.split_whitespace().skip(first).take(N).map(|column| column.parse().ok());
    numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()
}
