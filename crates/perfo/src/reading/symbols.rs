//! The options that say where names come from.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use perfo_binary::{Debuginfod, Search};

use crate::Context;
use crate::context::cache_home;

/// Where to find symbols, and how to spell them.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SymbolArgs {
    /// Look for binaries below DIR, as if it were the root, or with `flat` directly in it
    #[arg(long, value_name = "DIR[,hierarchy|flat]")]
    symfs: Option<PathBuf>,

    /// Take kernel symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// Take kernel symbols, source lines and code from this image
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// Do not look for a kernel image
    #[arg(long)]
    ignore_vmlinux: bool,

    /// Show C++, Rust and other names as they are written in source [default: on]
    #[arg(long)]
    demangle: Option<bool>,

    /// Demangle the kernel's names too
    #[arg(long)]
    demangle_kernel: bool,

    #[command(flatten)]
    pub(crate) guests: super::GuestArgs,
}

/// For the commands that show source text.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub(crate) struct SourceArgs {
    /// Show source files even if they were edited after the build
    #[arg(long)]
    edited_source: bool,
}

impl SourceArgs {
    pub(crate) fn applied_to(self, search: Search) -> Search {
        Search { shows_edited_source: self.edited_source, ..search }
    }
}

impl SymbolArgs {
    /// As [`search`](Self::search), but the `annotate.*` settings have a say in how names are spelled.
    pub(crate) fn search_for_code(&self, context: &Context, force: bool) -> anyhow::Result<Search> {
        Ok(Search {
            demangle: self.demangle.or(context.config.bool("annotate.demangle")?).unwrap_or(true),
            demangle_kernel: self.demangle_kernel || context.config.bool("annotate.demangle_kernel")? == Some(true),
            ..self.search(context, force)?
        })
    }

    /// The settings for a recording's library. `force` trusts files that belong to other users.
    pub(crate) fn search(&self, context: &Context, force: bool) -> anyhow::Result<Search> {
        let given = self.symfs.as_ref().map(|symfs| symfs.as_os_str().as_bytes());
        let flat = given.and_then(|symfs| symfs.strip_suffix(b",flat"));
        let symfs = flat.or_else(|| given?.strip_suffix(b",hierarchy")).or(given);
        let symfs = symfs.map(|symfs| PathBuf::from(OsStr::from_bytes(symfs)));
        for (option, path) in [("symfs", &symfs), ("kallsyms", &self.kallsyms), ("vmlinux", &self.vmlinux)] {
            if let Some(path) = path {
                ensure!(path.exists(), "--{option}: {} does not exist", path.display());
            }
        }
        Ok(Search {
            symfs,
            symfs_is_flat: flat.is_some(),
            debuginfod: debuginfod(context, None)?,
            kallsyms: self.kallsyms.clone(),
            vmlinux: self.vmlinux.clone(),
            kcore_dir: None,
            ignore_vmlinux: self.ignore_vmlinux,
            build_id_dir: context.buildid_dir()?,
            demangle: self.demangle.unwrap_or(true),
            demangle_kernel: self.demangle_kernel,
            shows_edited_source: false,
            force,
            guests: self.guests.guests()?,
        })
    }
}

/// A client for `urls` or, without them, for the servers that the environment names.
pub(crate) fn debuginfod(context: &Context, urls: Option<String>) -> anyhow::Result<Option<Debuginfod>> {
    let setting = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let Some(urls) = urls.or_else(|| setting("DEBUGINFOD_URLS")) else { return Ok(None) };
    let older = || Some(env::home_dir()?.join(".debuginfod_client_cache")).filter(|folder| folder.is_dir());
    let usual = || older().or_else(|| Some(cache_home()?.join("debuginfod_client")));
    let cache = setting("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(usual);
    let cache = cache.context("there is no home folder for debuginfod's cache; set DEBUGINFOD_CACHE_PATH")?;
    let notes = context.notes.clone();
    Ok(Some(Debuginfod::new(&urls, cache, &setting, move |line| notes.note(line))?))
}
