//! `completions`: what a shell needs to complete perfo's options.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::{Context, options};

/// Print a script that makes a shell complete commands and options
#[derive(clap::Parser)]
pub(super) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    // The generator panics if a write fails, so it gets a buffer.
    let (program, mut script) = (context.notes.program(), Vec::new());
    let mut definition = options::presentable(options::with_opposites(super::help::whole_definition(program)));
    clap_complete::generate(args.shell, &mut definition, program, &mut script);
    context.print(script)?;
    Ok(ExitCode::SUCCESS)
}
