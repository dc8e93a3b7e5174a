//! The options that say where a recording goes, and what is kept with it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use perfo_binary::BuildIdCache;
use perfo_record::{Keeping, Output, Rotation};
use rustix::fs::FileType;

use super::values;
use crate::commands::version::VERSION;
use crate::{Context, options, reading};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputOptions {
    /// The recording; - for standard output [default: standard output if it is a pipe, else perf.data]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Compress with zstd, at a level from 1 to 22 [default: 1]
    #[arg(short = 'z', long, value_name = "LEVEL", value_parser = clap::value_parser!(i32).range(0..=22))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    compression_level: Option<i32>,
    /// Stop when the recording has this size
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_size: Option<u64>,
    /// Go on in a new file at SIGUSR2, and also at a size (100M) or after a time (30s)
    #[arg(long, value_name = "WHEN", value_parser = values::rotation)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "signal")]
    switch_output: Option<Rotation>,
    /// Go on in a new file whenever this event fires
    #[arg(long, value_name = "EVENT")]
    pub(super) switch_output_event: Vec<String>,
    /// Keep only the latest N of those files
    #[arg(long, value_name = "N")]
    switch_max_files: Option<usize>,
    /// Add the time to the file's name
    #[arg(long)]
    timestamp_filename: bool,
    /// Store the times of the first and last sample; always done
    #[arg(long)]
    timestamp_boundary: bool,
    /// Write a directory, with a copy of the kernel's code
    #[arg(long)]
    kcore: bool,
    /// Write only when this many bytes have come
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    mmap_flush: Option<u64>,
    /// Pass on each sample at once
    #[arg(long)]
    pub(super) no_buffering: bool,
    /// Sample on while the disk is busy; always done
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    aio: Option<u8>,
    /// Write no table of build-ids, and keep no binaries
    #[arg(short = 'B', long)]
    no_buildid: Option<bool>,
    /// Keep no copies of binaries in the build-id cache
    #[arg(short = 'N', long)]
    pub(crate) no_buildid_cache: Option<bool>,
    /// List and keep every mapped binary, not only those with samples
    #[arg(long)]
    buildid_all: bool,
    /// Name each mapping's file by its build-id, not its inode; the default
    #[arg(long)]
    buildid_mmap: Option<bool>,
    /// Keep debug files too, from these servers or those in DEBUGINFOD_URLS
    #[arg(long, value_name = "URLS", num_args = 0..=1, require_equals = true, default_missing_value = "system")]
    debuginfod: Option<String>,
}

/// What `record.build-id` can turn off.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Without {
    Nothing,
    Cache,
    Table,
    Mappings,
}

fn configured(context: &Context) -> Result<Without> {
    let setting = context.config.with("record.build-id", |value| match value {
        "cache" | "mmap" => Ok(Without::Nothing),
        "no-cache" => Ok(Without::Cache),
        "skip" => Ok(Without::Table),
        "no-mmap" => Ok(Without::Mappings),
        _ => Err("expected cache, no-cache, skip, mmap or no-mmap"),
    });
    Ok(setting?.unwrap_or(Without::Nothing))
}

impl OutputOptions {
    /// Where to write, in as many `parts` if there are any.
    pub(super) fn output(&self, context: &Context, parts: usize) -> Result<Output> {
        let is_piped = || rustix::fs::fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
        let path = match &self.output {
            Some(path) => Some(path.clone()).filter(|path| path != "-"),
            None => (!is_piped()).then(|| "perf.data".into()),
        };
        if path.is_none() && io::stdout().is_terminal() {
            return Err(options::usage("standard output is a terminal, which is no place for a recording"));
        }
        let rotation = self.switch_output.or((!self.switch_output_event.is_empty()).then_some(Rotation::OnSignal));
        let timestamped = self.timestamp_filename || rotation.is_some();
        let can_be_renamed =
            path.as_ref().is_some_and(|path| path.metadata().map_or(true, |it| it.is_file() || it.is_dir()));
        if timestamped && !can_be_renamed {
            return Err(options::usage("--switch-output and --timestamp-filename need a file: name one with -o"));
        }
        if self.switch_max_files.is_some() && rotation.is_none() {
            return Err(options::usage("--switch-max-files needs --switch-output"));
        }
        Ok(Output {
            path,
            command_line: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
            version: VERSION.to_owned(),
            compression: self.compression_level.filter(|&level| level > 0),
            parts,
            kcore: self.kcore,
            without_build_ids: self.skips_build_ids(context)?,
            size_limit: self.max_size.filter(|&bytes| bytes > 0),
            least_write: (!self.no_buffering).then_some(self.mmap_flush.unwrap_or(1)),
            timestamped,
            rotation,
            most_files: self.switch_max_files.filter(|&most| most > 0),
        })
    }

    fn skips_build_ids(&self, context: &Context) -> Result<bool> {
        Ok(self.no_buildid.unwrap_or(configured(context)? == Without::Table))
    }

    pub(super) fn names_by_build_id(&self, context: &Context) -> Result<bool> {
        Ok(self.buildid_mmap.unwrap_or(configured(context)? != Without::Mappings))
    }

    pub(super) fn keeping(&self, context: &Context) -> Result<Keeping> {
        let is_off = self.no_buildid_cache.unwrap_or(configured(context)? == Without::Cache);
        let is_on = !is_off && !self.skips_build_ids(context)?;
        let debuginfod = match self.debuginfod.as_deref().or(context.config.string("record.debuginfod")) {
            None | Some("off") => None,
            Some(urls) => reading::debuginfod(context, (urls != "system").then(|| urls.to_owned()))?,
        };
        Ok(Keeping {
            debuginfod,
            cache: context.buildid_dir()?.filter(|_| is_on).map(BuildIdCache::new),
            all: self.buildid_all,
        })
    }
}
