//! `perfo sched timehist`.

use std::io::Write;

use anyhow::Result;
use perfo_analysis::system::sched::Scheduler;
use perfo_analysis::system::sched::history::{Choice, History};
use perfo_kernel::CpuSet;
use perfo_timeline::Needs;
use perfo_view::system::Callers;
use perfo_view::system::sched::{HistoryLayout, write_summary};

use crate::commands::preset::{self, Source};
use crate::commands::report::histogram::has_stacks;
use crate::reading::{SymbolArgs, by_time_and_cpu};
use crate::{Context, options};

#[derive(clap::Args)]
#[group(id = "timehist")]
pub(super) struct Args {
    /// Show only the sums by task and by CPU
    #[arg(short, long)]
    summary: bool,
    /// Show those sums after the list
    #[arg(short = 'S', long)]
    with_summary: bool,
    /// Show where each task left its CPU, if stacks were recorded [default: on]
    #[arg(short = 'g', long)]
    call_graph: Option<bool>,
    /// The most callers to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    max_stack: usize,
    /// Mark the CPU in a column of its own: i for idle time, s for a task's
    #[arg(short = 'V', long)]
    cpu_visual: bool,
    /// List wakeups too
    #[arg(short, long)]
    wakeups: bool,
    /// List migrations too
    #[arg(short = 'M', long)]
    migrations: bool,
    /// Show who ran next
    #[arg(short, long)]
    next: bool,
    /// Show the state in which each task left
    #[arg(long)]
    state: bool,
    /// Show each task's priority
    #[arg(long)]
    show_prio: bool,
    /// Show how much of each delay passed on another CPU's queue
    #[arg(short = 'P', long)]
    pre_migrations: bool,
    /// Only idle time, charged to the task that ran before it
    #[arg(short = 'I', long)]
    idle_hist: bool,
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<CpuSet>,
    /// Only these processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,
    /// Only these threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<i32>,
    /// Only these priorities, such as 0,120-129
    #[arg(long, value_name = "LIST")]
    prio: Option<CpuSet>,
    /// Only this time: START,STOP in seconds
    #[arg(long, value_name = "RANGE")]
    time: Option<String>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(super) fn run(context: &Context, source: &Source, args: &Args) -> Result<()> {
    let mut input = source.open(context, Some(&args.symbols))?;
    let has_stacks = input.session.header().events.iter().any(|event| has_stacks(&event.attr));
    let with_stacks = has_stacks && args.call_graph.unwrap_or(true) && (!args.summary || args.idle_hist);
    input.session.set_needs(if with_stacks { Needs::Names } else { Needs::Tasks });
    let mut filter = by_time_and_cpu(&mut input.session, args.time.as_deref(), args.cpu.as_ref())?;
    filter.pids.extend(&args.pid);
    filter.tids.extend(&args.tid);
    let window = match filter.times.as_ref().map(|times| times.ranges()) {
        None => None,
        Some([window]) => Some(window.clone()),
        Some(_) => return Err(options::usage("--time takes one range here")),
    };
    let priorities = args.prio.iter().flat_map(CpuSet::iter).map(u32::cast_signed).collect();
    let choice = Choice { filter, window, priorities, idle_only: args.idle_hist };
    let mut history = History { choice, ..History::default() };
    let processors =
        input.session.header().features.cpu_counts.as_ref().map_or(0, |cpus| cpus.available.min(8192) as usize);
    let layout = HistoryLayout {
        cpu_columns: if args.cpu_visual { processors + 1 } else { 0 },
        wakeups: args.wakeups,
        migrations: args.migrations,
        next: args.next,
        state: args.state,
        priority: args.show_prio,
        before_migration: args.pre_migrations,
        max_stack: args.max_stack,
    };

    let (mut out, mut lines, mut callers) = (context.paged_stdout()?, Vec::new(), Callers::default());
    if !args.summary {
        layout.push_header(&mut lines);
    }
    let tasks = Scheduler::follow(&mut input.session, with_stacks, |step, tasks| {
        if let Some(change) = history.add(step, tasks).filter(|_| !args.summary) {
            layout.push(&mut lines, change, step, tasks, &mut callers);
            preset::spill(&mut lines, &mut out)?;
        }
        anyhow::Ok(())
    })?;
    if args.summary || args.with_summary {
        write_summary(&mut lines, &history, &tasks, processors, &layout, input.session.timeline());
    }
    out.write_all(&lines)?;
    out.finish()?;
    preset::conclude(&input, with_stacks);
    Ok(())
}
