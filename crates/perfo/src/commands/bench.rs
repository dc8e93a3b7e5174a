//! `perfo bench`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use perfo_bench::{Benchmark, Report};

use crate::{Context, options};

/// Run small benchmarks of the kernel
#[derive(Parser)]
pub(super) struct Args {
    /// With simple, print only the figures
    #[arg(short, long, value_name = "STYLE", default_value = "default", value_parser = ["default", "simple"])]
    format: String,
    /// How often the futex benchmarks repeat what they time
    #[arg(short, long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// COLLECTION BENCHMARK [OPTIONS]; either name can be `all`, and one that is left out lists the choices
    #[arg(trailing_var_arg = true)]
    benchmark: Vec<OsString>,
}

#[derive(Parser)]
struct Chosen {
    #[command(subcommand)]
    benchmark: Benchmark,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let mut out = context.stdout()?;
    let mut report = Report { out: &mut out, simple: args.format == "simple", repeat: args.repeat };
    let all = Chosen::command();
    let mut names = args.benchmark.iter().map(|word| word.to_string_lossy());
    let (collection, benchmark) = (names.next(), names.next());
    let runs_all = collection.as_deref() == Some("all");
    for parent in choose(&all, collection.as_deref(), &mut report)? {
        for own in choose(parent, if runs_all { Some("all") } else { benchmark.as_deref() }, &mut report)? {
            let names = [parent.get_name(), own.get_name()];
            let line: Vec<OsString> =
                names.iter().map(OsString::from).chain(args.benchmark.iter().skip(2).cloned()).collect();
            let chosen: Chosen = options::parse(context, &line)?;
            report.line(format_args!("# Running '{}' benchmark:", names.join("/")))?;
            chosen.benchmark.run(&mut report)?;
            if runs_all || benchmark.as_deref() == Some("all") {
                report.line("")?;
            }
        }
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

/// The subcommands of `parent` that `name` means. Without a name, it lists them.
fn choose<'a>(
    parent: &'a clap::Command,
    name: Option<&str>,
    report: &mut Report<'_>,
) -> Result<Vec<&'a clap::Command>> {
    match name {
        Some("all") => Ok(parent.get_subcommands().collect()),
        Some(name) => Ok(vec![options::subcommand(parent, name).map_err(options::usage)?]),
        None => {
            for choice in parent.get_subcommands() {
                writeln!(report.out, "{:>14}: {}", choice.get_name(), choice.get_about().unwrap_or_default())?;
            }
            writeln!(report.out, "{:>14}: All of these", "all")?;
            Ok(Vec::new())
        }
    }
}
