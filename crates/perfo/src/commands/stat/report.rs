//! `perfo stat report`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use clap::Parser;
use perfo_analysis::stat::{Aggregation, Counted, Layout, Machine, Replay, Round};
use perfo_events::{Catalog, Plan, PlanOptions, PlannedMetric};
use perfo_view::stat::Timing;

use super::output::{AggregationOptions, OutputOptions};
use crate::reading::InputArgs;
use crate::{Context, options};

/// Show the counts that `stat record` saved
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    aggregation: AggregationOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let name = args.input.name();
    let mut replay = Replay::new(args.input.reader(context)?);
    let Some(mut round) = replay.next_round().with_context(|| name.clone())? else {
        bail!("{name} holds no counts; `stat record` makes a recording that does");
    };
    let header = replay.reader().header();
    let subject =
        format!("'{}'", if header.data.is_some() { header.features.command_line.join(" ") } else { "pipe".to_owned() });
    let summing = args.aggregation.options(replay.aggregation(), replay.is_scaled());
    let machine = Machine::recorded(&header.features, replay.threads.clone());
    let mut events = replay.events();
    let by_cpu = events.iter().flat_map(|event| &event.places).any(|place| place.cpu.is_some());
    match summing.aggregation {
        aggregation if aggregation.spans_cpus() && !by_cpu => bail!("{name} has no counts by CPU; record with -a"),
        aggregation if aggregation.spans_cpus() && machine.cpus.is_empty() => {
            bail!("{name} does not say where its CPUs sit")
        }
        Aggregation::Cluster => bail!("recordings do not say which cluster a CPU is in"),
        _ => {}
    }
    let metrics = metrics(&mut events, by_cpu);
    let layout = Layout::new(events, &machine, summing);
    let mut sink = args.output.open(context)?;
    let mut before = Round::default();
    let last = loop {
        if round.is_final {
            break round;
        }
        let tally = layout.tally(&before.values, &round.values, round.time.saturating_sub(before.time));
        sink.interval(&layout.table(&tally, &metrics), round.time)?;
        match replay.next_round().with_context(|| name.clone())? {
            Some(next) => before = std::mem::replace(&mut round, next),
            None => break round,
        }
    };
    if last.is_final || args.output.summary {
        let table = layout.table(&layout.tally(&[], &last.values, last.time), &metrics);
        sink.total(&table, &subject, &Timing { runs: vec![last.time], ..Timing::default() }, !last.is_final)?;
    }
    replay.reader().damage().iter().for_each(|damage| context.notes.warn(format_args!("{name}: {damage}")));
    Ok(ExitCode::SUCCESS)
}

fn metrics(events: &mut [Counted], system_wide: bool) -> Vec<PlannedMetric> {
    let supported = events.iter_mut().filter(|event| !event.places.is_empty()).map(|event| &mut event.spec);
    Plan::for_recorded(&Catalog::new(), supported, PlanOptions { system_wide, ..PlanOptions::default() }).metrics
}
