//! `perfo kallsyms`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use perfo_binary::{Kind, Library, Origin, Provenance, Search};

use crate::{Context, options};

/// Find symbols in the running kernel and its modules
#[derive(Parser)]
pub(super) struct Args {
    /// Say where the symbols come from
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,

    /// The names to look up
    #[arg(required = true, value_name = "SYMBOL", value_delimiter = ',')]
    names: Vec<String>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let library = Library::new(Search::default(), Provenance::live());
    let kernel = library.binary(&Origin::new(Kind::Kernel { reference: None }, "[kernel.kallsyms]"));
    if let Some(problem) = kernel.problem() {
        bail!("{problem}; {}", problem.remedy());
    }
    if context.verbosity(args.verbose) > 0 {
        context.notes.debug("reading /proc/kallsyms");
    }
    let modules = perfo_kernel::layout::modules().into_iter().map(|(name, place)| {
        let name = format!("[{name}]");
        (library.binary(&Origin::new(Kind::Module { start: place.start }, &name)), name, place.start)
    });
    let binaries: Vec<_> = [(kernel, "[kernel]".to_owned(), 0)].into_iter().chain(modules).collect();

    let mut out = context.stdout()?;
    for name in &args.names {
        let found = binaries.iter().find_map(|(binary, owner, base)| {
            // Of several names for one address, only one has the size.
            let symbol = binary.symbol(binary.symbol_named(name)?.start)?;
            let range = |start: u64| format!("{start:#x}-{:#x}", start.saturating_add(symbol.size));
            let (in_memory, in_file) = (range(symbol.start), range(symbol.start.wrapping_sub(*base)));
            Some(format!("{owner} {} {in_memory} ({in_file})", binary.origin().path.display()))
        });
        writeln!(out, "{name}: {}", found.as_deref().unwrap_or("not found"))?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
