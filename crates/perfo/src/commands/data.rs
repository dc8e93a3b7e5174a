//! `perfo data convert`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Parser, Subcommand};
use perfo_analysis::profile::{Profile, Query};
use perfo_files::Folder;
use perfo_stacks::{Detail, Leaf, Pipeline, Source, Unnamed};
use perfo_view::export::{Ctf, Export, Json, Parquet, write_firefox, write_pprof};

use crate::reading::{Input, InputArgs, ProfileArgs, SourceArgs};
use crate::{Context, destination, options};

/// Convert a recording for pprof, the Firefox Profiler, SQL engines and trace viewers
#[derive(Parser)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write a recording in another format
    Convert(Convert),
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("format").required(true)), arg(options::no_effect("verbose").short('v')))]
#[command(mut_arg("force", |force| force.help("Replace the output, and read files that belong to another user")))]
struct Convert {
    #[command(flatten)]
    input: InputArgs,
    /// Write a gzipped pprof profile
    #[arg(long, value_name = "FILE", group = "format")]
    to_pprof: Option<PathBuf>,
    /// Write a profile for profiler.firefox.com
    #[arg(long, value_name = "FILE", group = "format")]
    to_firefox: Option<PathBuf>,
    /// Write a Parquet table with a row for each sample
    #[arg(long, value_name = "FILE", group = "format")]
    to_parquet: Option<PathBuf>,
    /// Write perf's JSON
    #[arg(long, value_name = "FILE", group = "format", conflicts_with_all = ["inline", "short_names"])]
    to_json: Option<PathBuf>,
    /// Write a Common Trace Format folder
    #[arg(long, value_name = "DIR", group = "format", conflicts_with_all = ["inline", "short_names"])]
    #[arg(conflicts_with_all = ["max_stack", "stop_bt", "stitch_lbr", "exact_leaf"])]
    to_ctf: Option<PathBuf>,
    /// CTF: add the names, forks, exits and mappings of tasks
    #[arg(long, conflicts_with_all = ["to_pprof", "to_firefox", "to_parquet", "to_json"])]
    all: bool,
    /// CTF: show the time of day
    #[arg(long, conflicts_with_all = ["to_pprof", "to_firefox", "to_parquet", "to_json"])]
    tod: bool,
    /// Parquet: the name of the machine, in place of the recorded one
    #[arg(long, value_name = "NAME", conflicts_with_all = ["to_pprof", "to_firefox", "to_json", "to_ctf"])]
    host: Option<String>,
    /// Firefox: the event to write; pprof: the one that it shows first
    #[arg(short, long, conflicts_with_all = ["to_parquet", "to_json", "to_ctf"])]
    event: Option<String>,
    #[command(flatten)]
    profile: ProfileArgs,
}

type Writer = fn(&Convert, &Context, &mut Input, &Path) -> Result<u64>;

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let Args { action: Action::Convert(args) } = options::parse(context, words)?;
    let formats: [(_, _, Writer); _] = [
        ("pprof", &args.to_pprof, Convert::pprof),
        ("Firefox Profiler", &args.to_firefox, Convert::firefox),
        ("Parquet", &args.to_parquet, Convert::parquet),
        ("JSON", &args.to_json, Convert::json),
        ("CTF", &args.to_ctf, Convert::ctf),
    ];
    for (format, path, write) in formats {
        let Some(path) = path else { continue };
        args.input.paths().iter().try_for_each(|recording| destination::ensure_apart(path, recording))?;
        let is_taken = path.is_file() || !files_in(path).is_empty();
        ensure!(args.input.force || !is_taken || path == "-", "{} exists; add -f to replace it", path.display());

        let is_binary = args.to_pprof.is_some() || args.to_parquet.is_some();
        ensure!(!(path == "-" && is_binary && io::stdout().is_terminal()), "{format} data is not for a terminal");

        let mut input = args.profile.open(context, &args.input, SourceArgs::default())?;
        let samples = write(&args, context, &mut input, path)?;
        let (from, to) = (&input.name, path.display());
        context.notes.line(format_args!("[ perf data convert: Converted '{from}' into {format} data '{to}' ]"));
        let megabytes = size_of(path) as f64 / f64::from(1 << 20);
        context
            .notes
            .line(format_args!("[ perf data convert: Converted and wrote {megabytes:.3} MB ({samples} samples) ]"));
        // There is only one format, and the exit frees this sooner.
        std::mem::forget(input);
    }
    Ok(ExitCode::SUCCESS)
}

/// The names in `folder`, apart from the drafts that a killed run left there.
fn files_in(folder: &Path) -> Vec<OsString> {
    Folder::open(folder).iter().for_each(perfo_files::remove_abandoned_drafts);
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

fn size_of(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().flat_map(|entry| entry.metadata()).map(|about| about.len()).sum(),
        Err(_) => path.metadata().map_or(0, |about| about.len()),
    }
}

fn count(profile: &Profile, is_written: impl Fn(u32) -> bool) -> u64 {
    profile.samples.iter().filter(|sample| is_written(sample.event)).map(|sample| u64::from(sample.count)).sum()
}

impl Convert {
    fn pprof(&self, context: &Context, input: &mut Input, path: &Path) -> Result<u64> {
        let detail =
            Detail { offset: true, source: Source::Callers, unnamed: Unnamed::ByOffset, ..self.profile.detail() };
        let shape = Query { detail, ..Query::default() };
        let profile = self.profile.fold(input, &shape, self.event.as_deref())?;
        let session = &input.session;
        destination::write(context, path, |mut out| {
            Ok(write_pprof(&profile, session.header(), session.timeline(), &mut out)?)
        })?;
        Ok(count(&profile, |_| true))
    }

    fn firefox(&self, context: &Context, input: &mut Input, path: &Path) -> Result<u64> {
        let shape = Query { detail: self.profile.detail(), times: true, ..Query::default() };
        let profile = self.profile.fold(input, &shape, self.event.as_deref())?;
        let (measure, header) = (&profile.measures[0], input.session.header());
        destination::write(context, path, |out| Ok(write_firefox(&profile, measure, header, &measure.name, out)?))?;
        if self.event.is_none() && profile.has_other_measures() {
            context.notes.note(format_args!("wrote {}; choose another event with -e", measure.name));
        }
        Ok(count(&profile, |event| measure.events.contains(&event)))
    }

    fn parquet(&self, context: &Context, input: &mut Input, path: &Path) -> Result<u64> {
        let pipeline = self.profile.pipeline(input, Leaf::Exact)?;
        destination::write(context, path, |out| {
            let table = Parquet::new(input.session.header(), self.profile.detail(), self.host.as_deref(), out)?;
            stream(&pipeline, input, table)
        })
    }

    fn json(&self, context: &Context, input: &mut Input, path: &Path) -> Result<u64> {
        let pipeline = self.profile.pipeline(input, Leaf::IfEmpty)?;
        destination::write(context, path, |out| {
            let document = Json::new(input.session.header(), input.recorded_at, out)?;
            stream(&pipeline, input, document)
        })
    }

    fn ctf(&self, _: &Context, input: &mut Input, path: &Path) -> Result<u64> {
        ensure!(path != "-" && !path.is_file(), "a CTF trace is a folder, so it cannot go to {}", path.display());
        let old = files_in(path);
        let is_of_trace = |name: &OsString| name == "metadata" || name.to_string_lossy().starts_with("perf_stream");
        ensure!(old.iter().all(is_of_trace), "{} holds files that are not a trace", path.display());
        let mut pipeline = self.profile.pipeline(input, Leaf::AsRecorded)?;
        pipeline.filter.times_of_records = true;
        destination::write_folder(path, &old, |draft| {
            let trace = Ctf::new(input.session.header(), draft, self.all, self.tod)?;
            stream(&pipeline, input, trace)
        })
    }
}

fn stream(pipeline: &Pipeline, input: &mut Input, mut export: impl Export) -> Result<u64> {
    pipeline.stream(&mut input.session, &mut export)?;
    input.conclude();
    Ok(export.finish()?)
}
