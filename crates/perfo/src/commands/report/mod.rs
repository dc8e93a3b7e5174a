//! `report`: where the time went.

mod blocks;
pub(crate) mod browse;
mod call_graph;
pub(crate) mod histogram;
mod inspect;
mod samples;
pub(crate) mod sections;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, bail, ensure};
use browse::Browsing;
use clap::ArgAction;
use histogram::{HistogramArgs, NO_SWITCHES, Percentage, has_switches};
use perfo_analysis::histogram::{Arrangement, Collector, Column, Histogram, Query};
use perfo_data::{AcrossCores, Header};
use perfo_kernel::CpuSet;
use perfo_stacks::SampleFilter;
use perfo_timeline::{Options, Session, Summary};
use perfo_view::report::{self, Section, Style};
use perfo_view::text::printable;
use sections::Grouping;

use super::annotate::code::CodeArgs;
use crate::reading::{HeaderArgs, InputArgs, SelectionArgs, SymbolArgs};
use crate::terminal::ColorChoice;
use crate::{Context, browsing, options};

/// Show where a recording's time went
#[derive(Debug, clap::Parser)]
#[command(
    mut_arg("comms", |arg| arg.short('c')),
    mut_arg("dsos", |arg| arg.short('d')),
    mut_arg("symbols", |arg| arg.short('S')),
    mut_arg("cpu", |arg| arg.short('C')),
    arg(options::left_out("gtk", "perfo has no GTK browser; try the terminal browser or `flamegraph`")),
    arg(options::left_out("itrace", "perfo does not decode hardware traces")),
    arg(options::no_effect("modules").short('m')),
    arg(options::no_effect("addr2line").action(ArgAction::Set)),
    arg(options::no_effect("addr2line-style").action(ArgAction::Set)),
    arg(options::no_effect("unwind-style").action(ArgAction::Set)),
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) input: InputArgs,

    #[command(flatten)]
    pub(super) histogram: HistogramArgs,

    #[command(flatten)]
    pub(super) selection: SelectionArgs,

    #[command(flatten)]
    pub(super) symbols: SymbolArgs,

    /// Only samples on this processor socket
    #[arg(long, value_name = "N")]
    socket_filter: Option<u32>,

    /// Only samples taken while this many threads ran, such as 1-2,8
    #[arg(long, value_name = "LIST")]
    parallelism: Option<CpuSet>,

    #[command(flatten)]
    header: HeaderArgs,

    #[command(flatten)]
    inspect: inspect::InspectArgs,

    /// In the browser, x offers this many samples of a function, and shows what ran around one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    samples: Option<u16>,

    /// The step of the `time` key, in s, ms, us or ns [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    time_quantum: Option<u64>,

    /// Show times to the nanosecond
    #[arg(long)]
    ns: bool,

    /// Leave out events that have no samples [default: on]
    #[arg(long)]
    skip_empty: Option<bool>,

    /// For an event recorded without call graphs, show those of its group's leader
    #[arg(long)]
    show_ref_call_graph: bool,

    /// Rank basic blocks by the cycles that branch stacks give them
    #[arg(long, conflicts_with_all = ["json", "tui", "sort", "fields", "hierarchy"])]
    total_cycles: bool,

    /// Print text, also on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,

    /// Use the browser, if there is a terminal [default: unless the recording is piped in]
    #[arg(long)]
    tui: bool,

    #[command(flatten)]
    code: CodeArgs,

    /// When to colour the text [default: auto]
    #[arg(long, value_name = "WHEN", num_args = 0..=1, default_missing_value = "always")]
    stdio_color: Option<ColorChoice>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Put this between columns; inside a name it becomes a dot
    #[arg(short = 't', long, value_name = "SEPARATOR")]
    field_separator: Option<String>,

    /// Print only the rows
    #[arg(short, long)]
    quiet: bool,

    /// Show the whole paths of binaries
    #[arg(short, long, action = ArgAction::Count)]
    pub(super) verbose: u8,

    /// The same as --symbol-filter
    #[arg(value_name = "SYMBOL")]
    symbol: Option<String>,
}

pub(crate) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    execute(context, options::parse(context, words)?)
}

pub(super) fn execute(context: &Context, mut args: Args) -> anyhow::Result<ExitCode> {
    while let Some(other) = report(context, &mut args)? {
        args.input.input = vec![other];
    }
    Ok(ExitCode::SUCCESS)
}

/// Reports on one recording. In the browser, the user may choose another.
fn report(context: &Context, args: &mut Args) -> anyhow::Result<Option<PathBuf>> {
    let uses_browser = browsing::is_wanted(context, args.asks_for_text(), args.tui)?;
    ensure!(args.samples.is_none() || uses_browser, "--samples works only in the browser");
    let reader = args.input.reader(context)?;
    ensure!(
        args.samples.is_none() || args.input.is_stored(),
        "--samples reads the recording again, so it needs a file"
    );
    let mut out = context.paged_stdout()?;
    if args.header.header_only || args.inspect.is_wanted() {
        args.header.write(&reader, &mut out)?;
        if !args.header.header_only {
            args.inspect.write(context, &args.input, reader, args.grouping(context)?.skip_empty, &mut out)?;
        }
        out.finish()?;
        return Ok(None);
    }
    let thread_counts = args.inspect.thread_counts(context, &args.input)?;
    let mut preface = Vec::new();
    args.header.write(&reader, &mut preface)?;
    args.histogram.is_piped = reader.header().data.is_none();
    let (mut query, mut style) = args.histogram.plan(context, "report", reader.header())?;
    args.refine(&mut query, context, reader.header())?;
    if args.histogram.hybrid_merge.unwrap_or(uses_browser || args.json) {
        query.summed = AcrossCores::all(&reader.header().events);
    }
    query.keep_hits |= uses_browser || args.total_cycles;
    query.function_bounds = uses_browser;
    let options = Options {
        search: args.code.files.applied_to(args.symbols.search(context, args.input.force)?),
        count_running_threads: query.columns.needs_running_threads() || args.parallelism.is_some(),
        forget_the_past: !query.columns.names_threads() && (!uses_browser || args.input.is_stored()),
        ..Options::default()
    };
    let mut input = args.input.resume(reader, &context.notes.quiet(args.quiet), options);
    query.pipeline.filter = args.filter(&mut input.session)?;

    let profile =
        Collector::new(query, &input.session).collect(&mut input.session).with_context(|| input.name.clone())?;
    input.conclude();
    let summary = input.session.summary();
    if summary.samples == 0 {
        context.notes.note(format_args!("{}: the recording has no samples", input.name));
        return Ok(None);
    }

    style.separator = separator(args.field_separator.as_deref())?;
    style.color = ColorChoice::enabled(args.stdio_color, &context.config)?;
    style.quiet = args.quiet;
    style.hidden = args.histogram.idle_latency_columns(&profile);
    if uses_browser {
        let mut browsing = Browsing::new(context, (&args.histogram, &args.code), style, args.grouping(context)?)?;
        if let Some(count) = args.samples {
            browsing.sampler = Some(samples::Sampler {
                file: args.input.clone(),
                search: args.symbols.search(context, args.input.force)?,
                filter: profile.query().pipeline.filter.clone(),
                count: count.into(),
                context: context.config.number("samples.context")?.unwrap_or(10_000_000),
            });
        }
        let next = browsing.recording(context, &profile, &input);
        input.warn_of_edited_sources();
        return next;
    }
    let sections = args.grouping(context)?.sections(&profile, input.session.header());
    if args.json {
        report::write_json(&mut out, &sections, &style)?;
    } else {
        if preface.is_empty() && !args.quiet {
            writeln!(out, "# To display the perf.data header info, please use --header/--header-only options.\n#")?;
        }
        out.write_all(&preface)?;
        if args.total_cycles {
            write_preamble(&mut out, &[], &profile, &style, &summary)?;
            blocks::write(&mut out, &profile, &sections, input.session.timeline(), &style)?;
        } else {
            write_text(&mut out, &profile, &sections, style, &summary)?;
        }
    }
    out.write_all(&thread_counts)?;
    out.finish()?;
    // Freeing hundreds of thousands of rows takes longer than printing them.
    std::mem::forget(sections);
    std::mem::forget((profile, input));
    Ok(None)
}

impl Args {
    fn asks_for_text(&self) -> bool {
        self.stdio
            || self.json
            || self.header.header
            || self.inspect.threads
            || self.total_cycles
            || self.field_separator.is_some()
            || (self.input.path() == "-" && !self.tui)
    }

    /// Adds to `query` what only `report` can ask.
    fn refine(&self, query: &mut Query, context: &Context, header: &Header) -> anyhow::Result<()> {
        ensure!(self.parallelism.is_none() || has_switches(header), NO_SWITCHES);
        query.time_quantum = self.time_quantum.unwrap_or(query.time_quantum);
        query.nanoseconds = self.ns;
        query.full_module_path = context.verbosity(self.verbose) > 0 && !self.quiet;
        Ok(())
    }

    fn filter(&self, session: &mut Session) -> anyhow::Result<SampleFilter> {
        let places = session.header().features.cpu_topology.iter().flat_map(|all| &all.places).zip(0..);
        let cpus_of =
            |socket| places.filter(|(it, _)| it.socket.try_into() == Ok(socket)).map(|(_, cpu)| cpu).collect();
        Ok(SampleFilter {
            socket: self.socket_filter.map(|socket| (socket, cpus_of(socket))),
            parallelism: self.parallelism.iter().flat_map(CpuSet::iter).map(u64::from).collect(),
            symbol_text: self.symbol.clone().or(self.histogram.symbol_filter.clone()),
            hide_unresolved: self.histogram.hide_unresolved,
            ..self.selection.filter(session)?
        })
    }

    fn grouping(&self, context: &Context) -> anyhow::Result<Grouping> {
        let (config, histogram) = (&context.config, &self.histogram);
        Ok(Grouping {
            group: histogram.group.or(config.bool("report.group")?.filter(|&group| !group)),
            skip_empty: self.skip_empty.or(config.bool("report.skip-empty")?).unwrap_or(true),
            reference_graphs: self.show_ref_call_graph,
            time_slices: self.selection.time.clone(),
            arrangement: Arrangement {
                sort_member: histogram.group_sort_idx,
                hierarchy: histogram.hierarchy,
                relative: Percentage::is_relative(histogram.percentage, context)?,
                ..Arrangement::default()
            },
        })
    }
}

fn write_text(
    out: &mut dyn Write,
    profile: &Histogram,
    sections: &[Section<'_>],
    mut style: Style,
    summary: &Summary,
) -> anyhow::Result<()> {
    let fixed = fixed_keys(profile);
    if fixed.len() < profile.columns().keys.len() {
        style.hidden.extend(fixed.iter().map(|(key, _)| Column::Key(*key)));
    }
    write_preamble(out, &fixed, profile, &style, summary)?;
    Ok(sections.iter().try_for_each(|section| report::write_text(out, section, &style))?)
}

fn write_preamble(
    out: &mut dyn Write,
    fixed: &[(usize, &String)],
    profile: &Histogram,
    style: &Style,
    summary: &Summary,
) -> anyhow::Result<()> {
    if !style.quiet {
        for &(key, value) in fixed {
            writeln!(out, "# {}: {}", profile.columns().keys[key].name, printable(value))?;
        }
        writeln!(out, "#\n# Total Lost Samples: {}\n#", summary.lost_samples)?;
    }
    Ok(())
}

/// The keys that a filter leaves one value, and that value.
fn fixed_keys(profile: &Histogram) -> Vec<(usize, &String)> {
    let filter = &profile.query().pipeline.filter;
    let columns = profile.columns();
    let filters = [("symbol", &filter.symbols), ("dso", &filter.modules), ("comm", &filter.comms)];
    let with_one_value = filters.into_iter().filter(|(_, chosen)| chosen.len() == 1);
    // An address, or a range from it, does not say which functions it chose.
    let with_one_value = with_one_value.filter(|(_, chosen)| !chosen.iter().any(|name| name.starts_with("0x")));
    let mut fixed: Vec<_> =
        with_one_value.filter_map(|(name, chosen)| columns.key(name).zip(chosen.iter().next())).collect();
    fixed.sort();
    fixed
}

/// The argument of `-t`.
pub(crate) fn separator(given: Option<&str>) -> anyhow::Result<Option<String>> {
    if given.is_some_and(|separator| separator.starts_with('.')) {
        bail!(options::usage("a dot cannot separate fields: it stands in for separators inside names"));
    }
    Ok(given.filter(|separator| !separator.is_empty()).map(str::to_owned))
}

pub(super) fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let scales = [("ns", 1), ("us", 1_000), ("ms", 1_000_000), ("s", 1_000_000_000), ("", 1)];
    let scale = scales.into_iter().find(|(name, _)| *name == unit.trim()).map(|(_, scale)| scale);
    let time = number.parse::<u64>().ok().zip(scale).and_then(|(number, scale)| number.checked_mul(scale));
    time.filter(|&time| time > 0).ok_or("expected a whole number above 0, and s, ms, us or ns")
}
