//! The tables of `trace --summary`.

use std::io::{self, Write};

use perfo_analysis::system::Durations;
use perfo_analysis::trace::{Owner, Totals};
use perfo_timeline::Timeline;
use perfo_tracepoint::syscalls::errno_name;

use crate::text::printable;

const HEADING: &str = "
   syscall            calls  errors  total       min       avg       max       stddev
                                     (msec)    (msec)    (msec)    (msec)        (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------";

/// What the tables hold.
#[derive(Clone, Copy, Debug)]
pub struct SummaryStyle {
    /// Counts each call's failures by error.
    pub errors: bool,
    /// Has the time that each thread ran.
    pub runtime: bool,
    /// The most calls in one table.
    pub rows: usize,
}

/// Writes a table for each of `totals`.
pub fn write_summary(
    totals: &[&Totals],
    timeline: &Timeline,
    style: SummaryStyle,
    out: &mut impl Write,
) -> io::Result<()> {
    let milliseconds = |nanoseconds: u64| nanoseconds as f64 / 1e6;
    let all_events: u64 = totals.iter().map(|totals| totals.events).sum();
    writeln!(out, "\n Summary of events:\n")?;
    for totals in totals {
        let (events, share) = (totals.events, 100.0 * totals.events as f64 / all_events as f64);
        match totals.owner {
            Owner::Thread(tid, name) => {
                write!(out, " {} ({tid}), {events} events, {share:.1}%", printable(&*timeline.name(name)))?;
            }
            Owner::Cgroup(id) => {
                let path = timeline.cgroup(id).map_or_else(|| format!("id:{id}"), |path| printable(path).into_owned());
                write!(out, " cgroup {path}, {events} events, {share:.1}%")?;
            }
            Owner::All => write!(out, " total, {events} events")?,
        }
        for (count, kind) in [(totals.major_faults, "majfaults"), (totals.minor_faults, "minfaults")] {
            if count > 0 {
                write!(out, ", {count} {kind}")?;
            }
        }
        if style.runtime {
            write!(out, ", {:.3} msec", milliseconds(totals.runtime))?;
        }
        writeln!(out)?;
        let calls = totals.calls();
        if calls.is_empty() {
            continue;
        }
        writeln!(out, "{HEADING}")?;
        for call in calls.iter().take(style.rows) {
            let (name, failures) = (&call.syscall.name, call.errors.values().sum::<u64>());
            write!(out, "   {name:<15} {:8} {failures:6}", call.calls)?;
            let Durations { count, total, min, max, .. } = call.times;
            for time in [total as f64, min as f64, total as f64 / count.max(1) as f64, max as f64] {
                write!(out, " {:9.3}", time / 1e6)?;
            }
            writeln!(out, " {:9.2}%", call.times.relative_error())?;
            for (&errno, count) in call.errors.iter().filter(|_| style.errors) {
                writeln!(
                    out,
                    "\t\t\t\t{}: {count}",
                    errno_name(errno).map_or_else(|| errno.to_string(), str::to_owned)
                )?;
            }
        }
        writeln!(out, "\n")?;
    }
    Ok(())
}
