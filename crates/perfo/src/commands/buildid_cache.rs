//! `perfo buildid-cache`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use clap::{ArgGroup, Parser};
use perfo_binary::{
    BuildIdCache, CacheEntry, Kind, Library, Origin, Provenance, Search, build_id_of, open_regular, running,
};
use perfo_data::BuildId;
use perfo_files::{DraftFolder, Folder};
use perfo_timeline::{Needs, Options};
use perfo_view::text::printable;

use crate::reading::{self, InputArgs};
use crate::{Context, options};

/// Keep copies of binaries, so that recordings keep their names
#[derive(Parser)]
#[command(group(ArgGroup::new("action").required(true).multiple(true)))]
pub(super) struct Args {
    /// Keep these binaries or debug files
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',', group = "action")]
    add: Vec<PathBuf>,

    /// Like --add, but replace a kept file of the same build
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',', group = "action")]
    update: Vec<PathBuf>,

    /// Keep the running kernel's code; FILE is /proc/kcore
    #[arg(short, long, value_name = "FILE", group = "action")]
    kcore: Option<PathBuf>,

    /// Delete the builds that these files are
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',', group = "action")]
    remove: Vec<PathBuf>,

    /// Delete every build that was ever at these paths
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',', group = "action")]
    purge: Vec<PathBuf>,

    /// Delete everything
    #[arg(short = 'P', long, group = "action")]
    purge_all: bool,

    /// Delete the builds that have not been used for this many days
    #[arg(long, value_name = "DAYS", group = "action")]
    max_age: Option<u32>,

    /// Delete the least recently used builds until the rest fit in SIZE, such as 2G
    #[arg(long, value_name = "SIZE", value_parser = super::record::values::size, group = "action")]
    max_size: Option<u64>,

    /// List the builds that this recording names and the cache lacks
    #[arg(short = 'M', long, value_name = "FILE", group = "action")]
    missing: Option<PathBuf>,

    /// List the kept builds
    #[arg(short, long, group = "action")]
    list: bool,

    /// Read a recording that belongs to another user; copy the kernel's code even if it is kept
    #[arg(short, long)]
    force: bool,

    /// Take paths as this process sees them
    #[arg(long, value_name = "PID")]
    target_ns: Option<u32>,

    /// Download the debug files of what is added [default: the servers in DEBUGINFOD_URLS]
    #[arg(long, value_name = "URLS", num_args = 0..=1, require_equals = true)]
    debuginfod: Option<Option<String>>,

    /// Say what is added and deleted
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

struct Job<'a> {
    context: &'a Context,
    args: &'a Args,
    cache: BuildIdCache,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let cache = BuildIdCache::new(context.buildid_dir()?.context("the build-id cache is turned off")?);
    cache.remove_abandoned_copies();
    let job = Job { context, args: &args, cache };
    let mut status = ExitCode::SUCCESS;
    let mut for_each = |paths: &[PathBuf], action: &dyn Fn(&Path) -> Result<()>| {
        for path in paths {
            if let Err(error) = action(path) {
                context.notes.error(&error.context(path.display().to_string()));
                status = ExitCode::FAILURE;
            }
        }
    };
    for_each(&args.add, &|path| job.add(path, false));
    for_each(&args.update, &|path| job.add(path, true));
    for_each(args.kcore.as_slice(), &|path| job.add_kernel_code(path));
    for_each(&args.remove, &|path| job.remove(path));
    for_each(&args.purge, &|path| job.delete_where(|entry| entry.name == job.name_of(path)));
    if args.purge_all {
        job.delete_where(|_| true)?;
        job.cache.remove_cores()?;
    }
    if args.max_age.is_some() || args.max_size.is_some() {
        job.prune()?;
    }

    let mut rows = args.missing.as_deref().map(|path| job.missing(path)).transpose()?.unwrap_or_default();
    if args.list {
        rows.extend(job.cache.list()?.into_iter().map(|entry| (entry.build_id, entry.name.into_os_string())));
    }
    let mut out = context.stdout()?;
    for (build_id, name) in rows {
        writeln!(out, "{build_id} {}", printable(name.as_encoded_bytes()))?;
    }
    out.finish()?;
    Ok(status)
}

impl Job<'_> {
    fn tell(&self, done: &str, build_id: &BuildId, name: &Path) {
        if self.context.verbosity(self.args.verbose) > 0 {
            self.context
                .notes
                .debug(format_args!("{done} {build_id} {}", printable(name.as_os_str().as_encoded_bytes())));
        }
    }

    /// The path under which a recording would name the file.
    fn name_of(&self, path: &Path) -> PathBuf {
        let resolved = path.canonicalize().ok().filter(|_| self.args.target_ns.is_none());
        resolved.or_else(|| std::path::absolute(path).ok()).unwrap_or_else(|| path.to_owned())
    }

    fn root(&self) -> Option<PathBuf> {
        self.args.target_ns.map(|pid| format!("/proc/{pid}/root").into())
    }

    fn open(&self, name: &Path) -> Result<(File, BuildId)> {
        let file = open_regular(
            &self.root().map_or(name.to_owned(), |root| root.join(name.strip_prefix("/").unwrap_or(name))),
        )?;
        let build_id = build_id_of(&file)?.context("it has no build-id; link it with -Wl,--build-id")?;
        Ok((file, build_id))
    }

    fn add(&self, path: &Path, replace: bool) -> Result<()> {
        let name = self.name_of(path);
        let (file, build_id) = self.open(&name)?;
        let configured = self.context.config.string("buildid-cache.debuginfod");
        let urls =
            self.args.debuginfod.clone().or_else(|| configured.map(|urls| (urls != "system").then(|| urls.to_owned())));
        let debuginfod = urls.map(|urls| reading::debuginfod(self.context, urls)).transpose()?.flatten();
        let library = Library::new(Search { symfs: self.root(), debuginfod, ..Search::default() }, Provenance::live());
        library.offer(build_id, &file)?;
        let binary = library.binary(&Origin { build_id: Some(build_id), ..Origin::new(Kind::File, &name) });
        for (what, contents) in binary.files_to_keep() {
            self.cache.add_contents(&name, &build_id, what, contents, replace)?;
        }
        self.tell("kept", &build_id, &name);
        Ok(())
    }

    fn add_kernel_code(&self, path: &Path) -> Result<()> {
        ensure!(path == "/proc/kcore", "only /proc/kcore can be kept");
        let build_id = running::kernel_build_id().context("the kernel has no build-id")?;
        let directory = self.cache.core_directory(&build_id);
        // Another boot, or other modules, put the code at other addresses.
        let symbols = fs::read("/proc/kallsyms")?;
        let mut copies = fs::read_dir(&directory).into_iter().flatten().flatten();
        if self.args.force
            || !copies.any(|copy| fs::read(copy.path().join("kallsyms")).is_ok_and(|kept| kept == symbols))
        {
            let (root, name) = (Folder::create(self.cache.root(), 0o700)?, perfo_kernel::clock::local_timestamp());
            let copy = DraftFolder::new(&root, 0o700)?;
            perfo_record::copy_running_kernel(|name| File::create_new(copy.inside().join(name)))?;
            copy.commit(&Folder::create(&directory, 0o700)?.join(&name))?;
            self.tell("kept", &build_id, &directory.join(name));
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match self.cache.entry(&self.open(&self.name_of(path))?.1) {
            Some(entry) => self.delete(&entry)?,
            None => self.context.notes.note(format_args!("{} is not in the cache", path.display())),
        }
        Ok(())
    }

    fn delete(&self, entry: &CacheEntry) -> Result<()> {
        self.cache.remove(entry).with_context(|| format!("cannot delete {}", entry.directory.display()))?;
        self.tell("deleted", &entry.build_id, &entry.name);
        Ok(())
    }

    fn delete_where(&self, is_unwanted: impl Fn(&CacheEntry) -> bool) -> Result<()> {
        self.cache.list()?.iter().filter(|entry| is_unwanted(entry)).try_for_each(|entry| self.delete(entry))
    }

    fn prune(&self) -> Result<()> {
        let age = self.args.max_age.map(|days| Duration::from_secs(u64::from(days) * 24 * 60 * 60));
        let oldest = age.and_then(|age| SystemTime::now().checked_sub(age));
        let mut entries: Vec<_> =
            self.cache.list()?.into_iter().map(|entry| (self.cache.usage(&entry), entry)).collect();
        entries.sort_by_key(|((last_used, _), _)| std::cmp::Reverse(*last_used));
        let mut total = 0u64;
        for ((last_used, size), entry) in entries {
            total = total.saturating_add(size);
            if oldest.is_some_and(|oldest| last_used < oldest) || self.args.max_size.is_some_and(|most| total > most) {
                self.delete(&entry)?;
            }
        }
        Ok(())
    }

    fn missing(&self, recording: &Path) -> Result<Vec<(BuildId, OsString)>> {
        let mut input = InputArgs::of(recording, self.args.force)
            .open(self.context, Options { needs: Needs::Maps, ..Options::default() })?;
        input.session.finish_timeline().with_context(|| input.name.clone())?;
        input.conclude();
        let modules = input.session.timeline().modules().iter();
        let mut missing: Vec<_> =
            modules.filter_map(|module| Some((module.build_id?, module.path().to_owned()))).collect();
        missing.retain(|(build_id, _)| !self.cache.holds(build_id));
        missing.sort_by(|a, b| (&a.1, a.0).cmp(&(&b.1, b.0)));
        missing.dedup();
        Ok(missing)
    }
}
