//! How the processors' time was divided among tasks, interrupts and idleness.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use perfo_timeline::Session;

use super::decode::{Decoder, Event};
use super::{Choice, Class, Works};
use crate::system::sched::{self, Change, Scheduler};
use crate::system::{Error, Traced, Tracepoints, follow, slot};

/// The time of one processor, in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Processor {
    /// All of it that the recording shows.
    pub total: u64,
    /// With nothing to do.
    pub idle: u64,
    /// In the handlers of interrupts.
    pub interrupts: u64,
    /// In soft interrupts.
    pub soft_interrupts: u64,
    /// The two since the latest switch.
    pending: (u64, u64),
    /// The end and length of the latest handlers, which may have cut into a soft interrupt.
    handlers: Vec<(u64, u64)>,
}

/// The time of one task, without that of the interrupts that cut into it.
#[derive(Clone, Debug)]
pub struct TaskTime {
    /// Its id.
    pub tid: i32,
    /// Its name.
    pub name: String,
    /// Nanoseconds.
    pub runtime: u64,
}

/// Compares two tasks; the greater is shown first.
pub type Order = fn(&TaskTime, &TaskTime) -> Ordering;

/// The sort keys.
pub const KEYS: &[(&str, Order)] = &[
    ("rate", |a, b| a.runtime.cmp(&b.runtime)),
    ("runtime", |a, b| a.runtime.cmp(&b.runtime)),
    ("tid", |a, b| a.tid.cmp(&b.tid)),
];

/// The division of a recording's time.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// By processor.
    pub processors: BTreeMap<i32, Processor>,
    /// By task.
    pub tasks: Vec<TaskTime>,
}

enum Either {
    Work(Event),
    Sched(sched::Event),
}

impl Usage {
    /// Measures the runs that end in the times and on the processors of `choice`. Its name is that of a task.
    pub fn measure(session: &mut Session, choice: &Choice) -> Result<Self, Error> {
        let tracepoints = Tracepoints::new(session.header())?;
        let classes: Vec<_> = choice.classes.iter().copied().filter(|class| *class != Class::Queued).collect();
        let (of_work, of_tasks) = (Decoder::new(&tracepoints, &classes)?, sched::Decoder::new(&tracepoints)?);
        if !of_tasks.has_switches() {
            return Err(Error::NoEvents { events: "sched:sched_switch events", command: "kwork record" });
        }
        let (mut works, mut scheduler, everything) = (Works::default(), Scheduler::default(), Choice::default());
        let (mut usage, mut runtimes) = (Self::default(), Vec::<u64>::new());
        let consume = |at: &Traced<'_, Either>| {
            match at.what {
                Either::Work(event) => {
                    if let Some(run) = works.add(event, at, &everything) {
                        usage.processors.entry(at.cpu).or_default().interrupt(run.work.class, run.start, run.end);
                    }
                }
                Either::Sched(event) => {
                    if let sched::Event::Loss = event {
                        works.forget(at.cpu);
                    }
                    if let Some(Change::Switch { run, .. }) = scheduler.step(event, at).map(|step| step.change) {
                        let length = if choice.filter.admits_time_and_cpu(&at.id()) { run.length() } else { 0 };
                        let own =
                            usage.processors.entry(at.cpu).or_default().switch(length, scheduler[run.task].is_idle());
                        let runtime = slot(&mut runtimes, run.task);
                        *runtime = runtime.saturating_add(own);
                    }
                }
            }
            Ok::<_, Error>(())
        };
        follow(
            session,
            |_| false,
            #[inline(always)]
            |item, letters| match of_tasks.decode(item, letters) {
                Some(event) => Some(Either::Sched(event)),
                None => of_work.decode(item).map(Either::Work),
            },
            consume,
        )?;
        usage.processors.retain(|_, processor| processor.total > 0);
        for (task, runtime) in runtimes.into_iter().enumerate().filter(|(_, runtime)| *runtime > 0) {
            let task = &scheduler[task];
            let name = if task.is_idle() { &task.comm } else { &task.name }.to_string();
            if choice.name.as_ref().is_none_or(|chosen| *chosen == name) {
                usage.tasks.push(TaskTime { tid: task.tid, name, runtime });
            }
        }
        Ok(usage)
    }
}

impl Processor {
    fn interrupt(&mut self, class: Class, start: u64, end: u64) {
        let length = end.saturating_sub(start);
        if class == Class::Interrupt {
            self.pending.0 = self.pending.0.saturating_add(length);
            self.handlers.push((end, length));
        } else {
            let within = self.handlers.drain(..).filter(|(ended, _)| *ended > start);
            self.pending.1 =
                self.pending.1.saturating_add(within.fold(length, |own, (_, handler)| own.saturating_sub(handler)));
        }
    }

    /// Counts a run of `length`, and returns the task's own part of it.
    fn switch(&mut self, length: u64, is_idle: bool) -> u64 {
        let (hard, soft) = std::mem::take(&mut self.pending);
        let hard = hard.min(length);
        let soft = soft.min(length - hard);
        let own = length - hard - soft;
        self.handlers.clear();
        for (sum, more) in [
            (&mut self.total, length),
            (&mut self.interrupts, hard),
            (&mut self.soft_interrupts, soft),
            (&mut self.idle, own * u64::from(is_idle)),
        ] {
            *sum = sum.saturating_add(more);
        }
        own
    }
}
