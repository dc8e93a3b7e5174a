//! `perfo kwork`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_analysis::system::kwork::usage::{self, Usage};
use perfo_analysis::system::kwork::{Choice, Class, DELAY_KEYS, RUN_KEYS, Works};
use perfo_kernel::CpuSet;
use perfo_view::system::kwork as view;
use perfo_view::text::Append;

use super::preset::{self, Source};
use crate::Context;
use crate::reading::{Input, SymbolArgs};

/// The runs of tasks are no work, and only `top` has a use for them.
const CLASSES: &[(&str, Option<Class>)] = &[
    ("irq", Some(Class::Interrupt)),
    ("softirq", Some(Class::SoftInterrupt)),
    ("workqueue", Some(Class::Queued)),
    ("sched", None),
];

/// Record and analyse interrupts, soft interrupts and work queues
#[derive(Parser)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// The kinds of work: irq, softirq, workqueue, sched [default: the first three; for `top`, sched too]
    #[arg(short, long, value_name = "KIND,...")]
    kwork: Option<String>,
    /// Show every record, as `report -D` does
    #[arg(short = 'D', long, global = true)]
    dump_raw_trace: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Record the work on every CPU; takes the options of `record`
    Record,
    /// Show how long each piece of work ran
    Report {
        /// Sort by runtime, max or count
        #[arg(short, long, value_name = "KEY,...", default_value = "runtime,max,count")]
        sort: String,
        /// Show the sums too
        #[arg(short = 'S', long)]
        with_summary: bool,
        #[command(flatten)]
        choice: ChoiceArgs,
    },
    /// Show how long each piece of work waited
    Latency {
        /// Sort by avg, max or count
        #[arg(short, long, value_name = "KEY,...", default_value = "avg,max,count")]
        sort: String,
        #[command(flatten)]
        choice: ChoiceArgs,
    },
    /// List each run
    Timehist {
        /// Show callers, if stacks were recorded
        #[arg(short = 'g', long)]
        call_graph: bool,
        /// The most callers to show
        #[arg(long, value_name = "N", default_value_t = 5)]
        max_stack: usize,
        #[command(flatten)]
        choice: ChoiceArgs,
    },
    /// Show how the CPUs' time was divided among tasks and interrupts
    Top {
        /// Sort by rate, runtime or tid
        #[arg(short, long, value_name = "KEY,...", default_value = "rate,runtime")]
        sort: String,
        #[command(flatten)]
        choice: ChoiceArgs,
    },
}

#[derive(clap::Args)]
struct ChoiceArgs {
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<CpuSet>,
    /// Only what has this name
    #[arg(short, long)]
    name: Option<String>,
    /// Only these times: START,STOP in seconds
    #[arg(long, value_name = "RANGE")]
    time: Option<String>,
    /// Measure now, until Ctrl-C, and read no file
    #[arg(short = 'b', long)]
    use_bpf: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let (args, rest) = preset::parse_until(context, words, |args: &Args| matches!(args.action, Action::Record))?;
    let default = if matches!(args.action, Action::Record | Action::Top { .. }) {
        "irq,softirq,workqueue,sched"
    } else {
        "irq,softirq,workqueue"
    };
    let classes = preset::chosen("kind of work", args.kwork.as_deref().unwrap_or(default), CLASSES)?;
    let tracepoints: Vec<_> = classes
        .iter()
        .flat_map(|class| class.map_or(&["sched:sched_switch"][..], Class::tracepoints))
        .copied()
        .collect();
    let open = |choice: &ChoiceArgs| -> Result<(Input, Choice)> {
        let mut input = match choice.use_bpf {
            true => preset::measure(context, &tracepoints, &["-a"], &[], &choice.symbols)?,
            false => args.source.open(context, &choice.symbols)?,
        };
        let filter = preset::filter(&mut input.session, choice.time.as_deref(), choice.cpu.as_ref())?;
        Ok((input, Choice { classes: classes.iter().flatten().copied().collect(), name: choice.name.clone(), filter }))
    };
    let sums = |choice, sort: &str, keys| -> Result<Works> {
        let keys = preset::chosen("sort key", sort, keys)?;
        let (mut input, choice) = open(choice)?;
        let mut works = Works::follow(&mut input.session, &choice, false, |_| anyhow::Ok(()))?;
        input.conclude();
        preset::sort_by_keys(&mut works.all, &keys);
        Ok(works)
    };

    let mut text = Vec::new();
    match &args.action {
        Action::Record => return preset::record(context, &tracepoints, &["-a"], rest),
        _ if args.dump_raw_trace => return args.source.hand_to(context, "report", &["-D".into()]),
        Action::Report { sort, with_summary, choice } => {
            let works = sums(choice, sort, RUN_KEYS)?;
            view::push_table(&mut text, &works.all, false);
            if *with_summary {
                view::push_summary(
                    &mut text,
                    &works.all,
                    works.span.map_or(0, |(first, last)| last.saturating_sub(first)),
                );
            }
            text.text("\n");
        }
        Action::Latency { sort, choice } => {
            view::push_table(&mut text, &sums(choice, sort, DELAY_KEYS)?.all, true);
            text.text("\n");
        }
        Action::Top { sort, choice } => {
            let (keys, (mut input, choice)) = (preset::chosen("sort key", sort, usage::KEYS)?, open(choice)?);
            let mut usage = Usage::measure(&mut input.session, &choice)?;
            input.warn_of_losses();
            preset::sort_by_keys(&mut usage.tasks, &keys);
            view::push_usage(&mut text, &usage);
        }
        Action::Timehist { call_graph, max_stack, choice } => {
            let ((mut input, choice), mut out) = (open(choice)?, context.paged_stdout()?);
            text.text(view::RUN_HEADINGS);
            Works::follow(&mut input.session, &choice, *call_graph, |run| {
                view::push_run(&mut text, run, *max_stack);
                anyhow::Ok(preset::spill(&mut text, &mut out)?)
            })?;
            out.write_all(&text)?;
            out.finish()?;
            input.conclude();
            return Ok(ExitCode::SUCCESS);
        }
    }
    preset::print(context, &text)?;
    Ok(ExitCode::SUCCESS)
}
