//! Opens the events of a run, and describes what came of that to the user and to the analysis.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use perfo_analysis::stat::{Aggregation, Count, Counted, CpuLocation, Table};
use perfo_data::{Attr, AttrFlags};
use perfo_events::{Catalog, EventSpec};
use perfo_kernel::CpuModel;
use perfo_kernel::process::Task;
use perfo_record::{Counting, Refusal, Start, Target};
use perfo_view::describe::attr_table;

use super::plan::Work;
use crate::options;
use crate::terminal::Notes;

/// How perf begins this message, which scripts look for.
const NOTHING_TO_COUNT: &str = "No supported events found.";

pub(super) fn check_target(catalog: &Catalog, target: &Target, aggregation: Aggregation) -> Result<()> {
    if aggregation.spans_cpus() && !target.is_system_wide() {
        return Err(options::usage("counts are summed by core, cache, die, socket or node only with -a or -C"));
    }
    let Some(chosen) = &target.cpus else { return Ok(()) };
    let online = catalog.sysfs().online_cpus();
    match chosen.iter().find(|&cpu| !online.contains(cpu)) {
        Some(cpu) => bail!("{NOTHING_TO_COUNT}\nCPU {cpu} is not online; these are: {online}"),
        None => Ok(()),
    }
}

pub(super) fn open(catalog: &Catalog, work: &Work, target: &Target, aggregation: Aggregation) -> Result<Counting> {
    let system_wide = target.is_system_wide();
    let fact = |fact| catalog.fact(fact, system_wide, system_wide && target.cpus.is_none());
    let all_threads = system_wide && aggregation == Aggregation::Thread;
    let counting = Counting::open(&work.groups, &Target { all_threads, ..target.clone() }, fact)?;
    match counting.set.events.first().filter(|_| counting.places.iter().all(Vec::is_empty)) {
        Some(first) => {
            let cause = first.refusal.as_ref().map_or("it cannot count on these CPUs".to_owned(), Refusal::to_string);
            bail!("{NOTHING_TO_COUNT}\nThe {} event is not supported: {cause}", first.request.spec.name)
        }
        None => Ok(counting),
    }
}

/// Whether the kernel kept `spec` to user space, where it never happens.
fn is_blind(spec: &EventSpec) -> bool {
    // Context switches, migrations and cgroup switches.
    const IN_SCHEDULER: [u64; 3] = [3, 4, 11];
    let in_kernel = match &spec.tracepoint {
        Some(name) => !["syscalls:", "probe_", "sdt_"].iter().any(|system| name.starts_with(system)),
        None => spec.attr.kind == Attr::SOFTWARE && IN_SCHEDULER.contains(&spec.attr.config),
    };
    in_kernel && spec.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && !spec.modifiers.chooses_privilege()
}

pub(super) fn events(counting: &Counting, work: &Work) -> Vec<Counted> {
    let events = counting.set.events.iter().map(|event| &event.request).zip(&counting.places);
    events
        .map(|(request, places)| Counted {
            spec: request.spec.clone(),
            cgroup: request.cgroup.clone(),
            places: places.clone(),
            prominence: work.prominence(&request.spec),
            blind: is_blind(&request.spec),
        })
        .collect()
}

/// The id and name of each thread that is counted.
pub(super) fn threads(counting: &Counting, target: &Target, program: Option<&OsString>) -> Vec<(i64, Vec<u8>)> {
    let name = |task: Task| match program.filter(|_| target.is_workload()) {
        Some(program) => {
            Path::new(program).file_name().unwrap_or_default().as_bytes().iter().copied().take(15).collect()
        }
        None => task.describe().map(|description| description.name).unwrap_or_default(),
    };
    counting.set.tasks.iter().map(|&task| (task.tid.into(), name(task))).collect()
}

/// The places of the CPUs, if anything is summed by them.
pub(super) fn cpus(catalog: &Catalog, counting: &Counting, aggregation: Aggregation) -> HashMap<u32, CpuLocation> {
    let mut specs = counting.set.events.iter().map(|event| &event.request.spec);
    if !aggregation.spans_cpus() && !specs.any(|spec| spec.terms.per_core || spec.measure.per_package) {
        return HashMap::new();
    }
    CpuLocation::all(catalog.sysfs(), matches!(aggregation, Aggregation::Cache(_)))
}

/// For `-v`: why events were refused.
pub(super) fn explain(notes: &Notes, counting: &Counting) {
    for event in &counting.set.events {
        if let Some(refusal) = &event.refusal {
            notes.debug(format_args!("{} is not supported: {refusal}", event.request.spec.name));
        }
    }
}

/// For `-vv`: each attribute as it is first tried.
pub(super) fn show_attributes(notes: &Notes, work: &Work) {
    for (index, request) in work.groups.iter().flat_map(|group| group.iter().enumerate()) {
        let mut attr = request.spec.attr.clone();
        attr.flags.set(AttrFlags::DISABLED, index == 0);
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, index == 0 && request.start == Start::AtExec);
        notes.debug(attr_table(&request.spec.name, &attr));
    }
}

/// Says what would let the events of `table` that were not counted be counted.
pub(super) fn advise(notes: &Notes, table: &Table<'_>) {
    let missed = || table.rows.iter().filter(|row| row.count == Some(Count::NotCounted));
    if missed().any(|row| row.running > 0) {
        notes.note("what happens in the kernel was not counted; that needs root, CAP_PERFMON, or kernel.perf_event_paranoid at 1 or less");
    }
    if missed().any(|row| row.share == 0.0 && row.cgroup.is_none()) {
        let watchdog = CpuModel::watchdog_holds_a_counter();
        let more = if watchdog { ", or free a counter with: sudo sysctl kernel.nmi_watchdog=0" } else { "" };
        notes.note(format_args!(
            "some events never had a counter; run for longer, use smaller groups or fewer events{more}"
        ));
    }
}
