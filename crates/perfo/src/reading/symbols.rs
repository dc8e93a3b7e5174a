//! The options that say where names come from.

use std::path::PathBuf;

use anyhow::ensure;
use perfo_binary::Search;

use crate::Context;

/// Where to find symbols, and how to spell them.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SymbolArgs {
    /// Look for binaries below DIR, as if it were the root
    #[arg(long, value_name = "DIR")]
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
}

impl SymbolArgs {
    /// The settings for a recording's library. `force` trusts files that belong to other users.
    pub(crate) fn search(&self, context: &Context, force: bool) -> anyhow::Result<Search> {
        for (option, path) in [("symfs", &self.symfs), ("kallsyms", &self.kallsyms), ("vmlinux", &self.vmlinux)] {
            if let Some(path) = path {
                ensure!(path.exists(), "--{option}: {} does not exist", path.display());
            }
        }
        Ok(Search {
            symfs: self.symfs.clone(),
            kallsyms: self.kallsyms.clone(),
            vmlinux: self.vmlinux.clone(),
            ignore_vmlinux: self.ignore_vmlinux,
            build_id_dir: context.buildid_dir()?,
            demangle: self.demangle.unwrap_or(true),
            demangle_kernel: self.demangle_kernel,
            force,
        })
    }
}
