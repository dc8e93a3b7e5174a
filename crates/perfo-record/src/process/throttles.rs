//! Keeps weights true when the kernel throttles an event.
//!
//! An event that overflows too often is stopped until the next timer tick, or until its thread is next switched in.
//! What it missed meanwhile is worked out from its pace just before, and added to the period of its next sample.

use foldhash::HashMap;
use perfo_data::{Attr, AttrFlags, Sample, SampleId, SampleType};

use crate::sampling::is_hardware;

/// An event's index, and the processor or thread that it samples.
type Key = (usize, i32);

/// An event that has been throttled.
#[derive(Default)]
struct Stream {
    /// The time of its latest sample or restart.
    counting_since: Option<u64>,
    /// Events in a nanosecond, up to its latest sample.
    pace: Option<f64>,
    /// That sample's own period.
    period: u64,
    /// The time of its latest restart.
    restarted: Option<u64>,
    /// Nanoseconds that no period accounts for yet.
    owed: u64,
}

pub(super) struct Throttles {
    /// Nanoseconds.
    tick: u64,
    streams: HashMap<Key, Stream>,
    /// The counters that are stopped, by stream id: since when, and whose.
    stopped: HashMap<u64, (u64, Key)>,
}

fn follows_processor(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::CPU) && !attr.flags.contains(AttrFlags::INHERIT)
}

fn key(event: usize, attr: &Attr, id: &SampleId) -> Key {
    (event, if follows_processor(attr) { !id.cpu } else { id.tid })
}

impl Throttles {
    pub(super) fn new(tick: u64) -> Self {
        Self { tick: tick.max(1), streams: HashMap::default(), stopped: HashMap::default() }
    }

    /// Whether samples need a look.
    #[inline]
    pub(super) fn are_any(&self) -> bool {
        !self.streams.is_empty()
    }

    /// Takes note that the counter `id.stream_id` of `event` was stopped.
    pub(super) fn stop(&mut self, event: usize, attr: &Attr, id: &SampleId) {
        // Tracepoints and the like come at the program's pace, which says nothing of the time after.
        if attr.is_clock() || is_hardware(attr) {
            self.streams.entry(key(event, attr, id)).or_default();
            self.stopped.insert(id.stream_id, (id.time, key(event, attr, id)));
        }
    }

    /// Likewise, that it was started again.
    pub(super) fn restart(&mut self, attr: &Attr, id: &SampleId) {
        let Some((since, key)) = self.stopped.remove(&id.stream_id) else { return };
        let Some(stream) = self.streams.get_mut(&key) else { return };
        let pause = id.time.saturating_sub(since);
        let slack = self.tick / 8;
        let before = stream.restarted.replace(id.time);
        let is_at_tick = before.is_some_and(|before| (id.time.saturating_sub(before) + slack) % self.tick <= 2 * slack);
        stream.owed += if follows_processor(attr) || (is_at_tick && pause <= self.tick + slack) {
            pause.min(2 * self.tick)
        } else {
            // The thread was switched out at some point. It is taken to have gone on for one more sample's time.
            let period = stream.pace.map_or(0.0, |pace| stream.period as f64 / pace);
            pause.min(period as u64)
        };
        stream.counting_since = Some(id.time);
    }

    /// The true period of `sample`, if that is not its own.
    pub(super) fn correct(&mut self, event: usize, attr: &Attr, sample: &Sample<'_>) -> Option<u64> {
        let stream = self.streams.get_mut(&key(event, attr, &sample.id))?;
        let counted = stream.counting_since.replace(sample.id.time).and_then(|since| sample.id.time.checked_sub(since));
        let pace =
            counted.filter(|time| (1..=2 * self.tick).contains(time)).map(|time| sample.period as f64 / time as f64);
        stream.pace = if attr.is_clock() { Some(1.0) } else { pace.or(stream.pace) };
        stream.period = sample.period;
        let missed = stream.pace? * std::mem::take(&mut stream.owed) as f64;
        (missed >= 1.0).then(|| sample.period.saturating_add(missed as u64))
    }

    pub(super) fn forget(&mut self, tid: i32) {
        self.streams.retain(|key, _| key.1 != tid);
        self.stopped.retain(|_, (_, key)| key.1 != tid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 1_000_000;

    /// The weight of a thread that runs at 3 cycles a nanosecond for `burst` of each `cycle`, with a sample each
    /// 100 microseconds and at most two in a tick, as a share of its true cycles.
    fn share(burst: u64, cycle: u64) -> f64 {
        let attr = Attr { flags: AttrFlags::INHERIT, ..Attr::default() };
        let mut throttles = Throttles::new(TICK);
        let (mut weight, mut ran, mut counted, mut samples, mut is_stopped) = (0, 0_u64, 0, 0, false);
        for time in (0..1000 * TICK).step_by(10_000).filter(|time| time % cycle < burst) {
            let id = SampleId { time, tid: 7, ..SampleId::default() };
            if time % TICK == 0 || time % cycle == 0 {
                samples = 0;
                if std::mem::take(&mut is_stopped) {
                    throttles.restart(&attr, &id);
                }
            }
            ran += 30_000;
            counted += if is_stopped { 0 } else { 30_000 };
            if counted == 300_000 {
                let id = SampleId { time: time + 10_000, ..id };
                samples += 1;
                is_stopped = samples == 2;
                if is_stopped {
                    throttles.stop(0, &attr, &id);
                }
                let sample = Sample { id, period: std::mem::take(&mut counted), ..Sample::default() };
                weight += throttles.correct(0, &attr, &sample).unwrap_or(sample.period);
            }
        }
        weight as f64 / ran as f64
    }

    #[test]
    fn a_busy_thread_gets_its_whole_weight_and_a_sleeper_none_for_its_sleep() {
        assert!((share(1, 1) - 1.0).abs() < 0.01, "{}", share(1, 1));
        for (burst, cycle) in [(300_000, 770_000), (300_000, 10_330_000), (20 * TICK, 33_330_000)] {
            assert!((share(burst, cycle) - 1.0).abs() < 0.2, "{burst} of {cycle}: {}", share(burst, cycle));
        }
    }
}
