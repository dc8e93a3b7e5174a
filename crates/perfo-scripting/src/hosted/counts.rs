//! The calls that a Python script gets for a recording that `stat record` made.

use std::io::{self, Write};

use perfo_analysis::stat::{Aggregation, Gain, Gains};
use perfo_data::{CounterValue, Reader};

use super::pickle::Pickle;
use super::{Offer, identifier};

/// For each round, calls `stat__EVENT(cpu, thread, time, value, enabled, running)` with what each event gained, and
/// then `stat__interval(time)`. Counters are summed, under -1, unless they were recorded by CPU or by thread.
pub fn send_counts(reader: Reader, offer: &Offer, interpreter: &mut dyn Write) -> io::Result<()> {
    let (mut recording, mut out) = (Gains::new(reader), Pickle::default());
    while let Some(interval) = recording.next_interval().map_err(io::Error::other)? {
        let time = interval.time.as_nanos() as u64;
        out.clear();
        for (event, gains) in interval.events {
            // perf replaces only colons, so its scripts can reach `task-clock` only through `globals()`.
            let names = [event.replace(':', "_"), identifier(event)].map(|name| format!("stat__{name}"));
            let Some(handler) = names.iter().find(|name| offer.has(name)) else { continue };
            let gains = if interval.aggregation == Aggregation::Global { vec![sum(&gains)] } else { gains };
            for Gain { cpu, tid, counted: CounterValue { value, enabled, running } } in gains {
                out.call(handler).int(cpu).int(tid).int(time).int(value).int(enabled).int(running).end_call();
            }
        }
        if offer.has("stat__interval") {
            out.call("stat__interval").int(time).end_call();
        }
        interpreter.write_all(out.finish())?;
    }
    Ok(())
}

fn sum(gains: &[Gain]) -> Gain {
    let of = |part: fn(&CounterValue) -> u64| gains.iter().map(|gain| part(&gain.counted)).fold(0, u64::saturating_add);
    let counted = CounterValue { value: of(|it| it.value), enabled: of(|it| it.enabled), running: of(|it| it.running) };
    Gain { cpu: -1, tid: -1, counted }
}
