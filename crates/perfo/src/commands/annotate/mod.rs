//! `annotate`: where in each function the time went.

mod browse;
pub(crate) mod code;

use std::cmp::Reverse;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context as _, Result, bail, ensure};
use clap::ArgAction;
use code::CodeArgs;
use perfo_analysis::annotation::{Annotator, Binaries, Costs, FunctionHits, Hits};
use perfo_analysis::histogram::{Arrangement, Collector, Columns, Query};
use perfo_binary::disassembly;
use perfo_data::Header;
use perfo_timeline::Options;
use perfo_view::annotation::{self, Annotated, Form, Style};
use perfo_view::report::Section;

use super::report::sections::Grouping;
use crate::reading::{InputArgs, SelectionArgs, SymbolArgs, dump_files};
use crate::terminal::{ColorChoice, Notes};
use crate::{Context, browsing, options};

const NO_DATA_TYPES: &str = "perfo does not profile data types";

/// Show the samples of each function beside its instructions and source
#[derive(Debug, clap::Parser)]
#[command(
    mut_arg("dsos", |arg| arg.short('d')),
    mut_arg("cpu", |arg| arg.short('C')),
    arg(options::left_out("gtk", "perfo has no GTK browser; try the terminal browser")),
    arg(options::left_out("itrace", "perfo does not decode hardware traces")),
    arg(options::left_out("data-type", NO_DATA_TYPES)),
    arg(options::left_out("type-stat", NO_DATA_TYPES)),
    arg(options::left_out("insn-stat", NO_DATA_TYPES)),
    arg(options::left_out("code-with-type", NO_DATA_TYPES)),
    arg(options::no_effect("modules").short('m')),
    arg(options::no_effect("addr2line").action(ArgAction::Set)),
)]
pub(crate) struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Only this function; it needs no parameter list, nor a suffix such as .isra.0
    #[arg(short, long, value_name = "NAME")]
    symbol: Option<String>,

    /// Leave out functions below this percentage
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, hide_default_value = true)]
    percent_limit: f64,

    /// Show numbers of samples, not percentages
    #[arg(short = 'n', long, conflicts_with = "show_total_period")]
    show_nr_samples: bool,

    /// Show sums of periods, not percentages
    #[arg(long)]
    show_total_period: bool,

    /// Name the source line of hot instructions, and sum them up by line
    #[arg(short = 'l', long)]
    print_line: bool,

    /// Show the whole paths of binaries and source files
    #[arg(short = 'P', long)]
    full_paths: bool,

    #[command(flatten)]
    code: CodeArgs,

    /// Show the events of a group side by side; with no groups, all events [default: for recorded groups]
    #[arg(long)]
    group: Option<bool>,

    /// Leave out the events of a group that have no samples
    #[arg(long)]
    skip_empty: bool,

    /// Succeed even if the code of no function can be found
    #[arg(long)]
    skip_missing: bool,

    /// Spell out every record instead
    #[arg(short = 'D', long)]
    dump_raw_trace: bool,

    /// Print text in objdump's layout, also on a terminal
    #[arg(long, overrides_with_all = ["stdio2", "tui"])]
    stdio: bool,

    /// Print text in the browser's layout
    #[arg(long, overrides_with = "tui")]
    stdio2: bool,

    /// Use the browser, if there is a terminal [default: on]
    #[arg(long)]
    tui: bool,

    /// When to colour the text [default: auto]
    #[arg(long, value_name = "WHEN", num_args = 0..=1, default_missing_value = "always")]
    stdio_color: Option<ColorChoice>,

    /// Print no warnings
    #[arg(short, long)]
    quiet: bool,

    /// Say which file each function is read from
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    symbols: SymbolArgs,

    /// The same as --symbol
    #[arg(value_name = "SYMBOL", conflicts_with = "symbol")]
    named: Option<String>,
}

pub(crate) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    if args.dump_raw_trace {
        return dump_files(context, &[args.input]);
    }
    let (config, notes) = (&context.config, context.notes.quiet(args.quiet));
    let style = Style {
        hot_lines: args.print_line,
        full_paths: args.full_paths,
        color: ColorChoice::enabled(args.stdio_color, config)?,
        ..args.code.style(config, (args.show_nr_samples, args.show_total_period), !args.stdio2)?
    };
    let annotator = args.code.annotator(config)?;
    let search = args.code.files.applied_to(args.symbols.search_for_code(context, args.input.force)?);
    let mut input = args.input.resume(args.input.reader(context)?, &notes, Options { search, ..Options::default() });

    let name = args.symbol.as_ref().or(args.named.as_ref());
    let mut query = Query { keep_hits: true, ..Query::new(Columns::default()) };
    query.pipeline.filter = args.selection.filter(&mut input.session)?;
    query.pipeline.filter.symbols.extend(name.cloned());
    let profile =
        Collector::new(query, &input.session).collect(&mut input.session).with_context(|| input.name.clone())?;
    input.conclude();

    let (header, binaries) = (input.session.header(), Binaries::new(input.session.timeline()));
    let grouping = Grouping {
        group: args.group,
        skip_empty: args.skip_empty,
        arrangement: Arrangement { relative: true, ..Arrangement::default() },
        ..Grouping::default()
    };
    let sections = grouping.sections(&profile, header);
    let functions = profile.hits().by_function(&binaries);
    let jobs: Vec<_> = sections
        .iter()
        .flat_map(|section| {
            ranked(section, &functions, args.percent_limit).into_iter().map(move |hits| (section, hits))
        })
        .collect();
    if jobs.is_empty() {
        match name {
            Some(name) => bail!("{}: no sample is in a function called '{name}'", input.name),
            None => notes.note(format_args!("{}: no function has samples to show", input.name)),
        }
        return Ok(ExitCode::SUCCESS);
    }
    if context.verbosity(args.verbose) > 0 && !args.quiet {
        for FunctionHits { function, .. } in jobs.iter().map(|(_, hits)| hits) {
            let file = function.owner.binary.file().map_or("memory".into(), |path| path.to_string_lossy());
            notes.debug(perfo_view::text::printable(&format!(
                "{} at {:#x} of {file}",
                function.name(),
                function.start
            )));
        }
    }

    let presenter =
        Presenter { annotator: &annotator, style: &style, header, hits: profile.hits(), binaries: &binaries };
    let asks_for_text = args.stdio || args.stdio2 || (args.input.path() == "-" && !args.tui);
    let failures = if browsing::is_wanted(context, asks_for_text, args.tui)? {
        presenter.browse(context, &jobs)?
    } else {
        presenter.print(context, &jobs, args.stdio2)?
    };
    warn_once_per_binary(&notes, &jobs, &failures);
    input.warn_of_edited_sources();
    ensure!(args.skip_missing || failures.iter().any(Option::is_none), "no function could be annotated");
    Ok(ExitCode::SUCCESS)
}

/// A function to show, and the events to show it for.
type Job<'a> = (&'a Section<'a>, &'a FunctionHits);

/// The functions that have samples of a section's events and reach the limit, the hottest first.
fn ranked<'f>(section: &Section<'_>, functions: &'f [FunctionHits], percent_limit: f64) -> Vec<&'f FunctionHits> {
    let events = &section.table.arrangement().events;
    let is_shown = |hits: &&FunctionHits| {
        events.iter().enumerate().any(|(member, &event)| {
            let (own, all) = (hits.total(event), section.table.total_period(member));
            own.samples > 0 && 100.0 * own.period as f64 >= percent_limit * all as f64
        })
    };
    let mut shown: Vec<_> = functions.iter().filter(is_shown).collect();
    shown.sort_by_cached_key(|hits| Reverse(events.iter().map(|&event| hits.total(event).period).collect::<Vec<_>>()));
    shown
}

struct Presenter<'a> {
    annotator: &'a Annotator,
    style: &'a Style,
    header: &'a Header,
    hits: &'a Hits,
    binaries: &'a Binaries,
}

impl Presenter<'_> {
    /// Prints each job, and gives the reason for each that it could not.
    fn print(&self, context: &Context, jobs: &[Job<'_>], compact: bool) -> Result<Vec<Option<disassembly::Error>>> {
        let totals = self.hits.totals();
        let failures: Vec<_> = jobs.iter().map(|_| OnceLock::new()).collect();
        let mut out = context.paged_stdout()?;
        annotation::write_each(&mut out, jobs.len(), |index, text| {
            let (section, hits) = jobs[index];
            let listing = match self.annotator.listing(&hits.function, self.style.source || self.style.hot_lines) {
                Ok(listing) => listing,
                Err(error) => return drop(failures[index].set(error)),
            };
            let costs = Costs::new(&listing, hits, &section.table.arrangement().events, &totals);
            let heading = if compact { section.summary(self.header) } else { section.name() };
            let form = if compact { Form::Compact(&heading) } else { Form::Plain(&heading) };
            Annotated { listing: &listing, costs: &costs, style: self.style }.write(form, text);
        })?;
        out.finish()?;
        Ok(failures.into_iter().map(OnceLock::into_inner).collect())
    }
}

fn warn_once_per_binary(notes: &Notes, jobs: &[Job<'_>], failures: &[Option<disassembly::Error>]) {
    let failed = jobs.iter().zip(failures).filter_map(|((_, hits), error)| Some((&hits.function, error.as_ref()?)));
    let mut failed: Vec<_> = failed.collect();
    failed.sort_by_key(|(function, _)| &function.owner.short_name);
    for same in failed.chunk_by(|(left, _), (right, _)| left.owner.short_name == right.owner.short_name) {
        let (function, error) = same[0];
        let others = if same.len() > 1 { format!(" and {} more", same.len() - 1) } else { String::new() };
        notes.warn(format_args!(
            "cannot annotate {}{others} of {}: {error}",
            function.name(),
            function.owner.short_name
        ));
    }
}
