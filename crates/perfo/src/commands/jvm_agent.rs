//! `perfo jvm-agent`.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use perfo_jvmti::LIBRARY;

use crate::context::cache_home;
use crate::{Context, destination, options};

/// Print the path of the agent that names a JVM's compiled code
///
/// `record` needs none. It is for recordings made by perf, and for lines between safepoints: set
/// JAVA_TOOL_OPTIONS="-agentpath:$(perfo jvm-agent) -XX:+PreserveFramePointer".
/// For one that is running, use `jcmd PID JVMTI.agent_load $(perfo jvm-agent)`.
#[derive(Parser)]
pub(super) struct Args {
    /// Write it here, for a JVM of another user or in a container [default: in ~/.cache/perfo]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let path = match args.output {
        Some(path) => destination::write_file(&path, |out| Ok(out.write_all(LIBRARY)?)).and(Ok(path))?,
        None => installed()?,
    };
    context.print([std::path::absolute(path)?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// The agent's place in the user's cache, where it is put unless it is there.
fn installed() -> Result<PathBuf> {
    let folder = cache_home().context("there is no home folder")?.join("perfo");
    let path = folder.join("libperfo-jvmti.so");
    if !fs::read(&path).is_ok_and(|present| present == LIBRARY) {
        perfo_files::Folder::create(&folder, 0o777).with_context(|| format!("cannot create {}", folder.display()))?;
        destination::write_file(&path, |out| Ok(out.write_all(LIBRARY)?))?;
    }
    Ok(path)
}
