//! `perfo doctor`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Parser;
use perfo_data::{Attr, BranchSampleType, SampleType};
use perfo_events::Catalog;
use perfo_kernel::tracefs::Tracefs;
use perfo_kernel::{layout, limits};
use perfo_record::{CallGraph, Error, EventSet, OnUnsupported, Recorder, Request, Sampling, Settings, Target};

use crate::{Context, options};

/// Say what can be measured on this machine, and why the rest cannot
#[derive(Parser)]
pub(super) struct Args {}

/// Tries something, and gives any detail worth showing.
type Trial = fn(&Context) -> Result<String>;

const TRIALS: &[(&str, Trial)] = &[
    ("Sampling your own programs", |_| open("cpu-clock:u", false, |_| ())),
    ("Call stacks without frame pointers", stack_copies),
    ("Sampling the kernel for them", |_| open("cpu-clock:k", false, |_| ())),
    ("Sampling the whole system", |_| open("cpu-clock:uk", true, |_| ())),
    ("Hardware counters", |_| open("cycles:u", false, |_| ())),
    ("Precise sampling", |_| open("cycles:pp", false, |_| ())),
    ("Branch stacks", |_| {
        open("cycles:u", false, |attr| {
            attr.sample_type |= SampleType::BRANCH_STACK;
            attr.branch_sample_type = BranchSampleType::ANY;
        })
    }),
    ("Tracepoints", |_| {
        Tracefs::find()?.id("sched", "sched_switch")?;
        open("sched:sched_switch:uk", false, |attr| attr.sample_type |= SampleType::RAW)
    }),
    ("Kernel probes", |_| probes("kprobe_events", "CONFIG_KPROBE_EVENTS")),
    ("User probes", |_| probes("uprobe_events", "CONFIG_UPROBE_EVENTS")),
    ("Names of kernel functions", kernel_names),
    ("The kernel's code, for annotate", |_| match std::fs::File::open("/proc/kcore") {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => bail!("there is no /proc/kcore: give --vmlinux"),
        opened => opened.map(|_| String::new()).or(Err(anyhow!("only root may read /proc/kcore: give --vmlinux"))),
    }),
    ("Keeping binaries", cache),
];

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let Args {} = options::parse(context, words)?;
    let mut out = context.stdout()?;
    let setting = |name| limits::kernel_setting::<String>(name).map(|value| format!("kernel.{name} = {value}"));
    for line in ["perf_event_paranoid", "kptr_restrict", "perf_event_max_sample_rate"].into_iter().filter_map(setting) {
        writeln!(out, "{line}")?;
    }
    writeln!(out)?;
    let results: Vec<_> = TRIALS.iter().map(|(_, trial)| trial(context)).collect();
    for ((name, _), result) in TRIALS.iter().zip(&results) {
        match result {
            Ok(detail) if detail.is_empty() => writeln!(out, "yes  {name}")?,
            Ok(detail) => writeln!(out, "yes  {name}: {detail}")?,
            Err(why) => writeln!(out, "no   {name}: {why:#}")?,
        }
    }
    out.finish()?;
    Ok(if results.first().is_some_and(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Opens `event` for sampling, on ourselves or on every CPU.
fn open(event: &str, all_cpus: bool, change: fn(&mut Attr)) -> Result<String> {
    let request = |mut spec: perfo_events::EventSpec| {
        spec.attr.sample_period = 1_000_000;
        change(&mut spec.attr);
        Request { spec, ..Request::default() }
    };
    let groups = Catalog::new().parse(event)?;
    let groups: Vec<Vec<_>> = groups.into_iter().map(|group| group.events.into_iter().map(request).collect()).collect();
    let target = Target { all_cpus, workload: Some(std::process::id()), ..Target::default() };
    EventSet::open(&groups, &target, OnUnsupported::Fail).map(|_| String::new()).map_err(without_event)
}

fn without_event(error: Error) -> anyhow::Error {
    if let Error::Refused { cause, .. } = error { cause.into() } else { error.into() }
}

fn stack_copies(_: &Context) -> Result<String> {
    let sampling = Sampling { call_graph: Some(CallGraph::Dwarf { bytes: None }), ..Sampling::default() };
    let target = Target { tids: vec![std::process::id()], ..Target::default() };
    let recorder = Recorder::open(Settings { sampling, target, ..Settings::default() }).map_err(without_event)?;
    let attr = &recorder.header().events.first().context("there is no event")?.attr;
    let (kibibytes, rate) = (attr.sample_stack_user.div_ceil(1024), attr.sample_period);
    let is_small = attr.sample_stack_user < CallGraph::LARGEST_COPY || rate < 4000;
    let advice = if is_small { "; for more, raise 'ulimit -l' or kernel.perf_event_mlock_kb" } else { "" };
    Ok(format!("up to {kibibytes} KiB deep, {rate} times a second{advice}"))
}

fn probes(file: &str, option: &str) -> Result<String> {
    let tracefs = Tracefs::find()?;
    ensure!(tracefs.root().join(file).exists(), "this kernel was built without {option}");
    tracefs.append(file, "")?;
    Ok(String::new())
}

fn kernel_names(_: &Context) -> Result<String> {
    ensure!(std::path::Path::new("/proc/kallsyms").exists(), "this kernel was built without CONFIG_KALLSYMS");
    match (layout::text(), limits::kernel_setting::<u8>("kptr_restrict")) {
        (Some(_), _) => Ok(String::new()),
        (None, Some(2..)) => bail!("kernel.kptr_restrict hides them from all: sudo sysctl kernel.kptr_restrict=1"),
        (None, Some(1)) => {
            bail!("kernel.kptr_restrict hides them. Run as root, or: sudo sysctl kernel.kptr_restrict=0")
        }
        (None, _) => bail!("they are hidden. Run as root, or: sudo sysctl kernel.perf_event_paranoid=1"),
    }
}

fn cache(context: &Context) -> Result<String> {
    let folder = context.buildid_dir()?.context("the build-id cache is turned off, or there is no home folder")?;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(std::path::Path::new("."));
    let writable = rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK);
    writable
        .with_context(|| format!("name another folder with --buildid-dir, since {} is closed", nearest.display()))?;
    Ok(format!("in {}", folder.display()))
}
