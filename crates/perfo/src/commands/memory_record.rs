//! `mem record` and `c2c record`: both choose the events that sample memory accesses, and run `record`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ArgAction;
use perfo_events::{Catalog, MemoryEvent};
use perfo_kernel::limits;

use super::record::Job;
use crate::{Context, options};

/// Sample loads and stores, with their addresses and costs
#[derive(clap::Args)]
pub(super) struct MemRecord {
    /// Only loads that take this many cycles or more [default: 30 on Intel]
    #[arg(long, value_name = "CYCLES")]
    ldlat: Option<u32>,
    /// Only in the kernel
    #[arg(short = 'K', long)]
    all_kernel: bool,
    /// Only in user space
    #[arg(short = 'U', long)]
    all_user: bool,
    #[command(flatten)]
    common: Common,
}

/// Sample loads and stores, to find cache lines that CPUs contend for
#[derive(clap::Args)]
pub(super) struct C2cRecord {
    /// Only loads that take this many cycles or more [default: 30 on Intel]
    #[arg(short, long, value_name = "CYCLES")]
    ldlat: Option<u32>,
    /// Only in the kernel
    #[arg(short = 'k', long)]
    all_kernel: bool,
    /// Only in user space
    #[arg(short = 'u', long)]
    all_user: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Which memory events; `list` shows them
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    event: Vec<String>,
    /// Show the events that this amounts to
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Options of `record`, and the command to run
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// What `mem` is told before its subcommand.
#[derive(Clone, Copy)]
pub(super) struct Accesses {
    pub(super) loads: bool,
    pub(super) stores: bool,
    pub(super) physical_addresses: bool,
    pub(super) page_sizes: bool,
}

impl MemRecord {
    pub(super) fn run(&self, context: &Context, accesses: Accesses) -> Result<ExitCode> {
        self.common.run(context, accesses, self.ldlat, [self.all_kernel, self.all_user])
    }
}

impl C2cRecord {
    pub(super) fn run(&self, context: &Context) -> Result<ExitCode> {
        // Physical addresses tell which node a line is on, but only privileged users get them.
        let privileged = limits::may_monitor() || limits::paranoid_level().is_some_and(|level| level < 2);
        let accesses = Accesses { loads: true, stores: true, physical_addresses: privileged, page_sizes: false };
        self.common.run(context, accesses, self.ldlat, [self.all_kernel, self.all_user])
    }
}

impl Common {
    fn run(
        &self,
        context: &Context,
        accesses: Accesses,
        latency: Option<u32>,
        [kernel, user]: [bool; 2],
    ) -> Result<ExitCode> {
        let offered = Catalog::new().memory_events(latency)?;
        if self.event.iter().any(|name| name == "list") {
            let mut out = context.stdout()?;
            offered.iter().try_for_each(|event| writeln!(out, "{:13}: available ({})", event.name, event.event))?;
            out.finish()?;
            return Ok(ExitCode::SUCCESS);
        }
        let events: Vec<_> = self.choose(&offered, accesses)?.into_iter().map(|event| &*event.event).collect();
        if context.verbosity(self.verbose) > 0 {
            context.notes.debug(format_args!("sampling {}", events.join(" ")));
        }
        // perf's habit is a `--` before the options of record, as well as before the command.
        let mut job = Job::parse(context, self.words.strip_prefix(&["--".into()]).unwrap_or(&self.words))?;
        job.add_events(events, false);
        let samples = &mut job.args.samples;
        samples.weight = true;
        samples.data = true;
        samples.sample_cpu = true;
        samples.phys_data |= accesses.physical_addresses;
        samples.data_page_size |= accesses.page_sizes;
        samples.all_kernel |= kernel;
        samples.all_user |= user;
        if samples.all_kernel && samples.all_user {
            return Err(options::usage("--all-kernel and --all-user exclude each other"));
        }
        job.run(context)
    }

    fn choose<'a>(&self, offered: &'a [MemoryEvent], accesses: Accesses) -> Result<Vec<&'a MemoryEvent>> {
        if let Some(unknown) = self.event.iter().find(|name| offered.iter().all(|event| !event.name.contains(*name))) {
            return Err(options::usage(format!(
                "this machine has no memory event '{unknown}'; '-e list' shows those it has"
            )));
        }
        let wanted = |event: &&MemoryEvent| match &self.event[..] {
            [] => (accesses.loads || !event.loads) && (accesses.stores || !event.stores),
            names => names.iter().any(|name| event.name.contains(name)),
        };
        let chosen: Vec<_> = offered.iter().filter(wanted).collect();
        if chosen.is_empty() {
            bail!("this processor cannot sample loads and stores apart; leave out --type");
        }
        Ok(chosen)
    }
}
