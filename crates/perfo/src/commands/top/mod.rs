//! `top`: where the time goes, now.

mod text;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, ArgAction};
use perfo_analysis::histogram::{Arrangement, Query};
use perfo_analysis::live::{Feed, Pace};
use perfo_data::{AcrossCores, AttrFlags, BranchSampleType, Header, SampleType};
use perfo_events::Catalog;
use perfo_record::{CallGraph, Notice, Rate, Recorder, Sampling, Settings, Synthesis, parse_branch_filter};
use perfo_timeline::Options;
use perfo_view::browser::Exit;
use perfo_view::report::Style;

use super::annotate::code::CodeArgs;
use super::record::sample_options::call_graph;
use super::record::target_options::{TargetOptions, selections};
use super::record::{self, values};
use super::report::browse::Browsing;
use super::report::histogram::{HistogramArgs, Percentage};
use super::report::sections::Grouping;
use crate::options::{self, Given};
use crate::reading::{GuestArgs, SwitchArgs, SymbolArgs, names};
use crate::terminal::ColorChoice;
use crate::{Context, browsing, reading};

/// Some of `report`'s letters mean something else here.
fn long_only(arg: Arg) -> Arg {
    arg.short(None)
}

/// Show where the time is going right now
#[derive(clap::Parser)]
#[command(
    mut_arg("fields", long_only),
    mut_arg("parent", long_only),
    mut_arg("inverted", long_only),
    mut_arg("branch_stack", long_only),
    mut_arg("hide_unresolved", long_only),
    mut_arg("mem_mode", |arg| arg.hide(true)),
    mut_arg("latency", |arg| arg.hide(true)),
    mut_arg("sort", |arg| arg.help("Group and order rows by these keys; a leading + adds to the default [default: dso,symbol]")),
    mut_arg("call_graph", |arg| long_only(arg).help("As -g, with a method as for `record`, then settings as for `report`")),
    arg(options::left_out("dump-symtab", "use `kallsyms` or nm").short('D')),
    arg(options::no_effect("overwrite")),
    arg(options::no_effect("addr2line").action(ArgAction::Set)),
)]
pub(super) struct Args {
    /// Seconds between refreshes
    #[arg(short, long, value_name = "SECONDS", default_value = "2", value_parser = delay)]
    delay: Duration,
    /// Start from nothing at each refresh; otherwise older samples fade
    #[arg(short, long)]
    zero: bool,
    /// Show at most this many rows
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
    /// Show only rows with at least this many samples
    #[arg(short = 'f', long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    count_filter: u64,
    /// Leave out samples in the kernel
    #[arg(short = 'K', long = "hide_kernel_symbols")]
    hide_kernel: bool,
    /// Leave out samples in user space
    #[arg(short = 'U', long = "hide_user_symbols")]
    hide_user: bool,
    /// Only threads with these names
    #[arg(long, value_name = "NAME,...")]
    comms: Option<String>,
    /// Only these programs and libraries
    #[arg(long, value_name = "NAME,...")]
    dsos: Option<String>,
    /// Only these functions
    #[arg(long, value_name = "NAME,...")]
    symbols: Option<String>,
    /// Annotate this function as soon as it has samples
    #[arg(long, value_name = "NAME")]
    sym_annotate: Option<String>,
    /// Print text at each refresh, also on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Use the browser, if there is a terminal [default: on]
    #[arg(long)]
    tui: bool,
    /// Show the whole paths of binaries
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Trust perf maps that belong to other users
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    histogram: HistogramArgs,
    #[command(flatten)]
    switch: SwitchArgs,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    names: SymbolArgs,
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    sampling: SamplingArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
struct SamplingArgs {
    /// The events to sample; see `list` [default: cycles, or else cpu-clock]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Keep only the samples of the last -e that pass this test
    #[arg(long, value_name = "TEST")]
    filter: Vec<String>,
    /// Confine the events before it to these cgroups: one for each, or one for all
    #[arg(short = 'G', long, value_name = "NAMES")]
    cgroup: Vec<String>,
    /// Samples a second, or max [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, conflicts_with = "count")]
    freq: Option<u64>,
    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Sample call stacks: true ones, with or without frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// Sample the latest branches taken
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// Sample the latest branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "KINDS", value_parser = parse_branch_filter)]
    branch_filter: Option<BranchSampleType>,
    /// Do not follow new threads and processes; the default with -t
    #[arg(short = 'i', long)]
    no_inherit: Option<bool>,
    /// Do not follow BPF programs as they are loaded
    #[arg(long)]
    no_bpf_event: bool,
    /// Follow the namespaces of tasks, for the key cgroup_id
    #[arg(long)]
    namespaces: bool,
    /// Sample the cgroup, for the key cgroup
    #[arg(long)]
    all_cgroups: bool,
    /// The size of each ring, in pages or with K, M or G
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    mmap_pages: Option<usize>,
    /// Run at this real-time priority
    #[arg(short, long, value_name = "PRIORITY")]
    realtime: Option<u32>,
    /// How many threads describe the running tasks
    #[arg(long, value_name = "N", default_value_t = 1)]
    num_thread_synthesize: usize,
    /// The most milliseconds to spend on the maps of one process [default: 500]
    #[arg(long, value_name = "MS")]
    proc_map_timeout: Option<u64>,
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected from 0.1 seconds to a day")
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    run_within(context, GuestArgs::default(), words)
}

/// For `kvm`, which has its own options about guests.
pub(super) fn run_within(context: &Context, guests: GuestArgs, words: &[OsString]) -> Result<ExitCode> {
    let (mut args, given): (Args, _) = options::parse_in_order(context, words)?;
    args.names.guests.inherit(guests);
    let uses_browser = browsing::is_wanted(context, args.stdio, args.tui)?;
    let search = args.code.files.applied_to(args.names.search(context, args.force)?);
    let recorder = Recorder::open(args.settings(context, &given)?)?;
    if context.verbosity(args.verbose) > 1 {
        record::debug_attrs(&context.notes, &recorder);
    }
    let mut header = recorder.header().clone();
    // The event that only follows tasks has nothing to show.
    header.events.truncate(header.events.iter().rposition(|event| !event.attr.is_dummy()).map_or(1, |last| last + 1));
    let (mut query, style) = args.plan(context, &header)?;
    query.function_bounds = uses_browser;
    let samples_kernel = header.events.iter().any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
    if samples_kernel && !args.hide_kernel && perfo_kernel::layout::text().is_none() {
        context.notes.warn(Notice::KernelHidden);
    }

    // One thread keeps up with the samples of many processors, and more would only wake each other.
    let threads = rayon::current_num_threads().div_ceil(16);
    let (session, live) =
        recorder.into_session(Options { search, threads, forget_the_past: true, ..Options::default() })?;
    let library = Arc::clone(session.timeline().library());
    let pace = Pace { delay: args.delay, hide_kernel: args.hide_kernel, hide_user: args.hide_user };
    let feed = Feed::start(session, query, pace, args.zero, !uses_browser)?;
    let grouping = Grouping {
        group: args.histogram.group,
        arrangement: Arrangement {
            sort_member: args.histogram.group_sort_idx,
            hierarchy: args.histogram.hierarchy,
            relative: Percentage::is_relative(args.histogram.percentage, context)?,
            ..Arrangement::default()
        },
        ..Grouping::default()
    };
    let shown = if uses_browser {
        args.browse(context, &feed, &header, style, grouping)
    } else {
        text::show(context, &args, &feed, &header, style, grouping)
    };
    live.stop();
    reading::warn_of_edited_sources(&library, &context.notes);
    let (fed, summary) = (feed.finish(), live.finish()?);
    for notice in summary.notices.iter().filter(|it| !matches!(it, Notice::KernelHidden | Notice::NoHardwareCounters)) {
        record::tell(&context.notes, notice, &header);
    }
    shown.and(fed.map_err(Into::into)).map(|()| ExitCode::SUCCESS)
}

impl Args {
    /// What to sample. Takes the method of recording out of `--call-graph`, and leaves the rest for [`Self::plan`].
    fn settings(&mut self, context: &Context, given: &[Given]) -> Result<Settings> {
        let (config, own, target) = (&context.config, &self.sampling, self.target.target());
        let wants_stacks = own.stacks || self.histogram.call_graph.is_some() || self.histogram.branch_history;
        let method = self.histogram.call_graph.as_mut().and_then(take_method);
        let method = method.or(config.parsed("top.call-graph")?.filter(|_| wants_stacks));
        let any_branch = own.branch_any || self.histogram.branch_history;
        let mut sampling = Sampling {
            rate: own.count.map(Rate::Period).or(own.freq.map(Rate::Frequency)),
            call_graph: call_graph(wants_stacks, method, config)?,
            branches: own.branch_filter.or(any_branch.then_some(BranchSampleType::ANY)).unwrap_or_default(),
            extra_fields: SampleType::CPU,
            ..Sampling::default()
        };
        sampling.extra_fields.set(SampleType::CGROUP, own.all_cgroups);
        sampling.flags.set(AttrFlags::INHERIT, !own.no_inherit.unwrap_or(!target.tids.is_empty()));
        sampling.side_band.set(AttrFlags::BPF_EVENT, !own.no_bpf_event);
        sampling.side_band.set(AttrFlags::NAMESPACES, own.namespaces);
        sampling.side_band.set(AttrFlags::CGROUP, own.all_cgroups);

        let usual = Synthesis::default();
        let patience = own.proc_map_timeout.or(config.number("core.proc-map-timeout")?);
        Ok(Settings {
            events: selections(given, &Catalog::new())?,
            sampling,
            target,
            ring_bytes: own.mmap_pages,
            real_time: own.realtime.filter(|&priority| priority > 0),
            synthesis: Synthesis {
                patience: patience.map_or(usual.patience, Duration::from_millis),
                threads: own.num_thread_synthesize.min(256),
                ..usual
            },
            ..Settings::default()
        })
    }

    fn plan(&mut self, context: &Context, header: &Header) -> Result<(Query, Style)> {
        let histogram = &mut self.histogram;
        let has_branches = self.sampling.branch_any || self.sampling.branch_filter.is_some();
        // As for `report`, columns that are named in full order the rows themselves.
        let has_own_columns = histogram.fields.as_ref().is_some_and(|fields| !fields.starts_with('+'));
        let sort = histogram.sort.as_deref().or(context.config.string("top.sort_order"));
        let more = sort.map_or((!has_own_columns).then_some(""), |sort| sort.strip_prefix('+'));
        if let Some(more) = more.filter(|_| !has_branches && !histogram.branch_history) {
            histogram.sort = Some(format!("dso,sym,{more}"));
        }
        let (mut query, style) = histogram.plan(context, "top", header)?;
        if histogram.hybrid_merge.unwrap_or(true) {
            query.summed = AcrossCores::all(&header.events);
        }
        query.keep_hits = true;
        query.full_module_path = context.verbosity(self.verbose) > 0;
        let filter = &mut query.pipeline.filter;
        filter.switch = self.switch.switch(header)?;
        filter.comms = names(self.comms.as_deref())?;
        filter.modules = names(self.dsos.as_deref())?;
        filter.symbols = names(self.symbols.as_deref())?;
        let color = ColorChoice::enabled(None, &context.config)?;
        Ok((query, Style { most_rows: self.entries, least_samples: self.count_filter, color, quiet: true, ..style }))
    }

    fn browse(&self, context: &Context, feed: &Feed, header: &Header, style: Style, grouping: Grouping) -> Result<()> {
        let mut browsing = Browsing::new(context, (&self.histogram, &self.code), style, grouping)?;
        browsing.browser.annotate_when_sampled(self.sym_annotate.clone());
        browsing::with_screen(context, |screen| {
            while let Some(snapshot) = feed.next() {
                let counts = &snapshot.counts;
                let status = format!("{:.0} samples/s, lost: {}/{}", counts.rate(), counts.lost, counts.lost_in_all);
                let live = Some((&feed.shared.controls, status.as_str()));
                if browsing.show(context, screen, (&snapshot.histogram, header, &snapshot.binaries), live)?
                    == Exit::Quit
                {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// Takes the longest start of a list that names a method of finding stacks, such as `dwarf,4096`.
fn take_method(list: &mut String) -> Option<CallGraph> {
    let mut ends: Vec<_> = list.match_indices(',').map(|(end, _)| end).chain([list.len()]).collect();
    ends.reverse();
    let (end, method) = ends.into_iter().find_map(|end| Some((end, list[..end].parse().ok()?)))?;
    list.drain(..end);
    Some(method)
}
