//! `script -s` and `-g`: a Python or Perl script, which runs in a child process.

use std::fs;
use std::io::PipeWriter;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context as _, bail};
use perfo_scripting::{Error, Feed, Interpreter, Language, Offer, python_preamble, send_counts, starter};
use signal_hook::consts::SIGPIPE;

use super::{Args, installed};
use crate::terminal::interrupt;
use crate::{Context, destination, options};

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
    let text = starter(language, args.input.reader(context)?.header());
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
    let (reader, mut out) = (args.input.reader(context)?, context.stdout()?);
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
    let pipeline = args.pipeline(&mut input)?;
    let send = |offer, calls: &mut PipeWriter| {
        let feed =
            Feed { language, offer, inline: args.inline.unwrap_or(true), full_source_path: args.full_source_path };
        feed.send(&pipeline, &mut input.session, calls)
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
    let interpreter = Interpreter::start(language, script, &args.words, installed::root())?;
    interrupt::outlast_all()?;
    exit_code(interpreter.talk(preamble, send).with_context(|| args.input.name())?, language.program())
}

/// Our exit status, given that of the `program` that did the work.
pub(super) fn exit_code(status: ExitStatus, program: &str) -> anyhow::Result<ExitCode> {
    match status.code() {
        Some(code) => Ok(ExitCode::from(code as u8)),
        None if status.signal() == Some(SIGPIPE) => Ok(ExitCode::SUCCESS),
        None => bail!("{program} ended with {status}"),
    }
}
