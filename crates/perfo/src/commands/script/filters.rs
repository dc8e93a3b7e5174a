//! The options that load a shared object to choose samples.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use perfo_scripting::Filter;
use perfo_view::text::printable;

use super::installed;

/// Which filter to load.
#[derive(clap::Args)]
pub(super) struct FilterArgs {
    /// Let this shared object choose the samples
    #[arg(long, value_name = "FILE", conflicts_with_all = ["script", "gen_script", "words", "debug_mode", "dump_unsorted_raw_trace"])]
    dlfilter: Option<PathBuf>,

    /// Give the filter this argument; may be repeated
    #[arg(long, value_name = "ARGUMENT", requires = "dlfilter", allow_hyphen_values = true)]
    dlarg: Vec<String>,

    /// List the installed filters; with -v, describe them at length
    #[arg(long)]
    pub(super) list_dlfilters: bool,
}

fn installed_folder() -> Option<PathBuf> {
    installed::root().map(|root| root.join("dlfilters"))
}

impl FilterArgs {
    /// A bare name is looked for here, then among the installed filters, then by the dynamic linker.
    pub(super) fn load(&self) -> anyhow::Result<Option<Filter>> {
        let Some(name) = &self.dlfilter else { return Ok(None) };
        let candidates = [Some(Path::new(".").join(name)), installed_folder().map(|folder| folder.join(name))];
        let path = candidates.iter().flatten().find(|path| path.is_file()).unwrap_or(name);
        Filter::load(path, &self.dlarg).map(Some).with_context(|| name.display().to_string())
    }
}

/// Asking a filter for its description runs its code, so those that merely lie in the current folder are not listed.
pub(super) fn list(at_length: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    writeln!(out, "List of available dlfilters:")?;
    let entries = installed_folder().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.extension() == Some("so".as_ref())).collect();
    paths.sort();
    for path in paths {
        let [short, long] = Filter::load(&path, &[]).with_context(|| path.display().to_string())?.description();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        writeln!(out, "  {:36} {}", printable(&*name), printable(&short))?;
        long.lines().filter(|_| at_length).try_for_each(|line| writeln!(out, "{:39}{}", "", printable(line)))?;
    }
    Ok(())
}
