//! The times behind `duration_time`, `user_time` and `system_time`, which run only while counting is on.

use std::time::{Duration, Instant};

use perfo_data::Place;
use perfo_kernel::cpu_time::CpuTime;
use perfo_kernel::process::Task;
use perfo_kernel::workload::Exit;

use crate::{EventSet, Target};

#[derive(Debug)]
enum Subject {
    /// No event asks for processor time.
    Nothing,
    Cpus(Vec<u32>),
    Threads(Vec<Task>),
    Workload(u32),
}

#[derive(Debug)]
pub(super) struct Stopwatch {
    /// Where processor time is measured.
    pub(super) places: Vec<Place>,
    subject: Subject,
    duration: Duration,
    times: Vec<CpuTime>,
    /// While it runs, the readings that the totals above are good up to.
    mark: Option<(Instant, Vec<Option<CpuTime>>)>,
}

impl Stopwatch {
    pub(super) fn new(set: &EventSet, target: &Target, with_processor_time: bool) -> Self {
        let cpus: Vec<u32> = set.cpus.iter().flat_map(|cpus| cpus.iter()).collect();
        let places: Vec<Place> = match set.tasks.len() as u32 {
            0 => cpus.iter().map(|&cpu| Place { cpu: Some(cpu), thread: None }).collect(),
            threads => (0..threads).map(|index| Place { cpu: None, thread: Some(index) }).collect(),
        };
        let subject = match target.workload {
            _ if !with_processor_time => Subject::Nothing,
            Some(pid) if target.is_workload() => Subject::Workload(pid),
            _ if set.tasks.is_empty() => Subject::Cpus(cpus),
            _ => Subject::Threads(set.tasks.clone()),
        };
        Self { times: vec![CpuTime::default(); places.len()], places, subject, duration: Duration::ZERO, mark: None }
    }

    pub(super) fn start(&mut self) {
        if self.mark.is_none() {
            self.mark = Some(self.now());
        }
    }

    pub(super) fn stop(&mut self) {
        self.advance();
        self.mark = None;
    }

    pub(super) fn workload_ended(&mut self, exit: &Exit) {
        self.times.fill(CpuTime { user: exit.user_time, system: exit.system_time });
    }

    pub(super) fn read(&mut self) -> (Duration, Vec<CpuTime>) {
        self.advance();
        (self.duration, self.times.clone())
    }

    fn advance(&mut self) {
        let Some((then, before)) = self.mark.take() else { return };
        let (now, after) = self.now();
        self.duration += now - then;
        for (total, pair) in self.times.iter_mut().zip(before.iter().zip(&after)) {
            if let (Some(before), Some(after)) = pair {
                total.user += after.user.saturating_sub(before.user);
                total.system += after.system.saturating_sub(before.system);
            }
        }
        self.mark = Some((now, after));
    }

    fn now(&self) -> (Instant, Vec<Option<CpuTime>>) {
        let times = match &self.subject {
            Subject::Nothing => Vec::new(),
            Subject::Cpus(cpus) => {
                let all = CpuTime::of_cpus();
                cpus.iter().map(|cpu| all.iter().find(|(own, _)| own == cpu).map(|(_, time)| *time)).collect()
            }
            Subject::Threads(tasks) => tasks.iter().copied().map(CpuTime::of_thread).collect(),
            Subject::Workload(pid) => vec![CpuTime::of_process(*pid)],
        };
        (Instant::now(), times)
    }
}
