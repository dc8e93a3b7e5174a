//! The system calls with which tasks read, write and wait.

use std::ops::Range;

use foldhash::HashMap;
use perfo_timeline::SampleView;
use perfo_tracepoint::Field;

use crate::system::{Error, Traced, Tracepoints};

/// What a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// It reads from a file.
    Read,
    /// It writes to one.
    Write,
    /// It waits until what was written is on the disk.
    Sync,
    /// It reads from a socket.
    Receive,
    /// It writes to one.
    Send,
    /// It waits for any of several.
    Poll,
}

const CALLS: &[(Direction, &[&str])] = &[
    (Direction::Read, &["read", "pread64", "readv", "preadv"]),
    (Direction::Write, &["write", "pwrite64", "writev", "pwritev"]),
    (Direction::Sync, &["sync", "sync_file_range", "fsync", "msync"]),
    (Direction::Receive, &["recvfrom", "recvmmsg", "recvmsg"]),
    (Direction::Send, &["sendto", "sendmsg", "sendmmsg"]),
    (Direction::Poll, &["epoll_pwait", "epoll_wait", "poll", "ppoll", "pselect6", "select"]),
];

/// The tracepoints of those calls.
pub fn tracepoints() -> Vec<String> {
    let calls = CALLS.iter().flat_map(|(_, calls)| *calls);
    calls.flat_map(|call| ["enter", "exit"].map(|phase| format!("syscalls:sys_{phase}_{call}"))).collect()
}

/// One call, or like ones that follow each other closely.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// When it ran.
    pub time: Range<u64>,
    /// What it did.
    pub direction: Direction,
    /// Its file descriptor, if it has one.
    pub fd: Option<i32>,
    /// The bytes that it moved or, if negative, its error.
    pub result: i64,
    /// How many calls it is.
    pub calls: u64,
}

impl Transfer {
    /// Takes in the `next` call, if it is alike and no further away than `distance`.
    pub(super) fn absorb(&mut self, next: &Self, distance: u64) -> bool {
        let kind = |call: &Self| (call.direction, call.fd, call.result.min(0));
        let is_one = kind(self) == kind(next) && next.time.start <= self.time.end.saturating_add(distance);
        if is_one {
            self.time.end = next.time.end;
            self.result = self.result.saturating_add(next.result.max(0));
            self.calls += 1;
        }
        is_one
    }
}

pub(super) struct Event {
    direction: Direction,
    is_exit: bool,
    /// The descriptor at the start, or the result at the end.
    value: Option<i64>,
}

pub(super) struct Decoder(Vec<Option<(Direction, bool, Option<Field>)>>);

impl Decoder {
    pub(super) fn new(tracepoints: &Tracepoints) -> Result<Self, Error> {
        let describe = |name: &str| {
            let (phase, call) = name.strip_prefix("syscalls:sys_")?.split_once('_')?;
            Some((CALLS.iter().find(|(_, calls)| calls.contains(&call))?.0, phase == "exit"))
        };
        let table = tracepoints.table(|name, point| {
            Ok(describe(name)
                .map(|(direction, is_exit)| (direction, is_exit, point.optional(if is_exit { "ret" } else { "fd" }))))
        });
        table.map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(super) fn decode(&self, view: &SampleView<'_>) -> Option<Event> {
        let (direction, is_exit, field) = self.0.get(view.event)?.as_ref()?;
        Some(Event {
            direction: *direction,
            is_exit: *is_exit,
            value: field.as_ref().and_then(|field| field.i64(view.sample.raw)),
        })
    }
}

/// The call that each thread is in.
#[derive(Default)]
pub(super) struct Calls(HashMap<i32, Transfer>);

impl Calls {
    /// The call that `event` ends, if it ends one.
    pub(super) fn add<T>(&mut self, event: &Event, at: &Traced<'_, T>) -> Option<Transfer> {
        let Event { direction, is_exit, value } = *event;
        if !is_exit {
            self.0.insert(
                at.tid,
                Transfer { time: at.time..at.time, direction, fd: value.map(|fd| fd as i32), result: 0, calls: 1 },
            );
            return None;
        }
        let call = self.0.remove(&at.tid).filter(|call| call.direction == direction)?;
        Some(Transfer { time: call.time.start..at.time, result: value?, ..call })
    }
}
