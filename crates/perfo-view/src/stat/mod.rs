//! The output of `stat`: text for people, and CSV or JSON lines for programs.

mod csv;
mod json;
mod metric_only;
mod ports;
mod readings;
mod text;

use std::time::Duration;

use perfo_analysis::stat::{Aggregation, Bucket, Count, Figure, Row, Table};
pub use readings::write_readings;
pub use text::Timing;

use crate::text::printable;

/// How many intervals of text share a heading.
const INTERVALS_PER_HEADING: usize = 25;

/// The notation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns.
    #[default]
    Text,
    /// Fields with this between them.
    Csv(String),
    /// One object on each line.
    Json,
}

/// Which stretch of time a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stretch {
    /// The whole run.
    Whole,
    /// The interval that ended at this time.
    Interval(Duration),
    /// The whole run, after its intervals. CSV says so where those have their time.
    Summary,
}

/// Turns tables into lines.
#[derive(Clone, Debug, Default)]
pub struct Printer {
    /// The notation.
    pub format: Format,
    /// Only metrics, side by side.
    pub metric_only: bool,
    /// The rows are the four directions of each PCIe root port.
    pub io_ports: bool,
    /// Leaves out the rows that counted nothing.
    pub hide_zeros: bool,
    /// Clears the screen before each interval.
    pub clear: bool,
    /// Colours the metrics that have a threshold.
    pub color: bool,
    /// What text puts between thousands, and before a fraction if not a point.
    pub number_signs: (String, Option<String>),
    /// How many tables it has printed.
    pub printed: usize,
}

impl Printer {
    /// Whether it prints text, among which advice does no harm.
    pub fn is_for_people(&self) -> bool {
        self.format == Format::Text
    }

    /// The lines of `table`.
    pub fn table(&mut self, table: &Table<'_>, stretch: Stretch) -> String {
        let is_zero = |row: &Row<'_>| match row.count {
            Some(Count::Value(count)) => count == 0.0,
            count => count == Some(Count::NotCounted) && table.aggregation == Aggregation::Thread,
        };
        let rows: Vec<&Row<'_>> = table
            .rows
            .iter()
            .filter(|row| self.metric_only || self.io_ports || !(self.hide_zeros && is_zero(row)))
            .collect();
        let is_interval = matches!(stretch, Stretch::Interval(_));
        let heading = match self.format {
            Format::Text => !is_interval || self.clear || self.printed.is_multiple_of(INTERVALS_PER_HEADING),
            _ => self.printed == 0,
        };
        let page = Page { printer: self, aggregation: table.aggregation, stretch, rows: &rows, heading };
        let lines = match &self.format {
            _ if self.io_ports => ports::lines(&page),
            _ if self.metric_only => metric_only::lines(&page),
            Format::Text => text::lines(&page),
            Format::Csv(separator) => csv::lines(&page, separator),
            Format::Json => json::lines(&page),
        };
        self.printed += 1;
        let clearing = if self.clear && is_interval { "\x1b[H\x1b[2J" } else { "" };
        std::iter::once(clearing).chain(lines.iter().flat_map(|line| [line, "\n"])).collect()
    }
}

/// One table on its way out.
struct Page<'a> {
    printer: &'a Printer,
    aggregation: Aggregation,
    stretch: Stretch,
    rows: &'a [&'a Row<'a>],
    /// Whether columns are to be named.
    heading: bool,
}

impl Page<'_> {
    fn has_cgroups(&self) -> bool {
        self.rows.iter().any(|row| row.cgroup.is_some())
    }

    fn time(&self) -> Option<String> {
        let Stretch::Interval(time) = self.stretch else { return None };
        Some(format!("{}.{:09}", time.as_secs(), time.subsec_nanos()))
    }

    /// What a bucket is called in headings and keys, and the width of its column in text.
    fn bucket_column(&self) -> Option<(&'static str, usize)> {
        Some(match self.aggregation {
            _ if self.rows.first().is_none_or(|row| *row.bucket == Bucket::Whole) => return None,
            Aggregation::Global => return None,
            Aggregation::Cpu => ("cpu", 6),
            Aggregation::Core => ("core", 18),
            Aggregation::Cache(_) => ("cache", 22),
            Aggregation::Cluster => ("cluster", 20),
            Aggregation::Die => ("die", 12),
            Aggregation::Socket => ("socket", 6),
            Aggregation::Node => ("node", 6),
            Aggregation::Thread => ("thread", 24),
        })
    }
}

fn bucket_name(bucket: &Bucket) -> Option<String> {
    Some(match bucket {
        Bucket::Whole => return None,
        Bucket::Part(parts) => parts.iter().map(|(letters, id)| format!("{letters}{id}")).collect::<Vec<_>>().join("-"),
        Bucket::Cpu(cpu) => format!("CPU{cpu}"),
        Bucket::Thread(id, name) => format!("{}-{id}", printable(name)),
    })
}

/// The count of `row`, with `decimals` if they are not left to its unit.
fn count_text(row: &Row<'_>, decimals: Option<usize>) -> String {
    match row.count {
        Some(Count::Value(value)) => format!("{value:.*}", decimals.unwrap_or(if row.fractional { 2 } else { 0 })),
        Some(Count::NotCounted) => "<not counted>".to_owned(),
        Some(Count::NotSupported) => "<not supported>".to_owned(),
        None => String::new(),
    }
}

fn figure_title(figure: &Figure<'_>) -> String {
    let metric = &figure.of.metric;
    printable(format!("{}  {}", metric.unit, metric.name).trim_start()).into_owned()
}

fn figure_text(figure: &Figure<'_>) -> Option<String> {
    // Plain ratios lie near 1, where a tenth is too coarse.
    let decimals = if ["", "instructions"].contains(&figure.of.metric.unit.as_str()) { 2 } else { 1 };
    figure.value.map(|value| format!("{value:.decimals$}"))
}
