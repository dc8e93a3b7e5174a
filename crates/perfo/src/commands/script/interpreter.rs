//! Runs a Python or Perl script in a child process.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context as _, bail};
use perfo_view::script::Error;
use perfo_view::scripting::{Feed, Language, Offer, python_preamble};
use rustix::io::{FdFlags, fcntl_setfd};
use signal_hook::consts::{SIGINT, SIGPIPE};

use super::installed;
use crate::Context;
use crate::reading::Input;

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../scripting/", $folder, "/", $name)))),*]
    };
}

/// The program that hosts a script, and then the modules that scripts import.
const PYTHON: &[(&str, &str)] = files!("python": "perfo_host.py", "Core.py", "Util.py", "perf_trace_context.py");
const PERL: &[(&str, &str)] =
    files!("perl": "host.pl", "Perf/Trace/Context.pm", "Perf/Trace/Core.pm", "Perf/Trace/Util.pm");

/// Large enough for a batch, so that encoding the next need not wait for the script.
const PIPE_SIZE: usize = 1 << 20;

/// The language and the file that `-s [LANGUAGE:]FILE` names.
pub(super) fn find(given: &str) -> anyhow::Result<(Language, PathBuf)> {
    let stated = given.split_once(':').and_then(|(language, file)| Some((Language::named(language)?, file)));
    let file = Path::new(stated.map_or(given, |(_, file)| file));
    let by_extension = || Language::named(file.extension()?.to_str()?);
    let Some(language) = stated.map(|(language, _)| language).or_else(by_extension) else {
        bail!("{given}: its name does not end in .py or .pl; write python:{given} or perl:{given}");
    };
    let among_installed = || Some(installed::folder(&installed::root()?, language).join(file));
    let path = among_installed().filter(|other| !file.exists() && other.exists()).unwrap_or_else(|| file.into());
    fs::File::open(&path).with_context(|| path.display().to_string())?;
    Ok((language, path))
}

/// Runs `script` over `input`. `feed` is complete but for what the script offers.
pub(super) fn run(
    context: &Context,
    script: &Path,
    arguments: &[OsString],
    mut feed: Feed,
    input: &mut Input,
) -> anyhow::Result<ExitCode> {
    let (program, files) = if feed.language == Language::Python { ("python3", PYTHON) } else { ("perl", PERL) };
    let folder = unpack(files).context("cannot write the script's helper modules to a temporary folder")?;
    let ((their_input, mut calls), (answer, their_answer)) = (io::pipe()?, io::pipe()?);
    fcntl_setfd(&their_input, FdFlags::empty())?;
    fcntl_setfd(&their_answer, FdFlags::empty())?;
    // The default size only costs time.
    _ = rustix::pipe::fcntl_setpipe_size(&calls, PIPE_SIZE);

    let mut command = Command::new(program);
    if feed.language == Language::Perl {
        command.arg("-I").arg(folder.path());
    }
    command.arg(folder.path().join(files[0].0));
    command.args([their_input.as_raw_fd(), their_answer.as_raw_fd()].map(|descriptor| descriptor.to_string()));
    // Scripts fail at their first lines if this is not set.
    let root = env::var_os("PERF_EXEC_PATH").map(PathBuf::from).or_else(installed::root);
    command.arg(script).args(arguments).env("PERF_EXEC_PATH", root.unwrap_or_else(|| folder.path().into()));
    let mut child = command.spawn().with_context(|| format!("cannot start {program}, which the script needs"))?;
    drop((their_input, their_answer));
    // The script gets Ctrl-C too, and we outlast it.
    signal_hook::flag::register(SIGINT, Arc::default())?;

    let mut talk = || {
        if feed.language == Language::Python {
            calls.write_all(&python_preamble(&context.config.settings(), input.session.header()))?;
        }
        let mut line = String::new();
        if BufReader::new(&answer).read_line(&mut line)? == 0 {
            return Ok(());
        }
        feed.offer = Offer::parse(&line);
        feed.send(&mut input.session, &mut calls)
    };
    let talked = talk();
    drop(calls);
    let status = child.wait()?;
    match talked {
        // The script has stopped listening, and its status says why.
        Err(Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        talked => talked.with_context(|| input.name.clone())?,
    }
    exit_code(status, program)
}

fn unpack(files: &[(&str, &str)]) -> io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        fs::write(path, text)?;
    }
    Ok(folder)
}

/// Our exit status, given that of the `program` that did the work.
pub(super) fn exit_code(status: ExitStatus, program: &str) -> anyhow::Result<ExitCode> {
    match status.code() {
        Some(code) => Ok(ExitCode::from(code as u8)),
        None if status.signal() == Some(SIGPIPE) => Ok(ExitCode::SUCCESS),
        None => bail!("{program} ended with {status}"),
    }
}
