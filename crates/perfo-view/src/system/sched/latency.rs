//! The text of `sched latency`.

use std::io::{self, Write};

use perfo_analysis::system::sched::latency::{BUCKETS, LINEAR_STEP, Row, Scale};

use crate::system::figures::{percent, scaled};
use crate::text::{Append, printable};

fn length(nanoseconds: u64) -> String {
    let (number, unit) = scaled(nanoseconds, 3);
    format!("{number} {unit:>2}")
}

/// Writes the table of delays.
pub fn write_latencies(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let rule = "-".repeat(138);
    write!(
        out,
        "\n {rule}\n  Task                    |    Runtime     |  Count   |    Avg delay    |    Max delay    |"
    )?;
    writeln!(out, "      Max delay start  |     Max delay end     |\n {rule}")?;
    for Row { name, tid, tasks, runtime, delays } in rows {
        let name = printable(name);
        let task = if *tasks > 1 { format!("{name}:({tasks})") } else { format!("{name}:{tid}") };
        write!(out, "  {task:<24}|{:>15} |{:>9} |", length(*runtime), delays.count)?;
        write!(out, "{:>16} |{:>16} |", length(delays.mean()), length(delays.max))?;
        let mut times = Vec::new();
        out.write_all(times.seconds(delays.max_start, 13, false).text(" s |").seconds(delays.max_end(), 13, false))?;
        writeln!(out, " s |")?;
    }
    let runtime = rows.iter().fold(0_u64, |sum, row| sum.saturating_add(row.runtime));
    let count: u64 = rows.iter().map(|row| row.delays.count).sum();
    writeln!(out, " {rule}\n  {:<24}|{:>15} |{count:>9} |\n {}\n", "TOTAL:", length(runtime), &rule[..54])
}

/// Writes how the delays are distributed.
pub fn write_histogram(out: &mut impl Write, buckets: &[u64; BUCKETS], scale: Scale) -> io::Result<()> {
    let (total, rule) = (buckets.iter().sum(), "-".repeat(67));
    writeln!(out, "\n CPU Wait Latency Distribution Histogram (between snapshots) (total samples: {total})")?;
    writeln!(out, " {rule}\n  Latency Range    |      Count |    Pct | Histogram Graph\n {rule}")?;
    for (bucket, &count) in buckets.iter().enumerate().filter(|(_, count)| **count > 0) {
        let share = percent(count, total);
        let bar = "#".repeat(((share * 0.4) as usize).max(1));
        writeln!(out, "  {:<16} | {count:>10} | {share:>5.1}% | {bar}", bounds(bucket as u64, scale))?;
    }
    writeln!(out, " {rule}")
}

fn bounds(bucket: u64, scale: Scale) -> String {
    const LAST: u64 = BUCKETS as u64 - 1;
    let (micros, millis) = (|step| step * LINEAR_STEP / 1000, |step| (step * LINEAR_STEP) as f64 / 1e6);
    match (scale, bucket) {
        (Scale::Logarithmic, 0) => "< 1 us".to_owned(),
        (Scale::Logarithmic, ..=10) => format!("{} - {} us", 1 << (bucket - 1), 1 << bucket),
        (Scale::Logarithmic, ..LAST) => format!("{} - {} ms", 1 << (bucket - 11), 1 << (bucket - 10)),
        (Scale::Logarithmic, _) => ">= 1.05 s".to_owned(),
        (Scale::Linear, 0) => format!("< {} us", micros(1)),
        (Scale::Linear, ..10) => format!("{} - {} us", micros(bucket), micros(bucket + 1)),
        (Scale::Linear, ..LAST) => format!("{:.1} - {:.1} ms", millis(bucket), millis(bucket + 1)),
        (Scale::Linear, _) => format!(">= {:.1} ms", millis(bucket)),
    }
}
