//! Notices when the work of a process that was attached to is done by its children.

use std::time::Duration;

use perfo_kernel::cpu_time::CpuTime;
use perfo_kernel::process;

use crate::{Notice, Target};

/// Children count as busy from this much time on, if that is also so many times their parent's.
const NOTABLE: Duration = Duration::from_millis(100);
const FACTOR: u32 = 2;

/// Processes, each with the processor time that it had used at the start.
#[derive(Default)]
pub(super) struct Family {
    recorded: Vec<(u32, Duration)>,
    unrecorded: Vec<(u32, Duration)>,
}

fn time_of(pid: u32) -> Option<Duration> {
    CpuTime::of_process(pid).map(|time| time.user + time.system)
}

impl Family {
    pub(super) fn of(target: &Target) -> Self {
        if target.pids.is_empty() || target.subprocesses {
            return Self::default();
        }
        let timed = |pids: &[u32]| pids.iter().filter_map(|&pid| Some((pid, time_of(pid)?))).collect();
        Self { recorded: timed(&target.pids), unrecorded: timed(&process::descendants(&target.pids)) }
    }

    pub(super) fn notice(&self) -> Option<Notice> {
        let used = |&(pid, before): &(u32, Duration)| time_of(pid).unwrap_or_default().saturating_sub(before);
        let [own, others] = [&self.recorded, &self.unrecorded].map(|all| all.iter().map(used).sum::<Duration>());
        (others >= NOTABLE.max(own * FACTOR)).then_some(Notice::BusyChildren { own, others })
    }
}
