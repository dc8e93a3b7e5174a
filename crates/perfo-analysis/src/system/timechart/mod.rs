//! What every processor and task did over time, for drawing.

mod builder;
mod sieve;
mod transfers;

use std::collections::BTreeMap;
use std::ops::Range;

use builder::Builder;
use perfo_timeline::{Item, Place, Session};
use perfo_tracepoint::Field;
pub use sieve::Resolution;
pub use transfers::{Direction, Transfer, tracepoints as transfer_tracepoints};

use super::sched::{self, Scheduler, Task, TaskId};
use super::{Error, Traced, Tracepoints, follow};

/// The idle state of a processor that is in none.
const AWAKE: u32 = u32::MAX;

/// What a task was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It ran on this processor.
    Running(i32),
    /// It could have run.
    Waiting,
    /// It slept in a way that signals do not end, usually for a disk.
    Blocked,
}

/// One stretch of a task's life.
#[derive(Clone, Debug)]
pub struct Stretch {
    /// When.
    pub time: Range<u64>,
    /// What it was doing.
    pub state: State,
    /// For a run, where it ended, if stacks were recorded.
    pub stack: Box<[Place]>,
}

/// All that one task did.
#[derive(Clone, Debug, Default)]
pub struct Life {
    /// The task.
    pub task: Task,
    /// Those that can be seen, in order.
    pub stretches: Vec<Stretch>,
    /// Its system calls that read, write or wait, in order.
    pub transfers: Vec<Transfer>,
    /// How long it ran or was in those calls.
    pub busy: u64,
    /// How it left a processor last.
    left_as: u8,
}

/// The power states of one processor.
#[derive(Clone, Debug, Default)]
pub struct Power {
    /// When it idled, and how deeply.
    pub idle: Vec<(Range<u64>, u32)>,
    /// Each change of its frequency, in kHz.
    pub frequencies: Vec<(u64, u32)>,
    asleep: Option<(u64, u32)>,
}

/// One task making another able to run.
#[derive(Clone, Copy, Debug)]
pub struct Wakeup {
    /// When.
    pub time: u64,
    /// Who did it; none for an interrupt.
    pub waker: Option<TaskId>,
    /// To whom.
    pub woken: TaskId,
}

/// A recording, ready to be drawn.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    /// The times of its first and last event.
    pub time: Range<u64>,
    /// By [`TaskId`]; those of idle threads are empty.
    pub lives: Vec<Life>,
    /// By processor.
    pub power: BTreeMap<i32, Power>,
    /// In order.
    pub wakeups: Vec<Wakeup>,
}

enum Event {
    Sched(sched::Event),
    Power { is_idle: bool, cpu: i32, state: u32 },
    Call(transfers::Event),
}

impl Chart {
    /// Reads the scheduler's, the power management's and the I/O events of a recording, whichever it has.
    pub fn read(session: &mut Session, resolution: Resolution) -> Result<Self, Error> {
        let tracepoints = Tracepoints::new(session.header())?;
        let (of_tasks, of_calls) = (sched::Decoder::new(&tracepoints)?, transfers::Decoder::new(&tracepoints)?);
        let of_power: Vec<Option<(bool, Field, Field)>> = tracepoints.table(|name, point| {
            let is_power = matches!(name, "power:cpu_idle" | "power:cpu_frequency");
            is_power.then(|| Ok((name == "power:cpu_idle", point.field("cpu_id")?, point.field("state")?))).transpose()
        })?;
        if !of_tasks.has_switches() && of_calls.is_empty() && of_power.iter().all(Option::is_none) {
            return Err(Error::NoEvents { events: "scheduler, power or I/O events", command: "timechart record" });
        }
        let decode = |item: Item<'_>, letters: &mut _| {
            of_tasks.decode(item, letters).map(Event::Sched).or_else(|| {
                let Item::Sample(view) = item else { return None };
                let Some((is_idle, cpu, state)) = of_power.get(view.event)? else {
                    return of_calls.decode(view).map(Event::Call);
                };
                Some(Event::Power {
                    is_idle: *is_idle,
                    cpu: cpu.u64(view.sample.raw)? as i32,
                    state: state.u64(view.sample.raw)? as u32,
                })
            })
        };
        let mut builder = Builder::new(resolution);
        let mut scheduler = Scheduler::default();
        let mut calls = transfers::Calls::default();
        let is_switch = |event: &Event| matches!(event, Event::Sched(sched::Event::Switch { .. }));
        follow(session, is_switch, decode, |at: &Traced<'_, Event>| {
            let time = &mut builder.chart.time;
            *time = if time.start == 0 { at.time } else { time.start }..at.time;
            match at.what {
                Event::Sched(event) => {
                    scheduler.step(event, at).into_iter().for_each(|step| builder.add_step(&step, &scheduler))
                }
                &Event::Power { is_idle: true, cpu, state } => builder.change_idle_state(cpu, state),
                &Event::Power { is_idle: false, cpu, state } => builder.change_frequency(cpu, state),
                Event::Call(event) => {
                    if let Some(transfer) = calls.add(event, at) {
                        builder.add_transfer(scheduler.current(at), transfer);
                    }
                }
            }
            Ok::<_, Error>(())
        })?;
        Vec::from_iter(builder.chart.power.keys().copied())
            .into_iter()
            .for_each(|cpu| builder.change_idle_state(cpu, AWAKE));
        for (cpu, task, since) in scheduler.running().filter(|(_, task, _)| !scheduler[*task].is_idle()) {
            builder.add_stretch(task, since..builder.chart.time.end, State::Running(cpu), &[]);
        }
        builder.chart.lives.iter_mut().enumerate().for_each(|(id, life)| life.task = scheduler[id].clone());
        Ok(builder.chart)
    }
}
