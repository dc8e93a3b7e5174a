//! A recording of counts, counter by counter, as `script` shows it.

use std::io::{self, Write};

use perfo_analysis::stat::{Counted, Replay, Round};
use perfo_data::Reader;

use crate::text::printable;

/// Writes what each counter gained in each round.
pub fn write_readings(reader: Reader, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "CPU   THREAD             VAL             ENA             RUN            TIME EVENT")?;
    let (mut replay, mut before, mut events) = (Replay::new(reader), Round::default(), None);
    while let Some(round) = replay.next_round().map_err(io::Error::other)? {
        write_round(out, events.get_or_insert_with(|| replay.events()), &replay.threads, &before, &round)?;
        before = round;
    }
    Ok(())
}

fn write_round(
    out: &mut impl Write,
    events: &[Counted],
    threads: &[(i64, Vec<u8>)],
    before: &Round,
    round: &Round,
) -> io::Result<()> {
    for (index, (event, values)) in events.iter().zip(&round.values).enumerate() {
        for (counter, (place, now)) in event.places.iter().zip(values).enumerate() {
            let then = before.values.get(index).and_then(|values| values.get(counter)).copied().unwrap_or_default();
            writeln!(
                out,
                "{:3} {:8} {:15} {:15} {:15} {:15} {}",
                place.cpu.map_or(-1, i64::from),
                place.thread.and_then(|thread| threads.get(thread as usize)).map_or(-1, |(id, _)| *id),
                now.value.saturating_sub(then.value),
                now.enabled.saturating_sub(then.enabled),
                now.running.saturating_sub(then.running),
                round.time.as_nanos(),
                printable(&event.spec.name),
            )?;
        }
    }
    Ok(())
}
