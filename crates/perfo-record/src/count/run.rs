//! One run of counting, from the start of its target to the end.

use std::time::{Duration, Instant};

use super::{CountLog, Counting, Totals};
use crate::{Delay, Ending, Error, EventSet, Notice, Order, Outcome, Supervisor, Target, Wake};

/// When counts are read, and when counting ends.
pub struct Schedule<'a> {
    /// When events are on.
    pub delay: &'a Delay,
    /// The time between readings.
    pub interval: Option<Duration>,
    /// It ends after this many.
    pub intervals: Option<u32>,
    /// Without readings, it ends after this time.
    pub timeout: Option<Duration>,
    /// Another program may switch events on and off.
    pub is_controlled: bool,
}

/// What happens during a run.
pub enum Progress<'a> {
    /// An interval has ended.
    Interval {
        /// The totals at its start.
        before: &'a Totals,
        /// Those at its end.
        now: &'a Totals,
        /// That end, from the start of the run.
        time: Duration,
    },
    /// Something that the user should know.
    Notice(Notice),
    /// The controlling program asks for the names of these.
    ListEvents(&'a EventSet),
    /// It asks for something that only a recorder does.
    Unsuitable,
}

/// A run that has ended.
pub struct Counted {
    /// All that was counted.
    pub totals: Totals,
    /// Its length, without an initial delay.
    pub elapsed: Duration,
    /// How it ended.
    pub outcome: Outcome,
    /// A signal or the controlling program ended it.
    pub interrupted: bool,
}

impl Counting {
    /// Starts the target, and counts until the end. Each reading goes to `log` too.
    pub fn run<E: From<Error>>(
        &mut self,
        supervisor: &mut Supervisor,
        target: &Target,
        schedule: &Schedule<'_>,
        mut log: Option<CountLog>,
        mut tell: impl FnMut(Progress<'_>) -> Result<(), E>,
    ) -> Result<Counted, E> {
        let at_exec = target.is_workload() && !schedule.delay.starts_disabled();
        if schedule.delay.starts_disabled() {
            tell(Progress::Notice(Notice::of_switch(true, false, None)))?;
        } else if at_exec {
            self.start_clock();
        } else {
            self.set_enabled(true, None)?;
        }
        let began = Instant::now();
        supervisor.start(target)?;
        log.as_mut().map(CountLog::commit).transpose()?;

        let mut before = Totals::default();
        let mut end_interval = |now: &Totals, time, tell: &mut dyn FnMut(Progress<'_>) -> Result<(), E>| {
            log.as_mut().map(|log| log.round(now, time, false)).transpose()?;
            tell(Progress::Interval { before: &before, now, time }).map(|()| before.clone_from(now))
        };
        let step = schedule.interval.or(schedule.timeout);
        let mut deadline = step.map(|step| began + step);
        let mut readings = 0_u32;
        let ending = loop {
            match supervisor.wait(deadline, None)? {
                Wake::Tick if schedule.interval.is_none() => break None,
                Wake::Tick => {
                    let time = began.elapsed();
                    end_interval(self.read()?, time, &mut tell)?;
                    readings = readings.saturating_add(1);
                    if Some(readings) == schedule.intervals {
                        break None;
                    }
                    // After a stall, the intervals that were missed are skipped.
                    let beats = std::iter::successors(deadline, |beat| Some(*beat + step?));
                    deadline = beats.skip(1).find(|beat| *beat > Instant::now());
                }
                Wake::Order(order) => tell(self.obey(order)?)?,
                Wake::UserSignal => {}
                Wake::End(ending) => {
                    // What the workload does about Ctrl-C is part of its run.
                    supervisor.await_interrupted_workload()?;
                    break Some(ending);
                }
            }
        };
        let time = began.elapsed();
        self.set_enabled(false, None)?;
        let outcome = supervisor.finish()?;
        if let Some(exit) = outcome.workload.filter(|_| at_exec && !schedule.is_controlled) {
            self.workload_ended(&exit);
        }
        let totals = self.read()?.clone();
        if schedule.interval.is_some() && ending.is_some() {
            end_interval(&totals, time, &mut tell)?;
        }
        let waited = if let Delay::Switches(times) = schedule.delay { times.first().copied() } else { None };
        let elapsed = time.saturating_sub(waited.unwrap_or_default());
        if let Some(mut log) = log {
            schedule.interval.is_none().then(|| log.round(&totals, elapsed, true)).transpose()?;
            log.finish()?;
        }
        let interrupted =
            matches!(outcome.ending, Ending::Signal(_) | Ending::Target) || ending == Some(Ending::Stopped);
        Ok(Counted { totals, elapsed, outcome, interrupted })
    }

    fn obey(&mut self, order: Order) -> Result<Progress<'_>, Error> {
        Ok(match order {
            Order::Switch { enable, name } => {
                Progress::Notice(Notice::of_switch(self.set_enabled(enable, name.as_deref())?, enable, name))
            }
            Order::ListEvents(_) => Progress::ListEvents(&self.set),
            Order::Unknown(line) => Progress::Notice(Notice::UnknownOrder(line)),
            _ => Progress::Unsuitable,
        })
    }
}
