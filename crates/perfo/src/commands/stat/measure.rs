//! Runs the measurement once or many times, and prints what it counts.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use perfo_analysis::stat::{Aggregation, Layout, Machine, Options, Repeats, Tally};
use perfo_data::counting::StatRecord;
use perfo_events::{Catalog, PmuClass};
use perfo_kernel::signals;
use perfo_kernel::workload::Command;
use perfo_record::{
    Control, CountLog, Counting, FreezeOnSmi, Notice, Outcome, Progress, Schedule, Start, Supervisor, Target,
};
use perfo_view::stat::Timing;

use super::output::Sink;
use super::plan::Work;
use super::{Args, opened};
use crate::Context;
use crate::options::{self, Given};
use crate::terminal::Notes;

struct Measurement<'a> {
    args: &'a Args,
    catalog: &'a Catalog,
    notes: Notes,
    verbosity: u8,
    work: Work,
    summing: Options,
    target: Target,
    recording: Option<&'a Path>,
    sink: Sink,
}

/// One finished run.
struct Run {
    layout: Layout,
    tally: Tally,
    elapsed: Duration,
    outcome: Outcome,
    /// A signal or the controlling program ended it.
    interrupted: bool,
}

pub(super) fn run(context: &Context, args: &Args, given: &[Given], recording: Option<&Path>) -> Result<ExitCode> {
    let catalog = Catalog::new();
    if args.events.iostat.as_deref() == Some("list") {
        context.print(String::from_iter(catalog.io_ports()?.iter().map(|port| format!("{port}\n"))))?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.table && args.repeat < 2 {
        return Err(options::usage("--table lists several runs: add -r"));
    }
    let notes = context.notes.quiet(args.output.quiet);
    let summing = args.aggregation.options(Aggregation::Global, true);
    // Any number will do for the workload until it exists.
    let mut target = Target { workload: (!args.command.is_empty()).then_some(0), ..args.target.target() };
    let mut work = Work::new(&catalog, args, given, summing, target.is_system_wide())?;
    let classes: Vec<PmuClass> =
        work.events().filter(|event| event.tool().is_none()).map(|event| event.class).collect();
    if target.is_workload() && !classes.is_empty() && classes.iter().all(|&class| class == PmuClass::Uncore) {
        target.all_cpus = true;
        work = Work::new(&catalog, args, given, summing, true)?;
    }
    catalog.table_errors().iter().for_each(|error| notes.warn(error));
    opened::check_target(&catalog, &target, summing.aggregation)?;
    if summing.aggregation == Aggregation::Thread && target.is_workload() && args.repeat > 1 {
        return Err(options::usage("each run of -r is another thread, so --per-thread has nothing to average"));
    }
    let mut sink = args.output.open(context)?;
    sink.printer.metric_only = args.output.metric_only.unwrap_or(args.events.implies_metric_only());
    sink.printer.hide_zeros |= summing.aggregation == Aggregation::Thread && target.is_system_wide();
    sink.printer.io_ports = args.events.iostat.is_some();
    if sink.printer.metric_only && work.metrics.is_empty() {
        return Err(options::usage("these events give no metric for --metric-only; choose some with -M"));
    }
    let frozen = args.events.smi_cost.then(|| FreezeOnSmi::set(catalog.sysfs())).transpose()?;
    let verbosity = context.verbosity(args.verbose);
    let outcome =
        Measurement { args, catalog: &catalog, notes, verbosity, work, summing, target, recording, sink }.repeat()?;
    drop(frozen);
    Ok(outcome.pass_on().into())
}

impl Measurement<'_> {
    fn repeat(&mut self) -> Result<Outcome> {
        let args = self.args;
        let stdout_to_stderr = self.recording.is_some_and(|path| path == "-");
        let command =
            (!args.command.is_empty()).then(|| Command { stdout_to_stderr, ..Command::new(args.command.clone()) });
        let mut control = args.control.control.as_deref().map(Control::open).transpose()?;
        let (mut repeats, mut timing) = (Repeats::default(), Timing { list_runs: args.table, ..Timing::default() });
        let mut previous: Option<Supervisor> = None;
        loop {
            shell("--pre", args.pre.as_deref())?;
            if args.sync {
                rustix::fs::sync();
            }
            let is_first = previous.is_none();
            let mut supervisor = match previous {
                Some(supervisor) => supervisor.again(command.as_ref(), &args.control.delay)?,
                None => Supervisor::new(command.as_ref(), &args.control.delay, control.take())?,
            };
            let run = self.once(&mut supervisor, is_first)?;
            previous = Some(supervisor);
            let afterwards = shell("--post", args.post.as_deref());
            // A run that was cut short would drag the mean down.
            if !run.interrupted || timing.runs.is_empty() {
                repeats.add(&run.layout, &run.tally);
                timing.runs.push(run.elapsed);
            }
            let is_last = run.interrupted || afterwards.is_err() || timing.runs.len() == args.repeat as usize;
            if is_last || args.repeat == 0 {
                self.conclude(&run, &std::mem::take(&mut repeats), &mut timing)?;
                timing.runs.clear();
            }
            if is_last {
                return afterwards.map(|()| run.outcome);
            }
        }
    }

    fn once(&mut self, supervisor: &mut Supervisor, is_first: bool) -> Result<Run> {
        let (args, delay) = (self.args, &self.args.control.delay);
        let target = Target { workload: supervisor.workload_pid(), ..self.target.clone() };
        let at_exec = target.is_workload() && !delay.starts_disabled();
        let start = if at_exec { Start::AtExec } else { Start::WhenEnabled };
        self.work.groups.iter_mut().flatten().for_each(|request| request.start = start);
        if is_first && self.verbosity > 1 {
            opened::show_attributes(&self.notes, &self.work);
        }
        let mut counting = opened::open(self.catalog, &self.work, &target, self.summing.aggregation)?;
        if is_first && self.verbosity > 0 {
            opened::explain(&self.notes, &counting);
        }
        let machine = self.machine(&counting, &target);
        let layout = Layout::new(opened::events(&counting, &self.work), &machine, self.summing);
        let start_log = |path| CountLog::start(path, &counting, &machine.threads, self.stored_settings());
        let log = self.recording.map(start_log).transpose()?;
        let duration = |milliseconds: u32| Duration::from_millis(milliseconds.into());
        let schedule = Schedule {
            delay,
            interval: args.interval_print.map(duration),
            intervals: args.interval_count,
            timeout: args.timeout.map(duration),
            is_controlled: args.control.control.is_some(),
        };
        let counted = counting.run(supervisor, &target, &schedule, log, |progress| {
            match progress {
                Progress::Interval { before, now, time } => {
                    let tally = layout.tally(&before.values, &now.values, now.duration.saturating_sub(before.duration));
                    self.sink.interval(&layout.table(&tally, &self.work.metrics), time)?;
                }
                Progress::Notice(switched @ Notice::Switched { .. }) => self.notes.line(switched),
                Progress::Notice(other) => self.notes.warn(other),
                Progress::ListEvents(set) => set.events.iter().for_each(|it| self.notes.line(&it.request.spec.name)),
                Progress::Unsuitable => self.notes.warn("that control command is for record"),
            }
            anyhow::Ok(())
        })?;
        let tally = layout.tally(&[], &counted.totals.values, counted.totals.duration);
        Ok(Run { layout, tally, elapsed: counted.elapsed, outcome: counted.outcome, interrupted: counted.interrupted })
    }

    /// What `stat report` must know to sum a recording as this run does.
    fn stored_settings(&self) -> Vec<(u64, u64)> {
        let (aggregation, cache_level) = self.summing.aggregation.stored();
        let mut settings = vec![
            (StatRecord::AGGREGATION, aggregation),
            (StatRecord::INTERVAL, self.args.interval_print.unwrap_or(0).into()),
            (StatRecord::SCALE, (!self.summing.unscaled).into()),
        ];
        // Older perf complains of this setting, but without it the higher aggregations have other numbers.
        settings.extend((aggregation >= 4).then_some((StatRecord::CACHE_LEVEL, cache_level)));
        settings
    }

    /// What the counts are summed by, or stored with. Naming thousands of threads takes as long as counting them.
    fn machine(&self, counting: &Counting, target: &Target) -> Machine {
        let aggregation = self.summing.aggregation;
        let needs_names = aggregation == Aggregation::Thread || self.recording.is_some();
        let threads =
            if needs_names { opened::threads(counting, target, self.args.command.first()) } else { Vec::new() };
        Machine { cpus: opened::cpus(self.catalog, counting, aggregation), threads }
    }

    fn conclude(&mut self, last: &Run, repeats: &Repeats, timing: &mut Timing) -> Result<()> {
        let args = self.args;
        if let Some((signal, program)) = last.outcome.fatal_signal().zip(args.command.first()) {
            self.notes.line(format_args!("{}: {}", program.display(), signals::name(signal)));
        }
        if args.interval_print.is_some() && !args.output.summary {
            return Ok(());
        }
        let tally = if args.repeat > 1 { &repeats.mean(&last.layout) } else { &last.tally };
        let exit = last.outcome.workload.filter(|_| args.repeat < 2 && self.target.is_workload());
        timing.processor = exit.map(|exit| (exit.user_time, exit.system_time));
        let table = last.layout.table(tally, &self.work.metrics);
        self.sink.total(&table, &self.subject(), timing, args.interval_print.is_some())?;
        if self.sink.printer.is_for_people() {
            opened::advise(&self.notes, &table);
        }
        Ok(())
    }

    fn subject(&self) -> String {
        let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match &self.target {
            Target { pids, .. } if !pids.is_empty() => format!("process id '{}'", list(pids)),
            Target { tids, .. } if !tids.is_empty() => format!("thread id '{}'", list(tids)),
            Target { uid: Some(uid), .. } => format!("user id '{uid}'"),
            Target { cpus: Some(cpus), all_cpus: false, .. } => format!("'CPU(s) {cpus}'"),
            target if target.is_system_wide() => "'system wide'".to_owned(),
            _ => format!("'{}'", self.args.command.join(OsStr::new(" ")).display()),
        }
    }
}

fn shell(option: &str, script: Option<&OsStr>) -> Result<()> {
    let Some(script) = script else { return Ok(()) };
    let status = process::Command::new("/bin/sh").arg("-c").arg(script).status().context("cannot run /bin/sh")?;
    if !status.success() {
        bail!("the command of {option} failed ({status})");
    }
    Ok(())
}
