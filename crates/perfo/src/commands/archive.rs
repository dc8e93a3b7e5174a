//! `perfo archive`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use bzip2::Compression;
use bzip2::bufread::BzEncoder;
use bzip2::read::MultiBzDecoder;
use clap::Parser;
use perfo_binary::{BuildIdCache, CacheEntry, Cached};
use perfo_data::BuildId;
use perfo_timeline::{ModuleId, Options, Session};
use rayon::prelude::*;

use crate::reading::{InputArgs, SymbolArgs};
use crate::{Context, options};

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
        let count = unpack(&archive, &cache).with_context(|| archive.display().to_string())?;
        context.notes.note(format_args!("put {count} files into {}", cache.root().display()));
        return Ok(ExitCode::SUCCESS);
    }
    let listed =
        args.exclude_buildids.map(|path| fs::read_to_string(&path).with_context(|| path.display().to_string()));
    let listed = listed.transpose()?.unwrap_or_default();
    let mut done: BTreeSet<BuildId> =
        listed.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();

    let recording = args.file.unwrap_or_else(|| "perf.data".into());
    let archive = recording.with_added_extension("tar.bz2");
    let search = SymbolArgs::default().search(context, args.force)?;
    let mut input = InputArgs { input: Some(recording), force: args.force }
        .open(&context.notes, Options { search, ..Options::default() })?;
    let hit = modules_hit(&mut input.session).with_context(|| input.name.clone())?;
    input.conclude();

    let folder = archive.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let staged =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let mut builder = tar::Builder::new(ParallelBzip2 { out: staged.as_file(), pending: Vec::new() });
    let mut packed = 0;
    for module in hit.into_iter().map(|id| input.session.timeline().module(id)) {
        let Some(binary) = module.binary() else { continue };
        let Some(build_id) = module.build_id else {
            if !module.long_name.starts_with('[') {
                context.notes.warn(format_args!("{} is left out: it has no build-id", module.long_name));
            }
            continue;
        };
        if !done.insert(build_id) {
            continue;
        }
        match (&binary.files_to_keep()[..], binary.problem()) {
            ([], Some(problem)) => context.notes.warn(format_args!("{} is left out: {problem}", module.long_name)),
            (files, _) => {
                append(&mut builder, &CacheEntry::new(Path::new(module.path()), build_id), files)?;
                packed += 1;
            }
        }
    }
    ensure!(packed > 0 || !listed.is_empty(), "{}: there is no binary with a build-id to pack", input.name);
    builder.into_inner()?.flush()?;
    staged.persist(&archive)?;
    let program = context.notes.program();
    let mut out = context.stdout()?;
    writeln!(
        out,
        "Packed {packed} binaries. On the other machine, run: {program} archive --unpack {}",
        archive.display()
    )?;
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

fn modules_hit(session: &mut Session) -> Result<BTreeSet<ModuleId>> {
    let mut states = vec![(BTreeSet::new(), Vec::new()); session.threads()];
    session.fold(&mut states, |(hit, frames), view| {
        view.stack(frames);
        let branches = view.sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        let others = branches.map(|address| view.locate_anywhere(address)).chain([view.leaf()]);
        hit.extend(frames.iter().copied().chain(others).map(|frame| frame.place.module));
    })?;
    Ok(states.into_iter().flat_map(|(hit, _)| hit).collect())
}

fn append(builder: &mut tar::Builder<impl Write>, entry: &CacheEntry, files: &[(Cached, &[u8])]) -> io::Result<()> {
    let header = |kind, size: usize| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size as u64);
        header.set_mode(0o700);
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_secs()));
        header
    };
    for (what, contents) in files {
        builder.append_data(
            &mut header(tar::EntryType::Regular, contents.len()),
            entry.directory.join(what.file_name()),
            *contents,
        )?;
    }
    builder.append_link(&mut header(tar::EntryType::Symlink, 0), &entry.link, entry.link_target())
}

/// Only files of the cache's own kinds are taken, and the cache places them, so an archive cannot write elsewhere.
fn unpack(archive: &Path, cache: &BuildIdCache) -> Result<usize> {
    let mut count = 0;
    for member in tar::Archive::new(MultiBzDecoder::new(File::open(archive)?)).entries()? {
        let member = member.context("not a bzip2-compressed tar file")?;
        let path = member.path()?.into_owned();
        let what = Cached::ALL.into_iter().find(|what| path.ends_with(what.file_name()));
        let place = path.parent().and_then(|it| Some((it.parent()?, it.file_name()?.to_str()?.parse().ok()?)));
        if let (Some(what), Some((name, build_id)), true) = (what, place, member.header().entry_type().is_file()) {
            cache.add_contents(name, &build_id, what, member, false).with_context(|| path.display().to_string())?;
            count += 1;
        }
    }
    ensure!(count > 0, "it holds no binaries");
    Ok(count)
}

/// bzip2 works in blocks anyway, and its readers accept one stream after another.
struct ParallelBzip2<W> {
    out: W,
    pending: Vec<u8>,
}

const BZIP2_BLOCK: usize = 900_000;

impl<W: Write> Write for ParallelBzip2<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= 8 * BZIP2_BLOCK * rayon::current_num_threads() {
            self.flush()?;
        }
        self.pending.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let compress = |block| {
            let mut stream = Vec::new();
            BzEncoder::new(block, Compression::best()).read_to_end(&mut stream).map(|_| stream)
        };
        let streams: io::Result<Vec<_>> = self.pending.par_chunks(BZIP2_BLOCK).map(compress).collect();
        self.pending.clear();
        streams?.iter().try_for_each(|stream| self.out.write_all(stream))
    }
}
