//! `perfo inject`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{ArgAction, Parser};
use perfo_binary::BuildIdCache;
use perfo_data::BuildId;
use perfo_record::{BuildIds, Error, Injection, JitImages};
use perfo_timeline::{Needs, Options};

use crate::reading::{InputArgs, SymbolArgs, warn_of_jit_faults};
use crate::{Context, destination, options};

const NO_TRACE: &str = "hardware traces are not decoded";
const NO_GUESTS: &str = "a guest's recording cannot be merged into its host's";

/// Rewrite a recording, adding build-ids, callchains or JIT code
#[derive(Parser)]
#[command(args(["itrace", "strip", "vm-time-correlation"].map(|name| options::left_out(name, NO_TRACE))))]
#[command(arg(options::left_out("guest-data", NO_GUESTS)))]
#[command(arg(options::left_out("aslr", "addresses are not remapped")))]
#[command(arg(options::no_effect("unwind-style").action(ArgAction::Set)))]
#[command(mut_arg("input", |input| input.help("The recording [default: standard input]")))]
pub(super) struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// The new recording [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List the build-ids of the binaries that samples fall in
    #[arg(short, long, group = "scope")]
    build_ids: bool,
    /// List the build-ids of all mapped binaries
    #[arg(long)]
    buildid_all: bool,
    /// Put build-ids in the mappings that samples fall in, and drop the other mappings
    #[arg(short = 'B', long, group = "scope")]
    mmap2_buildids: bool,
    /// Put build-ids in all mappings
    #[arg(long)]
    mmap2_buildid_all: bool,
    /// Use these build-ids: pairs such as 'ID PATH' with commas between, or file://LIST
    #[arg(long, value_name = "PAIRS")]
    known_build_ids: Option<String>,
    /// Replace stack dumps and registers with ordinary callchains
    #[arg(long)]
    convert_callchain: bool,
    /// Give the time of each sched_stat event to the sched_switch that began it
    #[arg(short, long)]
    sched_stat: bool,
    /// Turn jitdumps into ELF images beside the output, for perf; perfo reads them as they are
    #[arg(short, long, conflicts_with_all = ["mmap2_buildids", "mmap2_buildid_all"])]
    jit: bool,
    /// Say how much was read
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    let output = args.output.as_deref().filter(|path| *path != "-");
    if output.is_none() && io::stdout().is_terminal() {
        return Err(options::usage("standard output is a terminal: name the new recording with -o"));
    }
    if args.input.input.is_empty() && !io::stdin().is_terminal() {
        args.input.input.push("-".into());
    }
    let scopes = [
        (args.mmap2_buildid_all, BuildIds::AllMappings),
        (args.buildid_all, BuildIds::All),
        (args.mmap2_buildids, BuildIds::HitMappings),
        (args.build_ids, BuildIds::Hit),
    ];
    let injection = Injection {
        build_ids: scopes.into_iter().find_map(|(is_chosen, scope)| is_chosen.then_some(scope)),
        known_build_ids: args.known_build_ids.as_deref().map(known_build_ids).transpose()?.unwrap_or_default(),
        convert_callchains: args.convert_callchain,
        merge_sleeps: args.sched_stat,
        jit: args.jit.then(|| jit_images(context, output)).transpose()?,
    };
    if injection.build_ids.is_none() && args.known_build_ids.is_some() {
        return Err(options::usage("--known-build-ids needs an option that adds build-ids, such as -b"));
    }

    let search = args.symbols.search(context, args.input.force)?;
    let options = Options { search, forget_the_past: true, needs: Needs::Maps, ..Options::default() };
    let summary = match injection.rewrite(args.input.reader(context)?, options, output) {
        Err(Error::System { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
        Err(error @ Error::System { .. }) => return Err(error.into()),
        summary => summary.with_context(|| args.input.name())?,
    };
    summary.damage.iter().for_each(|damage| context.notes.warn(format_args!("{}: {damage}", args.input.name())));
    if let Some(path) = output {
        context.ensure_recordings_whole().with_context(|| format!("{} is not written", path.display()))?;
    }
    warn_of_jit_faults(&summary, &context.notes);
    if context.verbosity(args.verbose) > 0 {
        context.notes.debug(format_args!("{} samples were resolved", summary.samples));
    }
    Ok(ExitCode::SUCCESS)
}

fn jit_images(context: &Context, output: Option<&Path>) -> Result<JitImages> {
    let file = output.filter(|path| !path.starts_with("/dev"));
    let folder = std::path::absolute(file.map_or(Path::new("."), destination::folder_of))?;
    Ok(JitImages { folder, cache: context.buildid_dir()?.map(BuildIdCache::new) })
}

fn known_build_ids(list: &str) -> Result<Vec<(Vec<u8>, BuildId)>> {
    let mut pairs = Vec::new();
    for item in list.split(',') {
        let text = match item.trim().strip_prefix("file://") {
            Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?,
            None => item.to_owned(),
        };
        // `buildid-list` gives a binary that has no build-id a line with its path alone.
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['/', '['])) {
            let pair = line.split_once(' ').and_then(|(id, path)| Some((path.trim().into(), id.parse().ok()?)));
            pairs.push(pair.ok_or_else(|| options::usage(format!("'{line}' is not a build-id and a path")))?);
        }
    }
    Ok(pairs)
}
