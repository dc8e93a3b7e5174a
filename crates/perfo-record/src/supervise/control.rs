//! `--control`: commands from another program, and acknowledgements back.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use perfo_kernel::poll;

use crate::Error;
use crate::error::During;

/// What `evlist` is asked to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventListing {
    /// The names.
    Names,
    /// `-v`: every setting.
    Verbose,
    /// `-g`: the groups.
    Groups,
    /// `-F`: the rates.
    Frequencies,
}

/// A command from the controlling program, or a switch that `-D` has scheduled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Switch events on or off.
    Switch {
        /// On.
        enable: bool,
        /// Only the events of this name.
        name: Option<String>,
    },
    /// Save what the rings hold now.
    Snapshot,
    /// List the events.
    ListEvents(EventListing),
    /// End the measurement.
    Stop,
    /// Only acknowledge.
    Ping,
    /// None of the above.
    Unknown(String),
}

impl Order {
    fn parse(line: &str) -> Self {
        let (verb, argument) = line.split_once(' ').map_or((line, ""), |(verb, rest)| (verb, rest.trim()));
        match (verb, argument) {
            ("enable" | "disable", name) => {
                Self::Switch { enable: verb == "enable", name: (!name.is_empty()).then(|| name.to_owned()) }
            }
            ("snapshot", "") => Self::Snapshot,
            ("evlist", "") => Self::ListEvents(EventListing::Names),
            ("evlist", "-v") => Self::ListEvents(EventListing::Verbose),
            ("evlist", "-g") => Self::ListEvents(EventListing::Groups),
            ("evlist", "-F") => Self::ListEvents(EventListing::Frequencies),
            ("stop", "") => Self::Stop,
            ("ping", "") => Self::Ping,
            _ => Self::Unknown(line.to_owned()),
        }
    }
}

/// The channel to a controlling program.
#[derive(Debug)]
pub struct Control {
    /// None once the other end has closed.
    commands: Option<File>,
    acknowledgements: Option<File>,
    pending: VecDeque<Order>,
}

impl Control {
    /// Opens `fd:COMMANDS[,ACKS]` or `fifo:COMMANDS[,ACKS]`.
    pub fn open(spec: &str) -> Result<Self, Error> {
        let invalid = || Error::Invalid(format!("--control takes fd:N[,M] or fifo:PATH[,PATH], not '{spec}'"));
        let (kind, names) = spec.split_once(':').ok_or_else(invalid)?;
        let open = |name: &str| match kind {
            "fd" => {
                let fd = poll::inherited(name.parse().map_err(|_| invalid())?);
                fd.map(File::from).during(format_args!("use descriptor {name} for control"))
            }
            "fifo" => open_fifo(name).during(format_args!("use {name} for control")),
            _ => Err(invalid()),
        };
        let (commands, acknowledgements) = names.split_once(',').unwrap_or((names, ""));
        Ok(Self {
            commands: Some(open(commands)?),
            acknowledgements: (!acknowledgements.is_empty()).then(|| open(acknowledgements)).transpose()?,
            pending: VecDeque::new(),
        })
    }

    /// Acts as the controlling program: sends `command`, and waits for its acknowledgement if there is a way back.
    pub fn send(&mut self, command: &str) -> io::Result<()> {
        if let Some(commands) = &mut self.commands {
            commands.write_all(format!("{command}\n").as_bytes())?;
        }
        self.acknowledgements.as_mut().map_or(Ok(()), |file| file.read(&mut [0; 8]).map(drop))
    }

    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// Reads what has come. A command ends at a newline, a zero byte, or the end of what was written.
    pub(super) fn receive(&mut self) {
        let mut bytes = [0; 4096];
        match self.commands.as_mut().map(|file| file.read(&mut bytes)) {
            Some(Ok(length @ 1..)) => {
                let text = String::from_utf8_lossy(&bytes[..length]);
                let lines = text.split(['\n', '\0']).map(str::trim).filter(|line| !line.is_empty());
                self.pending.extend(lines.map(Order::parse));
            }
            Some(Err(error)) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            _ => self.commands = None,
        }
    }

    pub(super) fn next_order(&mut self) -> Option<Order> {
        self.pending.pop_front()
    }

    pub(super) fn acknowledge(&mut self) {
        // Clients read five bytes, since perf sends the zero too. One that has gone is no reason to stop.
        let _ = self.acknowledgements.as_mut().map(|file| file.write_all(b"ack\n\0"));
    }
}

/// Opens both ends, so that the open does not wait and writers can come and go.
fn open_fifo(path: &str) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    if file.metadata()?.file_type().is_fifo() { Ok(file) } else { Err(io::Error::other("it is not a FIFO")) }
}
