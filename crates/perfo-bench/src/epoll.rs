//! epoll: waiting for events, and changing what is watched.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};

use crate::report::mean;
use crate::{Report, crew, positive};

#[derive(Debug, Subcommand)]
pub enum Epoll {
    /// Threads take events that one writer keeps making
    Wait(Wait),
    /// Threads add, change and remove descriptors
    Ctl(Common),
}

#[derive(Debug, Args)]
pub struct Common {
    /// How many threads [default: one for each CPU, less one for a writer]
    #[arg(short, long, value_name = "N", value_parser = positive())]
    threads: Option<u32>,
    /// Descriptors for each thread
    #[arg(short = 'f', long, value_name = "N", default_value_t = 64, value_parser = positive())]
    nfds: u32,
    /// How long to run
    #[arg(short, long, value_name = "SECONDS", default_value_t = 8, value_parser = positive())]
    runtime: u32,
    /// Have this many more epoll instances watch the first, one inside the other
    #[arg(short = 'N', long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=4))]
    nested: u32,
    /// Let threads move between CPUs
    #[arg(short, long)]
    noaffinity: bool,
    /// Take descriptors in random order
    #[arg(short = 'R', long)]
    randomize: bool,
}

#[derive(Debug, Args)]
pub struct Wait {
    #[command(flatten)]
    common: Common,
    /// Give each thread its own epoll instance
    #[arg(short, long)]
    multiq: bool,
    /// Never sleep in epoll_wait
    #[arg(short = 'B', long)]
    nonblocking: bool,
    /// Watch for edges, not levels
    #[arg(short = 'E', long)]
    edge: bool,
    /// Arm each descriptor again after its event
    #[arg(short = 'S', long)]
    oneshot: bool,
}

impl Epoll {
    pub(crate) fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        match self {
            Self::Wait(wait) => wait.run(report),
            Self::Ctl(common) => common.control(report),
        }
    }
}

impl Common {
    /// An epoll instance, and those around it, which have to be kept open.
    fn instance(&self) -> io::Result<(OwnedFd, Vec<OwnedFd>)> {
        let (inner, mut outer) = (epoll::create(CreateFlags::CLOEXEC)?, Vec::new());
        for _ in 0..self.nested {
            let next = epoll::create(CreateFlags::CLOEXEC)?;
            epoll::add(&next, outer.last().unwrap_or(&inner), EventData::new_u64(0), EventFlags::IN)?;
            outer.push(next);
        }
        Ok((inner, outer))
    }

    fn descriptors(&self, threads: u32) -> io::Result<Vec<OwnedFd>> {
        let count = u64::from(threads) * u64::from(self.nfds);
        (0..count).map(|_| Ok(eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)?)).collect()
    }

    /// Indexes below `count`, without end.
    fn order(&self, count: usize) -> impl Iterator<Item = usize> {
        let pairs = (0..count).cycle().zip(crew::shuffled(1, count));
        pairs.map(|(next, random)| if self.randomize { random } else { next })
    }

    fn control(&self, report: &mut Report<'_>) -> io::Result<()> {
        let (threads, each) = (self.threads.unwrap_or_else(crew::cpu_count), self.nfds as usize);
        report.summary(format_args!(
            "{threads} threads doing epoll_ctl ops {each} file-descriptors for {} secs",
            self.runtime
        ))?;
        let ((instance, _outer), descriptors) = (self.instance()?, self.descriptors(threads)?);
        let counts = crew::run_for(self.runtime, threads, !self.noaffinity, |thread, whistle| {
            let mut own = self.order(each).map(|index| &descriptors[thread * each + index]);
            whistle.count(|| {
                let Some(fd) = own.next() else { return Ok(0) };
                epoll::add(&instance, fd, EventData::new_u64(0), EventFlags::IN)?;
                epoll::modify(&instance, fd, EventData::new_u64(0), EventFlags::OUT)?;
                epoll::delete(&instance, fd)?;
                Ok(1)
            })
        })?;
        for (thread, count) in counts.iter().enumerate() {
            report.line(format_args!(
                "[thread {thread:2}] {each} fds [ add: {count} ops; mod: {count} ops; del: {count} ops ]"
            ))?;
        }
        report.line("")?;
        let mean = mean(counts.iter().map(|&count| count as f64));
        ["ADD", "MOD", "DEL"].iter().try_for_each(|operation| {
            let text = format!("Averaged {:.0} {operation} operations (+- {:.2}%)", mean.value, mean.spread() * 100.0);
            report.result(text, format_args!("{:.0}", mean.value))
        })
    }
}

impl Wait {
    fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        let common = &self.common;
        let (threads, each) = (common.threads.unwrap_or_else(|| crew::cpu_count().max(2) - 1), common.nfds as usize);
        report.summary(format_args!(
            "{threads} threads monitoring on {each} file-descriptors for {} secs",
            common.runtime
        ))?;
        let instances =
            (0..if self.multiq { threads } else { 1 }).map(|_| common.instance()).collect::<io::Result<Vec<_>>>()?;
        let instance = |thread: usize| &instances[thread % instances.len()].0;
        let descriptors = common.descriptors(threads)?;
        let mut flags = EventFlags::IN;
        flags.set(EventFlags::ET, self.edge);
        flags.set(EventFlags::ONESHOT, self.oneshot);
        for (index, fd) in descriptors.iter().enumerate() {
            epoll::add(instance(index / each), fd, EventData::new_u64(index as u64), flags)?;
        }
        // A thread that sleeps wakes now and then to see whether the time is up.
        let patience = Timespec { tv_sec: 0, tv_nsec: if self.nonblocking { 0 } else { 100_000_000 } };
        let take = |thread: usize, whistle: &crew::Whistle| {
            whistle.count(|| {
                let mut room = [MaybeUninit::uninit()];
                let (events, _) = epoll::wait(instance(thread), &mut room, Some(&patience))?;
                let Some(data) = events.first().map(|event| event.data) else { return Ok(0) };
                let fd = &descriptors[data.u64() as usize];
                // Another thread may have emptied it already.
                _ = rustix::io::read(fd, &mut [0; 8]);
                if self.oneshot {
                    epoll::modify(instance(thread), fd, data, flags)?;
                }
                Ok(1)
            })
        };
        let write = || {
            let end = Instant::now() + Duration::from_secs(common.runtime.into());
            let mut order = common.order(descriptors.len());
            while Instant::now() < end {
                for index in order.by_ref().take(descriptors.len()) {
                    rustix::io::write(&descriptors[index], &1_u64.to_ne_bytes())?;
                }
            }
            Ok(())
        };
        let (counts, ()) = crew::run(threads, !common.noaffinity, take, write)?;
        report.rates(&counts, common.runtime, Some(&|_| format!("{each} fds")))
    }
}
