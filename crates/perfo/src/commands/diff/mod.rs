//! `diff`: what changed between recordings.

mod branches;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context as _;
use clap::ArgAction;
use perfo_analysis::diff::{Comparison, Method};
use perfo_analysis::histogram::{Arrangement, Collector, Defaults, Histogram, Query};
use perfo_data::{AcrossCores, Attr, Event};
use perfo_timeline::Options;
use perfo_view::diff::{Extras, Section};
use perfo_view::report::Style;
use rayon::prelude::*;

use super::report::histogram::{Percentage, parse_columns};
use super::report::separator;
use crate::Context;
use crate::options;
use crate::reading::{GuestArgs, Input, InputArgs, SelectionArgs, SymbolArgs, dump_files};
use crate::terminal::{ColorChoice, Notes};

/// Compare recordings
#[derive(Debug, clap::Parser)]
#[command(
    mut_arg("comms", |arg| arg.short('C')),
    mut_arg("dsos", |arg| arg.short('d')),
    mut_arg("symbols", |arg| arg.short('S')),
    mut_arg("time", |arg| arg.help("Only these times: as for report, with a colon between the recordings' own")),
    arg(options::no_effect("modules").short('m')),
)]
pub(crate) struct Args {
    /// The baseline, then the others [default: perf.data.old perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// How to compare: delta, delta-abs, ratio, wdiff:BASELINE_WEIGHT,OTHER_WEIGHT, time for absolute
    /// time or counts, or cycles for the basic blocks of branch stacks [default: delta-abs]
    #[arg(short, long, value_name = "METHOD", value_parser = compute)]
    compute: Option<Compute>,

    /// With -c cycles, show how noisy each change is
    #[arg(long)]
    cycles_hist: bool,

    /// Compare the hottest sequences of branches
    #[arg(long)]
    stream: bool,

    /// Exit with 1 if the whole or any row grew, beyond noise, by more than this share of the baseline's total
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,

    /// Only rows that the baseline shares with another recording
    #[arg(short, long)]
    baseline_only: bool,

    /// Add columns with periods
    #[arg(short, long)]
    period: bool,

    /// Add columns that show the computation
    #[arg(short = 'F', long)]
    formula: bool,

    /// Order by the result for this recording; 0 is the baseline [default: 1]
    #[arg(short, long, value_name = "N")]
    order: Option<usize>,

    /// Group rows by these keys [default: dso,symbol]
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,

    /// What percentages are of when samples are filtered [default: absolute]
    #[arg(long, value_name = "BASE")]
    percentage: Option<Percentage>,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    symbols: SymbolArgs,

    /// Sum an event over all kinds of core [default: on]
    #[arg(long)]
    hybrid_merge: Option<bool>,

    /// Fold the template and parameter lists of names
    #[arg(long)]
    short_names: bool,

    /// Put this between columns; inside a name it becomes a dot
    #[arg(short = 't', long, value_name = "SEPARATOR")]
    field_separator: Option<String>,

    /// Spell out every record instead
    #[arg(short = 'D', long)]
    dump_raw_trace: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Read recordings that belong to other users
    #[arg(short, long)]
    force: bool,

    /// Print only the rows
    #[arg(short, long)]
    quiet: bool,

    /// Name the recordings
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compute {
    Rows(Method),
    Cycles,
}

struct Recording {
    input: Input,
    profile: Histogram,
    /// What is compared, by index. An event on all kinds of core is one, under the name of the sum.
    events: Vec<(usize, Event)>,
}

pub(crate) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    run_within(context, GuestArgs::default(), words)
}

/// For `kvm`, which has its own options about guests.
pub(super) fn run_within(context: &Context, guests: GuestArgs, words: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    args.symbols.guests.inherit(guests);
    let (config, notes) = (&context.config, context.notes.quiet(args.quiet));
    let paths = match &args.files[..] {
        [] => vec!["perf.data.old".into(), "perf.data".into()],
        [only] => vec!["perf.data.old".into(), only.clone()],
        several => several.to_vec(),
    };
    if args.dump_raw_trace {
        let files: Vec<_> = paths.into_iter().map(|path| InputArgs::of(path, args.force)).collect();
        return dump_files(context, &files);
    }
    let default_method =
        if args.fail_above.is_some() { Some(Method::Time) } else { config.with("diff.compute", method)? };
    let method =
        if let Some(Compute::Rows(method)) = args.compute { method } else { default_method.unwrap_or_default() };
    args.check_branch_options(paths.len())?;
    let order = args.order.or(config.number("diff.order")?).unwrap_or(1);
    if order >= paths.len() {
        return Err(options::usage(format_args!(
            "--order {order}: the recordings are numbered from 0 to {}",
            paths.len() - 1
        )));
    }
    if args.fail_above.is_some() && method != Method::Time {
        return Err(options::usage("--fail-above needs -c time: a share can grow although nothing got slower"));
    }

    let recordings = args.read_all(context, &notes, &paths)?;
    let files: Vec<_> = recordings.iter().map(|recording| recording.input.name.clone()).collect();
    let arrangement =
        Arrangement { relative: Percentage::is_relative(args.percentage, context)?, ..Arrangement::default() };
    if args.compares_branches() {
        return args.compare_branches(context, &recordings, &arrangement).map(|()| ExitCode::SUCCESS);
    }
    let mut sections = Vec::new();
    for &(index, ref event) in &recordings[0].events {
        let arrange = |recording: &Recording| {
            Some(Arrangement { events: vec![recording.counterpart(index, event)?], ..arrangement.clone() })
        };
        let tables: Vec<_> =
            recordings.iter().map(|recording| Some(recording.profile.table(arrange(recording)?))).collect();
        let mut comparison = Comparison::new(&tables, method);
        comparison.rows.retain(|row| {
            !args.baseline_only || (row.weights[0].is_some() && row.weights.iter().flatten().count() > 1)
        });
        comparison.sort(order);
        let keys = &recordings[0].profile.columns().keys;
        sections.push(Section { comparison, event: &event.name, is_time: event.attr.is_clock(), keys, files: &files });
    }

    args.print(context, &sections)?;
    let failed = advise(&sections, args.fail_above, context, &notes)?;
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Args {
    /// Reads the recordings at the same time: each has its own symbols to wait for.
    fn read_all(&self, context: &Context, notes: &Notes, paths: &[PathBuf]) -> anyhow::Result<Vec<Recording>> {
        let times: Vec<_> = self.selection.time.iter().flat_map(|all| all.split(':')).collect();
        let mut jobs = Vec::new();
        for (number, path) in paths.iter().enumerate() {
            let file = InputArgs::of(path, self.force);
            let (reader, search) = (file.reader(context)?, self.symbols.search(context, self.force)?);
            let mut selection = self.selection.clone();
            let for_all = times.first().filter(|first| times.len() == 1 && first.contains('%'));
            selection.time = times.get(number).or(for_all).filter(|time| !time.is_empty()).map(ToString::to_string);
            let defaults = Defaults { sort: "dso,symbol", ..Defaults::default() };
            let columns = parse_columns(self.sort.as_deref(), None, &defaults, reader.header())?;
            if !columns.metrics.is_empty()
                || jobs.first().is_some_and(|(_, first): &(_, Query)| first.columns.keys.len() != columns.keys.len())
            {
                return Err(options::usage("--sort takes only keys that every recording has, and no figures"));
            }
            let options = Options { search, forget_the_past: !columns.names_threads(), ..Options::default() };
            let mut input = file.resume(reader, notes, options);
            let mut query = Query { merge_generated: true, short_names: self.short_names, ..Query::new(columns) };
            query.pipeline.filter = selection.filter(&mut input.session)?;
            if self.hybrid_merge.unwrap_or(true) {
                query.summed = AcrossCores::all(&input.session.header().events);
            }
            jobs.push((input, self.ask_for_branches(query)));
        }
        let read = |(mut input, query): (Input, Query)| {
            let profile = Collector::new(query, &input.session)
                .collect(&mut input.session)
                .with_context(|| input.name.clone())?;
            Ok(Recording::new(input, profile))
        };
        let recordings: Vec<_> = jobs.into_par_iter().map(read).collect();
        let recordings = recordings.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        recordings.iter().for_each(|recording| recording.input.conclude());
        Ok(recordings)
    }

    fn style(&self, context: &Context) -> anyhow::Result<Style> {
        Ok(Style {
            separator: separator(self.field_separator.as_deref())?,
            color: ColorChoice::enabled(None, &context.config)?,
            quiet: self.quiet,
            ..Style::default()
        })
    }

    fn print(&self, context: &Context, sections: &[Section<'_>]) -> anyhow::Result<()> {
        let style = self.style(context)?;
        let extras =
            Extras { periods: self.period, formulas: self.formula, files: context.verbosity(self.verbose) > 0 };
        let mut out = context.paged_stdout()?;
        if self.json {
            writeln!(out, "{}", sections.iter().map(Section::to_json).collect::<serde_json::Value>())?;
        } else {
            for (number, section) in sections.iter().enumerate() {
                out.write_all(if number == 0 || self.quiet { b"" } else { b"\n" })?;
                section.write_text(&mut out, &style, extras)?;
            }
        }
        Ok(out.finish()?)
    }
}

impl Recording {
    fn new(input: Input, profile: Histogram) -> Self {
        let recorded = &input.session.header().events;
        let shown = |(index, event): (usize, &Event)| {
            let name = profile.query().event_name(recorded, index).filter(|_| !event.attr.is_dummy())?;
            let mut event = Event { name: name.to_owned(), ..event.clone() };
            if profile.query().summed.iter().any(|set| set.events[0] == index) {
                // The upper half says which kind of core.
                event.attr.config &= u64::from(u32::MAX);
            }
            Some((index, event))
        };
        let events = recorded.iter().enumerate().filter_map(shown).collect();
        Self { input, profile, events }
    }

    /// The index of the event that counts what the baseline's event number `index` does.
    fn counterpart(&self, index: usize, wanted: &Event) -> Option<usize> {
        // The ids of tracepoints differ from one boot to the next.
        let is_alike = |event: &Event| {
            event.attr.kind != Attr::TRACEPOINT
                && (event.attr.kind, event.attr.config) == (wanted.attr.kind, wanted.attr.config)
        };
        let mut named = self.events.iter().filter(|(_, event)| event.name == wanted.name);
        let in_place = named.clone().find(|(own, _)| *own == index);
        let found = in_place.or(named.next()).or_else(|| self.events.iter().find(|(_, event)| is_alike(event)));
        found.map(|&(own, _)| own)
    }
}

/// Says what the table does not, and whether anything grew beyond `limit`.
fn advise(sections: &[Section<'_>], limit: Option<f64>, context: &Context, notes: &Notes) -> anyhow::Result<bool> {
    let mut failed = false;
    for section in sections {
        let comparison = &section.comparison;
        for (file, name) in section.files.iter().enumerate().skip(1) {
            let Some(total) = comparison.total_change(file) else {
                anyhow::ensure!(limit.is_none(), "{name} has no {} event to compare", section.event);
                notes.warn(format_args!("{name} has no {} event", section.event));
                continue;
            };
            if matches!(comparison.method, Method::Delta | Method::AbsoluteDelta) && !total.is_noise() {
                let total = section.describe(total);
                notes.note(format_args!(
                    "the total went from {total}, so shares moved even where nothing changed; -c time compares amounts"
                ));
            }
            let Some(limit) = limit else { continue };
            let rows = comparison.rows.iter().filter_map(|row| Some((Some(row), comparison.change(row, file)?)));
            for (row, change) in [(None, total)].into_iter().chain(rows) {
                if !change.is_noise() && 100.0 * change.difference() > limit * total.before.value as f64 {
                    let what = row.map_or_else(|| "the total".to_owned(), |row| section.name(row));
                    context.notes.note(format_args!("{name}: {what} grew from {}", section.describe(change)));
                    failed = true;
                }
            }
        }
    }
    Ok(failed)
}

fn compute(text: &str) -> Result<Compute, String> {
    if text == "cycles" { Ok(Compute::Cycles) } else { method(text).map(Compute::Rows) }
}

fn method(text: &str) -> Result<Method, String> {
    let weights = |weights: &str| {
        let (baseline, other) = weights.split_once(',')?;
        Some(Method::Weighted { baseline: baseline.trim().parse().ok()?, other: other.trim().parse().ok()? })
    };
    match text.split_once(':').unwrap_or((text, "")) {
        ("delta", "") => Ok(Method::Delta),
        ("delta-abs", "") => Ok(Method::AbsoluteDelta),
        ("ratio", "") => Ok(Method::Ratio),
        ("time", "") => Ok(Method::Time),
        ("wdiff", given) => weights(given).ok_or_else(|| "wdiff needs two whole weights, as in wdiff:1,2".to_owned()),
        _ => {
            Err(options::unknown("method", text, ["cycles", "delta", "delta-abs", "ratio", "time", "wdiff"])
                .to_string())
        }
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (0.0..f64::INFINITY).contains(percent))
        .ok_or("expected a percentage")
}
