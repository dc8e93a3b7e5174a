//! One system call, over and over.

use std::hint::black_box;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use clap::{Args, Subcommand};
use perfo_kernel::fork::Forked;
use rustix::process;

use crate::{Report, positive};

#[derive(Debug, Subcommand)]
pub enum Syscall {
    /// getppid, which does next to nothing
    Basic(Loops),
    /// getpgid
    Getpgid(Loops),
    /// fork, and wait for a child that ends at once
    Fork(Loops),
    /// fork, execute /bin/true, and wait
    Execve(Loops),
}

#[derive(Debug, Args)]
pub struct Loops {
    /// How many calls [default: 10000000, or 10000 that make a process]
    #[arg(short, long = "loop", value_name = "N", value_parser = positive())]
    loops: Option<u32>,
}

impl Syscall {
    pub(crate) fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        const LIGHT: u32 = 10_000_000;
        const HEAVY: u32 = 10_000;
        match self {
            Self::Basic(loops) => loops.time(report, "getppid", LIGHT, || Ok(black_box(process::getppid()))),
            Self::Getpgid(loops) => loops.time(report, "getpgid", LIGHT, || Ok(process::getpgid(None)?)),
            Self::Fork(loops) => loops.time(report, "fork", HEAVY, || Forked::run(|| Ok(()))?.join()),
            Self::Execve(loops) => {
                let mut program = Command::new("/bin/true");
                program.env_clear();
                loops.time(report, "execve", HEAVY, || Forked::run(|| Err(program.exec()))?.join())
            }
        }
    }
}

impl Loops {
    fn time<T>(
        &self,
        report: &mut Report<'_>,
        name: &str,
        usual: u32,
        mut call: impl FnMut() -> io::Result<T>,
    ) -> io::Result<()> {
        let (loops, began) = (self.loops.unwrap_or(usual), Instant::now());
        (0..loops).try_for_each(|_| call().map(drop))?;
        let time = began.elapsed();
        report.line(format_args!("# Executed {loops} {name}() calls"))?;
        report.timed(loops, time)
    }
}
