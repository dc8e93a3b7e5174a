//! `perfo sched`.

mod replay;
mod stats;
mod timehist;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_analysis::system::sched::Scheduler;
use perfo_analysis::system::sched::latency::{KEYS, Latencies, Scale};
use perfo_kernel::CpuSet;
use perfo_view::system::sched::{Map, MapStyle, write_histogram, write_latencies};

use super::preset::{self, Scope, Source};
use crate::reading::by_time_and_cpu;
use crate::terminal::ColorChoice;
use crate::{Context, options};

const TRACEPOINTS: &[&str] = &[
    "sched:sched_switch",
    "sched:sched_stat_runtime",
    "sched:sched_process_fork",
    "sched:sched_wakeup_new",
    "sched:sched_migrate_task",
    "sched:sched_waking|sched:sched_wakeup",
    "sched:sched_stat_wait",
    "sched:sched_stat_sleep",
    "sched:sched_stat_iowait",
];

/// Record and analyse how tasks were scheduled
#[derive(Parser)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    dump: preset::DumpArgs,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Record the scheduler's events on every CPU; takes the options of `record`
    Record,
    /// Show how long each task waited for a CPU
    Latency(LatencyArgs),
    /// List each run of each task
    Timehist(Box<timehist::Args>),
    /// Draw which task had which CPU
    Map(MapArgs),
    /// Print each event; takes the options of `script`
    Script,
    /// Act the recording out with threads that run, sleep and wake each other as its tasks did
    Replay {
        /// How often; 0 for ever
        #[arg(short, long, value_name = "N", default_value_t = 10)]
        repeat: u64,
    },
    /// Record, show and compare the scheduler's own counters
    Stats(stats::Args),
}

#[derive(clap::Args)]
struct LatencyArgs {
    /// Sort by avg, max, switch, runtime or pid
    #[arg(short, long, value_name = "KEYS", default_value = "avg,max,switch,runtime")]
    sort: String,
    /// Only these CPUs
    #[arg(short = 'C', long = "CPU", value_name = "LIST")]
    cpu: Option<CpuSet>,
    /// A row for each thread, not for each name
    #[arg(short, long)]
    pids: bool,
    /// Also show how the delays are distributed
    #[arg(short = 'H', long)]
    histogram: bool,
    /// The buckets of that distribution [default: log]
    #[arg(long, value_name = "SCALE", value_parser = ["log", "linear"])]
    hist_mode: Option<String>,
    /// Only these times: START,STOP in seconds
    #[arg(long, value_name = "RANGE")]
    time: Option<String>,
}

#[derive(clap::Args)]
struct MapArgs {
    /// Give a column only to CPUs that did something
    #[arg(long)]
    compact: bool,
    /// Only the switches of these CPUs
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuSet>,
    /// Highlight these CPUs
    #[arg(long, value_name = "LIST")]
    color_cpus: Option<CpuSet>,
    /// Highlight these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    color_pids: Vec<i32>,
    /// Only the switches to and from tasks with these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    task_name: Vec<String>,
    /// A part of a name is enough
    #[arg(long, requires = "task_name")]
    fuzzy_name: bool,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let hands_over = |args: &Args| match args.action {
        Action::Record => Some(&[][..]),
        Action::Script => Some(&["input", "dump_raw_trace"][..]),
        _ => None,
    };
    let (Args { source, dump, action }, rest) = preset::parse_until(context, words, hands_over)?;
    match action {
        Action::Record => return Scope::SYSTEM.job(context, TRACEPOINTS, rest)?.run(context),
        Action::Stats(_) if dump.dump_raw_trace => return Err(options::usage("-D is not for `stats`")),
        Action::Stats(args) => return stats::run(context, &source, &args),
        _ if dump.dump_raw_trace => return source.dump(context),
        Action::Script => return super::script::run_within(context, &source.input, rest),
        Action::Latency(args) => latency(context, &source, &args)?,
        Action::Timehist(args) => timehist::run(context, &source, &args)?,
        Action::Map(args) => map(context, &source, args)?,
        Action::Replay { repeat } => replay::run(context, &source, repeat)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn latency(context: &Context, source: &Source, args: &LatencyArgs) -> Result<()> {
    let keys = preset::chosen("sort key", &args.sort, KEYS)?;
    let scale = if args.hist_mode.as_deref() == Some("linear") { Scale::Linear } else { Scale::Logarithmic };
    let mut input = source.open(context, None)?;
    let filter = by_time_and_cpu(&mut input.session, args.time.as_deref(), args.cpu.as_ref())?;
    let mut latencies = Latencies::measure(&mut input.session, &filter, args.pids, scale)?;
    input.warn_of_losses();
    if latencies.rows.is_empty() {
        context.notes.note("no task was seen both to become ready and to get a CPU; `sched record` records every CPU");
    }
    preset::sort_by_keys(&mut latencies.rows, &keys);
    let mut out = context.paged_stdout()?;
    write_latencies(&mut out, &latencies.rows)?;
    if args.histogram || args.hist_mode.is_some() {
        write_histogram(&mut out, &latencies.buckets, scale)?;
    }
    Ok(out.finish()?)
}

fn map(context: &Context, source: &Source, args: MapArgs) -> Result<()> {
    let set = |cpus: Option<CpuSet>| cpus.iter().flat_map(CpuSet::iter).map(u32::cast_signed).collect();
    let color = ColorChoice::enabled(None, &context.config)?;
    let mut map = Map::new(MapStyle {
        compact: args.compact,
        cpus: set(args.cpus),
        color_cpus: set(args.color_cpus.filter(|_| color)),
        color_tids: args.color_pids.into_iter().filter(|_| color).collect(),
        names: args.task_name,
        fuzzy: args.fuzzy_name,
    });
    let mut input = source.open(context, None)?;
    let (mut out, mut lines) = (context.paged_stdout()?, Vec::new());
    Scheduler::follow(&mut input.session, false, |step, tasks| {
        map.push(&mut lines, step, tasks);
        anyhow::Ok(preset::spill(&mut lines, &mut out)?)
    })?;
    out.write_all(&lines)?;
    out.finish()?;
    input.warn_of_losses();
    Ok(())
}
