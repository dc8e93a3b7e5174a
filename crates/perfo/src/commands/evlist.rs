//! `evlist`: the events of a recording.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use perfo_view::describe::{self, EventDetail};

use crate::reading::InputArgs;
use crate::{Context, options};

/// List the events in a recording
#[derive(clap::Parser)]
pub(super) struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Show each event's period or frequency
    #[arg(short = 'F', long)]
    freq: bool,

    /// Show all of each event's settings
    #[arg(short, long)]
    verbose: bool,

    /// Show which events form groups
    #[arg(short, long, conflicts_with_all = ["freq", "verbose", "trace_fields"])]
    group: bool,

    /// Show the fields of tracepoints
    #[arg(long)]
    trace_fields: bool,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let reader = args.input.reader(context)?;
    let (header, mut out) = (reader.header(), context.stdout()?);
    let detail = EventDetail { frequency: args.freq, attr: args.verbose, trace_fields: args.trace_fields };
    let text = if args.group { describe::event_groups(header) } else { describe::event_list(header, detail) };
    out.write_all(text.as_bytes())?;
    // Scripts that count lines were written against perf's output, which has these.
    if !args.trace_fields && header.events.iter().any(|event| event.attr.kind == perfo_data::Attr::TRACEPOINT) {
        writeln!(out, "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events")?;
    }
    if !args.group && header.data.is_some() && header.features.groups.iter().any(|group| group.members > 1) {
        writeln!(out, "# Tip: use 'perf evlist -g' to show group information")?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
