//! Tasks that wake each other with messages.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use clap::{Args, Subcommand};
use perfo_kernel::cgroup::Cgroups;
use perfo_kernel::fork::Forked;
use perfo_kernel::poll::wait_readable;

use crate::{Report, positive};

/// How many senders, and how many receivers, a group has.
const GROUP_SIZE: u32 = 20;
const MESSAGE_SIZE: usize = 100;

#[derive(Debug, Subcommand)]
pub enum Sched {
    /// Groups in which each of 20 senders writes to each of 20 receivers
    Messaging(Messaging),
    /// Two tasks that pass a message back and forth through pipes
    Pipe(PingPong),
}

#[derive(Debug, Args)]
pub struct Messaging {
    /// How many groups
    #[arg(short, long, value_name = "N", default_value_t = 10, value_parser = positive())]
    group: u32,
    /// Messages from each sender to each receiver
    #[arg(short = 'l', long = "nr_loops", value_name = "N", default_value_t = 100, value_parser = positive())]
    loops: u32,
    /// Use pipes, not sockets
    #[arg(short, long)]
    pipe: bool,
    /// Use threads, not processes
    #[arg(short, long)]
    thread: bool,
}

#[derive(Debug, Args)]
pub struct PingPong {
    /// How many round trips
    #[arg(short, long = "loop", value_name = "N", default_value_t = 1_000_000, value_parser = positive())]
    loops: u32,
    /// Use threads, not processes
    #[arg(short = 'T', long)]
    threaded: bool,
    /// Wait in poll, and read only what has arrived
    #[arg(short, long)]
    nonblocking: bool,
    /// Bytes in a message
    #[arg(short = 's', long, value_name = "BYTES", default_value_t = 4, value_parser = positive())]
    write_size: u32,
    /// Put the two tasks in these cgroups
    #[arg(short = 'G', long, value_name = "SEND,RECV", value_delimiter = ',')]
    cgroups: Vec<String>,
}

/// A thread or a process.
enum Task {
    Thread(thread::JoinHandle<io::Result<()>>),
    Process(Forked),
}

impl Task {
    fn start(as_thread: bool, work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        if as_thread {
            thread::Builder::new().stack_size(64 << 10).spawn(work).map(Self::Thread)
        } else {
            Forked::run(work).map(Self::Process)
        }
    }

    fn join(self) -> io::Result<()> {
        match self {
            Self::Thread(thread) => thread.join().unwrap_or_else(|_| Err(io::Error::other("a thread failed"))),
            Self::Process(process) => process.join(),
        }
    }
}

/// The end to read and the end to write.
fn channel(pipe: bool) -> io::Result<(File, File)> {
    let files = |reader: OwnedFd, writer: OwnedFd| (reader.into(), writer.into());
    if pipe {
        io::pipe().map(|(a, b)| files(a.into(), b.into()))
    } else {
        UnixStream::pair().map(|(a, b)| files(a.into(), b.into()))
    }
}

impl Sched {
    pub(crate) fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        match self {
            Self::Messaging(benchmark) => benchmark.run(report),
            Self::Pipe(benchmark) => benchmark.run(report),
        }
    }
}

impl Messaging {
    fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        let ((mut ready, announce), (go, mut release)) = (channel(true)?, channel(true)?);
        let starting_line = Arc::new((announce, go));
        let mut tasks = Vec::new();
        let mut start = |work: Box<dyn FnOnce() -> io::Result<()> + Send>| {
            let line = Arc::clone(&starting_line);
            let wait_and_work =
                move || (&line.0).write_all(&[0]).and_then(|()| (&line.1).read_exact(&mut [0])).and_then(|()| work());
            Task::start(self.thread, wait_and_work).map(|task| tasks.push(task))
        };
        let loops = u64::from(self.loops);
        for _ in 0..self.group {
            let mut inboxes = Vec::new();
            for _ in 0..GROUP_SIZE {
                let (mut inbox, slot) = channel(self.pipe)?;
                inboxes.push(slot);
                start(Box::new(move || {
                    (0..loops * u64::from(GROUP_SIZE)).try_for_each(|_| inbox.read_exact(&mut [0; MESSAGE_SIZE]))
                }))?;
            }
            let inboxes = Arc::new(inboxes);
            for _ in 0..GROUP_SIZE {
                let inboxes = Arc::clone(&inboxes);
                start(Box::new(move || {
                    (0..loops)
                        .flat_map(|_| inboxes.iter())
                        .try_for_each(|mut inbox| inbox.write_all(&[0; MESSAGE_SIZE]))
                }))?;
            }
        }
        let mut tokens = vec![0; tasks.len()];
        ready.read_exact(&mut tokens)?;
        let began = Instant::now();
        release.write_all(&tokens)?;
        tasks.into_iter().try_for_each(Task::join)?;
        let (time, kind) = (began.elapsed(), if self.thread { "threads" } else { "processes" });
        report.line(format_args!("# {GROUP_SIZE} sender and receiver {kind} per group"))?;
        report.line(format_args!("# {} groups == {} {kind} run\n", self.group, tokens.len()))?;
        report.total_time(time)
    }
}

impl PingPong {
    fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        let (sender_group, receiver_group) = match &self.cgroups[..] {
            [] => (None, None),
            [sender, receiver] => (Some(self.members_file(sender)?), Some(self.members_file(receiver)?)),
            _ => return Err(io::Error::other("--cgroups takes two names, with a comma between them")),
        };
        let ((there, to_receiver), (back, to_sender)) = (channel(true)?, channel(true)?);
        let began = Instant::now();
        let receiver = Task::start(self.threaded, self.player(receiver_group, there, to_sender, false))?;
        let sent = self.player(sender_group, back, to_receiver, true)();
        if sent.is_ok() || self.threaded {
            receiver.join()?;
        }
        sent?;
        let (time, kind) = (began.elapsed(), if self.threaded { "threads" } else { "processes" });
        report.line(format_args!("# Executed {} pipe operations between two {kind}\n", self.loops))?;
        report.timed(self.loops, time)
    }

    /// The file that a task writes 0 to, to join the cgroup `name`.
    fn members_file(&self, name: &str) -> io::Result<File> {
        let folder = Cgroups::find().map_err(io::Error::other)?.folder(name);
        let choices = if self.threaded { ["cgroup.threads", "tasks"] } else { ["cgroup.procs"; 2] };
        let open = |file: &str| fs::OpenOptions::new().write(true).open(folder.join(file));
        let opened = open(choices[0]).or_else(|_| open(choices[1]));
        opened.map_err(|cause| io::Error::other(format!("cannot join the cgroup {}: {cause}", folder.display())))
    }

    fn player(
        &self,
        cgroup: Option<File>,
        mut input: File,
        mut output: File,
        serves: bool,
    ) -> impl FnOnce() -> io::Result<()> + Send + use<> {
        let (loops, polls, mut message) = (self.loops, self.nonblocking, vec![0; self.write_size as usize]);
        move || {
            cgroup.map_or(Ok(()), |mut members| members.write_all(b"0"))?;
            for turn in 0..2 * u64::from(loops) {
                if turn.is_multiple_of(2) == serves {
                    output.write_all(&message)?;
                    continue;
                }
                if polls {
                    wait_readable(&[input.as_fd()], None)?;
                }
                input.read_exact(&mut message)?;
            }
            Ok(())
        }
    }
}
