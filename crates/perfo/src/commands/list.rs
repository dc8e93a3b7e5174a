//! `perfo list`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use perfo_events::{Catalog, Category, Listed, Metric, glob_matches};
use perfo_view::list::{self, Detail};
use perfo_view::text::printable;

use super::probe::Subject;
use crate::reading::SymbolArgs;
use crate::{Context, destination, options};

/// List the events and metrics that this machine has
#[derive(Parser)]
#[command(arg(options::no_effect("debug")))]
pub(super) struct Args {
    /// Describe each one [default]
    #[arg(short, long)]
    desc: Option<bool>,
    /// Give long descriptions, and list each box of an uncore PMU
    #[arg(short = 'v', long)]
    long_desc: bool,
    /// Show how each event is encoded, and each metric's formula
    #[arg(long)]
    details: bool,
    /// Include the events that their vendor advises against
    #[arg(long)]
    deprecated: bool,
    /// Only those of this PMU
    #[arg(long, alias = "cputype", value_name = "PMU")]
    unit: Option<String>,
    /// Print JSON
    #[arg(short, long)]
    json: bool,
    /// Print only names, on one line
    #[arg(long, conflicts_with = "json")]
    raw_dump: bool,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// hw, sw, cache, tracepoint, pmu, sdt, metric, metricgroup, or a pattern or part of a name
    #[arg(value_name = "KIND|PATTERN")]
    choices: Vec<String>,
}

/// What one word of the command line asks for.
enum Choice {
    Events(&'static [Category]),
    Metrics,
    MetricGroups,
    /// SDT markers: those of the programs in the build-id cache, and the tracepoints that `probe` has made of any.
    Probes,
    Pattern(String),
}

impl Choice {
    fn new(word: &str) -> Self {
        match word {
            "hw" | "hardware" => Self::Events(&[Category::Hardware]),
            "sw" | "software" => Self::Events(&[Category::Software, Category::Tool]),
            "cache" | "hwcache" => Self::Events(&[Category::Cache]),
            "tracepoint" => Self::Events(&[Category::Tracepoint]),
            "pmu" => Self::Events(&[Category::Driver, Category::Vendor, Category::Tool]),
            "metric" | "metrics" => Self::Metrics,
            "metricgroup" | "metricgroups" => Self::MetricGroups,
            "sdt" => Self::Probes,
            _ if word.contains(':') => Self::Pattern(word.to_owned()),
            _ => Self::Pattern(format!("*{}*", word.trim_matches('*'))),
        }
    }

    fn takes_event(&self, category: Category, name: &str, topic: &str) -> bool {
        match self {
            Self::Events(categories) => categories.contains(&category),
            Self::Probes => category == Category::Tracepoint && name.starts_with("sdt_"),
            Self::Pattern(pattern) => {
                glob_matches(pattern, name) || topic.eq_ignore_ascii_case(pattern.trim_matches('*'))
            }
            Self::Metrics | Self::MetricGroups => false,
        }
    }

    fn takes_metric(&self, metric: &Metric) -> bool {
        match self {
            Self::Metrics | Self::MetricGroups => true,
            Self::Pattern(pattern) => {
                metric.groups.iter().chain([&metric.name]).any(|name| glob_matches(pattern, name))
            }
            Self::Events(_) | Self::Probes => false,
        }
    }
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let catalog = Catalog::new();
    let mut choices: Vec<Choice> = args.choices.iter().map(|word| Choice::new(word)).collect();
    choices.extend(choices.is_empty().then(|| Choice::new("*")));
    let mut events = events(context, &catalog, &args, &choices);
    if choices.iter().any(|choice| matches!(choice, Choice::Probes)) {
        add_markers(context, &mut events)?;
    }
    let mut metrics = catalog.metrics();
    metrics.retain(|metric| {
        let on_unit = |unit: &String| metric.pmu.as_ref().map_or(unit.starts_with("cpu"), |pmu| pmu.ends_with(unit));
        choices.iter().any(|choice| choice.takes_metric(metric)) && args.unit.as_ref().is_none_or(on_unit)
    });
    metrics.sort_by_key(|metric| &metric.name);
    catalog.table_errors().iter().for_each(|error| context.notes.warn(error));
    let listing = Listing { args: &args, choices: &choices, catalog: &catalog, events, metrics };
    if let Some(path) = &args.output {
        destination::write_file(path, |mut out| Ok(listing.write(&mut out)?))?;
    } else {
        let mut out = context.paged_stdout()?;
        if out.is_terminal() && !args.json && !args.raw_dump {
            writeln!(out, "\nEvents for -e, and metrics for -M:\n")?;
        }
        listing.write(&mut out)?;
        out.finish()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn events(context: &Context, catalog: &Catalog, args: &Args, choices: &[Choice]) -> Vec<Listed> {
    let chosen =
        |category, name: &str, topic: &str| choices.iter().any(|choice| choice.takes_event(category, name, topic));
    let mut events = catalog.events(args.long_desc);
    events.retain(|event| chosen(event.category, &event.name, &event.topic) && (args.deprecated || !event.deprecated));
    let asked_for = choices
        .iter()
        .any(|choice| choice.takes_event(Category::Tracepoint, "sdt_", "") && !matches!(choice, Choice::Pattern(_)));
    if asked_for || choices.iter().any(|choice| matches!(choice, Choice::Pattern(_))) {
        let in_detail = args.json || args.details || (args.long_desc && !args.raw_dump);
        match perfo_events::tracepoints(|name| chosen(Category::Tracepoint, name, ""), in_detail) {
            Ok(tracepoints) => events.extend(tracepoints),
            Err(error) if asked_for || args.choices.iter().any(|word| word.contains(':')) => context.notes.warn(error),
            Err(_) => {}
        }
    }
    if let Some(unit) = &args.unit {
        events.retain(|event| {
            ["", "cpu_", "uncore_"].iter().any(|prefix| glob_matches(&format!("{prefix}{unit}"), &event.pmu))
        });
    }
    events.sort_by(|a, b| (&a.topic, a.category, &a.name, &a.pmu).cmp(&(&b.topic, b.category, &b.name, &b.pmu)));
    events
}

/// Adds the markers that are not tracepoints yet.
fn add_markers(context: &Context, events: &mut Vec<Listed>) -> Result<()> {
    let mut markers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for program in Subject::cached_programs(&SymbolArgs::default().search(context, false)?)? {
        for name in program.marker_events() {
            markers.entry(name).or_default().insert(program.mention());
        }
    }
    markers.retain(|name, _| events.iter().all(|event| event.name != *name));
    events.extend(markers.into_iter().map(|(name, programs)| Listed {
        summary: format!("For `probe` to add: a marker{}", Vec::from_iter(programs).join(",")),
        name,
        category: Category::Tracepoint,
        pmu: "tracepoint".to_owned(),
        ..Listed::default()
    }));
    Ok(())
}

struct Listing<'a> {
    args: &'a Args,
    choices: &'a [Choice],
    catalog: &'a Catalog,
    events: Vec<Listed>,
    metrics: Vec<&'a Metric>,
}

impl Listing<'_> {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let args = self.args;
        if args.json {
            return list::write_json(out, &self.events, &self.metrics);
        }
        let with_groups = self.choices.iter().any(|choice| matches!(choice, Choice::MetricGroups | Choice::Pattern(_)));
        let with_metrics = self.choices.iter().any(|choice| matches!(choice, Choice::Metrics | Choice::Pattern(_)));
        let mut groups: BTreeMap<Option<&str>, Vec<&Metric>> = BTreeMap::new();
        for &metric in &self.metrics {
            let own: Vec<_> = metric.groups.iter().filter(|_| with_groups).map(|group| Some(group.as_str())).collect();
            for group in if own.is_empty() { vec![None] } else { own } {
                groups.entry(group).or_default().push(metric);
            }
        }
        if args.raw_dump {
            let mut names: Vec<&str> =
                self.events.iter().map(|event| event.name.as_str()).chain(groups.keys().flatten().copied()).collect();
            names.extend(self.metrics.iter().filter(|_| with_metrics).map(|metric| metric.name.as_str()));
            names.dedup();
            return names.iter().try_for_each(|name| write!(out, "{} ", printable(name)));
        }
        let detail =
            Detail { summary: args.desc.unwrap_or(true), description: args.long_desc, definition: args.details };
        list::write_events(out, &self.events, detail)?;
        if args.choices.is_empty() && args.unit.is_none() {
            self.write_notations(out)?;
        }
        if !groups.is_empty() {
            writeln!(
                out,
                "\n{}:{}",
                if with_groups { "Metric Groups" } else { "Metrics" },
                if with_groups && with_metrics { "" } else { "\n" }
            )?;
        }
        for (group, metrics) in groups {
            match group {
                Some(name) if !with_metrics => writeln!(out, "{}", printable(name))?,
                _ if with_groups && with_metrics => writeln!(out, "\n{}:", printable(group.unwrap_or("No_group")))?,
                _ => {}
            }
            metrics.iter().filter(|_| with_metrics).try_for_each(|metric| list::write_metric(out, metric, detail))?;
        }
        Ok(())
    }

    /// The ways to write events that have no name.
    fn write_notations(&self, out: &mut impl Write) -> io::Result<()> {
        const RAW: &str = "Raw event descriptor";
        list::write_plain(out, "rNNN", RAW)?;
        for boxes in self.catalog.pmus().chunk_by(|a, b| a.family() == b.family()) {
            let Some(pmu) = boxes.first() else { continue };
            let term =
                |(name, largest): (String, u64)| if largest == 1 { name } else { format!("{name}=0..{largest:#x}") };
            let terms: Vec<String> = pmu.fields().into_iter().map(term).collect();
            list::write_plain(out, &format!("{}/{}/modifier", pmu.family(), terms.join(",")), RAW)?;
        }
        list::write_plain(out, "mem:<addr>[/len][:access]", "Hardware breakpoint")
    }
}
