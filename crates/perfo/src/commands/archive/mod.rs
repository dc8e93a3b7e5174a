//! `perfo archive`.

mod tarball;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use perfo_analysis::sampled_modules::sampled_modules;
use perfo_binary::{BuildIdCache, CacheEntry};
use perfo_data::BuildId;
use perfo_timeline::{Module, Options};
use tarball::Packer;

use crate::reading::{InputArgs, SymbolArgs, lines_of};
use crate::terminal::Notes;
use crate::{Context, destination, options};

/// Pack the binaries that a recording needs, to read it on another machine
#[derive(Parser)]
#[command(arg(options::left_out("all", "copy the recording beside the archive")))]
pub(super) struct Args {
    /// Put the contents of the archive FILE into the build-id cache [default: perf.data.tar.bz2]
    #[arg(long)]
    unpack: bool,

    /// Leave out the builds listed in this file, as `buildid-cache --list` prints them
    #[arg(long, value_name = "FILE", conflicts_with = "unpack")]
    exclude_buildids: Option<PathBuf>,

    /// Read a recording that belongs to another user
    #[arg(short, long)]
    force: bool,

    /// The recording [default: perf.data]
    file: Option<PathBuf>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    if args.unpack {
        let archive = args.file.unwrap_or_else(|| "perf.data.tar.bz2".into());
        let cache = BuildIdCache::new(context.buildid_dir()?.context("the build-id cache is turned off")?);
        let count = tarball::unpack(&archive, &cache).with_context(|| archive.display().to_string())?;
        context.notes.note(format_args!("put {count} files into {}", cache.root().display()));
    } else {
        pack(context, args)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn pack(context: &Context, args: Args) -> Result<()> {
    let excluded = args.exclude_buildids.as_deref().map(listed_builds).transpose()?;
    let recording = args.file.unwrap_or_else(|| "perf.data".into());
    let archive = recording.with_added_extension("tar.bz2");
    let search = SymbolArgs::default().search(context, args.force)?;
    let mut input = InputArgs::of(recording, args.force).open(context, Options { search, ..Options::default() })?;
    let sampled = sampled_modules(&mut input.session, true).with_context(|| input.name.clone())?;
    input.conclude();

    // It may hold the kernel's addresses, and programs that others cannot read.
    let packed = destination::write_private_file(&archive, |out| {
        let (mut packer, mut done, mut packed) = (Packer::new(out), excluded.clone().unwrap_or_default(), 0);
        for module in sampled.into_iter().map(|id| input.session.timeline().module(id)) {
            if module.binary().and_then(|binary| binary.origin().cache_key()).is_none_or(|key| done.insert(key)) {
                packed += usize::from(add(&mut packer, module, &context.notes)?);
            }
        }
        ensure!(packed > 0 || excluded.is_some(), "{}: there is no binary to pack", input.name);
        packer.finish()?;
        Ok(packed)
    })?;
    let name = archive.to_string_lossy();
    let command = format!("{} archive --unpack {}", context.notes.program(), shlex::try_quote(&name)?);
    Ok(context.print(format!("Packed {packed} binaries. On the other machine, run: {command}\n"))?)
}

/// The build-ids at the start of the lines of a file.
fn listed_builds(path: &Path) -> Result<BTreeSet<BuildId>> {
    let lines = lines_of(path)?;
    // `buildid-list` has only a path on the line of a binary without an id.
    let words = lines.iter().filter_map(|line| line.split_whitespace().next());
    let parse = |word: &str| word.parse().ok().with_context(|| format!("{}: '{word}' is no build-id", path.display()));
    words.filter(|word| !word.starts_with(['/', '[', '#'])).map(parse).collect()
}

/// Packs the files of `module` or says why not, and tells which.
fn add(packer: &mut Packer<'_>, module: &Module, notes: &Notes) -> Result<bool> {
    let Some(binary) = module.binary() else { return Ok(false) };
    let name = &module.long_name;
    let Some(build_id) = binary.origin().cache_key() else {
        if !name.starts_with('[') {
            notes.warn(format_args!(
                "{name} is left out: it has no build-id, and the recording does not say which version ran"
            ));
        }
        return Ok(false);
    };
    let files = binary.files_to_keep();
    if let Some(problem) = binary.problem().filter(|_| files.is_empty()) {
        notes.warn(format_args!("{name} is left out: {problem}"));
        return Ok(false);
    }
    packer.add(&CacheEntry::new(Path::new(module.path()), build_id), &files).with_context(|| name.clone())?;
    Ok(true)
}
