//! `perfo ftrace`.

mod tracer;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_analysis::ftrace::{FunctionTimes, Latencies, finished_call};
use perfo_kernel::tracefs::Tracefs;
use perfo_probe::Filter;
use perfo_record::Delay;
use perfo_view::ftrace::{write_latencies, write_profile};
use tracer::{Common, Functions, Tracing};

use crate::{Context, options};

const GRAPH: &str = "function_graph";
const PLAIN: &str = "function";

/// Trace and time the kernel's functions
#[derive(Parser)]
pub(super) struct Args {
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
enum Mode {
    /// Show each call; the default
    Trace(TraceArgs),
    /// Show how long the calls of one function take, as a histogram
    Latency(LatencyArgs),
    /// Show the time and the calls of each function
    Profile(ProfileArgs),
}

#[derive(clap::Args)]
struct TraceArgs {
    /// The tracer, unless -T, -N, -G or -g implies one [default: function_graph]
    #[arg(short, long, value_parser = [GRAPH, PLAIN])]
    tracer: Option<String>,
    /// List the functions that can be traced, or those that FILTER accepts
    #[arg(short = 'F', long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "*")]
    funcs: Option<String>,
    /// Start this many milliseconds after the command
    #[arg(short = 'D', long, value_name = "MS", default_value = "0", hide_default_value = true)]
    delay: Delay,
    /// For the function tracer: call-graph, irq-info
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',')]
    func_opts: Vec<String>,
    #[command(flatten)]
    functions: Functions,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(arg(options::no_effect("use-bpf").short('b')))]
#[command(arg(options::left_out("events", "only functions are timed; name one with -T").short('e')))]
struct LatencyArgs {
    /// The function
    #[arg(short = 'T', long, value_name = "FUNCTION")]
    trace_funcs: String,
    /// Count in nanoseconds, not microseconds
    #[arg(short = 'n', long)]
    use_nsec: bool,
    /// Make each bucket this wide, not twice as wide as the one before
    #[arg(long, value_name = "TIME", value_parser = clap::value_parser!(u64).range(1..))]
    bucket_range: Option<u64>,
    /// Where those buckets begin
    #[arg(long, value_name = "TIME", requires = "bucket_range")]
    min_latency: Option<u64>,
    /// Where they end
    #[arg(long, value_name = "TIME", requires = "bucket_range")]
    max_latency: Option<u64>,
    /// Leave empty buckets out
    #[arg(long)]
    hide_empty: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct ProfileArgs {
    /// The column to sort by
    #[arg(short, long, default_value = "total", value_parser = ["total", "avg", "max", "count", "name"])]
    sort: String,
    #[command(flatten)]
    functions: Functions,
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let is_known = |word: &OsString| ["trace", "latency", "profile", "-h", "--help"].iter().any(|known| word == known);
    let implied = (!words.first().is_some_and(is_known)).then(|| "trace".into());
    let Args { mode } = options::parse(context, &implied.into_iter().chain(words.iter().cloned()).collect::<Vec<_>>())?;
    let mut out = context.stdout()?;
    match mode {
        Mode::Trace(TraceArgs { funcs: Some(filter), .. }) => list(&filter, &mut out)?,
        Mode::Trace(args) => trace(context, &args, &mut out)?,
        Mode::Latency(args) => latency(context, &args, &mut out)?,
        Mode::Profile(args) => profile(context, &args, &mut out)?,
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

fn list(filter: &str, out: &mut impl Write) -> Result<()> {
    let (filter, tracefs) = (Filter::parse(filter).map_err(options::usage)?, Tracefs::find()?);
    anyhow::ensure!(tracefs.has("available_filter_functions"), "this kernel has no function tracer");
    let functions = tracefs.read("available_filter_functions")?;
    let mut accepted = functions.lines().filter(|line| filter.accepts(&[line, line.split(' ').next().unwrap_or(line)]));
    Ok(accepted.try_for_each(|line| writeln!(out, "{line}"))?)
}

fn trace(context: &Context, args: &TraceArgs, out: &mut impl Write) -> Result<()> {
    let chosen = args.tracer.as_deref().or(context.config.string("ftrace.tracer"));
    let tracer = match (args.functions.implies_graph(), chosen) {
        (Some(true), _) | (None, None | Some(GRAPH)) => GRAPH,
        (Some(false), _) | (None, Some(PLAIN)) => PLAIN,
        (None, Some(other)) => anyhow::bail!("ftrace.tracer is '{other}', which is neither {GRAPH} nor {PLAIN}"),
    };
    let mut tracing = Tracing::new(tracer, &args.common, &args.delay)?;
    tracing.choose(&args.functions)?;
    tracing.set_function_options(&args.func_opts)?;
    tracing.run(context, |lines| out.write_all(lines.as_bytes()).and_then(|()| out.flush()))
}

fn latency(context: &Context, args: &LatencyArgs, out: &mut impl Write) -> Result<()> {
    let (unit, least) = (if args.use_nsec { 1 } else { 1000 }, args.min_latency.unwrap_or(0));
    if args.max_latency.is_some_and(|most| most <= least) {
        return Err(options::usage("--max-latency must be above --min-latency"));
    }
    let mut latencies = match args.bucket_range {
        Some(width) => Latencies::linear(unit, width, least, args.max_latency),
        None => Latencies::doubling(unit),
    };
    let mut tracing = Tracing::new(GRAPH, &args.common, &Delay::default())?;
    tracing.choose(&Functions::only(&args.trace_funcs))?;
    tracing.run(context, |lines| {
        lines.lines().filter_map(finished_call).for_each(|(_, nanoseconds)| latencies.add(nanoseconds));
        Ok(())
    })?;
    Ok(write_latencies(&latencies, args.hide_empty, out)?)
}

fn profile(context: &Context, args: &ProfileArgs, out: &mut impl Write) -> Result<()> {
    let mut profile = FunctionTimes::default();
    let mut tracing = Tracing::new(GRAPH, &args.common, &Delay::default())?;
    tracing.choose(&args.functions.clone().with_tails())?;
    tracing.run(context, |lines| {
        let calls = lines.lines().filter_map(finished_call);
        calls.for_each(|(name, nanoseconds)| name.into_iter().for_each(|name| profile.add(name, nanoseconds)));
        Ok(())
    })?;
    let mut functions: Vec<_> = profile.0.into_iter().collect();
    functions.sort_by(|a, b| a.0.cmp(&b.0));
    functions.sort_by_key(|(_, calls)| {
        std::cmp::Reverse(match args.sort.as_str() {
            "total" => calls.total,
            "avg" => calls.mean() as u64,
            "max" => calls.longest,
            "count" => calls.count,
            _ => 0,
        })
    });
    Ok(write_profile(&functions, out)?)
}
