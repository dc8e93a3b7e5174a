//! The state of each task and processor, as far as a recording shows it.

use std::ops::Index;

use compact_str::CompactString;
use foldhash::HashMap;
use perfo_timeline::{Frame, NameId, Session, Thread, Timeline};

use super::{Decoder, Event};
use crate::system::{Error, Traced, Tracepoints, follow};

/// The number of a [`Task`], counted from zero in order of appearance.
pub type TaskId = usize;

/// A thread. One that reuses an id is another task, and so is the idle thread of each processor.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// Its own id; 0 for an idle thread.
    pub tid: i32,
    /// Its process; -1 if unknown.
    pub pid: i32,
    /// The thread that made it; -1 if unknown.
    pub parent: i32,
    /// Its latest name.
    pub name: CompactString,
    /// Its name in the latest tracepoint, which the kernel may have cut shorter.
    pub comm: CompactString,
    name_id: Option<NameId>,
    birth: u64,
    /// When it last left a processor.
    left: Option<u64>,
    /// Since when it has been able to run.
    ready: Option<u64>,
    /// What `ready` was when it got the processor that it has.
    was_ready: Option<u64>,
    migrated: Option<u64>,
    /// The run time that the kernel has accounted to it since it left.
    accounted: u64,
}

impl Task {
    fn arrive(&mut self) -> Option<u64> {
        self.was_ready = self.ready.take();
        self.was_ready
    }

    /// Whether it stands for a processor with nothing to do.
    pub fn is_idle(&self) -> bool {
        self.tid == 0
    }
}

/// One stay of a task on a processor. A length that the recording does not show is zero.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Who ran.
    pub task: TaskId,
    /// When it began, if the recording shows that.
    pub start: Option<u64>,
    /// When it ended.
    pub end: u64,
    /// How long the task had been off the processors.
    pub wait: u64,
    /// For how much of that it was able to run.
    pub delay: u64,
    /// How much of the delay passed before it was moved to this processor.
    pub before_migration: u64,
    /// The letter of the state in which it left.
    pub state: u8,
    /// Its priority, as the kernel numbers them.
    pub priority: i32,
}

impl Run {
    /// How long it lasted.
    pub fn length(&self) -> u64 {
        self.start.map_or(0, |start| self.end.saturating_sub(start))
    }
}

/// What the scheduler did.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// It gave a processor to another task.
    Switch {
        /// The run that ended.
        run: Run,
        /// Who runs now.
        next: TaskId,
        /// Since when `next` has been able to run, if that is known.
        next_ready: Option<u64>,
    },
    /// A task got a processor from one that is not recorded.
    Arrival {
        /// Who runs now.
        task: TaskId,
        /// Since when it has been able to run, if that is known.
        ready: Option<u64>,
    },
    /// It made a task able to run.
    Wakeup {
        /// Who was running.
        waker: TaskId,
        /// Who can run now.
        woken: TaskId,
        /// An interrupt did it, and not `waker` itself.
        from_interrupt: bool,
    },
    /// It moved a task to another processor's queue.
    Migration {
        /// Who was running.
        mover: TaskId,
        /// Who was moved.
        moved: TaskId,
        /// The old processor.
        from: i32,
        /// The new one.
        to: i32,
    },
    /// It charged a task with run time.
    Runtime {
        /// Who is charged.
        task: TaskId,
        /// Nanoseconds.
        length: u64,
    },
}

/// A change, with when and where it happened.
pub struct Step<'a> {
    /// What happened.
    pub change: Change,
    /// When.
    pub time: u64,
    /// On which processor.
    pub cpu: i32,
    /// The stack of the task that was running, if stacks were asked for.
    pub stack: &'a [Frame],
    /// The means to name that stack.
    pub timeline: &'a Timeline,
}

/// Every task seen so far, by [`TaskId`].
#[derive(Default)]
pub struct Scheduler {
    tasks: Vec<Task>,
    /// By thread id and, for idle threads, processor.
    latest: HashMap<(i32, i32), TaskId>,
    /// For each processor that has switched, who got it and when; none after a loss.
    running: HashMap<i32, Option<(TaskId, u64)>>,
}

impl Index<TaskId> for Scheduler {
    type Output = Task;

    fn index(&self, task: TaskId) -> &Task {
        &self.tasks[task]
    }
}

impl Scheduler {
    /// Shows each step of a recording to `visit`, and returns the tasks as they ended.
    pub fn follow<E: From<Error> + From<perfo_timeline::Error> + Send>(
        session: &mut Session,
        with_stacks: bool,
        mut visit: impl FnMut(&Step<'_>, &Self) -> Result<(), E> + Send,
    ) -> Result<Self, E> {
        let decoder = Decoder::new(&Tracepoints::new(session.header())?)?;
        if !decoder.has_switches() {
            return Err(Error::NoEvents { events: "sched:sched_switch events", command: "sched record" }.into());
        }
        let mut scheduler = Self::default();
        follow(
            session,
            |event| with_stacks && matches!(event, Event::Switch { .. }),
            |item, letters| decoder.decode(item, letters),
            |traced| scheduler.step(traced.what, &traced).map_or(Ok(()), |step| visit(&step, &scheduler)),
        )?;
        Ok(scheduler)
    }

    /// Takes in `event`, which is what `at` amounts to.
    #[inline]
    pub(in crate::system) fn step<'a, T>(&mut self, event: &Event, at: &Traced<'a, T>) -> Option<Step<'a>> {
        let (time, cpu) = (at.time, at.cpu);
        let change = match event {
            Event::Switch { prev, priority, state, next } => {
                let (prev, next) = (self.task(&prev.thread, prev.comm(), at), self.task(&next.thread, next.comm(), at));
                let before = self.running.insert(cpu, Some((next, time)));
                let run = self.leave(prev, before, time, *state, *priority);
                Change::Switch { run, next, next_ready: self.tasks[next].arrive() }
            }
            Event::Arrival => {
                let task = self.current(at);
                let running = self.running.entry(cpu).or_default();
                if running.is_some_and(|(known, since)| known == task && self.tasks[task].left <= Some(since)) {
                    return None;
                }
                *running = Some((task, time));
                Change::Arrival { task, ready: self.tasks[task].arrive() }
            }
            Event::Wakeup { waker, woken, from_interrupt } => {
                let (waker, woken) = (self.task(waker, b"", at), self.task(&woken.thread, woken.comm(), at));
                self.tasks[woken].ready.get_or_insert(time);
                Change::Wakeup { waker, woken, from_interrupt: *from_interrupt }
            }
            Event::Migration { mover, moved, from, to } => {
                let (mover, moved) = (self.task(mover, b"", at), self.task(&moved.thread, moved.comm(), at));
                self.tasks[moved].migrated = Some(time);
                Change::Migration { mover, moved, from: *from, to: *to }
            }
            &Event::Runtime { tid, length } => {
                let known = self.latest.get(&(tid, 0)).copied();
                let task = known.unwrap_or_else(|| self.task(&at.timeline.task(-1, tid, at.moment).thread, b"", at));
                self.tasks[task].accounted = self.tasks[task].accounted.saturating_add(length);
                Change::Runtime { task, length }
            }
            Event::Loss => {
                self.running.insert(cpu, None);
                return None;
            }
        };
        Some(Step { change, time, cpu, stack: at.stack, timeline: at.timeline })
    }

    /// The task that was running at `at`.
    pub(in crate::system) fn current<T>(&mut self, at: &Traced<'_, T>) -> TaskId {
        self.task(&at.timeline.task(at.pid, at.tid, at.moment).thread, b"", at)
    }

    /// Each processor whose task is known, that task, and since when it has run.
    pub(in crate::system) fn running(&self) -> impl Iterator<Item = (i32, TaskId, u64)> {
        self.running.iter().filter_map(|(cpu, running)| running.map(|(task, since)| (*cpu, task, since)))
    }

    /// Ends the run of `id` on a processor whose previous switch was `before`.
    fn leave(&mut self, id: TaskId, before: Option<Option<(TaskId, u64)>>, end: u64, state: u8, priority: i32) -> Run {
        let task = &mut self.tasks[id];
        // The previous switch began this run only if it was to this task. In a recording of some processes it often
        // was not, and then the time between the two is mostly sleep: only the kernel's accounting can say more.
        let seen = before.flatten().filter(|&(to, since)| to == id && task.left <= Some(since)).map(|(_, since)| since);
        let is_accounted = before.is_some() && task.accounted > 0;
        let start = seen.or(is_accounted.then(|| end.saturating_sub(task.accounted).max(task.left.unwrap_or(0))));
        let until_start = |since: Option<u64>| start.zip(since).map_or(0, |(start, since)| start.saturating_sub(since));
        let ready = task.was_ready.take().filter(|_| seen.is_some()).or(task.ready);
        let (wait, delay) = (until_start(task.left), until_start(ready));
        let moved = task.migrated.take().filter(|&moved| ready < Some(moved) && Some(moved) < start);
        let before_migration = moved.zip(ready).map_or(0, |(moved, ready)| moved - ready);
        (task.left, task.ready, task.accounted) = (Some(end), (state == b'R').then_some(end), 0);
        Run { task: id, start, end, wait, delay, before_migration, state, priority }
    }

    #[inline]
    fn task<T>(&mut self, thread: &Thread, comm: &[u8], at: &Traced<'_, T>) -> TaskId {
        // A thread that has been reaped has no id in its last samples.
        if thread.tid == -1
            && let Some(&Some((running, _))) = self.running.get(&at.cpu)
        {
            return running;
        }
        let id = self.latest.entry((thread.tid, if thread.tid == 0 { at.cpu } else { 0 })).or_insert(TaskId::MAX);
        if self.tasks.get(*id).is_none_or(|task| task.birth != thread.birth) {
            *id = self.tasks.len();
            self.tasks.push(Task { tid: thread.tid, birth: thread.birth, ..Task::default() });
        }
        let task = &mut self.tasks[*id];
        let is_renamed = !comm.is_empty() && task.comm.as_bytes() != comm;
        if is_renamed {
            task.comm = CompactString::from_utf8_lossy(comm);
        }
        if is_renamed || task.name_id != Some(thread.name) {
            let is_named_here = matches!(thread.name, NameId::Unknown(_)) && !task.comm.is_empty();
            (task.pid, task.parent, task.name_id) = (thread.pid, thread.parent_tid, Some(thread.name));
            task.name = if is_named_here { task.comm.clone() } else { at.timeline.name(thread.name).into() };
        }
        *id
    }
}

/// The entry of `task` in a table that grows as tasks appear.
pub(in crate::system) fn slot<T: Default>(table: &mut Vec<T>, task: TaskId) -> &mut T {
    if table.len() <= task {
        table.resize_with(task + 1, T::default);
    }
    &mut table[task]
}
