//! A recording of counts, counter by counter, as `script` shows it.

use std::io::{self, Write};

use perfo_analysis::stat::{Gain, Gains};
use perfo_data::{CounterValue, Reader};

use crate::text::printable;

/// Writes what each counter gained in each round.
pub fn write_readings(reader: Reader, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "CPU   THREAD             VAL             ENA             RUN            TIME EVENT")?;
    let mut recording = Gains::new(reader);
    while let Some(interval) = recording.next_interval().map_err(io::Error::other)? {
        let time = interval.time.as_nanos();
        for (name, gains) in interval.events {
            for Gain { cpu, tid, counted: CounterValue { value, enabled, running } } in gains {
                writeln!(out, "{cpu:3} {tid:8} {value:15} {enabled:15} {running:15} {time:15} {}", printable(name))?;
            }
        }
    }
    Ok(())
}
