//! A recording as scripts that threads can act out.

use perfo_timeline::Session;

use super::{Change, Scheduler, TaskId};
use crate::system::{Error, slot};

/// One thing that a task did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It used this many nanoseconds of a processor.
    Run(u64),
    /// It slept until another task woke it.
    Sleep,
    /// It woke the task with this index.
    Wake(usize),
}

/// All that one task did.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The task's name.
    pub name: String,
    /// Its id.
    pub tid: i32,
    /// In order. Each `Sleep` has its `Wake`, and that was recorded earlier than what follows, so none waits for ever.
    pub actions: Vec<Action>,
}

#[derive(Default)]
struct Progress {
    actions: Vec<Action>,
    is_awake: bool,
    /// Since when it has run without that being in `actions`.
    since: Option<u64>,
}

impl Progress {
    fn run_until(&mut self, time: u64) {
        self.actions.extend(self.since.replace(time).map(|since| Action::Run(time.saturating_sub(since))));
    }
}

/// The script of each task, by [`TaskId`]. Those of idle threads are empty.
pub fn scripts(session: &mut Session) -> Result<Vec<Script>, Error> {
    let mut all = Vec::<Progress>::new();
    let arrive = |all: &mut Vec<Progress>, task: TaskId, time| {
        let task = slot(all, task);
        (task.is_awake, task.since) = (true, Some(time));
    };
    let tasks = Scheduler::follow(session, false, |step, tasks| {
        match step.change {
            Change::Switch { run, next, .. } => {
                let prev = slot(&mut all, run.task);
                prev.since = prev.since.max(run.start).filter(|_| run.start.is_some() && !tasks[run.task].is_idle());
                prev.run_until(step.time);
                (prev.is_awake, prev.since) = (run.state == b'R', None);
                arrive(&mut all, next, step.time);
            }
            Change::Arrival { task, .. } => arrive(&mut all, task, step.time),
            // What an interrupt woke has nobody to wait for.
            Change::Wakeup { waker, woken, from_interrupt } if !from_interrupt && !tasks[waker].is_idle() => {
                let was_awake = std::mem::replace(&mut slot(&mut all, woken).is_awake, true);
                if waker != woken && !was_awake {
                    all[woken].actions.push(Action::Sleep);
                    let waker = slot(&mut all, waker);
                    waker.run_until(step.time);
                    waker.actions.push(Action::Wake(woken));
                }
            }
            _ => {}
        }
        Ok::<_, Error>(())
    })?;
    let script = |(id, progress): (TaskId, Progress)| Script {
        name: tasks[id].name.to_string(),
        tid: tasks[id].tid,
        actions: progress.actions,
    };
    Ok(all.into_iter().enumerate().map(script).collect())
}
