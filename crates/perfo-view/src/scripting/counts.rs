//! The calls that a Python script gets for a recording that `stat record` made.

use std::collections::BTreeMap;
use std::io::{self, Write};

use perfo_analysis::stat::{Aggregation, Replay, Round};
use perfo_data::{CounterValue, Reader};

use super::pickle::Pickle;
use super::{Offer, identifier};

/// For each round, calls `stat__EVENT(cpu, thread, time, value, enabled, running)` with what each event gained, and
/// then `stat__interval(time)`. Counters are summed, under -1, unless they were recorded by CPU or by thread.
pub fn send_counts(reader: Reader, offer: &Offer, interpreter: &mut dyn Write) -> io::Result<()> {
    let (mut replay, mut before, mut out) = (Replay::new(reader), Round::default(), Pickle::default());
    while let Some(round) = replay.next_round().map_err(io::Error::other)? {
        let (time, are_summed) = (round.time.as_nanos() as u64, replay.aggregation() == Aggregation::Global);
        out.clear();
        for (index, (event, values)) in replay.events().iter().zip(&round.values).enumerate() {
            // perf replaces only colons, so a script can reach `task-clock` only through `globals()`.
            let names = [event.spec.name.replace(':', "_"), identifier(&event.spec.name)];
            let Some(handler) = names.into_iter().map(|name| format!("stat__{name}")).find(|it| offer.has(it)) else {
                continue;
            };
            let mut gains = BTreeMap::<_, CounterValue>::new();
            for (counter, (place, now)) in event.places.iter().zip(values).enumerate() {
                let then = before.values.get(index).and_then(|values| values.get(counter)).copied().unwrap_or_default();
                let thread = place.thread.and_then(|thread| replay.threads.get(thread as usize));
                let own = (place.cpu.map_or(-1, i64::from), thread.map_or(-1, |(id, _)| *id));
                let sum = gains.entry(if are_summed { (-1, -1) } else { own }).or_default();
                sum.value = sum.value.saturating_add(now.value.saturating_sub(then.value));
                sum.enabled = sum.enabled.saturating_add(now.enabled.saturating_sub(then.enabled));
                sum.running = sum.running.saturating_add(now.running.saturating_sub(then.running));
            }
            for ((cpu, thread), CounterValue { value, enabled, running }) in gains {
                out.call(&handler).int(cpu).int(thread).int(time).int(value).int(enabled).int(running).end_call();
            }
        }
        if offer.has("stat__interval") {
            out.call("stat__interval").int(time).end_call();
        }
        interpreter.write_all(out.finish())?;
        before = round;
    }
    Ok(())
}
