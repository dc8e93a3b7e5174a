//! `perfo daemon`: keeps the recordings that the configuration names running in the background.

mod base;
mod serve;

use std::ffi::OsString;
use std::io::Write;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use base::{Base, Process};
use clap::{ArgAction, Parser, Subcommand};
use perfo_config::Config;
use perfo_record::Control;
use rustix::process::Signal;

use crate::{Context, options};

/// How long a session has to answer a ping.
const PING_PATIENCE: Duration = Duration::from_secs(2);

/// Keep recordings running in the background; without a subcommand, list them
#[derive(Parser)]
pub(super) struct Args {
    /// The file that defines the sessions [default: the usual configuration]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// The folder for everything that the daemon writes [default: daemon.base]
    #[arg(long, value_name = "FOLDER", global = true)]
    base: Option<PathBuf>,
    /// List each session's files and age too
    #[arg(short, long, action = ArgAction::Count, global = true)]
    verbose: u8,
    /// List as fields with this between them
    #[arg(short = 'x', long, value_name = "SEP", num_args = 0..=1, require_equals = true, default_missing_value = ",")]
    field_separator: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Start the daemon and its sessions
    Start {
        /// Stay attached to the terminal
        #[arg(short, long)]
        foreground: bool,
    },
    /// Finish every recording, and end the daemon
    Stop,
    /// Send SIGUSR2, on which a session with --switch-output starts a new file
    Signal(Choice),
    /// Check that sessions answer
    Ping(Choice),
}

#[derive(clap::Args)]
struct Choice {
    /// Only this session
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let files = match &args.config {
        Some(file) => vec![file.canonicalize().with_context(|| file.display().to_string())?],
        None => Config::default_files(),
    };
    let folder = args.base.clone().or(Config::load(&files, |problem| context.notes.warn(problem)).path("daemon.base")?);
    let base = Base::new(path::absolute(folder.context("give the daemon a folder: set daemon.base, or use --base")?)?);
    let mut out = context.stdout()?;
    let mut all_well = true;
    match &args.action {
        Some(Action::Start { foreground: true }) => serve::serve(&base, &files, &context.notes)?,
        Some(Action::Start { foreground: false }) => serve::detach(&base, args.config.as_ref().and(files.first()))?,
        Some(Action::Stop) => base.stop()?,
        Some(Action::Signal(choice)) => {
            for session in choice.among(&base)? {
                session.signal(Signal::USR2)?;
                writeln!(out, "signal {} sent to session '{} [{}]'", Signal::USR2.as_raw(), session.name, session.pid)?;
            }
        }
        Some(Action::Ping(choice)) => {
            for session in choice.among(&base)? {
                let answers = answers_ping(&base.session(&session.name));
                all_well &= answers;
                writeln!(out, "{:4} {}", if answers { "OK" } else { "FAIL" }, session.name)?;
            }
        }
        None => list(&mut out, &base, &args)?,
    }
    out.finish()?;
    Ok(if all_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Choice {
    fn among(&self, base: &Base) -> Result<Vec<Process>> {
        let (_, mut sessions) = base.processes()?;
        if let Some(name) = self.session.as_ref().filter(|name| *name != "all") {
            sessions.retain(|session| session.name == *name);
            if sessions.is_empty() {
                bail!("no session '{name}' is running; {} may say why", base.output().display());
            }
        }
        Ok(sessions)
    }
}

fn answers_ping(folder: &path::Path) -> bool {
    let (answer, answered) = mpsc::channel();
    let spec = format!("fifo:{},{}", folder.join("control").display(), folder.join("ack").display());
    thread::spawn(move || answer.send(Control::open(&spec).is_ok_and(|mut control| control.send("ping").is_ok())));
    answered.recv_timeout(PING_PATIENCE).unwrap_or(false)
}

fn list(out: &mut impl Write, base: &Base, args: &Args) -> Result<()> {
    let (daemon, sessions) = base.processes()?;
    let mut entry = |process: &Process, headline: String, files: &[(&str, PathBuf)]| {
        let (pid, name, minutes) = (process.pid, &process.name, process.minutes_up());
        if let Some(separator) = &args.field_separator {
            let mut fields = vec![pid.to_string(), name.clone()];
            fields.extend((pid != daemon.pid).then(|| process.run.clone()));
            fields.extend(files.iter().map(|(_, path)| path.display().to_string()).chain([minutes.to_string()]));
            return writeln!(out, "{}", fields.join(separator));
        }
        writeln!(out, "[{pid}:{name}] {headline}")?;
        if args.verbose > 0 {
            for (label, path) in files.iter().skip(usize::from(pid == daemon.pid)) {
                writeln!(out, "  {label:8} {}", path.display())?;
            }
            writeln!(out, "  up:      {minutes} minutes")?;
        }
        Ok(())
    };
    let own_files = [("base:", base.folder.clone()), ("output:", base.output()), ("lock:", base.lock_file())];
    entry(&daemon, format!("base: {}", base.folder.display()), &own_files)?;
    for session in &sessions {
        let folder = base.session(&session.name);
        let [output, control, ack] = ["output", "control", "ack"].map(|name| folder.join(name));
        let files = [("base:", folder), ("output:", output), ("control:", control), ("ack:", ack)];
        entry(session, format!("perf record {}", session.run), &files)?;
    }
    Ok(())
}
