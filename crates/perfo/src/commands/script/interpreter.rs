//! `script -s` and `-g`: a Python or Perl script, which runs in a child process.

use std::fs;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context as _, bail};
use perfo_view::script::Error;
use perfo_view::scripting::{Feed, Language, Offer, python_preamble, send_counts, starter};
use rustix::io::{FdFlags, fcntl_setfd};
use signal_hook::consts::SIGPIPE;

use super::{Args, installed};
use crate::terminal::interrupt;
use crate::{Context, destination, options};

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
fn find(given: &str) -> anyhow::Result<(Language, PathBuf)> {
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

/// Writes a script to start from. `target` is a language or a file.
pub(super) fn generate(context: &Context, args: &Args, target: &str) -> anyhow::Result<ExitCode> {
    let extension = Path::new(target).extension().and_then(|extension| extension.to_str());
    let (language, path) = match (Language::named(target), extension.and_then(Language::named)) {
        (Some(Language::Python), _) => (Language::Python, "perf-script.py"),
        (Some(Language::Perl), _) => (Language::Perl, "perf-script.pl"),
        (_, Some(language)) => (language, target),
        _ => return Err(options::usage(format_args!("-g takes python, perl, or a .py or .pl file, not '{target}'"))),
    };
    let text = starter(language, args.input.reader()?.header());
    // The file that is there may be the last starter with hours of work in it.
    if Path::new(path).is_file() && !fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        let mut names = [format!("{path}.old")].into_iter().chain((1..=u16::MAX).map(|it| format!("{path}.old.{it}")));
        let aside = names.find(|name| fs::symlink_metadata(name).is_err()).context("too many old scripts")?;
        fs::rename(path, &aside).with_context(|| format!("cannot move {path} aside"))?;
        context.notes.note(format_args!("the earlier {path} is now {aside}"));
    }
    destination::write_file(path.as_ref(), |out| Ok(out.write_all(text.as_bytes())?))?;
    context.notes.line(format_args!("generated {language:?} script: {path}"));
    Ok(ExitCode::SUCCESS)
}

/// Runs the script that `-s` names over the recording.
pub(super) fn interpret(context: &Context, args: &Args, script: &str) -> anyhow::Result<ExitCode> {
    let (language, script) = find(script)?;
    let (reader, mut out) = (args.input.reader()?, context.stdout()?);
    args.header.write(&reader, &mut out)?;
    out.finish()?;
    if args.header.header_only {
        return Ok(ExitCode::SUCCESS);
    }
    let is_python = language == Language::Python;
    let preamble = if is_python { python_preamble(&context.config.settings(), reader.header()) } else { Vec::new() };
    if perfo_analysis::stat::holds_counts(reader.header()) {
        anyhow::ensure!(is_python, "{} holds counts, which only a Python script can take", args.input.name());
        let send = |offer, calls: &mut PipeWriter| send_counts(reader, &offer, calls).map_err(Error::Write);
        return run(language, &script, args, &preamble, send);
    }

    // The script may write to the terminal at any time, so there is no progress bar.
    let mut input = args.input.resume(reader, &context.notes.without_progress(), args.options(context)?);
    let gate = args.gate(&mut input)?;
    let max_stack = if args.hide_call_graph { 0 } else { args.max_stack.unwrap_or(usize::MAX) };
    let (inline, full_source_path) = (args.inline.unwrap_or(true), args.full_source_path);
    let send = |offer, calls: &mut PipeWriter| {
        Feed { language, offer, gate, max_stack, inline, full_source_path }.send(&mut input.session, calls)
    };
    let status = run(language, &script, args, &preamble, send)?;
    input.conclude();
    Ok(status)
}

/// Starts `script`, learns what it defines, and has `send` make the calls.
fn run(
    language: Language,
    script: &Path,
    args: &Args,
    preamble: &[u8],
    send: impl FnOnce(Offer, &mut PipeWriter) -> Result<(), Error>,
) -> anyhow::Result<ExitCode> {
    let (program, files) = if language == Language::Python { ("python3", PYTHON) } else { ("perl", PERL) };
    let folder = unpack(files).context("cannot write the script's helper modules to a temporary folder")?;
    let ((their_input, mut calls), (answer, their_answer)) = (io::pipe()?, io::pipe()?);
    fcntl_setfd(&their_input, FdFlags::empty())?;
    fcntl_setfd(&their_answer, FdFlags::empty())?;
    // The default size only costs time.
    _ = rustix::pipe::fcntl_setpipe_size(&calls, PIPE_SIZE);

    let mut command = Command::new(program);
    if language == Language::Perl {
        command.arg("-I").arg(folder.path());
    }
    command.arg(folder.path().join(files[0].0));
    command.args([their_input.as_raw_fd(), their_answer.as_raw_fd()].map(|descriptor| descriptor.to_string()));
    // Scripts fail at their first lines if this is not set.
    command
        .arg(script)
        .args(&args.words)
        .env("PERF_EXEC_PATH", installed::root().unwrap_or_else(|| folder.path().into()));
    let mut child = command.spawn().with_context(|| format!("cannot start {program}, which the script needs"))?;
    drop((their_input, their_answer));
    interrupt::outlast_all()?;

    let talk = || {
        calls.write_all(preamble)?;
        let mut line = String::new();
        if BufReader::new(&answer).read_line(&mut line)? == 0 {
            return Ok(());
        }
        send(Offer::parse(&line), &mut calls)
    };
    let talked = talk();
    drop(calls);
    let status = child.wait()?;
    match talked {
        // The script has stopped listening, and its status says why.
        Err(Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        talked => talked.with_context(|| args.input.name())?,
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
