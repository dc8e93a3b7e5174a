//! `perfo trace`.

mod choice;
mod live;
mod show;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use choice::Choice;
use clap::Parser;
use perfo_analysis::trace::{Grouping, is_major_fault};
use perfo_record::{CallGraph, Delay};
use perfo_timeline::{Needs, Options};
use perfo_tracepoint::syscalls::Table;
use show::Show;

use super::preset;
use super::record::target_options::TargetOptions;
use super::record::{self, values};
use super::report::histogram::has_stacks;
use crate::Context;
use crate::options::{self, Given};
use crate::reading::{InputArgs, SymbolArgs};

const RAW_SYSCALLS: &str = "raw_syscalls:sys_enter,raw_syscalls:sys_exit";

/// Show system calls, page faults and other events as they happen, or from a recording
#[derive(Parser)]
#[command(arg(options::no_effect("sort-events")), arg(options::no_effect("bpf-summary")))]
#[command(arg(options::left_out("force-btf", "the structures that arguments point to are not captured")))]
#[command(arg(options::left_out(
    "tool_stats",
    "paths come only from the trace itself, so there is nothing to count"
)))]
pub(super) struct Args {
    /// System calls (names, patterns, `file` or `string`; all but these after a !) and other events
    #[arg(short, long, visible_alias = "expr", value_name = "LIST")]
    event: Vec<String>,
    /// Keep only the hits of the last -e's events that pass this test
    #[arg(long, value_name = "TEST")]
    filter: Vec<String>,
    /// Confine the events before it to a cgroup; before any, confine the system calls
    #[arg(short = 'G', long, value_name = "NAME")]
    cgroup: Vec<String>,
    /// Show page faults
    #[arg(short = 'F', long, value_name = "KIND", num_args = 0..=1, default_missing_value = "maj", value_parser = ["all", "maj", "min"])]
    pf: Option<String>,
    /// Show system calls [default: unless only faults or other events are asked for]
    #[arg(long)]
    syscalls: Option<bool>,
    /// Only calls that took at least this many milliseconds
    #[arg(long, value_name = "MS")]
    duration: Option<f64>,
    /// Only calls that failed
    #[arg(long)]
    failure: bool,
    /// Leave these processes and threads out
    #[arg(long, value_name = "PIDS", value_delimiter = ',')]
    filter_pids: Vec<i32>,
    /// Stop after this many lines
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,
    /// Show nothing until this event comes
    #[arg(long, value_name = "EVENT")]
    switch_on: Option<String>,
    /// Show nothing after this event
    #[arg(long, value_name = "EVENT")]
    switch_off: Option<String>,
    /// Show those two events as well
    #[arg(long)]
    show_on_off_events: bool,

    /// Read this recording, which `trace record` made
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["command", "all_cpus", "uid", "cgroup", "filter", "mmap_pages", "delay", "subprocesses"])]
    input: Vec<PathBuf>,
    /// Read a recording that belongs to another user
    #[arg(short, long)]
    force: bool,
    /// Write to this file, not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Show only totals, by thread and system call
    #[arg(short, long)]
    summary: bool,
    /// Show those totals after the trace
    #[arg(short = 'S', long)]
    with_summary: bool,
    /// Count failures by error too; alone, implies -s
    #[arg(long)]
    errno_summary: bool,
    /// Whose totals to show
    #[arg(long, value_name = "MODE", value_parser = ["thread", "total", "cgroup"])]
    summary_mode: Option<String>,
    /// The most system calls in each table
    #[arg(long, value_name = "N")]
    max_summary: Option<usize>,
    /// Add to the totals how long each thread ran
    #[arg(long)]
    sched: bool,

    /// Show the clock's time, not the time since the first event
    #[arg(short = 'T', long)]
    time: bool,
    /// Show the names of threads [default: on]
    #[arg(long)]
    comm: Option<bool>,
    /// Show the CPU
    #[arg(long)]
    show_cpu: bool,
    /// Show tracepoints as the kernel prints them, not as calls
    #[arg(long = "libtraceevent_print")]
    libtraceevent_print: bool,
    /// Show bit masks as lists such as 0,2-5
    #[arg(long)]
    bitmask_list: bool,
    /// Show each sample before its line
    #[arg(long)]
    print_sample: bool,
    /// Show both the binary and the symbol of a fault's addresses
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,

    /// Show call stacks, found as `record` does: dwarf, fp or lbr
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraph>,
    /// Keep the kernel's frames in the stacks of system calls
    #[arg(long)]
    kernel_syscall_graph: bool,
    /// Show at most this many frames; turns call stacks on
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    /// Only lines with at least this many frames; turns call stacks on
    #[arg(long, value_name = "N")]
    min_stack: Option<usize>,
    #[command(flatten)]
    symbols: SymbolArgs,

    #[command(flatten)]
    target: TargetOptions,
    /// Do not follow new threads and processes
    #[arg(long)]
    no_inherit: Option<bool>,
    /// Start this many milliseconds after the command
    #[arg(short = 'D', long, value_name = "MS")]
    delay: Option<Delay>,
    /// The size of each ring, in pages or with K, M or G
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    mmap_pages: Option<usize>,
    /// The most milliseconds to spend on the maps of one process
    #[arg(long, value_name = "MS")]
    proc_map_timeout: Option<u64>,
    /// The command to run; or `record`, its options and a command
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None)]
    command: Vec<OsString>,
}

impl Args {
    fn has_summary(&self) -> bool {
        self.summary || self.with_summary || self.errno_summary
    }

    fn has_lines(&self) -> bool {
        !self.summary && (self.with_summary || !self.errno_summary)
    }

    fn grouping(&self) -> Grouping {
        match self.summary_mode.as_deref() {
            Some("total") => Grouping::None,
            Some("cgroup") => Grouping::Cgroup,
            _ => Grouping::Thread,
        }
    }

    fn wants_faults(&self, major: bool) -> bool {
        self.pf.as_deref().is_some_and(|kind| kind == "all" || (kind == "maj") == major)
    }

    fn fault_events(&self) -> impl Iterator<Item = &'static str> {
        let events = [(true, "major-faults/period=1/"), (false, "minor-faults/period=1/")];
        events.into_iter().filter(|(major, _)| self.wants_faults(*major)).map(|(_, event)| event)
    }

    fn options(&self, context: &Context) -> Result<Options> {
        let search = self.symbols.search(context, self.force)?;
        Ok(Options { search, forget_the_past: true, needs: Needs::Maps, ..Options::default() })
    }
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let (args, given): (Args, _) = options::parse_in_order(context, words)?;
    match args.command.split_first() {
        Some((first, rest)) if first == "record" => return record(context, &args, &given, rest),
        _ if !args.input.is_empty() => replay(context, &args, &given)?,
        _ => live::trace(context, &args, &given)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn record(context: &Context, args: &Args, given: &[Given], rest: &[OsString]) -> Result<ExitCode> {
    if let Some(option) = given.iter().find(|option| !["pf", "syscalls", "command"].contains(&option.id.as_str())) {
        return Err(options::usage(format!(
            "only -F and --no-syscalls go before `record`, not --{}",
            option.id.replace('_', "-")
        )));
    }
    let events = (args.syscalls != Some(false)).then_some(RAW_SYSCALLS).into_iter().chain(args.fault_events());
    let mut job = record::Job::parse(context, rest)?;
    job.add_events(events, false);
    job.args.samples.data |= args.pf.is_some();
    job.run(context)
}

fn replay(context: &Context, args: &Args, given: &[Given]) -> Result<()> {
    let live_only = ["no_inherit", "proc_map_timeout", "kernel_syscall_graph"];
    for option in given.iter().filter(|option| live_only.contains(&option.id.as_str())) {
        context.notes.warn(format_args!("--{} has no effect on a recording", option.id.replace('_', "-")));
    }
    let mut input = InputArgs { input: args.input.clone(), force: args.force }.open(context, args.options(context)?)?;
    let header = input.session.header();
    let table = Table::new(header.features.arch.as_deref().unwrap_or(std::env::consts::ARCH));
    let choice = Choice::new(context, args, given, &table)?;

    let patterns = choice.event_names();
    let is_named = |name: &str, pattern: &&str| perfo_events::glob_matches(pattern, name);
    if let Some(missing) = patterns.iter().find(|pattern| !header.events.iter().any(|it| is_named(&it.name, pattern))) {
        return Err(options::usage(format!("'{missing}' is neither a system call nor an event of {}", input.name)));
    }
    let is_shown = |event: &perfo_data::Event| match is_major_fault(&event.attr) {
        Some(major) => args.pf.is_none() || args.wants_faults(major),
        None => {
            perfo_tracepoint::bpf_output::is_event(&event.attr) || patterns.iter().any(|it| is_named(&event.name, it))
        }
    };
    let event_lines = header.events.iter().map(|event| if is_shown(event) { u64::MAX } else { 0 }).collect();
    let mut show = Show::new(context, args, header, table, &choice, event_lines, true)?;
    ensure!(
        show.has_work(),
        "{} has no system calls; record them with `trace record`, or name its events with -e",
        input.name
    );
    let has_code = |event: &perfo_data::Event| has_stacks(&event.attr) || is_major_fault(&event.attr).is_some();
    let names_code = args.has_lines() && header.events.iter().any(has_code);
    input.session.set_needs(if names_code { Needs::Names } else { Needs::Maps });
    show.only(&args.target);
    show.consume(&mut input.session)?;
    preset::conclude(&input, names_code);
    Ok(())
}
