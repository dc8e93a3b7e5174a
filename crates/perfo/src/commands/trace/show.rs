//! Takes a session's samples through the tracer to the output.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use perfo_analysis::trace::{Files, Grouping, Settings, SyscallFilter, Tracer};
use perfo_data::Header;
use perfo_stacks::{Pipeline, StackBuilder, Step, Switch};
use perfo_timeline::{SampleView, Session};
use perfo_tracepoint::TracingData;
use perfo_tracepoint::syscalls::{Style, Table};
use perfo_view::trace::{Layout, Printer, SummaryStyle, write_summary};

use super::Args;
use super::choice::Choice;
use crate::commands::preset::has_cgroups;
use crate::commands::record::target_options::TargetOptions;
use crate::{Context, destination, options};

/// Why consuming ends before the session does.
enum Stop {
    /// All that was asked for has been shown.
    Enough,
    Failed(anyhow::Error),
}

impl From<perfo_timeline::Error> for Stop {
    fn from(error: perfo_timeline::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Show<'a> {
    args: &'a Args,
    tracer: Tracer,
    printer: Printer,
    has_calls: bool,
    pub(super) pipeline: Pipeline,
    lines_left: u64,
    text: Vec<u8>,
}

impl<'a> Show<'a> {
    /// `event_lines` has, for each event of `header`, how many of its samples to show.
    pub(super) fn new(
        context: &Context,
        args: &'a Args,
        header: &Header,
        table: Table,
        choice: &Choice,
        event_lines: Vec<u64>,
        has_many_threads: bool,
    ) -> Result<Self> {
        let formats = TracingData::of(header)?;
        let layout = layout(context, args, choice, has_many_threads)?;
        let printer = Printer::new(&header.events, formats.as_ref(), &table, layout);
        let settings = Settings {
            selection: choice.calls.clone().unwrap_or(SyscallFilter::Only(HashSet::new())),
            least_duration: (args.duration.unwrap_or(0.0) * 1e6) as u64,
            failures_only: args.failure,
            shows_unfinished: args.has_lines() && args.duration.is_none() && !args.failure && args.min_stack.is_none(),
            event_lines,
            grouping: args.grouping(),
        };
        let tracer = Tracer::new(&header.events, formats.as_ref(), table, settings);
        ensure!(!args.sched || tracer.sees_runtime(), "--sched needs sched:sched_stat_runtime, which was not recorded");
        ensure!(
            args.grouping() != Grouping::Cgroup || has_cgroups(header),
            "the recording has no control groups; record with --all-cgroups"
        );
        let find = |name: &String| {
            let position = header.events.iter().position(|event| event.name == *name);
            position.ok_or_else(|| options::usage(format!("'{name}' cannot be a switch: it is not among the events")))
        };
        let mut pipeline = Pipeline::default();
        pipeline.filter.switch = Switch {
            on: args.switch_on.as_ref().map(find).transpose()?,
            off: args.switch_off.as_ref().map(find).transpose()?,
            show: args.show_on_off_events,
            is_filtered: true,
        };
        pipeline.filter.hidden_tasks = args.filter_pids.iter().copied().collect();
        Ok(Self {
            args,
            has_calls: choice.calls.is_some() && tracer.sees_calls(),
            tracer,
            printer,
            pipeline,
            lines_left: args.max_events.unwrap_or(u64::MAX),
            text: Vec::new(),
        })
    }

    /// Whether there can be anything more to show.
    pub(super) fn has_work(&self) -> bool {
        self.lines_left > 0 && (self.has_calls || self.tracer.awaits_events())
    }

    pub(super) fn files(&mut self) -> &mut Files {
        &mut self.tracer.files
    }

    /// Keeps to the tasks and processors of `target`.
    pub(super) fn only(&mut self, target: &TargetOptions) {
        self.pipeline.filter.pids = target.pid.iter().map(|pid| pid.cast_signed()).collect();
        self.pipeline.filter.tids = target.tid.iter().map(|tid| tid.cast_signed()).collect();
        self.pipeline.filter.cpus = target.cpu.iter().flat_map(|cpus| cpus.iter()).map(u32::cast_signed).collect();
    }

    /// Shows the whole trace, and its totals if they are asked for.
    pub(super) fn consume(&mut self, session: &mut Session) -> Result<()> {
        let mut out = open_output(self.args.output.as_deref())?;
        if self.has_calls && self.has_work() && !self.args.has_lines() && !self.args.print_sample {
            self.pipeline.stream(session, &mut self.tracer)?;
        } else {
            self.write_lines(session, &mut out)?;
        }
        if self.args.has_summary() {
            let rows = self.args.max_summary.filter(|&rows| rows > 0).unwrap_or(usize::MAX);
            let style = SummaryStyle { errors: self.args.errno_summary, runtime: self.args.sched, rows };
            let mut out = io::BufWriter::new(out);
            write_summary(&self.tracer.totals(), session.timeline(), style, &mut out)?;
            out.flush()?;
        }
        Ok(())
    }

    fn write_lines(&mut self, session: &mut Session, out: &mut File) -> Result<()> {
        let traced = std::mem::take(&mut self.pipeline).for_each(session, |step| {
            match step {
                Step::Sample(view, perfo_stacks::Choice::Kept, stacks) if self.lines_left > 0 => {
                    self.sample(view, stacks)
                }
                Step::Sample(..) => {}
                Step::Record(view, ..) => self.tracer.record(view),
                Step::Pause => match out.write_all(&self.text).map(|()| self.text.clear()) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(Stop::Failed(error.into())),
                    Ok(()) if self.has_work() => {}
                    _ => return Err(Stop::Enough),
                },
            }
            Ok(())
        });
        if let Err(Stop::Failed(error)) = traced {
            return Err(error);
        }
        Ok(())
    }

    #[inline]
    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        self.printer.start_at(view.sample.id.time);
        if self.args.print_sample {
            self.printer.print_sample(view, &mut self.text);
        }
        self.tracer.sample(view, |line| {
            if self.args.has_lines() && self.lines_left > 0 && self.printer.print(line, view, stacks, &mut self.text) {
                self.lines_left -= 1;
            }
        });
    }
}

fn layout(context: &Context, args: &Args, choice: &Choice, has_many_threads: bool) -> Result<Layout> {
    let setting = |name: &str, usual| context.config.bool(&format!("trace.{name}")).map(|set| set.unwrap_or(usual));
    let names = setting("show_arg_names", true)?;
    Ok(Layout {
        // Without names, only its place says which argument a value is.
        style: Style {
            names,
            zeros: setting("show_zeros", false)? || !names,
            prefixes: setting("show_prefix", false)?,
        },
        time: setting("show_timestamp", true)?,
        absolute_time: args.time,
        cpu: args.show_cpu,
        duration: setting("show_duration", true)? && (choice.calls.is_some() || args.pf.is_some()),
        thread: has_many_threads,
        name: args.comm.unwrap_or(true),
        call_width: context.config.number::<u8>("trace.args_alignment")?.unwrap_or(70).into(),
        print_fmt: args.libtraceevent_print
            || context.config.string("trace.tracepoint_beautifiers") == Some("libtraceevent"),
        bitmask_list: args.bitmask_list,
        verbose: args.verbose > 0,
        stack_depth: args.min_stack.unwrap_or(0)..args.max_stack.unwrap_or(usize::MAX),
    })
}

/// Standard error, or a new file at `path`. An earlier trace there is kept as `PATH.old`.
fn open_output(path: Option<&Path>) -> Result<File> {
    let Some(path) = path else { return Ok(io::stderr().as_fd().try_clone_to_owned()?.into()) };
    let place = perfo_files::Destination::at(path).with_context(|| destination::cannot_write(path))?;
    if place.found().is_some_and(|about| about.is_file() && about.len() > 0) {
        fs::rename(place.path(), place.path().with_added_extension("old"))
            .with_context(|| format!("cannot keep {}", path.display()))?;
    }
    destination::create(path)
}
