//! `completions`: what a shell needs to complete perfo's options.

use std::ffi::OsString;
use std::io::Write;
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
    clap_complete::generate(args.shell, &mut super::help::whole_definition(program), program, &mut script);
    let mut out = context.stdout()?;
    out.write_all(&script)?;
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
