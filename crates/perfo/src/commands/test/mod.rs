//! `perfo test`.

mod checks;
mod workloads;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use checks::{Bench, CHECKS};
use clap::{ArgAction, Parser};
use perfo_record::{Control, Error};
use workloads::{Parameters, WORKLOADS};

use crate::{Context, options};

/// Check that perfo works here, or run a workload of known behaviour
#[derive(Parser)]
#[command(arg(options::no_effect("dont-fork").short('F')), arg(options::no_effect("sequential").short('S')))]
pub(super) struct Args {
    /// Leave out the checks with these numbers
    #[arg(short, long, value_name = "NUMBERS", value_delimiter = ',')]
    skip: Vec<usize>,
    /// Show the details of checks that fail; twice, of all
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Run each check this many times
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    runs_per_test: usize,
    /// The binary for the check Symbols [default: perfo]
    #[arg(long, value_name = "FILE")]
    dso: Option<PathBuf>,
    /// Run this workload; the numbers that follow are its seconds, loops or threads
    #[arg(short, long, value_name = "NAME")]
    workload: Option<String>,
    /// List the workloads
    #[arg(long)]
    list_workloads: bool,
    /// Enable a `record --control` for the workload alone, through fifo:PATH[,ACK]
    #[arg(long, value_name = "CHANNEL", requires = "workload")]
    record_ctl: Option<String>,
    /// Numbers of checks or parts of their names, after `list` to only list them
    #[arg(value_name = "[list] CHECK")]
    words: Vec<String>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    if let Some(name) = &args.workload {
        return run_workload(name, &args).map(|()| ExitCode::SUCCESS);
    }
    let mut out = context.stdout()?;
    let mut all_pass = true;
    if args.list_workloads {
        WORKLOADS.iter().try_for_each(|(name, _)| writeln!(out, "{name}"))?;
    } else {
        all_pass = run_checks(&args, &mut out)?;
    }
    out.finish()?;
    Ok(if all_pass { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_workload(name: &str, args: &Args) -> Result<()> {
    let names = WORKLOADS.iter().map(|(name, _)| *name);
    let found = WORKLOADS.iter().find(|(known, _)| *known == name);
    let (_, workload) = found.ok_or_else(|| options::usage(options::unknown("workload", name, names)))?;
    let number = |word: &String| word.parse().map_err(|_| options::usage(format!("'{word}' is not a number")));
    let parameters = Parameters(args.words.iter().map(number).collect::<Result<_>>()?);
    let mut control = args.record_ctl.as_deref().map(Control::open).transpose()?;
    let mut send = |command| control.as_mut().map_or(Ok(()), |control| control.send(command));
    send("enable").context("cannot reach the recorder")?;
    workload(&parameters)?;
    send("disable").context("cannot reach the recorder")
}

fn run_checks(args: &Args, out: &mut impl Write) -> Result<bool> {
    let only_lists = args.words.first().is_some_and(|word| word == "list");
    let wanted = &args.words[usize::from(only_lists)..];
    let is_wanted = |number: usize, name: &str| {
        let names_it = |word: &String| {
            word.parse().map_or_else(|_| name.to_lowercase().contains(&word.to_lowercase()), |it: usize| it == number)
        };
        wanted.is_empty() || wanted.iter().any(names_it)
    };
    let chosen: Vec<_> = (1..).zip(CHECKS).filter(|&(number, (name, _))| is_wanted(number, name)).collect();
    if chosen.is_empty() {
        return Err(options::usage("no check has that number or name; see `test list`"));
    }
    let mut all_pass = true;
    for (number, (name, check)) in chosen {
        if only_lists {
            writeln!(out, "{number:3}: {name}")?;
            continue;
        }
        for _ in 0..args.runs_per_test {
            let mut bench = Bench { binary: args.dso.clone(), log: String::new() };
            let (verdict, has_failed) = match (!args.skip.contains(&number)).then(|| check(&mut bench)) {
                None => ("Skip (user override)".to_owned(), false),
                Some(Ok(())) => ("Ok".to_owned(), false),
                Some(Err(why)) if matches!(why.downcast_ref(), Some(Error::Refused { .. })) => {
                    (format!("Skip ({why})"), false)
                }
                Some(Err(why)) => (format!("FAILED! ({why:#})"), true),
            };
            if args.verbose + u8::from(has_failed) > 1 {
                write!(out, "{}", bench.log)?;
            }
            writeln!(out, "{number:3}: {name:<40}: {verdict}")?;
            out.flush()?;
            all_pass &= !has_failed;
        }
    }
    Ok(all_pass)
}
