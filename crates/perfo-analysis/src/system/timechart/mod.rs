//! What every processor and task did over time, for drawing.

mod transfers;

use std::collections::BTreeMap;
use std::ops::Range;

use perfo_timeline::{Item, Place, Session};
use perfo_tracepoint::Field;
pub use transfers::{Direction, Transfer, tracepoints as transfer_tracepoints};

use super::sched::{self, Change, Scheduler, Step, Task, TaskId};
use super::{Error, Traced, Tracepoints, follow, slot};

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
    /// In order.
    pub stretches: Vec<Stretch>,
    /// Its system calls that read, write or wait, in order.
    pub transfers: Vec<Transfer>,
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
    pub fn read(session: &mut Session) -> Result<Self, Error> {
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
        let (mut chart, mut scheduler, mut calls) =
            (Self::default(), Scheduler::default(), transfers::Calls::default());
        let is_switch = |event: &Event| matches!(event, Event::Sched(sched::Event::Switch { .. }));
        follow(session, is_switch, decode, |at: &Traced<'_, Event>| {
            chart.time = if chart.time.start == 0 { at.time } else { chart.time.start }..at.time;
            match at.what {
                Event::Sched(event) => {
                    scheduler.step(event, at).into_iter().for_each(|step| chart.add_step(&step, &scheduler))
                }
                &Event::Power { is_idle, cpu, state } => {
                    chart.power.entry(cpu).or_default().change(at.time, is_idle, state)
                }
                Event::Call(event) => {
                    if let Some(transfer) = calls.add(event, at) {
                        slot(&mut chart.lives, scheduler.current(at)).transfers.push(transfer);
                    }
                }
            }
            Ok::<_, Error>(())
        })?;
        chart.power.values_mut().for_each(|power| power.change(chart.time.end, true, u32::MAX));
        for (cpu, task, since) in scheduler.running().filter(|(_, task, _)| !scheduler[*task].is_idle()) {
            let stretch = Stretch { time: since..chart.time.end, state: State::Running(cpu), stack: Box::default() };
            slot(&mut chart.lives, task).stretches.push(stretch);
        }
        chart.lives.iter_mut().enumerate().for_each(|(id, life)| life.task = scheduler[id].clone());
        Ok(chart)
    }

    fn add_step(&mut self, step: &Step<'_>, tasks: &Scheduler) {
        match step.change {
            Change::Switch { run, .. } => {
                self.power.entry(step.cpu).or_default();
                let life = slot(&mut self.lives, run.task);
                let was_blocked = std::mem::replace(&mut life.left_as, run.state) == b'D';
                let Some(start) = run.start.filter(|_| !tasks[run.task].is_idle()) else { return };
                let (left, ready) = (start - run.wait, start - run.delay);
                let before = [(left..ready, State::Blocked, was_blocked), (ready..start, State::Waiting, true)];
                for (time, state, _) in before.into_iter().filter(|(time, _, applies)| *applies && !time.is_empty()) {
                    life.stretches.push(Stretch { time, state, stack: Box::default() });
                }
                let stack = step.stack.iter().map(|frame| frame.place).collect();
                life.stretches.push(Stretch { time: start..run.end, state: State::Running(step.cpu), stack });
            }
            Change::Wakeup { waker, woken, from_interrupt } => {
                let waker = Some(waker).filter(|&waker| !from_interrupt && !tasks[waker].is_idle());
                self.wakeups.push(Wakeup { time: step.time, waker, woken });
            }
            _ => {}
        }
    }
}

impl Power {
    fn change(&mut self, time: u64, is_idle: bool, state: u32) {
        const AWAKE: u32 = u32::MAX;
        if !is_idle {
            return self.frequencies.push((time, state));
        }
        let before = std::mem::replace(&mut self.asleep, (state != AWAKE).then_some((time, state)));
        self.idle.extend(before.map(|(since, depth)| (since..time, depth)));
    }
}
