//! Counts in aligned columns.

use std::fmt::Write;
use std::time::Duration;

use perfo_analysis::stat::{Bucket, Count, Figure, Mean, Row};

use super::{Format, Page, Printer, bucket_name, count_text, figure_text, figure_title};
use crate::text::printable;

const FIGURE_WIDTH: usize = 38;

/// How long a measurement took.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// The elapsed time of each run.
    pub runs: Vec<Duration>,
    /// Whether to list the runs.
    pub list_runs: bool,
    /// The time of a workload that ran once, in user space and in the kernel.
    pub processor: Option<(Duration, Duration)>,
}

impl Printer {
    /// What comes before the table of a whole run. `subject` is what was counted, such as `'make'`.
    pub fn title(&self, subject: &str, runs: usize) -> String {
        let runs = if runs > 1 { format!(" ({runs} runs)") } else { String::new() };
        match self.format {
            Format::Text => format!("\n Performance counter stats for {}{runs}:\n\n", printable(subject)),
            _ => String::new(),
        }
    }

    /// What comes after it.
    pub fn footer(&self, timing: &Timing) -> String {
        let mut out = String::new();
        if self.format != Format::Text {
            return out;
        }
        let seconds = |seconds: f64| self.decimal(format!("{seconds:18.9}"));
        let mut mean = Mean::default();
        timing.runs.iter().for_each(|run| mean.add(run.as_secs_f64()));
        if timing.list_runs {
            out += "       # Table of individual measurements:\n";
            for run in timing.runs.iter().map(Duration::as_secs_f64) {
                // One mark, and another for each 5% that the run is off the mean.
                let marks = 1 + ((run - mean.value).abs() / run * 20.0).min(100.0) as usize;
                _ = writeln!(
                    out,
                    "{} ({}) {}",
                    seconds(run),
                    self.decimal(format!("{:+.9}", run - mean.value)),
                    "#".repeat(marks)
                );
            }
            out += "\n       # Final result:\n";
        }
        out += &seconds(mean.value);
        if timing.runs.len() > 1 {
            _ = write!(
                out,
                " +- {} seconds time elapsed{}",
                seconds(mean.error()).trim_start(),
                self.spread(Some(mean.spread()))
            );
        } else {
            out += " seconds time elapsed";
        }
        if let Some((user, system)) = timing.processor {
            _ = write!(
                out,
                "\n\n{} seconds user\n{} seconds sys\n",
                seconds(user.as_secs_f64()),
                seconds(system.as_secs_f64())
            );
        }
        out + "\n\n"
    }

    fn decimal(&self, number: String) -> String {
        self.number_signs.1.as_ref().map_or_else(|| number.clone(), |sign| number.replace('.', sign))
    }

    fn grouped(&self, number: &str) -> String {
        let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
        let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(&self.number_signs.0) + &self.decimal(fraction.to_owned())
    }

    fn spread(&self, spread: Option<f64>) -> String {
        spread
            .filter(|&spread| spread > 0.0)
            .map_or(String::new(), |spread| self.decimal(format!("  ( +-{:6.2}% )", spread * 100.0)))
    }

    /// The value of `figure`, right-aligned.
    pub(super) fn figure(&self, figure: &Figure<'_>, width: usize) -> String {
        let text = format!("{:>width$}", figure_text(figure).map_or("-".to_owned(), |text| self.decimal(text)));
        match figure.alarming.filter(|_| self.color) {
            Some(alarming) => format!("\x1b[{}m{text}\x1b[m", if alarming { 31 } else { 32 }),
            None => text,
        }
    }
}

/// The columns for the time and the bucket.
pub(super) fn prefix(page: &Page<'_>, row: &Row<'_>) -> String {
    let time = page.time().map_or(String::new(), |time| format!("{time:>16} "));
    let Some(((_, width), name)) = page.bucket_column().zip(bucket_name(row.bucket)) else { return time };
    match row.bucket {
        Bucket::Thread(id, name) => format!("{time}{:>16}-{id:<7} ", printable(name)),
        _ if page.aggregation.spans_cpus() => format!("{time}{name:width$} {:>4} ", row.counters),
        Bucket::Part(_) => format!("{time}{name:18} "),
        _ => format!("{time}{name:width$} "),
    }
}

/// The headings of those columns. Only intervals name them.
pub(super) fn prefix_heading(page: &Page<'_>) -> String {
    let bucket = match page.bucket_column() {
        None => String::new(),
        Some(("thread", _)) => format!("{:>16}-{:<7} ", "comm", "pid"),
        Some((name, width)) if page.aggregation.spans_cpus() => format!("{name:width$} ctrs "),
        Some((name, width)) => format!("{name:width$} "),
    };
    if page.time().is_some() { format!("#           time {bucket}") } else { " ".repeat(bucket.len()) }
}

pub(super) fn lines(page: &Page<'_>) -> Vec<String> {
    let printer = page.printer;
    let unit_width = page.rows.iter().map(|row| row.unit.chars().count()).fold(4, usize::max);
    let has_cgroups = page.has_cgroups();
    let mut lines = Vec::new();
    if page.heading && page.time().is_some() {
        lines.push(format!("{}{:>18} {:unit_width$} events", prefix_heading(page), "counts", "unit"));
    }
    for row in page.rows {
        let (prefix, count) = (prefix(page, row), count_text(row, None));
        let is_counted = matches!(row.count, Some(Count::Value(_)) | None);
        let count = if is_counted { printer.grouped(&count) } else { count };
        let mut event = format!("{count:>18} {:unit_width$} {:32}", printable(row.unit), printable(row.name));
        if has_cgroups {
            _ = write!(event, " {:16}", printable(row.cgroup.unwrap_or_default()));
        }
        let beside = |figure: &Figure<'_>| format!(" # {} {:26}", printer.figure(figure, 8), figure_title(figure));
        let mut figures = row.figures.iter().filter(|_| is_counted).map(beside);
        let first = figures.next().unwrap_or_else(|| " ".repeat(FIGURE_WIDTH));
        let share =
            if row.share < 0.99995 { printer.decimal(format!("  ({:.2}%)", row.share * 100.0)) } else { String::new() };
        lines.push(format!("{prefix}{event}{first}{}{share}", printer.spread(row.spread)));
        lines.extend(figures.map(|figure| format!("{prefix}{:1$}{figure}", "", event.chars().count())));
    }
    if page.time().is_none() && !lines.is_empty() {
        lines.push(String::new());
    }
    lines
}
