//! `perfo timechart`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_analysis::system::timechart::{Chart, Resolution, transfer_tracepoints};
use perfo_timeline::Needs;
use perfo_view::system::timechart::{ChartStyle, Highlight, time_steps};

use super::preset::{self, Scope, Source};
use super::report::histogram::has_stacks;
use super::report::nanoseconds;
use crate::reading::SymbolArgs;
use crate::{Context, destination, options};

const TASKS: &[&str] = &["sched:sched_wakeup", "sched:sched_wakeup_new", "sched:sched_switch"];
const POWER: &[&str] = &["power:cpu_frequency", "power:cpu_idle"];

/// Draw what CPUs and tasks did over time, as SVG
#[derive(Parser)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Where to write the picture
    #[arg(short, long, value_name = "FILE", default_value = "output.svg")]
    output: PathBuf,
    /// Its width in pixels
    #[arg(short, long, value_name = "PIXELS", default_value_t = 1000)]
    width: u32,
    /// Only the CPUs and their power states
    #[arg(short = 'P', long, global = true, conflicts_with = "tasks_only")]
    power_only: bool,
    /// No power states
    #[arg(short = 'T', long, global = true)]
    tasks_only: bool,
    /// Only the tasks with this name or id; may be repeated
    #[arg(short, long, value_name = "TASK")]
    process: Vec<String>,
    /// Draw at least this many tasks
    #[arg(short = 'n', long, value_name = "N", default_value_t = 15)]
    proc_num: usize,
    /// Put CPUs that share a socket or a core together
    #[arg(short, long)]
    topology: bool,
    /// Mark the runs longer than this many nanoseconds, or those of tasks with this in their name
    #[arg(long, value_name = "TIME|NAME")]
    highlight: Option<String>,
    /// Leave out calls that failed with EAGAIN
    #[arg(long)]
    io_skip_eagain: bool,
    /// Draw shorter calls as if they took this long
    #[arg(long, value_name = "TIME", default_value = "1ms", value_parser = time)]
    io_min_time: u64,
    /// Draw like calls that are closer than this as one
    #[arg(long, value_name = "TIME", default_value = "1us", value_parser = time)]
    io_merge_dist: u64,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Record the events on every CPU; takes the options of `record` too
    Record {
        /// Record reading, writing and polling, and nothing else
        #[arg(short = 'I', long)]
        io_only: bool,
        /// Record where each task left its CPU
        #[arg(short = 'g', long)]
        callchain: bool,
        /// The options of `record`, and the command to run
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
}

fn time(text: &str) -> Result<u64, &'static str> {
    if text == "0" { Ok(0) } else { nanoseconds(text) }
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let (args, given): (Args, _) = options::parse_in_order(context, words)?;
    if let Some(Action::Record { io_only, callchain, words }) = &args.action {
        preset::warn_of_unused(context, &given, &["power_only", "tasks_only", "io_only", "callchain", "words"]);
        let calls = if *io_only { transfer_tracepoints() } else { Vec::new() };
        let mut events: Vec<_> = calls.iter().map(String::as_str).collect();
        events.extend(TASKS.iter().filter(|_| !io_only && !args.power_only));
        events.extend(POWER.iter().filter(|_| !io_only && !args.tasks_only));
        // perf's users put the options of `record` after a `--`.
        let words = words.strip_prefix(&["--".into()]).unwrap_or(words);
        // The recorder's own writes would each cause another.
        let mut job = Scope { without_recorder: *io_only, ..Scope::SYSTEM }.job(context, &events, words)?;
        job.args.samples.stacks |= *callchain;
        return job.run(context);
    }

    let mut input = args.source.open(context, Some(&args.symbols))?;
    let has_stacks = input.session.header().events.iter().any(|event| has_stacks(&event.attr));
    input.session.set_needs(if has_stacks { Needs::Names } else { Needs::Tasks });
    let highlight = args.highlight.map(|given| given.parse().map_or(Highlight::Named(given), Highlight::LongerThan));
    let resolution = Resolution {
        steps: time_steps(args.width),
        long_run: if let Some(Highlight::LongerThan(least)) = highlight { least } else { u64::MAX },
        skip_eagain: args.io_skip_eagain,
        least_transfer: args.io_min_time,
        merge_distance: args.io_merge_dist,
    };
    let chart = Chart::read(&mut input.session, resolution)?;
    input.warn_of_losses();
    let places = input.session.header().features.cpu_topology.iter().flat_map(|topology| &topology.places);
    let mut cpus: Vec<_> =
        places.zip(0..).map(|(place, cpu)| (place.socket, place.core, cpu)).filter(|_| args.topology).collect();
    cpus.sort_unstable();
    let style = ChartStyle {
        width: args.width,
        cpu_order: cpus.into_iter().map(|(.., cpu)| cpu).collect(),
        power: !args.tasks_only,
        tasks: if args.power_only { 0 } else { args.proc_num },
        only: args.process,
        highlight,
    };
    let path = args.output.display();
    destination::write_file(&args.output, |mut out| Ok(style.draw(&chart, input.session.timeline(), &mut out)?))?;
    let seconds = chart.time.end.saturating_sub(chart.time.start) as f64 / 1e9;
    context.notes.line(format_args!("Written {seconds:.1} seconds of trace to {path}."));
    Ok(ExitCode::SUCCESS)
}
