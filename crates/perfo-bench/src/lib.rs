//! Small benchmarks of the kernel. Each is its own options, and writes its result to a [`Report`].

mod crew;
mod epoll;
mod futex;
mod memory;
mod report;
mod sched;
mod syscall;

use std::io;

use clap::Subcommand;
pub use report::Report;

/// A collection, and which of its benchmarks to run.
#[derive(Debug, Subcommand)]
pub enum Benchmark {
    /// Scheduling and messages between tasks
    #[command(subcommand)]
    Sched(sched::Sched),
    /// The cost of system calls
    #[command(subcommand)]
    Syscall(syscall::Syscall),
    /// Copying, filling and mapping memory
    #[command(subcommand)]
    Mem(memory::Memory),
    /// Futex operations
    #[command(subcommand)]
    Futex(futex::Futex),
    /// epoll operations
    #[command(subcommand)]
    Epoll(epoll::Epoll),
}

impl Benchmark {
    /// Runs it to its end.
    pub fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        perfo_kernel::limits::raise_file_limit();
        match self {
            Self::Sched(benchmark) => benchmark.run(report),
            Self::Syscall(benchmark) => benchmark.run(report),
            Self::Mem(benchmark) => benchmark.run(report),
            Self::Futex(benchmark) => benchmark.run(report),
            Self::Epoll(benchmark) => benchmark.run(report),
        }
    }
}

/// Reads a count that must be at least 1.
fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}
