//! What the commands share that record a fixed set of events and then analyse them: `sched`, `lock` and the like.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::{ArgAction, Parser};
use perfo_data::{Header, Reader, SampleType};
use perfo_kernel::CpuSet;
use perfo_kernel::tracefs::Tracefs;
use perfo_record::CallGraph;
use perfo_timeline::{Needs, Options};

use super::record::{self, Job};
use crate::Context;
use crate::options::{self, Given};
use crate::reading::{Input, InputArgs, SymbolArgs, dump_files};

/// The options that may stand before or after the name of an analysis.
#[derive(clap::Args)]
#[command(mut_arg("input", |arg| arg.global(true)), mut_arg("force", |arg| arg.global(true)))]
pub(super) struct Source {
    #[command(flatten)]
    pub(super) input: InputArgs,
    /// Show more detail, where there is any
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(super) verbose: u8,
}

impl Source {
    /// Opens the recording for one pass in time order. Without `symbols`, the result names no code.
    pub(super) fn open(&self, context: &Context, symbols: Option<&SymbolArgs>) -> Result<Input> {
        self.input.open(context, one_pass(context, symbols, self.input.force)?)
    }

    /// What [`DumpArgs`] asks for.
    pub(super) fn dump(&self, context: &Context) -> Result<ExitCode> {
        dump_files(context, std::slice::from_ref(&self.input))
    }
}

#[derive(clap::Args)]
pub(super) struct DumpArgs {
    /// Show every record, as `report -D` does
    #[arg(short = 'D', long, global = true)]
    pub(super) dump_raw_trace: bool,
}

fn one_pass(context: &Context, symbols: Option<&SymbolArgs>, force: bool) -> Result<Options> {
    let search = symbols.unwrap_or(&SymbolArgs::default()).search(context, force)?;
    let needs = if symbols.is_some() { Needs::Names } else { Needs::Tasks };
    Ok(Options { search, forget_the_past: true, needs, ..Options::default() })
}

/// The ids of some options.
pub(super) type Ids = &'static [&'static str];

/// Parses `words` up to a subcommand that hands over to another command, and returns the rest, which belong to that.
/// For such a subcommand, `hands_over` gives the options that have an effect before it.
pub(super) fn parse_until<'w, T: Parser>(
    context: &Context,
    words: &'w [OsString],
    hands_over: impl Fn(&T) -> Option<Ids>,
) -> Result<(T, &'w [OsString])> {
    for (own, rest) in (1..=words.len()).map(|end| words.split_at(end)) {
        if let Ok((args, given)) = options::parse_in_order(context, own)
            && let Some(effective) = hands_over(&args)
        {
            warn_of_unused(context, &given, effective);
            return Ok((args, rest));
        }
    }
    Ok((options::parse(context, words)?, &[]))
}

/// Tells of the options that are meant for other subcommands. perf accepts them, so they are not refused.
pub(super) fn warn_of_unused(context: &Context, given: &[Given], effective: Ids) {
    for Given { id, .. } in given {
        if !effective.contains(&id.as_str()) && !["force", "verbose"].contains(&id.as_str()) {
            context.notes.warn(format_args!("--{} has no effect before this subcommand", id.replace('_', "-")));
        }
    }
}

/// Those of `tracepoints` that this kernel has. `A|B` is the first of the two that it has.
pub(super) fn available<'a>(tracepoints: &[&'a str]) -> Result<Vec<&'a str>> {
    let tracefs = Tracefs::find()?;
    let exists = |name: &&str| name.split_once(':').is_some_and(|(system, name)| tracefs.id(system, name).is_ok());
    Ok(tracepoints.iter().filter_map(|choices| choices.split('|').find(exists)).collect())
}

/// Tells what keeps a result from being complete. Missing symbols do only if it `names_code`.
pub(super) fn conclude(input: &Input, names_code: bool) {
    if names_code { input.conclude() } else { input.warn_of_losses() }
}

/// Writes the whole result of an analysis.
pub(super) fn print(context: &Context, text: &[u8]) -> Result<()> {
    let mut out = context.paged_stdout()?;
    out.write_all(text)?;
    Ok(out.finish()?)
}

/// Whether the samples of a recording say which control group they are of.
pub(super) fn has_cgroups(header: &Header) -> bool {
    header.events.iter().any(|event| event.attr.sample_type.contains(SampleType::CGROUP))
}

/// The NUMA node of each processor of a recording.
pub(super) fn nodes(header: &Header) -> HashMap<i32, u32> {
    let mut nodes = HashMap::new();
    for node in &header.features.numa_nodes {
        nodes.extend(
            node.cpus.parse::<CpuSet>().iter().flat_map(CpuSet::iter).map(|cpu| (cpu.cast_signed(), node.node)),
        );
    }
    nodes
}

/// Records now, until `command` ends or the user interrupts, into a file that is gone once it is open.
pub(super) fn measure(context: &Context, mut job: Job, command: &[OsString], symbols: &SymbolArgs) -> Result<Input> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = folder.path().join("perf.data");
    job.args.quiet = true;
    job.args.output.no_buildid_cache = Some(true);
    job.args.output.output = Some(path.clone());
    job.args.command = command.to_vec();
    if command.is_empty() {
        context.notes.note("measuring; Ctrl-C shows the result");
    }
    record::record(context, job)?;
    let options = one_pass(context, Some(symbols), false)?;
    Ok(Input::new("the measurement".to_owned(), Reader::open(&path)?, &context.notes, options))
}

/// What a recording of tracepoints covers.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    pub(super) all_cpus: bool,
    pub(super) kernel_stacks: bool,
    pub(super) without_recorder: bool,
}

impl Scope {
    pub(super) const SYSTEM: Self = Self { all_cpus: true, kernel_stacks: false, without_recorder: false };

    /// A recording of every occurrence of those of `tracepoints` that this kernel has, with the user's `words`.
    pub(super) fn job(self, context: &Context, tracepoints: &[&str], words: &[OsString]) -> Result<Job> {
        let events = available(tracepoints)?;
        ensure!(
            !events.is_empty(),
            "this kernel has none of the tracepoints that are needed: {}",
            tracepoints.join(", ")
        );
        let mut job = Job::parse(context, words)?;
        job.add_events(events, self.without_recorder);
        job.args.target.all_cpus |= self.all_cpus;
        let samples = &mut job.args.samples;
        samples.raw_samples = true;
        samples.count = samples.count.or(samples.freq.is_none().then_some(1));
        if self.kernel_stacks {
            samples.call_graph.get_or_insert(CallGraph::FramePointers { depth: 0, deferred: false });
            samples.kernel_callchains = true;
        }
        Ok(job)
    }
}

/// The entries of `table` that a list with commas names, in its order.
pub(super) fn chosen<T: Copy>(what: &'static str, list: &str, table: &[(&str, T)]) -> Result<Vec<T>> {
    let find = |name: &str| {
        let found = table.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry);
        found.ok_or_else(|| options::usage(options::unknown(what, name, table.iter().map(|(known, _)| *known))))
    };
    list.split([',', ' ']).filter(|name| !name.is_empty()).map(find).collect()
}

/// Sorts by each of `keys` in turn, the greatest first.
pub(super) fn sort_by_keys<T>(rows: &mut [T], keys: &[fn(&T, &T) -> Ordering]) {
    rows.sort_by(|a, b| {
        keys.iter().map(|compare| compare(b, a)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
}

/// Writes `lines` out once there are enough to be worth a system call.
#[inline]
pub(super) fn spill(lines: &mut Vec<u8>, out: &mut impl Write) -> io::Result<()> {
    if lines.len() >= 128 << 10 {
        out.write_all(lines)?;
        lines.clear();
    }
    Ok(())
}
