//! Scripts that are installed under a name: `--list`, `record NAME`, `report NAME`, and both at once.
//!
//! Each has two shell scripts, `scripts/LANGUAGE/bin/NAME-record` and `NAME-report`, that call `perf`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context as _, bail};
use perfo_scripting::Language;
use perfo_view::text::printable;

use super::interpreter::exit_code;
use crate::commands::record;
use crate::terminal::interrupt;
use crate::{Context, options};

/// The folder that holds `scripts`, if there is one.
pub(super) fn root() -> Option<PathBuf> {
    let usual = ["/usr/libexec/perf-core", "/usr/lib/perf-core"].map(PathBuf::from);
    let chosen = env::var_os("PERF_EXEC_PATH").map(PathBuf::from);
    chosen.or_else(|| usual.into_iter().find(|root| root.join("scripts").is_dir()))
}

pub(super) fn folder(root: &Path, language: Language) -> PathBuf {
    root.join(if language == Language::Python { "scripts/python" } else { "scripts/perl" })
}

struct Installed {
    name: String,
    bin: PathBuf,
    description: String,
    /// Such as `<interval> [comm]`, of which those in angle brackets are required.
    arguments: String,
}

fn all() -> Vec<Installed> {
    let Some(root) = root() else { return Vec::new() };
    let files = [Language::Python, Language::Perl].map(|language| fs::read_dir(folder(&root, language).join("bin")));
    let read = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).ok()?;
        let comment = |label| text.lines().find_map(|line| line.strip_prefix('#')?.trim().strip_prefix(label));
        Some(Installed {
            name: file.file_name().to_str()?.strip_suffix("-report")?.to_owned(),
            bin: file.path().parent()?.to_owned(),
            description: comment("description:").unwrap_or_default().trim().to_owned(),
            arguments: comment("args:").unwrap_or_default().trim().to_owned(),
        })
    };
    let mut all: Vec<_> = files.into_iter().flatten().flatten().flatten().filter_map(read).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

pub(super) fn list(out: &mut dyn Write) -> anyhow::Result<()> {
    writeln!(out, "List of available trace scripts:")?;
    for script in all() {
        let line = format!("  {:36} {}", format!("{} {}", script.name, script.arguments), script.description);
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}

/// Runs `record NAME ...`, `report NAME ...` or `NAME ...`.
pub(super) fn run(
    context: &Context,
    words: &[OsString],
    all_cpus: bool,
    input: &[PathBuf],
) -> anyhow::Result<ExitCode> {
    let (step, name, rest) = match words {
        [step, name, rest @ ..] if ["rec", "record"].iter().any(|it| step == it) => (Some("record"), name, rest),
        [step, name, rest @ ..] if ["rep", "report"].iter().any(|it| step == it) => (Some("report"), name, rest),
        [name, rest @ ..] => (None, name, rest),
        [] => bail!(options::usage("name a script")),
    };
    let (name, scripts) = (name.to_string_lossy(), all());
    let Some(script) = scripts.iter().find(|script| script.name == name) else {
        let unknown = options::unknown("script", &name, scripts.iter().map(|script| &script.name));
        bail!(options::usage(format_args!("{unknown} (--list shows those installed, and -s runs a file)")));
    };

    // What these scripts call `perf` must be this program.
    let links = tempfile::tempdir()?;
    std::os::unix::fs::symlink(env::current_exe()?, links.path().join("perf"))?;
    let others = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([links.path().into()].into_iter().chain(env::split_paths(&others)))?;
    let wrapper = |step| {
        let mut command = Command::new("bash");
        command.arg(script.bin.join(format!("{name}-{step}"))).env("PATH", &path);
        command.envs(root().map(|root| ("PERF_EXEC_PATH", root)));
        command
    };
    let recorder = |words: &[OsString]| {
        let mut command = wrapper("record");
        command.args((all_cpus || !has_target(context, words)).then_some("-a"));
        command
    };
    interrupt::outlast_all()?;
    let status = match step {
        Some("record") => recorder(rest).args(rest).status(),
        Some(_) => wrapper("report").args(rest).args(input.iter().flat_map(|path| [Path::new("-i"), path])).status(),
        None => {
            let own = if name.ends_with("top") { rest.len() } else { script.arguments.matches('<').count() };
            let lacking = || options::usage(format_args!("script '{name}' needs {}", script.arguments));
            let (own, rest) = rest.split_at_checked(own).ok_or_else(lacking)?;
            let mut recording = recorder(rest).args(["-q", "-o", "-"]).args(rest).stdout(Stdio::piped()).spawn()?;
            let samples = recording.stdout.take().context("the recorder has no output")?;
            let status = wrapper("report").args(own).args(["-i", "-"]).stdin(samples).status();
            recording.wait().and(status)
        }
    };
    exit_code(status.context("cannot start bash")?, "the script")
}

/// Whether these words for `record` say what to record: a command, which is what remains after the options, or a task.
fn has_target(context: &Context, words: &[OsString]) -> bool {
    let definition = <record::Args as clap::CommandFactory>::command();
    let Ok(matches) = options::matches(context, definition.clone(), words) else { return true };
    let is_target =
        |arg: &&clap::Arg| arg.is_positional() || matches!(arg.get_long(), Some("pid" | "tid" | "uid" | "cpu"));
    definition.get_arguments().filter(is_target).any(|arg| matches.0.contains_id(arg.get_id().as_str()))
}
