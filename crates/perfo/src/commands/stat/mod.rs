//! `perfo stat`, with `stat record` and `stat report`.

mod measure;
mod opened;
mod output;
mod plan;
mod report;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser};
use output::{AggregationOptions, OutputOptions};
use plan::EventOptions;

use super::record::target_options::{ControlOptions, TargetOptions};
use crate::{Context, options};

const NO_BPF: &str = "perfo does not count through BPF";
const NO_TPEBS: &str = "perfo does not sample retirement latency";

/// Count events while a command runs; `stat record` also saves the counts, and `stat report` shows them again
#[derive(Parser)]
#[command(
    arg(options::left_out("bpf-prog", NO_BPF).short('b')),
    arg(options::left_out("bpf-counters", NO_BPF)),
    arg(options::left_out("bpf-attr-map", NO_BPF)),
    arg(options::left_out("record-tpebs", NO_TPEBS)),
    arg(options::left_out("tpebs-mode", NO_TPEBS)),
    arg(options::no_effect("affinity"))
)]
pub(super) struct Args {
    /// The command to run
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Say why events are not supported; twice, also show each event's attribute
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    #[command(flatten)]
    events: EventOptions,
    #[command(flatten)]
    target: TargetOptions,
    /// Leave out the tasks that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    #[command(flatten)]
    control: ControlOptions,
    /// Print counts every so many milliseconds
    #[arg(short = 'I', long, value_name = "MS", conflicts_with = "timeout", value_parser = clap::value_parser!(u32).range(1..))]
    interval_print: Option<u32>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval_print", value_parser = clap::value_parser!(u32).range(1..))]
    interval_count: Option<u32>,
    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Run this many times, and give means with their errors; 0 to run and print until interrupted
    #[arg(short, long, value_name = "N", default_value_t = 1, hide_default_value = true)]
    repeat: u32,
    /// Write cached data to disk before each run
    #[arg(short = 'S', long)]
    sync: bool,
    /// A shell command to run before each run
    #[arg(long, value_name = "COMMAND")]
    pre: Option<OsString>,
    /// A shell command to run after each run
    #[arg(long, value_name = "COMMAND")]
    post: Option<OsString>,
    #[command(flatten)]
    aggregation: AggregationOptions,
    #[command(flatten)]
    output: OutputOptions,
    /// List the elapsed time of each run
    #[arg(long)]
    table: bool,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let (args, given) = options::parse_in_order::<Args>(context, words)?;
    let (before, rest) = words.split_at(words.len() - args.command.len());
    let action = rest.split_first().filter(|_| before.last().is_none_or(|word| word != "--"));
    let after = |name: &str| {
        let (word, after) = action?;
        word.to_str().is_some_and(|word| word.len() > 2 && name.starts_with(word)).then_some(after)
    };
    if let Some(after) = after("report") {
        return report::run(context, &[before, after].concat());
    }
    let Some(after) = after("record") else { return measure::run(context, &args, &given, None) };
    // After `record`, -o names the recording. Before it, -o is still where the text goes.
    let recording = options::parse::<Args>(context, after)?.output.output.unwrap_or_else(|| PathBuf::from("perf.data"));
    let (mut all, given) = options::parse_in_order::<Args>(context, &[before, after].concat())?;
    all.output.output = args.output.output;
    all.output.quiet |= recording == *"-";
    if all.repeat != 1 {
        return Err(options::usage("a recording holds one run: leave out -r"));
    }
    measure::run(context, &all, &given, Some(&recording))
}

/// As `--iostat=PORTS` with `words`.
pub(super) fn io_ports(context: &Context, ports: &str, words: &[OsString]) -> Result<ExitCode> {
    let (mut args, given) = options::parse_in_order::<Args>(context, words)?;
    if let Some(other) = given
        .iter()
        .find(|it| ["event", "metrics", "detailed", "no_aggr"].contains(&&*it.id) || it.id.starts_with("per_"))
    {
        return Err(options::usage(format!(
            "iostat chooses its events and rows itself: leave out --{}",
            other.id.replace('_', "-")
        )));
    }
    args.events.iostat = Some(ports.into());
    measure::run(context, &args, &given, None)
}
