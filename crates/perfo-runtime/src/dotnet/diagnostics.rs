//! Commands of .NET's Diagnostic IPC Protocol.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfo_kernel::process::{Task, as_seen_by};

const MAGIC: &[u8; 14] = b"DOTNET_IPC_V1\0";
const HEADER_SIZE: usize = 20;
const PROCESS_COMMANDS: u8 = 4;
const ENABLE_PERF_MAP: u8 = 5;
const DISABLE_PERF_MAP: u8 = 6;
/// Only the jitdump lists precompiled methods, and only the perf map goes on after a stub that cannot be read.
const JITDUMP_AND_PERF_MAP: u32 = 1;
const SUCCESS: [u8; 2] = [0xff, 0];
/// It lists all of its code before it answers.
const PATIENCE: Duration = Duration::from_secs(5);

/// Where one process takes commands.
pub(super) struct Port {
    pid: u32,
    socket: PathBuf,
}

impl Port {
    pub(super) fn find(pid: u32) -> io::Result<Self> {
        let environment = fs::read(format!("/proc/{pid}/environ"))?;
        let folder = environment.split(|&byte| byte == 0).find_map(|variable| variable.strip_prefix(b"TMPDIR="));
        let folder =
            as_seen_by(pid, Path::new(OsStr::from_bytes(folder.filter(|it| !it.is_empty()).unwrap_or(b"/tmp"))));
        let task = Task { pid, tid: pid };
        let (own_pid, start) = task.own_id().zip(task.start_ticks()).ok_or(io::ErrorKind::NotFound)?;
        let socket = folder.join(format!("dotnet-diagnostic-{own_pid}-{start}-socket"));
        socket.symlink_metadata().map(|_| Self { pid, socket })
    }

    pub(super) fn enable_listing(&self) -> io::Result<()> {
        self.command(ENABLE_PERF_MAP, &JITDUMP_AND_PERF_MAP.to_le_bytes())
    }

    pub(super) fn disable_listing(&self) -> io::Result<()> {
        self.command(DISABLE_PERF_MAP, &[])
    }

    fn command(&self, command: u8, payload: &[u8]) -> io::Result<()> {
        let mut stream = UnixStream::connect(&self.socket)?;
        // Anyone may have put a socket there.
        if rustix::net::sockopt::socket_peercred(&stream)?.pid.as_raw_pid().cast_unsigned() != self.pid {
            return Err(io::Error::other("another process listens on its socket"));
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        let size = ((HEADER_SIZE + payload.len()) as u16).to_le_bytes();
        stream.write_all(&[&MAGIC[..], &size, &[PROCESS_COMMANDS, command, 0, 0], payload].concat())?;
        let mut answer = [0; HEADER_SIZE];
        stream.read_exact(&mut answer)?;
        if answer[16..18] == SUCCESS {
            Ok(())
        } else {
            Err(io::Error::other("it lists its code only from version 8 on"))
        }
    }
}
