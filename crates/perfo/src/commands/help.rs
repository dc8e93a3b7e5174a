//! `perfo help`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory, Parser};

use super::COMMANDS;
use crate::destination::{self, cannot_write};
use crate::{Context, launch, options};

/// List the commands, or describe one
#[derive(Parser)]
#[command(arg(options::no_effect("all").short('a')), arg(options::no_effect("man").short('m')))]
#[command(arg(options::left_out("web", "perfo has no HTML manual").short('w')))]
#[command(arg(options::left_out("info", "perfo has no info manual").short('i')))]
pub(super) struct Args {
    /// Write a manual page for each command into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "names")]
    write_man_pages: Option<PathBuf>,

    /// The command to describe, and any subcommand of it
    #[arg(value_name = "COMMAND")]
    names: Vec<String>,
}

pub(crate) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    if let Some(folder) = &args.write_man_pages {
        let definition = options::presentable(whole_definition(context.notes.program()));
        let write = |draft: &Path| clap_mangen::generate_to(definition, draft).with_context(|| cannot_write(folder));
        destination::write_folder(folder, &[], write)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut invocation = context.notes.program().to_owned();
    let definition = match args.names.split_first() {
        None => overview(),
        Some((name, nested)) => {
            invocation = format!("{invocation} {}", args.names.join(" "));
            let mut definition = (super::find(name)?.definition)();
            for name in nested {
                definition = options::inheriting(options::subcommand(&definition, name)?, definition.get_arguments());
            }
            definition
        }
    };
    let mut out = context.paged_stdout()?;
    writeln!(out, "{}", options::help(definition, &invocation, !args.names.is_empty()))?;
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

fn overview() -> clap::Command {
    let summaries = COMMANDS.iter().map(|command| {
        clap::Command::new(command.name).about((command.definition)().get_about().cloned().unwrap_or_default())
    });
    top_level().subcommands(summaries).after_help("`help COMMAND` describes one command.")
}

/// The options before a command, without the operand that stands for the command.
fn top_level() -> clap::Command {
    let whole = launch::Args::command();
    let options = whole.get_arguments().filter(|arg| !arg.is_positional()).cloned();
    clap::Command::new("perfo").about(whole.get_about().cloned().unwrap_or_default()).args(options)
}

/// Every command with every option.
pub(super) fn whole_definition(program: &'static str) -> clap::Command {
    let commands = COMMANDS.iter().map(|command| (command.definition)().name(command.name));
    top_level().name(program).subcommands(commands)
}

/// `--list-cmds`, which perf's shell completion reads.
pub(crate) fn list_names(context: &Context) -> Result<ExitCode> {
    context.print(COMMANDS.iter().map(|command| format!("{} ", command.name)).collect::<String>() + "\n")?;
    Ok(ExitCode::SUCCESS)
}
