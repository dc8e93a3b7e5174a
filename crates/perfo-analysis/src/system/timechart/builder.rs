//! Adds to a chart what its picture will show.

use std::ops::Range;

use perfo_timeline::Frame;

use super::sieve::Sieve;
use super::{AWAKE, Chart, Direction, Life, Resolution, State, Stretch, Transfer, Wakeup};
use crate::system::sched::{Change, Scheduler, Step, TaskId};
use crate::system::slot;

/// A row of the picture, and a kind of thing in it.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    /// With whether they are long.
    RunsOfTask(TaskId, bool),
    RunsOnCpu(i32, bool),
    Waiting(TaskId),
    Blocked(TaskId),
    /// With whether they failed.
    Transfers(TaskId, Direction, bool),
    Idle(i32),
    Wakeups(Option<TaskId>, TaskId),
}

pub(super) struct Builder {
    pub(super) chart: Chart,
    resolution: Resolution,
    sieve: Sieve<Lane>,
}

impl Builder {
    pub(super) fn new(resolution: Resolution) -> Self {
        Self { chart: Chart::default(), resolution, sieve: Sieve::default() }
    }

    /// The length of a step, if the recording ended now.
    fn step(&self) -> u64 {
        self.chart.time.end.saturating_sub(self.chart.time.start) / self.resolution.steps.max(1)
    }

    fn admits(&mut self, lane: Lane, time: &Range<u64>) -> bool {
        let step = self.step();
        self.sieve.admits(lane, time, step)
    }

    pub(super) fn add_step(&mut self, step: &Step<'_>, tasks: &Scheduler) {
        match step.change {
            Change::Switch { run, .. } => {
                self.chart.power.entry(step.cpu).or_default();
                let was_blocked =
                    std::mem::replace(&mut slot(&mut self.chart.lives, run.task).left_as, run.state) == b'D';
                let Some(start) = run.start.filter(|_| !tasks[run.task].is_idle()) else { return };
                let ready = start - run.delay;
                let before =
                    [(start - run.wait..ready, State::Blocked, was_blocked), (ready..start, State::Waiting, true)];
                for (time, state, _) in before.into_iter().filter(|(time, _, applies)| *applies && !time.is_empty()) {
                    self.add_stretch(run.task, time, state, &[]);
                }
                self.add_stretch(run.task, start..run.end, State::Running(step.cpu), step.stack);
            }
            Change::Wakeup { waker, woken, from_interrupt } => {
                let waker = Some(waker).filter(|&waker| !from_interrupt && !tasks[waker].is_idle());
                if self.admits(Lane::Wakeups(waker, woken), &(step.time..step.time)) {
                    self.chart.wakeups.push(Wakeup { time: step.time, waker, woken });
                }
            }
            _ => {}
        }
    }

    pub(super) fn add_stretch(&mut self, task: TaskId, time: Range<u64>, state: State, stack: &[Frame]) {
        let length = time.end.saturating_sub(time.start);
        let is_long = length > self.resolution.long_run;
        let shows = match state {
            State::Running(cpu) => {
                slot(&mut self.chart.lives, task).add_busy(length);
                self.admits(Lane::RunsOfTask(task, is_long), &time) | self.admits(Lane::RunsOnCpu(cpu, is_long), &time)
            }
            State::Waiting => self.admits(Lane::Waiting(task), &time),
            State::Blocked => self.admits(Lane::Blocked(task), &time),
        };
        if shows {
            let stack = stack.iter().map(|frame| frame.place).collect();
            slot(&mut self.chart.lives, task).stretches.push(Stretch { time, state, stack });
        }
    }

    pub(super) fn add_transfer(&mut self, task: TaskId, mut call: Transfer) {
        const EAGAIN: i64 = -11;
        let Resolution { skip_eagain, least_transfer, merge_distance, .. } = self.resolution;
        let step = self.step();
        let life = slot(&mut self.chart.lives, task);
        life.add_busy(call.time.end.saturating_sub(call.time.start));
        call.time.end = call.time.end.max(call.time.start.saturating_add(least_transfer));
        if skip_eagain && call.result == EAGAIN {
            return;
        }
        if let Some(last) = life.transfers.last_mut() {
            if last.absorb(&call, merge_distance) {
                return;
            }
            if !self.sieve.admits(Lane::Transfers(task, last.direction, last.result < 0), &last.time, step) {
                life.transfers.pop();
            }
        }
        life.transfers.push(call);
    }

    pub(super) fn change_idle_state(&mut self, cpu: i32, state: u32) {
        let now = self.chart.time.end;
        let step = self.step();
        let power = self.chart.power.entry(cpu).or_default();
        let before = std::mem::replace(&mut power.asleep, (state != AWAKE).then_some((now, state)));
        let sleep = before.map(|(since, depth)| (since..now, depth));
        power.idle.extend(sleep.filter(|(time, _)| self.sieve.admits(Lane::Idle(cpu), time, step)));
    }

    pub(super) fn change_frequency(&mut self, cpu: i32, frequency: u32) {
        let now = self.chart.time.end;
        let step = self.step();
        let changes = &mut self.chart.power.entry(cpu).or_default().frequencies;
        match changes.last_mut() {
            Some((since, latest)) if now.saturating_sub(*since) < step => *latest = frequency,
            _ => changes.push((now, frequency)),
        }
    }
}

impl Life {
    fn add_busy(&mut self, length: u64) {
        self.busy = self.busy.saturating_add(length);
    }
}
