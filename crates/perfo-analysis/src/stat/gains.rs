//! A recording of counts, as what each counter gained from one round to the next.

use std::time::Duration;

use perfo_data::{CounterValue, Error, Reader};

use super::{Aggregation, Counted, Replay, Round};

/// What one counter counted in one interval.
#[derive(Clone, Copy, Debug)]
pub struct Gain {
    /// Its processor, or -1.
    pub cpu: i64,
    /// Its thread, or -1.
    pub tid: i64,
    /// The count, and the times for which it was enabled and running.
    pub counted: CounterValue,
}

/// The time between two rounds.
pub struct Interval<'e> {
    /// Its end, since the start of the recording.
    pub time: Duration,
    /// The name of each event, and the gain of each of its counters.
    pub events: Vec<(&'e str, Vec<Gain>)>,
    /// How the counts were summed when they were recorded.
    pub aggregation: Aggregation,
}

/// Gives the intervals of a recording that `stat record` made.
pub struct Gains {
    replay: Replay,
    events: Option<Vec<Counted>>,
    before: Round,
}

impl Gains {
    /// Starts on `reader`.
    pub fn new(reader: Reader) -> Self {
        Self { replay: Replay::new(reader), events: None, before: Round::default() }
    }

    /// The next interval; none at the end.
    pub fn next_interval(&mut self) -> Result<Option<Interval<'_>>, Error> {
        let Some(round) = self.replay.next_round()? else { return Ok(None) };
        let (before, replay) = (std::mem::replace(&mut self.before, round), &self.replay);
        let (round, events) = (&self.before, self.events.get_or_insert_with(|| replay.events()));
        let events = events.iter().zip(&round.values).enumerate().map(|(index, (event, values))| {
            let gains = event.places.iter().zip(values).enumerate().map(|(counter, (place, now))| {
                let then = before.values.get(index).and_then(|values| values.get(counter)).copied().unwrap_or_default();
                Gain {
                    cpu: place.cpu.map_or(-1, i64::from),
                    tid: place.thread.and_then(|thread| replay.threads.get(thread as usize)).map_or(-1, |(id, _)| *id),
                    counted: CounterValue {
                        value: now.value.saturating_sub(then.value),
                        enabled: now.enabled.saturating_sub(then.enabled),
                        running: now.running.saturating_sub(then.running),
                    },
                }
            });
            (&*event.spec.name, gains.collect())
        });
        Ok(Some(Interval { time: round.time, events: events.collect(), aggregation: replay.aggregation() }))
    }
}
