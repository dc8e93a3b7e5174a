//! `perfo flamegraph`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context as _, Result};
use clap::{ArgGroup, Parser, ValueEnum};
use perfo_analysis::profile::{Profile, Query};
use perfo_record::CallGraph;
use perfo_stacks::{Detail, Source};
use perfo_view::flame::{Page, Sources, Svg, write_folded};

use super::record;
use crate::reading::{Input, InputArgs, ProfileArgs, SourceArgs};
use crate::{Context, destination, options};

/// Draw a flame graph of a command, a running process or a recording
#[derive(Parser)]
#[command(group(ArgGroup::new("target").args(["command", "attach", "all_cpus"]).multiple(true).conflicts_with("input")))]
pub(super) struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Where to write, or `-` [default: flamegraph.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write [default: by the file's extension]
    #[arg(long)]
    format: Option<Format>,
    /// Open the result in a browser
    #[arg(long)]
    open: bool,
    /// The event to draw and, for a new recording, to sample
    #[arg(short, long)]
    event: Option<String>,
    /// Colour by the change from this older recording
    #[arg(long, value_name = "OLD")]
    diff: Option<PathBuf>,
    /// The heading [default: the name of the program or recording]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Keep source text out of the page
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    recording: RecordingArgs,
    #[command(flatten)]
    profile: ProfileArgs,

    /// The command to run and record
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A new recording")]
struct RecordingArgs {
    /// Record these running processes, until the command ends or Ctrl-C
    #[arg(short = 'p', long, value_name = "PID,...", value_delimiter = ',')]
    attach: Vec<u32>,
    /// With -p, also the children that they have already [default: on]
    #[arg(long, requires = "attach")]
    subprocesses: Option<bool>,
    /// Record the whole machine, likewise
    #[arg(short, long)]
    all_cpus: bool,
    /// Samples per second
    #[arg(short = 'F', long, value_name = "HZ", requires = "target", value_parser = record::values::frequency)]
    freq: Option<u64>,
    /// Draw elapsed time, running and waiting together
    #[arg(long, requires = "target", conflicts_with = "event")]
    wall: bool,
    /// How to get stacks, as for `record`
    #[arg(long, value_name = "METHOD", requires = "target")]
    call_graph: Option<CallGraph>,
    /// Do not ask .NET to list its code, which then has no names
    #[arg(long, requires = "target")]
    no_jit_setup: bool,
    /// Where to keep the recording [default: perf.data]
    #[arg(long, value_name = "FILE", requires = "target")]
    save: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Html,
    Svg,
    #[value(alias = "txt", alias = "collapsed")]
    Folded,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    let (output, format) = args.destination()?;
    let records = !args.command.is_empty() || !args.recording.attach.is_empty() || args.recording.all_cpus;
    if records {
        args.input.input = vec![args.recording.save.clone().unwrap_or_else(|| "perf.data".into())];
    }
    for recording in args.input.paths().iter().chain(&args.diff) {
        destination::ensure_apart(&output, recording)?;
    }

    let is_page = format == Format::Html;
    let source = if is_page { Source::Callers } else { Source::None };
    // Addresses mean nothing from one build to the next.
    let detail = Detail { source, bounds: args.diff.is_none(), ..args.profile.detail() };
    let shape = Query { detail, thread_roots: true, times: is_page, ..Query::default() };
    // The baseline is read first, because a new recording may take the place of its file.
    let baseline = args.diff.clone().map(|path| {
        let mut old = args.profile.open(context, &InputArgs::of(path, args.input.force), args.source)?;
        args.profile.fold(&mut old, &shape, None)
    });
    let baseline = baseline.transpose()?;
    let outcome = if records { record::record(context, args.job(context)?)? } else { None };

    let mut input = args.profile.open(context, &args.input, args.source)?;
    let mut profile = args.profile.fold(&mut input, &shape, args.event.as_deref().filter(|_| !records))?;
    if let Some(baseline) = baseline {
        profile.compare_with(&baseline)?;
    }
    args.draw(context, &input, &profile, &output, format)?;
    input.warn_of_edited_sources();
    if output != Path::new("-") {
        context.notes.note(format_args!("wrote {}", output.display()));
    }
    if args.open {
        let mut browser = Command::new("xdg-open");
        browser.arg(std::path::absolute(&output)?).stdin(Stdio::null()).spawn().context("cannot start xdg-open")?;
    }
    // The exit frees these sooner.
    std::mem::forget((profile, input));
    Ok(outcome.map_or(ExitCode::SUCCESS, |outcome| outcome.pass_on().into()))
}

impl Args {
    fn destination(&self) -> Result<(PathBuf, Format)> {
        let by_extension = |path: &Path| {
            let extension = if path == "-" { "folded".into() } else { path.extension()?.to_string_lossy() };
            Format::from_str(&extension, true).ok()
        };
        match (&self.output, self.format) {
            (Some(path), _) if path == "-" && self.open => Err(options::usage("--open needs a file")),
            (Some(path), format) => match format.or_else(|| by_extension(path)) {
                Some(format) => Ok((path.clone(), format)),
                None => Err(options::usage("name the output .html, .svg or .folded, or give --format")),
            },
            (None, None | Some(Format::Html)) => Ok(("flamegraph.html".into(), Format::Html)),
            (None, Some(Format::Svg)) => Ok(("flamegraph.svg".into(), Format::Svg)),
            (None, Some(Format::Folded)) => Ok(("flamegraph.folded".into(), Format::Folded)),
        }
    }

    fn job(&self, context: &Context) -> Result<record::Job> {
        let mut job = record::Job::parse(context, &[])?;
        job.add_events(self.event.as_deref(), false);
        job.args.output.output = Some(self.input.path().into());
        job.args.target.pid.clone_from(&self.recording.attach);
        job.args.target.subprocesses = self.recording.subprocesses.unwrap_or(true);
        job.args.target.all_cpus = self.recording.all_cpus;
        job.args.samples.freq = self.recording.freq;
        job.args.samples.stacks = true;
        job.args.samples.call_graph = self.recording.call_graph;
        job.args.samples.wall = self.recording.wall;
        job.args.no_jit_setup = self.recording.no_jit_setup;
        job.args.command.clone_from(&self.command);
        Ok(job)
    }

    fn draw(&self, context: &Context, input: &Input, profile: &Profile, output: &Path, format: Format) -> Result<()> {
        let (title, measure) = (&self.title.clone().unwrap_or_else(|| self.default_title(input)), &profile.measures[0]);
        if format != Format::Html && self.event.is_none() && profile.has_other_measures() {
            context.notes.note(format_args!("drawing {}; choose another event with -e", measure.name));
        }
        destination::write(context, output, |mut out| {
            match format {
                Format::Svg => Svg { profile, measure, title }.write(&mut out)?,
                Format::Folded => write_folded(profile, measure, &mut out)?,
                Format::Html => {
                    let sources =
                        if self.no_source { Sources::Omitted } else { Sources::Of(input.session.timeline().library()) };
                    let mut warnings = context.notes.said();
                    warnings.retain(|note| note.starts_with("warning"));
                    warnings.extend(
                        perfo_stacks::shortfalls(input.session.timeline()).map(|shortfall| shortfall.to_string()),
                    );
                    Page { profile, title, warnings: &warnings, sources }.write(&mut out)?;
                }
            }
            Ok(())
        })
    }

    /// Arguments are left out: they may hold secrets, and graphs get passed around.
    fn default_title(&self, input: &Input) -> String {
        let name = |path: &Path| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        let own = name(self.command.first().map_or(Path::new(&input.name), Path::new));
        self.diff.as_deref().map_or_else(|| own.clone(), |old| format!("{own} compared with {}", name(old)))
    }
}
