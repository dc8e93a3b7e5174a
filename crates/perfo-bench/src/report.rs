//! Where results go, and the lines that several benchmarks share.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use perfo_analysis::stat::Mean;

/// The destination of results, and the settings that all benchmarks share.
pub struct Report<'a> {
    /// Where to write.
    pub out: &'a mut dyn Write,
    /// Only the figures, one on each line.
    pub simple: bool,
    /// How often the benchmarks that time one short action repeat it.
    pub repeat: u32,
}

impl Report<'_> {
    /// Writes a line for people.
    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        if !self.simple {
            writeln!(self.out, "{text}")?;
        }
        self.out.flush()
    }

    /// Writes a result: `text` for people, or else the bare `figure`.
    pub(crate) fn result(&mut self, text: impl Display, figure: impl Display) -> io::Result<()> {
        if self.simple { writeln!(self.out, "{figure}") } else { self.line(text) }
    }

    /// The line that says what is about to run.
    pub(crate) fn summary(&mut self, what: impl Display) -> io::Result<()> {
        self.line(format_args!("Run summary [PID {}]: {what}.\n", std::process::id()))
    }

    pub(crate) fn total_time(&mut self, time: Duration) -> io::Result<()> {
        let seconds = format!("{}.{:03}", time.as_secs(), time.subsec_millis());
        self.result(format_args!("     Total time: {seconds} [sec]"), &seconds)
    }

    /// The time that `operations` took, in all and for each.
    pub(crate) fn timed(&mut self, operations: u32, time: Duration) -> io::Result<()> {
        let each = time.as_secs_f64() / f64::from(operations);
        self.total_time(time)?;
        self.line(format_args!("\n {:14.6} usecs/op\n {:14.0} ops/sec", each * 1e6, 1.0 / each))
    }

    /// The rate of each thread, after what `label` says of it, and their mean.
    pub(crate) fn rates(
        &mut self,
        counts: &[u64],
        seconds: u32,
        label: Option<&dyn Fn(usize) -> String>,
    ) -> io::Result<()> {
        let rates = counts.iter().map(|count| count / u64::from(seconds));
        if let Some(label) = label {
            for (thread, rate) in rates.clone().enumerate() {
                self.line(format_args!("[thread {thread:2}] {} [ {rate} ops/sec ]", label(thread)))?;
            }
            self.line("")?;
        }
        let mean = mean(rates.map(|rate| rate as f64));
        let text = format!(
            "Averaged {:.0} operations/sec (+- {:.2}%), total secs = {seconds}",
            mean.value,
            mean.spread() * 100.0
        );
        self.result(text, format_args!("{:.0}", mean.value))
    }
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Mean {
    let mut mean = Mean::default();
    values.into_iter().for_each(|value| mean.add(value));
    mean
}
