//! The kernel's function tracer, borrowed for a while and given back as it was.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use crate::CpuSet;
use crate::process::Task;
use crate::tracefs::{Tracefs, TracefsError};

/// An instance is called this, and then the id of the process that uses it.
const INSTANCE_PREFIX: &str = "perfo-";

/// Why the function tracer cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FtraceError {
    /// tracefs is out of reach.
    #[error(transparent)]
    Tracefs(#[from] TracefsError),
    /// The kernel was built without it, or is too old.
    #[error("this kernel's ftrace has no {0}")]
    Unsupported(String),
    /// This kernel can run the tracer only in the buffer that everyone shares.
    #[error("ftrace is in use: current_tracer is not nop, or set_event is not empty")]
    InUse,
    /// A setting was refused.
    #[error("ftrace refused '{value}' for {file}; for a function, -F lists those that can be traced")]
    Refused {
        /// The setting's file.
        file: String,
        /// What was written to it.
        value: String,
    },
    /// The trace cannot be read.
    #[error("cannot read ftrace's trace_pipe")]
    Read(#[from] io::Error),
}

type Result<T> = std::result::Result<T, FtraceError>;

/// A tracer that is being set up or is running. Dropping it undoes every change.
#[derive(Debug)]
pub struct Ftrace {
    top: Tracefs,
    /// Our own buffer and settings, if the kernel can run the tracer there.
    instance: Option<Tracefs>,
    tracer: &'static str,
    /// The files of `top` that were changed, each with what it held.
    undo: Vec<(String, String)>,
    pipe: Option<File>,
}

impl Ftrace {
    /// Prepares `tracer`, which is `function` or `function_graph`.
    pub fn new(top: Tracefs, tracer: &'static str) -> Result<Self> {
        let offers =
            |place: &Tracefs| place.read("available_tracers").map(|all| all.split_whitespace().any(|it| it == tracer));
        if !top.has("available_tracers") || !offers(&top)? {
            return Err(FtraceError::Unsupported(format!("{tracer} tracer")));
        }
        remove_abandoned_instances(&top);
        let path = top.root().join(format!("instances/{INSTANCE_PREFIX}{}", std::process::id()));
        let mut instance = fs::create_dir(&path).ok().map(|()| Tracefs::at(&path));
        if instance.take_if(|instance| !offers(instance).unwrap_or(false)).is_some() {
            let _ = fs::remove_dir(&path);
        }
        if instance.is_none() && (top.read("current_tracer")?.trim() != "nop" || !top.read("set_event")?.is_empty()) {
            return Err(FtraceError::InUse);
        }
        let mut ftrace = Self { top, instance, tracer, undo: Vec::new(), pipe: None };
        ftrace.set("tracing_on", "0")?;
        Ok(ftrace)
    }

    fn own(&self) -> &Tracefs {
        self.instance.as_ref().unwrap_or(&self.top)
    }

    /// Whether this kernel has the setting `file`.
    pub fn has(&self, file: &str) -> bool {
        self.top.has(file)
    }

    /// Changes the setting `file`. A list takes one item on each line.
    pub fn set(&mut self, file: &str, value: &str) -> Result<()> {
        let place = match self.instance.as_ref().filter(|instance| instance.has(file)) {
            Some(instance) => instance,
            None if !self.top.has(file) => return Err(FtraceError::Unsupported(file.to_owned())),
            None => {
                self.undo.push((file.to_owned(), restorable(&self.top.read(file)?)));
                &self.top
            }
        };
        place.write(file, &format!("{value}\n")).map_err(|error| match error {
            TracefsError::Io { .. } => FtraceError::Refused { file: file.to_owned(), value: value.replace('\n', " ") },
            other => other.into(),
        })
    }

    /// Traces only on `cpus`.
    pub fn confine_to(&mut self, cpus: &CpuSet) -> Result<()> {
        let word = |index| cpus.iter().filter(|cpu| cpu / 32 == index).map(|cpu| 1u32 << (cpu % 32)).sum::<u32>();
        let words: Vec<_> =
            (0..=cpus.iter().max().unwrap_or(0) / 32).rev().map(|index| format!("{:08x}", word(index))).collect();
        self.set("tracing_cpumask", &words.join(","))
    }

    /// Selects the tracer, without starting it. Returns the lines that head its output.
    pub fn open(&mut self) -> Result<String> {
        self.set("current_tracer", self.tracer)?;
        let heading = self.own().read("trace")?;
        self.pipe =
            Some(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.own().root().join("trace_pipe"))?);
        Ok(heading)
    }

    /// Starts or stops it.
    pub fn switch(&self, on: bool) -> Result<()> {
        Ok(self.own().write("tracing_on", if on { "1" } else { "0" })?)
    }

    /// What becomes readable when there is a good deal of output.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(File::as_fd)
    }

    /// Takes some output if there is any, and says how many bytes.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        match self.pipe.as_ref().map_or(Ok(0), |mut pipe| pipe.read(buffer)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(0),
            count => Ok(count?),
        }
    }
}

impl Drop for Ftrace {
    fn drop(&mut self) {
        // While the pipe is open, the kernel keeps the tracer and the instance.
        self.pipe = None;
        let _ = self.switch(false);
        if let Some(instance) = &self.instance {
            let _ = instance.write("current_tracer", "nop");
            let _ = fs::remove_dir(instance.root());
        }
        for (file, value) in self.undo.iter().rev() {
            let _ = self.top.write(file, value);
        }
    }
}

/// What to write to a file so that it holds `contents` again.
fn restorable(contents: &str) -> String {
    let line = |line: &str| match line.split_once(' ') {
        // A buffer gets its full size when it is first used.
        Some((_, size)) if size.starts_with("(expanded:") => size.replace(|c: char| !c.is_ascii_digit(), "") + "\n",
        Some((function, module)) if module.starts_with('[') => format!("{function}\n"),
        _ => format!("{line}\n"),
    };
    contents.lines().filter(|line| !line.starts_with('#') && *line != "no pid").map(line).collect()
}

/// A process that is killed outright leaves its instance running.
fn remove_abandoned_instances(top: &Tracefs) {
    for entry in fs::read_dir(top.root().join("instances")).into_iter().flatten().flatten() {
        let owner = entry.file_name().to_str().and_then(|name| name.strip_prefix(INSTANCE_PREFIX)?.parse().ok());
        if owner.is_some_and(|pid| !Task { pid, tid: pid }.is_alive()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
