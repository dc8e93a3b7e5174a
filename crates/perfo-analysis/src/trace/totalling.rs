//! The totals of a trace, on all threads.
//!
//! Each slice of time is traced by itself. All that it needs of those before it is which calls were running.

use perfo_stacks::{Choice, Part, Sink, Step};

use super::summary::Stamp;
use super::{Running, Tracer};

/// An exit that is the first thing that its thread does in a slice.
pub(super) struct EarlyExit {
    pub(super) tid: i32,
    pub(super) number: i64,
    pub(super) result: i64,
    pub(super) time: u64,
    pub(super) is_narrow: bool,
    pub(super) stamp: Stamp,
}

/// What a tracer of one slice leaves to the tracer of the whole.
#[derive(Default)]
pub(super) struct Seam {
    pub(super) early_exits: Vec<EarlyExit>,
    /// Records were lost, so nothing after that goes on from earlier slices.
    pub(super) is_torn: bool,
}

impl Part for Tracer {
    #[inline]
    fn step(&mut self, step: Step<'_>) {
        match step {
            Step::Sample(view, Choice::Kept, _) => self.sample(view, |_| {}),
            Step::Record(view, ..) => self.record(view),
            Step::Sample(..) | Step::Pause => {}
        }
    }
}

/// As a sink, a tracer keeps totals and shows no lines.
impl Sink for Tracer {
    type Part = Self;
    type Error = perfo_timeline::Error;

    fn part(&self) -> Self {
        Self {
            seam: Some(Seam::default()),
            ..Self::with(self.roles.clone(), self.calls.clone(), self.settings.clone())
        }
    }

    fn commit(&mut self, part: &mut Self) -> Result<(), Self::Error> {
        let Seam { early_exits, is_torn } = part.seam.replace(Seam::default()).unwrap_or_default();
        for EarlyExit { tid, number, result, time, is_narrow, stamp } in early_exits {
            let state = self.threads.entry(tid).or_default();
            if let Some((id, running)) = state.leave(number, &mut self.calls, |_| is_narrow)
                && self.calls[id].is_wanted
            {
                let duration = running.map(|running| time.saturating_sub(running.time));
                self.summary.count_at(stamp).add_call(id, &self.calls[id].syscall, duration, result);
            }
        }
        if is_torn {
            self.threads.clear();
        }
        for (tid, state) in part.threads.drain().filter(|(_, state)| state.is_followed) {
            match state.running {
                Some(running) => {
                    let call = self.calls.counterpart(&part.calls[running.call]);
                    self.threads.entry(tid).or_default().running = Some(Running { call, ..running });
                }
                None => drop(self.threads.remove(&tid)),
            }
        }
        part.files = Default::default();
        Ok(())
    }

    fn retire(&mut self, part: Self) {
        self.summary.merge(part.summary, |id| self.calls.counterpart(&part.calls[id]));
    }
}
