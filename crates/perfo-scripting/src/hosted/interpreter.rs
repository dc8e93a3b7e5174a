//! The child process in which a script runs.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::io::{FdFlags, fcntl_setfd};
use tempfile::TempDir;

use super::{Error, Language, Offer};

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../hosts/", $folder, "/", $name)))),*]
    };
}

/// The program that hosts a script, and then the modules that scripts import.
const PYTHON: &[(&str, &str)] = files!("python": "perfo_host.py", "Core.py", "Util.py", "perf_trace_context.py");
const PERL: &[(&str, &str)] =
    files!("perl": "host.pl", "Perf/Trace/Context.pm", "Perf/Trace/Core.pm", "Perf/Trace/Util.pm");

/// Large enough for a batch, so that encoding the next need not wait for the script.
const PIPE_SIZE: usize = 1 << 20;

/// A script that is running.
pub struct Interpreter {
    child: Child,
    calls: PipeWriter,
    answer: PipeReader,
    _modules: TempDir,
}

impl Interpreter {
    /// Starts `script` with `arguments`. `exec_path` is where perf's own scripts are installed.
    pub fn start(
        language: Language,
        script: &Path,
        arguments: &[OsString],
        exec_path: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let files = if language == Language::Python { PYTHON } else { PERL };
        let folder = unpack(files).map_err(Error::Unpack)?;
        let (their_input, calls) = io::pipe()?;
        let (answer, their_answer) = io::pipe()?;
        fcntl_setfd(&their_input, FdFlags::empty()).map_err(io::Error::from)?;
        fcntl_setfd(&their_answer, FdFlags::empty()).map_err(io::Error::from)?;
        // The default size only costs time.
        _ = rustix::pipe::fcntl_setpipe_size(&calls, PIPE_SIZE);

        let mut command = Command::new(language.program());
        if language == Language::Perl {
            command.arg("-I").arg(folder.path());
        }
        command.arg(folder.path().join(files[0].0));
        command.args([their_input.as_raw_fd(), their_answer.as_raw_fd()].map(|descriptor| descriptor.to_string()));
        // Scripts fail at their first lines if this is not set.
        command.arg(script).args(arguments).env("PERF_EXEC_PATH", exec_path.unwrap_or_else(|| folder.path().into()));
        let child = command.spawn().map_err(|cause| Error::Start(language.program(), cause))?;
        Ok(Self { child, calls, answer, _modules: folder })
    }

    /// Learns what the script defines, has `send` make the calls, and waits for its end.
    pub fn talk(
        mut self,
        preamble: &[u8],
        send: impl FnOnce(Offer, &mut PipeWriter) -> Result<(), Error>,
    ) -> Result<ExitStatus, Error> {
        let talk = || {
            self.calls.write_all(preamble)?;
            let mut line = String::new();
            if BufReader::new(&self.answer).read_line(&mut line)? == 0 {
                return Ok(());
            }
            send(Offer::parse(&line), &mut self.calls)
        };
        let talked = talk();
        drop(self.calls);
        let status = self.child.wait()?;
        match talked {
            // The script has stopped listening, and its status says why.
            Err(Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(status),
            talked => talked.and(Ok(status)),
        }
    }
}

fn unpack(files: &[(&str, &str)]) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        std::fs::write(path, text)?;
    }
    Ok(folder)
}
