//! Which steps `sched timehist` shows, and what they add up to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use perfo_stacks::SampleFilter;
use perfo_timeline::Place;

use super::{Change, Run, Scheduler, Step, Task, TaskId};
use crate::HashMap;
use crate::system::{Durations, slot};

/// Which steps count.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Processors, processes and threads.
    pub filter: SampleFilter,
    /// Runs are cut to this time.
    pub window: Option<RangeInclusive<u64>>,
    /// If not empty, the priorities of the runs.
    pub priorities: HashSet<i32>,
    /// Only idle runs count, and each is charged to the task that ran before it.
    pub idle_only: bool,
}

/// The runs of one task or, with [`Choice::idle_only`], the idle times after them.
#[derive(Clone, Debug, Default)]
pub struct TaskSummary {
    /// Their lengths.
    pub runs: Durations,
    /// How often the task was moved.
    pub migrations: u64,
}

/// How one processor idled.
#[derive(Clone, Debug, Default)]
pub struct Idleness {
    /// All its idle runs.
    pub runs: Durations,
    /// The same, by the stack of the task that left it idle.
    pub by_stack: HashMap<Vec<Place>, Durations>,
    before: Option<TaskId>,
    stack: Vec<Place>,
}

/// The sums so far.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// What counts.
    pub choice: Choice,
    /// By [`TaskId`].
    pub tasks: Vec<TaskSummary>,
    /// By processor.
    pub idle: BTreeMap<i32, Idleness>,
    /// The times of the first and the last switch.
    pub span: Option<(u64, u64)>,
}

impl History {
    /// Counts `step`, and returns what is to be shown of it.
    #[inline]
    pub fn add(&mut self, step: &Step<'_>, tasks: &Scheduler) -> Option<Change> {
        let Choice { filter, window, .. } = &self.choice;
        if !filter.cpus.is_empty() && !filter.cpus.contains(&step.cpu) {
            return None;
        }
        let is_in_time = window.as_ref().is_none_or(|window| window.contains(&step.time));
        let concerns =
            |one: TaskId, other: TaskId| is_in_time && (self.admits(&tasks[one]) || self.admits(&tasks[other]));
        match step.change {
            Change::Switch { run, next, next_ready } => {
                let shown = self.add_run(run, step, tasks);
                if self.choice.idle_only && tasks[next].is_idle() {
                    let idle = self.idle.entry(step.cpu).or_default();
                    idle.stack.clear();
                    idle.stack.extend(step.stack.iter().map(|frame| frame.place));
                    idle.before = Some(run.task);
                }
                Some(Change::Switch { run: shown?, next, next_ready })
            }
            Change::Wakeup { waker, woken, .. } => concerns(waker, woken).then_some(step.change),
            Change::Migration { mover, moved, .. } if concerns(mover, moved) => {
                slot(&mut self.tasks, moved).migrations += 1;
                Some(step.change)
            }
            _ => None,
        }
    }

    fn admits(&self, task: &Task) -> bool {
        let SampleFilter { pids, tids, .. } = &self.choice.filter;
        (pids.is_empty() || pids.contains(&task.pid)) && (tids.is_empty() || tids.contains(&task.tid))
    }

    #[inline]
    fn add_run(&mut self, mut run: Run, step: &Step<'_>, tasks: &Scheduler) -> Option<Run> {
        if let Some(window) = &self.choice.window {
            if run.end < *window.start() || run.start.unwrap_or(run.end) > *window.end() {
                return None;
            }
            (run.start, run.end) = (run.start.map(|start| start.max(*window.start())), run.end.min(*window.end()));
        }
        let first = self.span.map_or(run.end, |(first, _)| first).min(run.start.unwrap_or(run.end));
        self.span = Some((first, run.end));

        let (task, Choice { priorities, idle_only, .. }) = (&tasks[run.task], &self.choice);
        if !self.admits(task) || !(priorities.is_empty() || priorities.contains(&run.priority)) {
            return None;
        }
        let span = run.start.unwrap_or(run.end)..run.end;
        if task.is_idle() {
            let idle = self.idle.entry(step.cpu).or_default();
            idle.runs.add(span.clone());
            if let Some(before) = idle.before.take() {
                slot(&mut self.tasks, before).runs.add(span.clone());
                idle.by_stack.entry_ref(&idle.stack[..]).or_default().add(span);
            }
        } else if *idle_only {
            return None;
        } else {
            slot(&mut self.tasks, run.task).runs.add(span);
        }
        Some(run)
    }
}
