//! `perfo record`.

mod output_options;
pub(crate) mod sample_options;
pub(crate) mod target_options;
pub(crate) mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::{ArgAction, Parser};
use output_options::OutputOptions;
use perfo_binary::{Cached, open_regular, running};
use perfo_data::{AttrFlags, Header};
use perfo_events::Catalog;
use perfo_kernel::signals;
use perfo_kernel::workload::Command;
use perfo_record::{
    EventListing, Keeping, Notice, Outcome, Output, Recorder, Settings, Synthesis, Written, parse_lanes,
};
use perfo_view::describe::{EventDetail, attr_table, event_groups, event_list};
use sample_options::SampleOptions;
use target_options::{ControlOptions, TargetOptions, selections};

use crate::Context;
use crate::options::{self, Given};
use crate::terminal::Notes;

const NO_TRACE: &str = "hardware tracing is not supported";

/// Sample a command or a running system into perf.data
#[derive(Parser)]
#[command(arg(options::left_out("snapshot", NO_TRACE).short('S')), arg(options::left_out("aux-sample", NO_TRACE)))]
#[command(arg(options::left_out("setup-filter", "--filter needs no BPF program here, and so no privileges")))]
pub(super) struct Args {
    /// The events to sample; see `list` [default: cycles, or else cpu-clock]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Keep only the samples of the last -e that pass this test
    #[arg(long, value_name = "TEST")]
    filter: Vec<String>,
    /// Leave the recorder itself out of the last -e
    #[arg(long, action = ArgAction::Count)]
    exclude_perf: u8,
    /// Confine the events before it to these cgroups: one for each, or one for all
    #[arg(short = 'G', long, value_name = "NAMES")]
    cgroup: Vec<String>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(super) quiet: bool,
    /// Show the events as they are recorded; twice, the attributes that the kernel was given
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Do not ask .NET to list its code, which then has no names; other runtimes are only read
    #[arg(long)]
    pub(super) no_jit_setup: bool,
    /// Check the options, and stop
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    pub(super) target: TargetOptions,
    /// Do not follow new threads and processes; the default with -t
    #[arg(short = 'i', long)]
    no_inherit: Option<bool>,
    /// Give each thread a ring, not each CPU; new threads are not followed
    #[arg(long)]
    per_thread: bool,

    #[command(flatten)]
    control: ControlOptions,
    /// Keep only the latest samples, and write them at SIGUSR2 and at the end
    #[arg(long)]
    overwrite: bool,

    #[command(flatten)]
    pub(super) samples: SampleOptions,

    #[command(flatten)]
    pub(super) output: OutputOptions,
    /// Keep this image of the running kernel with the recording's binaries
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    #[command(flatten)]
    tuning: TuningOptions,

    /// The command to run
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None)]
    pub(super) command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tuning")]
struct TuningOptions {
    /// The size of each ring, in pages or with K, M or G [default: what suits the events and the limits]
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    mmap_pages: Option<usize>,
    /// Run the recorder at this real-time priority
    #[arg(short, long, value_name = "PRIORITY")]
    realtime: Option<u32>,
    /// Write a directory, with a thread and a file for each cpu, core, package, numa node or CPUS/AFFINITY:...
    #[arg(long, value_name = "LAYOUT", num_args = 0..=1, require_equals = true, default_missing_value = "cpu")]
    threads: Option<String>,
    /// Drain each ring from its own CPU or NUMA node
    #[arg(long, value_name = "PLACE", value_parser = ["cpu", "node"], conflicts_with = "threads")]
    affinity: Option<String>,
    /// What to describe of running tasks: all, no, or a list of task, mmap and cgroup
    #[arg(long, value_name = "KINDS", value_parser = values::synthesis)]
    synth: Option<Synthesis>,
    /// Describe running tasks when a file ends, not when it begins
    #[arg(long)]
    tail_synthesize: bool,
    /// How many threads describe them
    #[arg(long, value_name = "N", default_value_t = 1)]
    num_thread_synthesize: usize,
    /// The most milliseconds to spend on the maps of one process [default: 500]
    #[arg(long, value_name = "MS")]
    proc_map_timeout: Option<u64>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    Job::parse(context, words)?.run(context)
}

/// A recording that is to be made: the user's options, to which another command may add its own.
pub(super) struct Job {
    pub(super) args: Args,
    /// Those whose order matters.
    pub(super) given: Vec<Given>,
}

impl Job {
    pub(super) fn parse(context: &Context, words: &[OsString]) -> Result<Self> {
        options::parse_in_order(context, words).map(|(args, given)| Self { args, given })
    }

    /// Records `events` too, before those of the user.
    pub(super) fn add_events<'a>(&mut self, events: impl IntoIterator<Item = &'a str>, without_recorder: bool) {
        let options = |event: &str| {
            let exclusion = without_recorder.then(|| Given { id: "exclude_perf".into(), value: None });
            [Given { id: "event".into(), value: Some(event.into()) }].into_iter().chain(exclusion)
        };
        self.given.splice(..0, events.into_iter().flat_map(options));
    }

    pub(super) fn run(self, context: &Context) -> Result<ExitCode> {
        Ok(record(context, self)?.map_or(ExitCode::SUCCESS, |outcome| outcome.pass_on().into()))
    }
}

/// Makes a recording, and says how it ended; none for a dry run.
pub(super) fn record(context: &Context, mut job: Job) -> Result<Option<Outcome>> {
    job.add_events(job.args.samples.wall.then_some("cpu-clock/name=wall-clock/"), false);
    let Job { args, mut given } = job;
    let notes = context.notes.quiet(args.quiet);
    let programs = super::bpf::Programs::load(context, &mut given)?;
    let mut settings = args.settings(context, &given)?;
    programs.prepare(&mut settings.events)?;
    let parts = if args.tuning.threads.is_some() { settings.lanes.len() } else { 0 };
    let output = args.output.output(context, parts)?;
    if let Some(command) = &mut settings.command {
        command.stdout_to_stderr = output.path.is_none();
    }
    if args.dry_run {
        return Ok(None);
    }
    if let Some(path) = &args.vmlinux {
        keep_kernel_image(path, &settings.keeping).with_context(|| format!("cannot keep {}", path.display()))?;
    }

    let recorder = Recorder::open(settings)?;
    programs.attach(recorder.events())?;
    let header = recorder.header().clone();
    match context.verbosity(args.verbose) {
        0 => {}
        1 => tell(&notes, &Notice::ListEvents(EventListing::Verbose), &header),
        _ => debug_attrs(&notes, &recorder),
    }
    let written = output.record(recorder, &mut |notice| tell(&notes, &notice, &header))?;
    written.summary.notices.iter().for_each(|notice| tell(&notes, notice, &header));
    conclude(&notes, &output, &written);
    let outcome = written.summary.outcome;
    if let Some((signal, program)) = outcome.fatal_signal().zip(args.command.first()) {
        notes.note(format_args!("{} was ended by {}", program.display(), signals::name(signal)));
    }
    Ok(Some(outcome))
}

impl Args {
    fn settings(&self, context: &Context, given: &[Given]) -> Result<Settings> {
        let (catalog, tuning, target) = (Catalog::new(), &self.tuning, self.target.target());
        let mut sampling = self.samples.sampling(&context.config)?;
        sampling.flags.set(AttrFlags::INHERIT, !self.no_inherit.unwrap_or(!target.tids.is_empty()));
        sampling.side_band.set(AttrFlags::BUILD_ID, self.output.names_by_build_id(context)?);
        (sampling.overwrite, sampling.unbuffered) = (self.overwrite, self.output.no_buffering);

        let takes_cpus = target.cpus.is_some() || (!target.attaches() && (target.all_cpus || self.command.is_empty()));
        if self.per_thread && takes_cpus {
            context.notes.quiet(self.quiet).warn("--per-thread has no effect when whole CPUs are recorded");
        }
        if self.per_thread && tuning.threads.is_some() {
            return Err(options::usage("--threads deals out the rings of CPUs, and --per-thread has none"));
        }
        let layout = tuning.threads.as_ref().or(tuning.affinity.as_ref());
        let lanes = layout.map(|layout| parse_lanes(layout, catalog.sysfs(), target.cpus.as_ref())).transpose();

        let usual = tuning.synth.unwrap_or_default();
        let patience = tuning.proc_map_timeout.or(context.config.number("core.proc-map-timeout")?);
        let triggers = self.output.switch_output_event.iter().map(|list| catalog.parse(list).map_err(options::usage));
        let triggers: Vec<_> = triggers.collect::<Result<_>>()?;
        Ok(Settings {
            events: selections(given, &catalog)?,
            triggers: triggers.into_iter().flatten().flat_map(|group| group.events).collect(),
            sampling,
            command: (!self.command.is_empty()).then(|| Command::new(self.command.clone())),
            per_thread: self.per_thread,
            ring_bytes: tuning.mmap_pages,
            lanes: lanes.map_err(options::usage)?.unwrap_or_default(),
            real_time: tuning.realtime.filter(|&priority| priority > 0),
            delay: self.control.delay.clone(),
            control: self.control.control.clone(),
            synthesis: Synthesis {
                at_end: tuning.tail_synthesize,
                patience: patience.map_or(usual.patience, Duration::from_millis),
                threads: tuning.num_thread_synthesize.min(256),
                ..usual
            },
            leaves_runtimes_alone: self.no_jit_setup,
            keeping: self.output.keeping(context)?,
            target,
        })
    }
}

fn keep_kernel_image(path: &Path, keeping: &Keeping) -> Result<()> {
    let cache = keeping.cache.as_ref().context("the build-id cache is off")?;
    let (image, running) = (open_regular(path)?, running::kernel_build_id().context("the kernel has no build-id")?);
    ensure!(perfo_binary::build_id_of(&image)? == Some(running), "it is not the running kernel");
    Ok(cache.add_contents(&std::path::absolute(path)?, &running, Cached::Elf, &image, false)?)
}

/// Shows the settings with which each event was opened.
pub(super) fn debug_attrs(notes: &Notes, recorder: &Recorder) {
    for spec in recorder.events().events.iter().map(|event| &event.request.spec) {
        notes.debug(attr_table(&spec.name, &spec.attr));
    }
}

/// Passes on what the recorder of `header` has to say.
pub(crate) fn tell(notes: &Notes, notice: &Notice, header: &Header) {
    match notice {
        Notice::ListEvents(listing) => notes.line(list_events(header, *listing).trim_end()),
        Notice::Switched { .. } => notes.line(notice),
        Notice::Dumped(_) | Notice::SizeLimit(_) => notes.line(format_args!("[ perf record: {notice} ]")),
        Notice::NoHardwareCounters
        | Notice::SlowInterrupts(_)
        | Notice::RateLimitFell { .. }
        | Notice::RuntimeCaveat(_) => notes.note(notice),
        _ => notes.warn(notice),
    }
}

/// What the control command `evlist` shows.
pub(crate) fn list_events(header: &Header, listing: EventListing) -> String {
    let (frequency, attr) = (listing == EventListing::Frequencies, listing == EventListing::Verbose);
    match listing {
        EventListing::Groups => event_groups(header),
        _ => event_list(header, EventDetail { frequency, attr, ..EventDetail::default() }),
    }
}

/// The two lines that end every recording, which wrappers look for.
fn conclude(notes: &Notes, output: &Output, written: &Written) {
    let megabytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let (size, original) = (megabytes(written.bytes), megabytes(written.uncompressed_bytes));
    let mut line =
        format!("Captured and wrote {size:.3} MB {}", output.path.as_deref().unwrap_or(Path::new("-")).display());
    if output.timestamped {
        line += ".<timestamp>";
    }
    if written.summary.samples > 0 {
        line += &format!(" ({} samples)", written.summary.samples);
    }
    if output.compression.is_some() && size > 0.0 {
        line += &format!(", compressed (original {original:.3} MB, ratio is {:.3})", original / size);
    }
    notes.line(format_args!("[ perf record: Woken up {} times to write data ]", written.summary.rounds));
    notes.line(format_args!("[ perf record: {line} ]"));
}
