//! One open event: `perf_event_open(2)`, and what can be done with its descriptor.
#![expect(unsafe_code, reason = "perf_event_open and its ioctls have no safe wrapper")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{_IO, _IOR, _IOW, Ioctl, c_char, c_ulong};
use perfo_data::{Attr, Count, Counts, Cursor, Endian, ReadFormat};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MAGIC: u32 = b'$' as u32;
const ENABLE: Ioctl = _IO(MAGIC, 0);
const DISABLE: Ioctl = _IO(MAGIC, 1);
const SET_OUTPUT: Ioctl = _IO(MAGIC, 5);
const SET_FILTER: Ioctl = _IOW::<*const c_char>(MAGIC, 6);
const ID: Ioctl = _IOR::<*mut u64>(MAGIC, 7);
const SET_BPF: Ioctl = _IOW::<u32>(MAGIC, 8);
const PAUSE_OUTPUT: Ioctl = _IOW::<u32>(MAGIC, 9);

const PID_IS_CGROUP: c_ulong = 1 << 2;
const CLOSE_ON_EXEC: c_ulong = 1 << 3;
/// The kernel refuses a group whose values would not fit in this many bytes.
const LARGEST_READ: usize = 16 << 10;

/// Whose work an event measures.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// One thread (0 for the caller), on one processor or on any.
    #[expect(missing_docs, reason = "the variant's comment covers its fields")]
    Thread { tid: u32, cpu: Option<u32> },
    /// Everything on one processor.
    Cpu(u32),
    /// The tasks of the control group whose directory is open, on one processor.
    Cgroup(BorrowedFd<'a>, u32),
}

/// The values of a counter, or of its whole group, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Nanoseconds for which it has been enabled, if its `read_format` asks.
    pub time_enabled: u64,
    /// Nanoseconds for which it has been on the hardware, if its `read_format` asks.
    pub time_running: u64,
    /// The counter itself or, with [`ReadFormat::GROUP`], the leader and then each member.
    pub values: Vec<Count>,
}

/// An open event.
#[derive(Debug)]
pub struct EventFd {
    fd: OwnedFd,
    read_format: ReadFormat,
}

impl EventFd {
    /// Opens `attr` on `scope`, in the group of `leader` if there is one.
    pub fn open(attr: &Attr, scope: Scope<'_>, leader: Option<&EventFd>) -> io::Result<Self> {
        let (pid, cpu, flags) = match scope {
            Scope::Thread { tid, cpu } => (tid.cast_signed(), cpu.map_or(-1, u32::cast_signed), 0),
            Scope::Cpu(cpu) => (-1, cpu.cast_signed(), 0),
            Scope::Cgroup(directory, cpu) => (directory.as_raw_fd(), cpu.cast_signed(), PID_IS_CGROUP),
        };
        let group = leader.map_or(-1, |leader| leader.fd.as_raw_fd());
        let mut bytes = attr.to_bytes(attr.smallest_size());
        // SAFETY: `bytes` is as long as the size inside it says, and is writable, since the kernel may correct
        // that size. The descriptors are open.
        let fd = unsafe {
            libc::syscall(libc::SYS_perf_event_open, bytes.as_mut_ptr(), pid, cpu, group, flags | CLOSE_ON_EXEC)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        Ok(Self { fd: unsafe { OwnedFd::from_raw_fd(fd as i32) }, read_format: attr.read_format })
    }

    /// Starts it, with the copies that children have inherited. A group runs when its leader does.
    pub fn enable(&self) -> io::Result<()> {
        self.ioctl(ENABLE, 0)
    }

    /// Stops it, with the copies that children have inherited.
    pub fn disable(&self) -> io::Result<()> {
        self.ioctl(DISABLE, 0)
    }

    /// Sends its records to the ring of `owner`.
    pub fn redirect(&self, owner: &EventFd) -> io::Result<()> {
        self.ioctl(SET_OUTPUT, owner.fd.as_raw_fd() as c_ulong)
    }

    /// Runs a loaded BPF program on each of its hits.
    pub fn attach_program(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        self.ioctl(SET_BPF, program.as_raw_fd() as c_ulong)
    }

    /// Stops or resumes writing to its ring.
    pub fn pause_output(&self, paused: bool) -> io::Result<()> {
        self.ioctl(PAUSE_OUTPUT, paused.into())
    }

    /// Gives a tracepoint a filter in the kernel's own syntax.
    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: this request reads a C string, which outlives the call.
        checked(unsafe { libc::ioctl(self.fd.as_raw_fd(), SET_FILTER, filter.as_ptr()) })
    }

    /// Whether its thread has ended, and every task that inherited it. Only an event with a ring can tell.
    pub fn is_deserted(&self) -> bool {
        let mut polled = [PollFd::new(&self.fd, PollFlags::empty())];
        poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents().contains(PollFlags::HUP)
    }

    /// The number by which its records name it.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0_u64;
        // SAFETY: this request writes one u64.
        checked(unsafe { libc::ioctl(self.fd.as_raw_fd(), ID, &raw mut id) })?;
        Ok(id)
    }

    /// Its values now. A pinned event that lost its place on the hardware gives `UnexpectedEof`.
    pub fn read(&self) -> io::Result<Reading> {
        let room = if self.read_format.contains(ReadFormat::GROUP) { LARGEST_READ } else { 5 * size_of::<u64>() };
        let mut bytes = Vec::with_capacity(room);
        rustix::io::read(&self.fd, rustix::buffer::spare_capacity(&mut bytes))?;
        let counts = Counts::read(&mut Cursor::new(&bytes, Endian::NATIVE), self.read_format)
            .map_err(|_| io::ErrorKind::UnexpectedEof)?;
        let values = counts.iter().collect();
        Ok(Reading { time_enabled: counts.time_enabled, time_running: counts.time_running, values })
    }

    fn ioctl(&self, request: Ioctl, argument: c_ulong) -> io::Result<()> {
        // SAFETY: the requests that come here take their argument by value, and touch no memory of ours.
        checked(unsafe { libc::ioctl(self.fd.as_raw_fd(), request, argument) })
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn checked(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
