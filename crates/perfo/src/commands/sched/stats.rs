//! `perfo sched stats`.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use perfo_analysis::system::sched::stats::Statistics;
use perfo_kernel::CpuSet;
use perfo_kernel::workload::Command;
use perfo_view::system::sched::push_statistics;

use crate::Context;
use crate::commands::preset::{self, Source};
use crate::reading::InputArgs;

#[derive(clap::Args)]
#[group(id = "stats")]
pub(super) struct Args {
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST", global = true)]
    cpu: Option<CpuSet>,
    /// The file that `record` writes
    #[arg(short, long, value_name = "FILE", global = true, default_value = "perf.data")]
    output: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Read the counters now, and again when the command ends or at Ctrl-C
    Record {
        /// The command to run
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Show how far they went
    Report,
    /// Compare their means over the CPUs in two recordings and, with -C, each of those CPUs
    Diff {
        /// The earlier recording
        #[arg(default_value = "perf.data.old")]
        before: PathBuf,
        /// The later one
        #[arg(default_value = "perf.data")]
        after: PathBuf,
    },
}

pub(super) fn run(context: &Context, source: &Source, args: &Args) -> Result<ExitCode> {
    let read = |path: &Path| {
        let input = InputArgs::of(path, source.input.force);
        statistics(&input, args.cpu.as_ref()).with_context(|| input.name())
    };
    let mut text = Vec::new();
    match &args.action {
        Action::Record { command } => {
            let command = (!command.is_empty()).then(|| Command::new(command.clone()));
            let outcome = perfo_record::record_scheduler_counters(command.as_ref(), args.cpu.as_ref(), &args.output)?;
            context.notes.line(format_args!("[ perf sched stats: Wrote samples to {} ]", args.output.display()));
            return Ok(outcome.pass_on().into());
        }
        Action::Report => {
            anyhow::ensure!(source.input.input.len() <= 1, "it reads one file; `sched stats diff` compares two");
            push_statistics(
                &mut text,
                &[read(source.input.input.first().map_or("perf.data".as_ref(), |path| path))?],
                true,
            )
        }
        Action::Diff { before, after } => {
            let both = [read(before)?, read(after)?];
            ensure!(both[0].version == both[1].version, "the two kernels have different versions of /proc/schedstat");
            push_statistics(&mut text, &both, args.cpu.is_some());
        }
    }
    preset::print(context, &text)?;
    Ok(ExitCode::SUCCESS)
}

fn statistics(input: &InputArgs, cpus: Option<&CpuSet>) -> Result<Statistics> {
    input.ensure_trusted(input.path())?;
    let (header, records) = perfo_data::read_without_events(File::open(input.path())?)?
        .context("it has no counters of the scheduler; make a recording with `sched stats record`")?;
    Ok(Statistics::new(&header, &records, |cpu| cpus.is_none_or(|cpus| cpus.contains(cpu)))?)
}
