//! `perfo kvm`.

mod stat;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use perfo_binary::Machines;

use super::preset::{self, Ids, Source};
use super::record::Job;
use super::{buildid_list, diff, report, top};
use crate::reading::{GuestArgs, InputArgs};
use crate::{Context, options};

/// The options that have an effect before the subcommands that record, and before those that read.
const RECORDING: Ids = &["output", "host", "guest"];
const READING: Ids =
    &["input", "host", "guest", "guestkallsyms", "guestmodules", "guestvmlinux", "guestmount", "guest_code"];

/// Profile KVM guests from their host
#[derive(Parser)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// The file that `record` writes [default: perf.data.guest; with --host, perf.data.kvm or perf.data.host]
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,
    /// The host too
    #[arg(long)]
    host: bool,
    /// The guests [default: on]
    #[arg(long)]
    guest: Option<bool>,
    #[command(flatten)]
    guests: GuestArgs,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Sample guests; takes the options of `record`
    Record,
    /// Show where their time went; takes the options of `report`
    Report,
    /// Show that as it happens; takes the options of `top`
    Top,
    /// Compare recordings of guests; takes the options of `diff`
    Diff,
    /// List the binaries of a recording; takes the options of `buildid-list`
    BuildidList,
    /// Analyse why guests leave their CPUs or, given a command, count its events as `stat` does
    Stat {
        #[command(subcommand)]
        action: Option<StatAction>,
        /// The options of `stat`, and the command to run
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
}

#[derive(Subcommand)]
enum StatAction {
    /// Record each exit from a guest; takes the options of `record`
    Record,
    /// Show the exits of a recording by their reason
    Report(stat::TableArgs),
    /// Show them as they happen
    Live(stat::LiveArgs),
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let hands_over = |args: &Args| match &args.action {
        Action::Record | Action::Stat { action: Some(StatAction::Record), .. } => Some(RECORDING),
        Action::Stat { .. } => None,
        Action::Report | Action::BuildidList => Some(READING),
        Action::Top | Action::Diff => Some(&READING[1..]),
    };
    let (mut args, rest) = preset::parse_until(context, words, hands_over)?;
    let (file, side, event) = match (args.host, args.guest.unwrap_or(true)) {
        (true, true) => ("perf.data.kvm", Machines::Both, None),
        (true, false) => ("perf.data.host", Machines::Host, Some("cycles:H")),
        (false, true) => ("perf.data.guest", Machines::Guest, Some("cycles:G")),
        (false, false) => return Err(options::usage("--no-guest leaves nothing without --host")),
    };
    let output = args.output.as_deref().unwrap_or(file);
    args.source.input.inherit(&InputArgs::of(file, false));
    args.guests.machines = side;
    match &args.action {
        Action::Record => {
            args.guests.guests()?;
            let mut job = Job::parse(context, rest)?;
            job.add_events(event.filter(|_| job.given.iter().all(|option| option.id != "event")), false);
            job.args.output.output.get_or_insert_with(|| output.into());
            job.run(context)
        }
        Action::Top => top::run_within(context, args.guests, rest),
        Action::Diff => diff::run_within(context, args.guests, rest),
        Action::Report => {
            let mut own: report::Args = options::parse(context, rest)?;
            own.input.inherit(&args.source.input);
            own.symbols.guests.inherit(args.guests);
            report::execute(context, own)
        }
        Action::BuildidList => buildid_list::run_within(context, &args.source.input, rest),
        Action::Stat { action: None, words } => super::stat::run(context, words),
        Action::Stat { action: Some(StatAction::Record), .. } => stat::record(context, output, rest),
        Action::Stat { action: Some(StatAction::Report(table)), .. } => {
            stat::report(context, &args.source, table).map(|()| ExitCode::SUCCESS)
        }
        Action::Stat { action: Some(StatAction::Live(live)), .. } => {
            stat::live(context, live).map(|()| ExitCode::SUCCESS)
        }
    }
}
