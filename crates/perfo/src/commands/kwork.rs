//! `perfo kwork`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_analysis::system::kwork::usage::{self, Usage};
use perfo_analysis::system::kwork::{Choice, Class, DELAY_KEYS, Order, RUN_KEYS, Works};
use perfo_kernel::CpuSet;
use perfo_view::system::{Callers, kwork as view};
use perfo_view::text::Append;

use super::preset::{self, Scope, Source};
use crate::Context;
use crate::reading::{Input, SymbolArgs, by_time_and_cpu};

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
    #[command(flatten)]
    dump: preset::DumpArgs,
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
    /// Measure now, until the command ends or Ctrl-C, and read no file
    #[arg(short = 'b', long)]
    use_bpf: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// With -b: the command to run
    #[arg(trailing_var_arg = true, requires = "use_bpf")]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let hands_over = |args: &Args| matches!(args.action, Action::Record).then_some(&["kwork"][..]);
    let (args, rest) = preset::parse_until(context, words, hands_over)?;
    let mut text = Vec::new();
    match &args.action {
        Action::Record => return Scope::SYSTEM.job(context, &args.tracepoints()?, rest)?.run(context),
        _ if args.dump.dump_raw_trace => return args.source.dump(context),
        Action::Report { sort, with_summary, choice } => {
            let works = args.sums(context, choice, &preset::chosen("sort key", sort, RUN_KEYS)?)?;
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
            let works = args.sums(context, choice, &preset::chosen("sort key", sort, DELAY_KEYS)?)?;
            view::push_table(&mut text, &works.all, true);
            text.text("\n");
        }
        Action::Top { sort, choice } => {
            let keys = preset::chosen("sort key", sort, usage::KEYS)?;
            let (mut input, choice) = args.open(context, choice, false)?;
            let mut usage = Usage::measure(&mut input.session, &choice)?;
            input.warn_of_losses();
            preset::sort_by_keys(&mut usage.tasks, &keys);
            view::push_usage(&mut text, &usage);
        }
        Action::Timehist { call_graph, max_stack, choice } => {
            return args.timehist(context, choice, *call_graph, *max_stack).map(|()| ExitCode::SUCCESS);
        }
    }
    preset::print(context, &text)?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn classes(&self) -> Result<Vec<Option<Class>>> {
        let has_tasks = matches!(self.action, Action::Record | Action::Top { .. });
        match &self.kwork {
            Some(list) => preset::chosen("kind of work", list, CLASSES),
            None => Ok(CLASSES.iter().map(|(_, class)| *class).filter(|class| has_tasks || class.is_some()).collect()),
        }
    }

    fn tracepoints(&self) -> Result<Vec<&'static str>> {
        let of_class = |class: Option<Class>| class.map_or(&["sched:sched_switch"][..], Class::tracepoints);
        Ok(self.classes()?.into_iter().flat_map(of_class).copied().collect())
    }

    fn open(&self, context: &Context, args: &ChoiceArgs, names_code: bool) -> Result<(Input, Choice)> {
        let classes = self.classes()?.into_iter().flatten().collect();
        let mut input = match args.use_bpf {
            true => preset::measure(
                context,
                Scope::SYSTEM.job(context, &self.tracepoints()?, &[])?,
                &args.command,
                &args.symbols,
            )?,
            false => self.source.open(context, names_code.then_some(&args.symbols))?,
        };
        let filter = by_time_and_cpu(&mut input.session, args.time.as_deref(), args.cpu.as_ref())?;
        Ok((input, Choice { classes, name: args.name.clone(), filter }))
    }

    fn sums(&self, context: &Context, args: &ChoiceArgs, keys: &[Order]) -> Result<Works> {
        let (mut input, choice) = self.open(context, args, true)?;
        let mut works = Works::follow(&mut input.session, &choice, false, |_| anyhow::Ok(()))?;
        input.conclude();
        preset::sort_by_keys(&mut works.all, keys);
        Ok(works)
    }

    fn timehist(&self, context: &Context, args: &ChoiceArgs, with_stacks: bool, max_stack: usize) -> Result<()> {
        let ((mut input, choice), mut out) = (self.open(context, args, true)?, context.paged_stdout()?);
        let (mut lines, mut callers) = (view::RUN_HEADINGS.as_bytes().to_vec(), Callers::default());
        Works::follow(&mut input.session, &choice, with_stacks, |run| {
            view::push_run(&mut lines, run, max_stack, &mut callers);
            anyhow::Ok(preset::spill(&mut lines, &mut out)?)
        })?;
        out.write_all(&lines)?;
        out.finish()?;
        input.conclude();
        Ok(())
    }
}
