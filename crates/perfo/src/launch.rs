//! From the program's arguments to a running subcommand, and from its result to an exit status.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow};
use clap::{ArgAction, Parser};
use perfo_config::Config;

use crate::options::{self, Stop};
use crate::terminal::Notes;
use crate::{Context, commands};

/// perf's exit status for a command that failed.
const FAILED: u8 = 255;
/// perf's exit status for a command line that it cannot parse.
const BAD_USAGE: u8 = 129;

/// A fast, drop-in replacement for Linux perf
#[derive(Parser)]
#[command(arg(options::left_out("exec-path", "perfo is one program and runs no helpers")))]
#[command(arg(options::left_out("html-path", "perfo has no HTML manual")))]
#[command(arg(options::no_effect("debugfs-dir").action(ArgAction::Set)))]
pub(crate) struct Args {
    /// List the commands, or describe the one that follows
    #[arg(short, long)]
    help: bool,
    /// Print the version; twice, the build options too
    #[arg(short, long, action = ArgAction::Count)]
    version: u8,
    /// Page any output that goes to a terminal
    #[arg(short, long, overrides_with = "no_pager")]
    paginate: bool,
    /// Never use a pager
    #[arg(long)]
    no_pager: bool,
    /// The build-id cache [default: ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
    /// Turn on debug messages: verbose[=LEVEL], as that many -v; or perf-event-open, as -vv
    #[arg(long, value_name = "TOPIC[=LEVEL]", value_delimiter = ',', value_parser = debug_level)]
    debug: Vec<u8>,
    /// Append debug messages to this file
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// The subcommand and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

/// The verbosity that one topic of `--debug` amounts to.
fn debug_level(text: &str) -> Result<u8> {
    let (topic, level) = text.split_once('=').unwrap_or((text, "1"));
    let level: u8 = level.parse()?;
    match topic {
        "verbose" => Ok(level),
        "perf-event-open" => Ok(if level > 0 { 2 } else { 0 }),
        // These trace parts of perf that perfo does not have.
        "kmaps" | "ordered-events" | "data-convert" | "stderr" => Ok(0),
        _ => Err(options::unknown("topic", topic, ["verbose", "perf-event-open"]).into()),
    }
}

/// Runs perfo with `arguments`, of which the first is the program's name.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let mut arguments = arguments.into_iter();
    let path = arguments.next().unwrap_or_default();
    let program = if Path::new(&path).ends_with("perf") { "perf" } else { "perfo" };
    let mut context = Context::new(Notes::new(program));
    match launch(&mut context, &arguments.collect::<Vec<_>>()) {
        Ok(status) => status,
        Err(_) if context.reader_left() => ExitCode::SUCCESS,
        Err(error) => ExitCode::from(report(&context, &error)),
    }
}

fn launch(context: &mut Context, words: &[OsString]) -> Result<ExitCode> {
    if words.first().is_some_and(|word| word == "--list-cmds") {
        return commands::help::list_names(context);
    }
    let args: Args = options::parse(context, words)?;
    if let Some(path) = &args.debug_file {
        context.notes.send_debug_to(path).with_context(|| format!("cannot open {}", path.display()))?;
    }
    context.config = Config::load(&Config::default_files(), |problem| context.notes.warn(problem));
    context.paginate = (args.paginate || args.no_pager).then_some(args.paginate);
    context.buildid_dir = args.buildid_dir;
    context.debug_level = args.debug.into_iter().max().unwrap_or(0);

    let (name, rest) = match args.words.split_first() {
        _ if args.help => ("help".into(), &args.words[..]),
        _ if args.version > 1 => ("version".into(), &["--build-options".into()][..]),
        _ if args.version == 1 => ("version".into(), &args.words[..]),
        Some((name, rest)) => (name.to_string_lossy(), rest),
        None => return commands::help::run(context, &[]).map(|_| ExitCode::FAILURE),
    };
    match commands::find(&name) {
        Ok(command) => {
            context.command = command.name;
            let status = (command.run)(context, rest)?;
            context.ensure_recordings_whole().and(Ok(status))
        }
        Err(unknown) => {
            context.notes.error(&anyhow!(unknown));
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Tells the user why the command stopped, and chooses the exit status.
fn report(context: &Context, error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Stop::Answer { text, status }) => {
            if context.print(format!("{text}\n")).is_ok() || context.reader_left() {
                *status
            } else {
                FAILED
            }
        }
        stop => {
            context.notes.error(error);
            if stop.is_some() { BAD_USAGE } else { FAILED }
        }
    }
}
