//! Which files make up the recording that a command reads.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use perfo_data::Reader;
use perfo_timeline::Options;

use super::Input;
use crate::Context;
use crate::terminal::{Notes, interrupt};

/// `record --switch-output` adds a dot and this many digits to a name.
const TIMESTAMP_DIGITS: usize = 16;

/// Which recording to read.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct InputArgs {
    /// The recording, or several that follow each other; `-` for standard input [default: that if it is a pipe, else perf.data]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) input: Vec<PathBuf>,

    /// Read a recording or a perf map that belongs to another user
    #[arg(short, long)]
    pub(crate) force: bool,
}

impl InputArgs {
    pub(crate) fn of(path: impl Into<PathBuf>, force: bool) -> Self {
        Self { input: vec![path.into()], force }
    }

    /// The first path that was given, or `-`.
    pub(crate) fn path(&self) -> &Path {
        self.input.first().map_or_else(|| Path::new(if is_piped() { "-" } else { "perf.data" }), PathBuf::as_path)
    }

    /// Every file of the recording. A name that no file has stands for those of its rotation.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let named = [self.path()].into_iter().chain(self.input.iter().skip(1).map(PathBuf::as_path));
        let mut paths: Vec<_> = named.flat_map(|path| rotation_of(path).unwrap_or_else(|| vec![path.into()])).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// What messages call the recording.
    pub(crate) fn name(&self) -> String {
        let more = if self.input.len() > 1 { format!(" and {} more", self.input.len() - 1) } else { String::new() };
        name_of(self.path()) + &more
    }

    /// Takes from the options of an outer command what is not given here.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        if self.input.is_empty() {
            self.input.clone_from(&outer.input);
        }
        self.force |= outer.force;
    }

    /// Reads the header. If the recording proves to be cut, the command fails once it has done what it can.
    pub(crate) fn reader(&self, context: &Context) -> anyhow::Result<Reader> {
        let paths = self.paths();
        if paths.len() > 1 {
            perfo_kernel::limits::raise_file_limit();
        }
        let parts = paths.iter().map(|path| self.open_path(path).with_context(|| name_of(path)));
        let reader = Reader::in_series(parts.collect::<Result<_, _>>()?).map_err(|mismatch| {
            let [earlier, later] = mismatch.parts.map(|index| name_of(&paths[index]));
            anyhow!("{earlier} and {later} cannot be read as one recording: {mismatch}")
        });
        let reader = reader?.context("no recording is named")?;
        context.await_verdict(self.name(), reader.verdict());
        Ok(reader)
    }

    /// Whether the recording can be read more than once, unlike a pipe.
    pub(crate) fn is_stored(&self) -> bool {
        self.paths().iter().all(|path| path.is_file() || path.is_dir())
    }

    fn open_path(&self, path: &Path) -> anyhow::Result<Reader> {
        if path == "-" {
            if is_piped() {
                // Ctrl-C is how `record -o - | ...` is ended, and the result is still wanted.
                interrupt::outlast_one()?;
            }
            return Ok(Reader::from_file(standard_input()?)?);
        }
        self.ensure_trusted(path)?;
        Ok(Reader::open(path)?)
    }

    /// Fails unless the file is the user's or root's, or `-f` was given.
    pub(crate) fn ensure_trusted(&self, path: &Path) -> anyhow::Result<()> {
        let owner = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.input.is_empty() => {
                bail!("no such file; make one with `record`, or name another with -i")
            }
            about => about?.uid(),
        };
        if !self.force && owner != 0 && owner != rustix::process::geteuid().as_raw() {
            bail!("it belongs to another user; add -f to read it all the same");
        }
        Ok(())
    }

    /// Opens the recording for consuming, with a progress bar.
    pub(crate) fn open(&self, context: &Context, options: Options) -> anyhow::Result<Input> {
        Ok(self.resume(self.reader(context)?, &context.notes, options))
    }

    /// Likewise, for a command that had to see the header first.
    pub(crate) fn resume(&self, reader: Reader, notes: &Notes, mut options: Options) -> Input {
        options.search.kcore_dir = self.paths().iter().map(|path| path.join("kcore_dir")).find(|copy| copy.is_dir());
        Input::new(self.name(), reader, notes, options)
    }
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// The files that `--switch-output` has made of `path`, if there are any and it is not there itself.
fn rotation_of(path: &Path) -> Option<Vec<PathBuf>> {
    let name = path.file_name().filter(|_| path != "-" && path.symlink_metadata().is_err())?;
    let entries =
        path.with_file_name(".").read_dir().ok()?.flatten().map(|entry| path.with_file_name(entry.file_name()));
    let is_stamp = |stamp: &[u8]| stamp.len() == TIMESTAMP_DIGITS && stamp.iter().all(u8::is_ascii_digit);
    let is_part =
        |part: &PathBuf| part.file_stem() == Some(name) && part.extension().is_some_and(|it| is_stamp(it.as_bytes()));
    Some(entries.filter(is_part).collect::<Vec<_>>()).filter(|parts| !parts.is_empty())
}

fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn is_piped() -> bool {
    standard_input().and_then(|file| file.metadata()).is_ok_and(|about| about.file_type().is_fifo())
}
