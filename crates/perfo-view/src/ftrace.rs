//! The tables of `ftrace latency` and `ftrace profile`.

use std::io::{self, Write};

use perfo_analysis::ftrace::{Durations, Latencies};

const BAR_WIDTH: usize = 46;
const UNITS: [&str; 4] = ["ns", "us", "ms", " s"];

/// Writes the histogram, and the figures of all calls.
pub fn write_latencies(latencies: &Latencies, hide_empty: bool, out: &mut impl Write) -> io::Result<()> {
    let Latencies { unit, buckets, is_linear, all } = latencies;
    let units = &UNITS[usize::from(*unit > 1)..];
    writeln!(out, "#   DURATION     |      COUNT | {:BAR_WIDTH$} |", "GRAPH")?;
    for (index, &(start, count)) in buckets.iter().enumerate().filter(|(_, bucket)| bucket.1 > 0 || !hide_empty) {
        // As in perf, a step to the next unit is 1024 among powers of two.
        let step: u64 = if *is_linear { 1000 } else { 1024 };
        let scale = start.checked_ilog(step).unwrap_or(0).min(2);
        let show = |value: u64| match step.pow(scale) {
            divisor if *is_linear && scale > 0 => format!("{:.2}", value as f64 / divisor as f64),
            divisor => (value / divisor).to_string(),
        };
        let end = buckets.get(index + 1).map_or_else(|| "... ".to_owned(), |&(end, _)| show(end));
        let bar = "#".repeat((count * BAR_WIDTH as u64 / all.count.max(1)) as usize);
        writeln!(out, "  {:>4} - {end:>4} {} | {count:10} | {bar:BAR_WIDTH$} |", show(start), units[scale as usize])?;
    }
    writeln!(out, "\n# statistics  (in {}ec)", units[0])?;
    let times = [("total", all.total), ("avg", all.mean() as u64), ("max", all.longest), ("min", all.shortest)];
    for (name, nanoseconds) in times {
        writeln!(out, "{name:>7} time: {:20}", nanoseconds / unit)?;
    }
    writeln!(out, "       count: {:20}", all.count)
}

/// Writes a row for each function.
pub fn write_profile(functions: &[(String, Durations)], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# Total (us)   Avg (us)   Max (us)      Count   Function")?;
    for (name, calls) in functions {
        let [total, mean, longest] = [calls.total as f64, calls.mean(), calls.longest as f64].map(|time| time / 1e3);
        writeln!(out, "{total:12.3} {mean:10.3} {longest:10.3} {:10}   {name}", calls.count)?;
    }
    Ok(())
}
