//! tracefs: the kernel's list of tracepoints, their formats, and the files that control tracing.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use perfo_tracepoint::{Abi, Format, TracingData};
use rustix::mount::MountFlags;

const MOUNT_POINT: &str = "/sys/kernel/tracing";

/// Why tracefs could not be used.
#[derive(Debug, thiserror::Error)]
pub enum TracefsError {
    /// No tracefs is mounted.
    #[error("tracefs is not mounted; as root, run: mount -t tracefs nodev /sys/kernel/tracing")]
    NotMounted,
    /// The user may not use the file.
    #[error("no permission to use {0}; run as root, or as a member of the group that owns tracefs")]
    Denied(PathBuf),
    /// The kernel has no such event.
    #[error("this kernel has no tracepoint {0}")]
    UnknownEvent(String),
    /// A format file is not understood.
    #[error(transparent)]
    Format(#[from] perfo_tracepoint::Error),
    /// Any other failure.
    #[error("{path}: {cause}")]
    Io {
        /// The file that failed.
        path: PathBuf,
        /// How it failed.
        cause: io::Error,
    },
}

impl TracefsError {
    fn new(path: PathBuf, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::PermissionDenied => Self::Denied(path),
            _ => Self::Io { path, cause },
        }
    }

    fn is_missing_file(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), NotFound | NotADirectory))
    }
}

type Result<T> = std::result::Result<T, TracefsError>;

/// A mounted tracefs.
#[derive(Debug, Clone)]
pub struct Tracefs {
    root: PathBuf,
}

impl Tracefs {
    /// Finds the mount, or makes it if we may. `TRACEFS_PATH` names another directory, as it does for perf.
    pub fn find() -> Result<Self> {
        if let Some(root) = std::env::var_os("TRACEFS_PATH") {
            return Ok(Self::at(root));
        }
        let usual = [MOUNT_POINT, "/sys/kernel/debug/tracing"].map(PathBuf::from);
        let elsewhere = std::iter::once_with(|| fs::read_to_string("/proc/mounts").unwrap_or_default())
            .flat_map(|mounts| mounts.lines().filter_map(tracefs_mount_point).collect::<Vec<_>>());
        let mut denied = None;
        for root in usual.into_iter().chain(elsewhere) {
            match fs::metadata(root.join("events")) {
                Ok(_) => return Ok(Self { root }),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => denied = denied.or(Some(root)),
                Err(_) => {}
            }
        }
        if let Some(root) = denied {
            return Err(TracefsError::Denied(root));
        }
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        // Another process may have been quicker.
        _ = rustix::mount::mount("tracefs", MOUNT_POINT, "tracefs", flags, None);
        Some(Self::at(MOUNT_POINT)).filter(|mounted| mounted.has("events")).ok_or(TracefsError::NotMounted)
    }

    /// The tracefs, or a copy of one, in the directory `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The mount point.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The groups of events (`sched`, `syscalls`, ...), sorted.
    pub fn systems(&self) -> Result<Vec<String>> {
        self.directories("events")
    }

    /// The events of one group that can be opened, sorted; none if there is no such group.
    pub fn events(&self, system: &str) -> Result<Vec<String>> {
        let mut names = match self.directories(&format!("events/{system}")) {
            Err(error) if error.is_missing_file() => Vec::new(),
            names => names?,
        };
        // Most of the tracer's own record types have a format but no id.
        if system == "ftrace" {
            names.retain(|name| self.has(&format!("events/ftrace/{name}/id")));
        }
        Ok(names)
    }

    /// The number that `perf_event_attr.config` takes for this event.
    pub fn id(&self, system: &str, name: &str) -> Result<u64> {
        let text = self.event_file(system, name, "id")?;
        text.trim().parse().map_err(|_| TracefsError::UnknownEvent(format!("{system}:{name}")))
    }

    /// The text that describes this event's fields and how to print them.
    pub fn format(&self, system: &str, name: &str) -> Result<String> {
        self.event_file(system, name, "format")
    }

    /// This event's format, parsed.
    pub fn parsed_format(&self, system: &str, name: &str) -> Result<Format> {
        Ok(Format::parse(system, &self.format(system, name)?, Abi::NATIVE)?)
    }

    /// What a recording must carry for its tracepoints to be read elsewhere. Each event is given by its id and its
    /// name; a name of the form `SYSTEM:NAME[:MODIFIERS]` saves a search for the id.
    pub fn tracing_data<'a>(&self, events: impl IntoIterator<Item = (u64, &'a str)>) -> Result<TracingData> {
        // Without the kernel's strings, which may be secret, the few fields that point to them show as addresses.
        let strings = self.read("printk_formats").unwrap_or_default();
        let mut data = TracingData::new(Abi::NATIVE, rustix::param::page_size() as u32, strings);
        data.header_page = self.read("events/header_page")?;
        data.header_event = self.read("events/header_event")?;
        for (id, name) in events {
            let mut words = name.split([':', '/']);
            let named = words.next().zip(words.next()).and_then(|(system, name)| self.parsed_format(system, name).ok());
            data.add(named.filter(|format| format.id == id).map_or_else(|| self.format_by_id(id), Ok)?);
        }
        Ok(data)
    }

    fn format_by_id(&self, id: u64) -> Result<Format> {
        for system in self.systems()? {
            if let Some(name) = self.events(&system)?.iter().find(|name| self.id(&system, name).ok() == Some(id)) {
                return self.parsed_format(&system, name);
            }
        }
        Err(TracefsError::UnknownEvent(format!("with the id {id}")))
    }

    /// Whether this kernel has `file`, a path under the mount point.
    pub fn has(&self, file: &str) -> bool {
        self.root.join(file).exists()
    }

    /// The contents of `file`, a path under the mount point.
    pub fn read(&self, file: &str) -> Result<String> {
        let path = self.root.join(file);
        let bytes = fs::read(&path).map_err(|cause| TracefsError::new(path, cause))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Replaces the setting in `file`.
    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        self.write_with(fs::OpenOptions::new().write(true).truncate(true), file, text)
    }

    /// Adds to the list in `file`.
    pub fn append(&self, file: &str, text: &str) -> Result<()> {
        self.write_with(fs::OpenOptions::new().append(true), file, text)
    }

    fn write_with(&self, options: &fs::OpenOptions, file: &str, text: &str) -> Result<()> {
        let path = self.root.join(file);
        let written = options.open(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|cause| TracefsError::new(path, cause))
    }

    fn event_file(&self, system: &str, name: &str, file: &str) -> Result<String> {
        match self.read(&format!("events/{system}/{name}/{file}")) {
            Err(error) if error.is_missing_file() => Err(TracefsError::UnknownEvent(format!("{system}:{name}"))),
            text => text,
        }
    }

    fn directories(&self, parent: &str) -> Result<Vec<String>> {
        let path = self.root.join(parent);
        let entries = fs::read_dir(&path).map_err(|cause| TracefsError::new(path, cause))?;
        let mut names: Vec<String> = entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort_unstable();
        Ok(names)
    }
}

fn tracefs_mount_point(line: &str) -> Option<PathBuf> {
    let mut words = line.split(' ').skip(1);
    let point = words.next()?;
    match words.next()? {
        "tracefs" => Some(point.into()),
        // The kernel mounts tracefs there at the first look.
        "debugfs" => Some(Path::new(point).join("tracing")),
        _ => None,
    }
}
