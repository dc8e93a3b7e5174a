//! The options that say how counts are summed and shown, and where they go.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use perfo_analysis::stat::{Aggregation, Options, Table};
use perfo_view::describe::calendar_time;
use perfo_view::stat::{Format, Printer, Stretch, Timing};

use crate::{Context, destination, options};

/// What counts are summed by.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Summing")]
pub(super) struct AggregationOptions {
    /// Show each CPU, and each box of an uncore PMU
    #[arg(short = 'A', long, alias = "no-merge", group = "by")]
    no_aggr: bool,
    /// Show each core
    #[arg(long, group = "by")]
    per_core: bool,
    /// Show each cache of a level, such as L2 [default: the last]
    #[arg(long, value_name = "LEVEL", group = "by", num_args = 0..=1, require_equals = true, default_missing_value = "L0", value_parser = cache_level)]
    per_cache: Option<u32>,
    /// Show each cluster of cores
    #[arg(long, group = "by")]
    per_cluster: bool,
    /// Show each die
    #[arg(long, group = "by")]
    per_die: bool,
    /// Show each package
    #[arg(long, group = "by")]
    per_socket: bool,
    /// Show each NUMA node
    #[arg(long, group = "by")]
    per_node: bool,
    /// Show each thread
    #[arg(long, group = "by")]
    per_thread: bool,
    /// Sum each event over all kinds of cores
    #[arg(long)]
    hybrid_merge: bool,
    /// With -A, show the sum of a percore event at each CPU of the core
    #[arg(long)]
    percore_show_thread: bool,
    /// Scale counts up for the time that their event had no counter [default]
    #[arg(long)]
    scale: Option<bool>,
}

fn cache_level(text: &str) -> Result<u32, &'static str> {
    text.strip_prefix(['L', 'l'])
        .and_then(|level| level.parse::<u8>().ok())
        .map(u32::from)
        .ok_or("a level looks like L3")
}

impl AggregationOptions {
    /// The options, with `unasked` and `scaled` for what they leave open.
    pub(super) fn options(&self, unasked: Aggregation, scaled: bool) -> Options {
        let choices = [
            (self.no_aggr, Aggregation::Cpu),
            (self.per_core, Aggregation::Core),
            (self.per_cache.is_some(), Aggregation::Cache(self.per_cache.unwrap_or(0))),
            (self.per_cluster, Aggregation::Cluster),
            (self.per_die, Aggregation::Die),
            (self.per_socket, Aggregation::Socket),
            (self.per_node, Aggregation::Node),
            (self.per_thread, Aggregation::Thread),
        ];
        Options {
            aggregation: choices
                .into_iter()
                .find(|(chosen, _)| *chosen)
                .map_or(unasked, |(_, aggregation)| aggregation),
            unscaled: !self.scale.unwrap_or(scaled),
            merge_cores: self.hybrid_merge,
            per_core_at_each_cpu: self.percore_show_thread,
        }
    }
}

/// How counts are shown, and where.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputOptions {
    /// Print fields with this between them
    #[arg(short = 'x', long, value_name = "SEP", conflicts_with = "json_output")]
    field_separator: Option<String>,
    /// Print a JSON object on each line
    #[arg(short, long)]
    json_output: bool,
    /// Print only metrics, side by side
    #[arg(long)]
    pub(super) metric_only: Option<bool>,
    /// Group digits as the locale does [default]
    #[arg(short = 'B', long)]
    big_num: Option<bool>,
    /// Leave out events that counted nothing
    #[arg(long)]
    hide_zero_events: bool,
    /// Clear the screen before each interval
    #[arg(long)]
    interval_clear: bool,
    /// After the intervals, print their total
    #[arg(long)]
    pub(super) summary: bool,
    /// With -x, do not start the lines of that total with "summary"
    #[arg(long)]
    no_csv_summary: bool,
    /// Write to this file, not to standard error; after `record`, the recording [default: perf.data]
    #[arg(short, long, value_name = "FILE", conflicts_with = "log_fd")]
    pub(super) output: Option<PathBuf>,
    /// Write to this open descriptor
    #[arg(long, value_name = "FD")]
    log_fd: Option<i32>,
    /// Add to the file, and keep what it has
    #[arg(long)]
    append: bool,
    /// Print nothing
    #[arg(long)]
    pub(super) quiet: bool,
}

/// Where tables go.
pub(super) struct Sink {
    pub(super) printer: Printer,
    /// None when quiet.
    file: Option<File>,
    summary: Stretch,
}

impl OutputOptions {
    pub(super) fn open(&self, context: &Context) -> Result<Sink> {
        let format = match self.field_separator.as_deref() {
            Some("") => return Err(options::usage("the separator of -x cannot be empty")),
            Some(separator) => Format::Csv(separator.replace("\\t", "\t")),
            None if self.json_output => Format::Json,
            None => Format::Text,
        };
        let path = self.output.as_ref().filter(|path| **path != *"-");
        let file = match (path, self.log_fd) {
            _ if self.quiet => None,
            (Some(path), _) => {
                let opened = if self.append { perfo_files::append(path, 0o666) } else { perfo_files::create(path) };
                Some(opened.with_context(|| destination::cannot_write(path))?)
            }
            (None, Some(fd)) => {
                Some(perfo_kernel::poll::inherited(fd).with_context(|| format!("cannot use descriptor {fd}"))?.into())
            }
            (None, None) => Some(io::stderr().as_fd().try_clone_to_owned()?.into()),
        };
        let (thousands, decimal) =
            if format == Format::Text { perfo_kernel::locale::number_signs() } else { Default::default() };
        let grouped = self.big_num.or(context.config.bool("stat.big-num")?).unwrap_or(true);
        let labelled = !self.no_csv_summary && context.config.bool("stat.no-csv-summary")? != Some(true);
        let printer = Printer {
            metric_only: self.metric_only == Some(true),
            hide_zeros: self.hide_zero_events,
            clear: self.interval_clear,
            color: file.as_ref().is_some_and(File::is_terminal) && std::env::var_os("NO_COLOR").is_none(),
            number_signs: (if grouped { thousands } else { String::new() }, Some(decimal).filter(|sign| sign != ".")),
            format,
            ..Printer::default()
        };
        let mut sink = Sink { printer, file, summary: if labelled { Stretch::Summary } else { Stretch::Whole } };
        if path.is_some() && sink.printer.format != Format::Json {
            sink.write(&format!("# started on {}\n\n", calendar_time(SystemTime::now())))?;
        }
        Ok(sink)
    }
}

impl Sink {
    fn write(&mut self, text: &str) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(text.as_bytes())).context("cannot write the counts")
    }

    pub(super) fn interval(&mut self, table: &Table<'_>, time: Duration) -> Result<()> {
        let text = self.printer.table(table, Stretch::Interval(time));
        self.write(&text)
    }

    /// The result of whole runs of `subject`, which is their summary if intervals came before.
    pub(super) fn total(
        &mut self,
        table: &Table<'_>,
        subject: &str,
        timing: &Timing,
        after_intervals: bool,
    ) -> Result<()> {
        let stretch = if after_intervals { self.summary } else { Stretch::Whole };
        let parts = [
            self.printer.title(subject, timing.runs.len()),
            self.printer.table(table, stretch),
            self.printer.footer(timing),
        ];
        self.write(&parts.concat())
    }
}
