//! The state of each task and processor, as far as a recording shows it.

use std::ops::Index;

use compact_str::CompactString;
use foldhash::HashMap;
use perfo_data::until_nul;
use perfo_timeline::{Frame, Moment, NameId, Session, Timeline};

use super::decode::{Comm, Decoder, Event, Who};
use crate::system::{Error, Traced, Tracepoints, follow, slot};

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
    padded_comm: Comm,
    /// The moment before which the timeline has nothing new to say of it.
    described_until: Moment,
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

/// Who has a processor.
#[derive(Clone, Copy, Default)]
enum Occupant {
    /// It has not switched yet.
    #[default]
    Unseen,
    /// Some of its records were lost since it did.
    Lost,
    Task {
        id: TaskId,
        since: u64,
    },
}

/// Every task seen so far, by [`TaskId`].
#[derive(Default)]
pub struct Scheduler {
    tasks: Vec<Task>,
    /// By [`key_of`] their thread.
    latest: HashMap<u64, TaskId>,
    /// By [`Traced::cpu_index`].
    occupants: Vec<Occupant>,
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
            #[inline(always)]
            |item, letters| decoder.decode(item, letters),
            #[inline(always)]
            |traced| scheduler.step(traced.what, traced).map_or(Ok(()), |step| visit(&step, &scheduler)),
        )?;
        Ok(scheduler)
    }

    /// Takes in `event`, which is what `at` amounts to.
    #[inline(always)]
    pub(in crate::system) fn step<'a, T>(&mut self, event: &Event, at: &Traced<'a, T>) -> Option<Step<'a>> {
        let time = at.time;
        let change = match *event {
            Event::Switch { ref prev, priority, state, ref next } => {
                let (prev, next) = (self.named(prev, at), self.named(next, at));
                let before = std::mem::replace(self.occupant(at), Occupant::Task { id: next, since: time });
                let run = self.leave(prev, before, time, state, priority);
                Change::Switch { run, next, next_ready: self.tasks[next].arrive() }
            }
            Event::Arrival => {
                let (task, occupant) = (self.current(at), *self.occupant(at));
                if self.start_of_run(task, occupant).is_some() {
                    return None;
                }
                *self.occupant(at) = Occupant::Task { id: task, since: time };
                Change::Arrival { task, ready: self.tasks[task].arrive() }
            }
            Event::Wakeup { ref woken, from_interrupt } => {
                let (waker, woken) = (self.current(at), self.named(woken, at));
                self.tasks[woken].ready.get_or_insert(time);
                Change::Wakeup { waker, woken, from_interrupt }
            }
            Event::Migration { ref moved, from, to } => {
                let (mover, moved) = (self.current(at), self.named(moved, at));
                self.tasks[moved].migrated = Some(time);
                Change::Migration { mover, moved, from, to }
            }
            Event::Runtime { tid, length } => {
                let task = self.task(tid, None, at);
                self.tasks[task].accounted = self.tasks[task].accounted.saturating_add(length);
                Change::Runtime { task, length }
            }
            Event::Loss => {
                *self.occupant(at) = Occupant::Lost;
                return None;
            }
        };
        Some(Step { change, time, cpu: at.cpu, stack: at.stack, timeline: at.timeline })
    }

    /// The task that was running at `at`.
    #[inline]
    pub(in crate::system) fn current<T>(&mut self, at: &Traced<'_, T>) -> TaskId {
        match *self.occupant(at) {
            // A thread that has been reaped has no id in its last samples.
            Occupant::Task { id, .. } if at.tid == -1 => id,
            _ => self.task(at.tid, None, at),
        }
    }

    /// Each processor whose task is known, that task, and since when it has run.
    pub(in crate::system) fn running(&self) -> impl Iterator<Item = (i32, TaskId, u64)> {
        (-1..).zip(&self.occupants).filter_map(|(cpu, occupant)| match *occupant {
            Occupant::Task { id, since } => Some((cpu, id, since)),
            Occupant::Unseen | Occupant::Lost => None,
        })
    }

    #[inline]
    fn occupant<T>(&mut self, at: &Traced<'_, T>) -> &mut Occupant {
        slot(&mut self.occupants, at.cpu_index())
    }

    /// A processor's previous switch began the run of `task` only if it was to that task, which has not left since.
    #[inline]
    fn start_of_run(&self, task: TaskId, occupant: Occupant) -> Option<u64> {
        let Occupant::Task { id, since } = occupant else { return None };
        (id == task && self.tasks[task].left <= Some(since)).then_some(since)
    }

    /// Ends the run of `id` on a processor that was last seen with `occupant`.
    #[inline(always)]
    fn leave(&mut self, id: TaskId, occupant: Occupant, end: u64, state: u8, priority: i32) -> Run {
        // A recording of some processes often lacks the start, and then the time since the previous switch is mostly
        // sleep: only the kernel's accounting can say more.
        let seen = self.start_of_run(id, occupant);
        let task = &mut self.tasks[id];
        let is_accounted = !matches!(occupant, Occupant::Unseen) && task.accounted > 0;
        let start = seen.or(is_accounted.then(|| end.saturating_sub(task.accounted).max(task.left.unwrap_or(0))));
        let until_start = |since: Option<u64>| start.zip(since).map_or(0, |(start, since)| start.saturating_sub(since));
        let ready = task.was_ready.take().filter(|_| seen.is_some()).or(task.ready);
        let (wait, delay) = (until_start(task.left), until_start(ready));
        let moved = task.migrated.take().filter(|&moved| ready < Some(moved) && Some(moved) < start);
        let before_migration = moved.zip(ready).map_or(0, |(moved, ready)| moved - ready);
        (task.left, task.ready, task.accounted) = (Some(end), (state == b'R').then_some(end), 0);
        Run { task: id, start, end, wait, delay, before_migration, state, priority }
    }

    #[inline(always)]
    fn named<T>(&mut self, who: &Who, at: &Traced<'_, T>) -> TaskId {
        self.task(who.tid, Some(&who.comm), at)
    }

    #[inline(always)]
    fn task<T>(&mut self, tid: i32, comm: Option<&Comm>, at: &Traced<'_, T>) -> TaskId {
        let is_current = |task: &Task| {
            at.moment < task.described_until
                && comm.is_none_or(|comm| *comm == task.padded_comm)
                // Of a thread that the recording does not describe, only its own samples give the process.
                && (task.pid != -1 || tid != at.tid)
        };
        match self.latest.get(&key_of(tid, at.cpu)) {
            Some(&id) if is_current(&self.tasks[id]) => id,
            _ => self.describe(tid, comm, at),
        }
    }

    /// Finds or makes the task of a thread, and brings its names up to date.
    #[cold]
    fn describe<T>(&mut self, tid: i32, comm: Option<&Comm>, at: &Traced<'_, T>) -> TaskId {
        let (thread, unchanged) = at.timeline.thread(if tid == at.tid { at.pid } else { -1 }, tid, at.moment);
        let id = self.latest.entry(key_of(tid, at.cpu)).or_insert(TaskId::MAX);
        if self.tasks.get(*id).is_none_or(|task| task.birth != thread.birth) {
            *id = self.tasks.len();
            self.tasks.push(Task { tid, pid: -1, birth: thread.birth, ..Task::default() });
        }
        let task = &mut self.tasks[*id];
        if let Some(comm) = comm {
            (task.padded_comm, task.comm) = (*comm, CompactString::from_utf8_lossy(until_nul(comm)));
        }
        let is_named_here = matches!(thread.name, NameId::Unknown(_)) && !task.comm.is_empty();
        task.name = if is_named_here { task.comm.clone() } else { at.timeline.name(thread.name).into() };
        task.pid = if thread.pid == -1 { task.pid } else { thread.pid };
        (task.parent, task.described_until) = (thread.parent_tid, unchanged.end.min(at.horizon));
        *id
    }
}

/// What tells threads apart at one time: their id and, for the idle threads, which all have 0, their processor.
#[inline]
fn key_of(tid: i32, cpu: i32) -> u64 {
    if tid == 0 { u64::from(cpu.cast_unsigned()) << 32 } else { tid.cast_unsigned().into() }
}
