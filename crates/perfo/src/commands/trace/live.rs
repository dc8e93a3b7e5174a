//! Opens the events that a live trace needs.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Result, ensure};
use perfo_analysis::trace::{self, Files, Grouping, captured_strings};
use perfo_binary::Provenance;
use perfo_data::{AttrFlags, SampleType};
use perfo_events::Catalog;
use perfo_kernel::probes::{AddedProbes, Probe};
use perfo_kernel::process;
use perfo_kernel::tracefs::Tracefs;
use perfo_kernel::workload::Command;
use perfo_record::{CallGraph, Recorder, Sampling, SelectedEvent, Settings};
use perfo_tracepoint::syscalls::{Syscall, Table};

use super::choice::Choice;
use super::show::Show;
use super::{Args, RAW_SYSCALLS};
use crate::Context;
use crate::commands::bpf::Programs;
use crate::commands::record::target_options::selections;
use crate::commands::record::tell;
use crate::options::Given;

/// The kernel takes a filter of up to a page.
const LONGEST_FILTER: usize = 4000;

pub(super) fn trace(context: &Context, args: &Args, given: &[Given]) -> Result<()> {
    let (table, catalog) = (Table::new(&Provenance::live().arch.unwrap_or_default()), Catalog::new());
    let mut choice = Choice::new(context, args, given, &table)?;
    // These two remove probes, which they can only after the recorder has closed them.
    let programs = Programs::load(context, &mut choice.events)?;
    let mut plan = Plan { catalog: &catalog, events: selections(&choice.events, &catalog)?, path_probe: None };
    programs.prepare(&mut plan.events)?;
    args.fault_events().try_for_each(|event| plan.add(event).map(drop))?;
    let mut event_lines: Vec<_> =
        plan.events.iter().flatten().map(|it| it.spec.terms.max_events.unwrap_or(u64::MAX)).collect();
    if args.sched {
        plan.add_hidden("sched:sched_stat_runtime")?;
    }
    if let Some(calls) = &choice.calls {
        plan.add_calls(calls, &table, args)?;
    }
    ensure!(!plan.events.is_empty(), "without system calls, name events with -e or faults with -F");
    for event in plan.events.iter_mut().flatten().filter(|event| event.cgroup.is_none()) {
        event.cgroup.clone_from(&choice.cgroup);
    }

    let settings = settings(context, args, std::mem::take(&mut plan.events))?;
    let has_many_threads = settings.sampling.flags.contains(AttrFlags::INHERIT);
    let recorder = Recorder::open(settings)?;
    programs.attach(recorder.events())?;
    let (header, tasks) = (recorder.header().clone(), recorder.events().tasks.clone());
    event_lines.resize(header.events.len(), 0);
    let mut show =
        Show::new(context, args, &header, table, &choice, event_lines, has_many_threads || tasks.len() != 1)?;
    show.pipeline.filter.hidden_tasks.extend(own_processes(tasks.is_empty()));
    let processes: BTreeSet<_> = tasks.iter().map(|task| task.pid).collect();
    processes.into_iter().for_each(|pid| note_open_files(pid, show.files()));

    let (mut session, live) = recorder.into_session(args.options(context)?)?;
    let shown = show.consume(&mut session);
    drop(session);
    live.finish()?.notices.iter().for_each(|notice| tell(&context.notes, notice, &header));
    shown
}

fn settings(context: &Context, args: &Args, events: Vec<Vec<SelectedEvent>>) -> Result<Settings> {
    let implied = (args.max_stack.is_some() || args.min_stack.is_some()).then_some(CallGraph::DEFAULT);
    let mut sampling =
        Sampling { call_graph: args.call_graph.or(implied), extra_fields: SampleType::CPU, ..Sampling::default() };
    let no_inherit = args.no_inherit.or(context.config.bool("trace.no_inherit")?);
    sampling.flags.set(AttrFlags::INHERIT, !no_inherit.unwrap_or(!args.target.tid.is_empty()));
    if args.pf.is_some() {
        sampling.extra_fields |= SampleType::ADDR;
        sampling.side_band |= AttrFlags::MMAP_DATA;
    }
    if args.grouping() == Grouping::Cgroup {
        sampling.extra_fields |= SampleType::CGROUP;
        sampling.side_band |= AttrFlags::CGROUP;
    }
    let mut settings = Settings {
        events,
        sampling,
        target: args.target.target(),
        command: (!args.command.is_empty()).then(|| Command::new(args.command.clone())),
        ring_bytes: args.mmap_pages,
        delay: args.delay.clone().unwrap_or_default(),
        ..Settings::default()
    };
    settings.synthesis.patience = args.proc_map_timeout.map_or(settings.synthesis.patience, Duration::from_millis);
    Ok(settings)
}

/// The events to open.
struct Plan<'a> {
    catalog: &'a Catalog,
    events: Vec<Vec<SelectedEvent>>,
    path_probe: Option<AddedProbes>,
}

impl Plan<'_> {
    fn add(&mut self, list: &str) -> Result<impl Iterator<Item = &mut SelectedEvent>> {
        let first = self.events.len();
        self.events.extend(self.catalog.parse(list)?.into_iter().map(SelectedEvent::of_group));
        Ok(self.events[first..].iter_mut().flatten())
    }

    /// Adds events that get no line, and so need no call stack.
    fn add_hidden(&mut self, list: &str) -> Result<()> {
        self.add(list)?.for_each(|event| event.spec.terms.call_graph = Some("no".into()));
        Ok(())
    }

    fn add_calls(&mut self, wanted: &trace::SyscallFilter, table: &Table, args: &Args) -> Result<()> {
        let follows_files =
            args.has_lines() && table.iter().any(|call| wanted.includes(call) && call.takes_descriptor());
        let is_needed = |call: &Syscall| wanted.includes(call) || (follows_files && Files::depend_on(call));
        let filter = number_filter(wanted, table, is_needed);
        for event in self.add(RAW_SYSCALLS)? {
            event.filters.extend(filter.clone());
            if event.spec.name.ends_with("enter") {
                event.spec.terms.call_graph = Some("no".into());
            }
            event.spec.attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, !args.kernel_syscall_graph);
        }
        let with_paths: Vec<_> = table.iter().filter(|call| is_needed(call) && call.takes_string()).collect();
        if args.has_lines() && !with_paths.is_empty() {
            self.add_paths(with_paths.into_iter().map(|call| call.entry_tracepoint()), table)?;
        }
        Ok(())
    }

    /// Adds the best source of path names that this kernel has, given the `tracepoints` of the calls that take them.
    fn add_paths(&mut self, tracepoints: impl Iterator<Item = String>, table: &Table) -> Result<()> {
        let tracefs = Tracefs::find()?;
        let captures = |name: &str| {
            tracefs.parsed_format("syscalls", name).is_ok_and(|it| !captured_strings(&it, table).is_empty())
        };
        if captures("sys_enter_openat") {
            return tracepoints
                .filter(|name| captures(name))
                .try_for_each(|name| self.add_hidden(&format!("syscalls:{name}")));
        }
        // These copy a path from a program, into a structure that starts with pointers to the copy and the original.
        // The compiler may have made the call in one a call to a part of another.
        let copies = |name: &&str| ["getname", "getname_flags"].contains(&name.split(".part").next().unwrap_or(name));
        let (group, symbols) = (format!("perfo_{}", std::process::id()), fs::read_to_string("/proc/kallsyms"));
        let functions = symbols.iter().flat_map(|text| text.lines()).filter_map(|line| line.rsplit(' ').next());
        let probe = |function: &str| Probe {
            is_user: false,
            is_return: true,
            group: group.clone(),
            event: "vfs_getname".into(),
            place: function.into(),
            arguments: vec!["pathname=+0(+0($retval)):string".into(), format!("uptr=+{}($retval)", size_of::<usize>())],
        };
        let probes: Vec<_> = functions.filter(copies).filter(|name| !name.ends_with(".cold")).map(probe).collect();
        self.path_probe = AddedProbes::add(&tracefs, &probes).ok();
        probes.first().filter(|_| self.path_probe.is_some()).map_or(Ok(()), |probe| self.add_hidden(&probe.name()))
    }
}

/// Has the kernel pass over calls that are not needed. A number may mean another call in a 32-bit program.
fn number_filter(wanted: &trace::SyscallFilter, table: &Table, is_needed: impl Fn(&Syscall) -> bool) -> Option<String> {
    let narrow = table.narrow();
    let calls = table.iter().chain(narrow.iter().flat_map(Table::iter));
    let needed: BTreeSet<_> = calls.clone().filter(|call| is_needed(call)).map(|call| call.number).collect();
    let unneeded = &calls.map(|call| call.number).collect() - &needed;
    let tests =
        |numbers: BTreeSet<i64>, test| numbers.iter().map(|number| format!("id{test}{number}")).collect::<Vec<_>>();
    let filter = match wanted {
        trace::SyscallFilter::Only(_) => tests(needed, "==").join("||"),
        _ => tests(unneeded, "!=").join("&&"),
    };
    (1..LONGEST_FILTER).contains(&filter.len()).then_some(filter)
}

/// This process and, `with_terminal`, those above it that carry its output, and so would be traced doing that.
fn own_processes(with_terminal: bool) -> Vec<i32> {
    let parent = |pid: &i32| process::status_field(pid, "PPid")?.parse().ok().filter(|&parent| parent > 1);
    let is_terminal = |name: String| name.starts_with("sshd") || name.contains("term");
    let own = std::process::id().cast_signed();
    let above = std::iter::successors(parent(&own).filter(|_| with_terminal), parent);
    above.filter(|pid| process::status_field(pid, "Name").is_some_and(is_terminal)).chain([own]).collect()
}

fn note_open_files(pid: u32, files: &mut Files) {
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten() {
        if let (Some(Ok(fd)), Ok(path)) = (entry.file_name().to_str().map(str::parse), fs::read_link(entry.path())) {
            files.insert(pid.cast_signed(), fd, path.as_os_str().as_bytes());
        }
    }
}
