//! `diff -c cycles` and `diff --stream`: what changed in the branch stacks.

use std::io::Write;

use anyhow::{Result, ensure};
use perfo_analysis::annotation::Binaries;
use perfo_analysis::blocks::{BlockChange, NamedBlock, Stream};
use perfo_analysis::histogram::{Arrangement, CallGraph, CallKey, Query};
use perfo_data::SampleType;
use perfo_view::blocks::{CycleChanges, write_streams};

use super::{Args, Compute, Recording};
use crate::{Context, options};

/// How many streams of each recording count as hot.
const HOT_STREAMS: usize = 5;

impl Args {
    pub(super) fn compares_branches(&self) -> bool {
        self.stream || self.compute == Some(Compute::Cycles)
    }

    /// Refuses the options that have nothing to say of what is compared.
    pub(super) fn check_branch_options(&self, files: usize) -> Result<()> {
        let for_rows = self.sort.is_some() || self.order.is_some() || self.fail_above.is_some();
        let complaint = match self.compute {
            _ if self.cycles_hist && self.compute != Some(Compute::Cycles) => "--cycles-hist needs -c cycles",
            _ if !self.compares_branches() => return Ok(()),
            _ if for_rows || self.period || self.formula || self.json => {
                "-c cycles and --stream take none of --sort, --order, --fail-above, --period, --formula and --json"
            }
            compute if self.stream && (compute.is_some() || self.field_separator.is_some() || files != 2) => {
                "--stream compares two recordings, and takes neither -c nor -t"
            }
            _ => return Ok(()),
        };
        Err(options::usage(complaint))
    }

    /// Adds what those comparisons need to a query.
    pub(super) fn ask_for_branches(&self, query: Query) -> Query {
        let call_graph = self.stream.then_some(CallGraph { key: CallKey::SourceLine, branch_history: true });
        Query { call_graph, keep_hits: self.compute == Some(Compute::Cycles), ..query }
    }

    pub(super) fn compare_branches(
        &self,
        context: &Context,
        recordings: &[Recording],
        base: &Arrangement,
    ) -> Result<()> {
        for recording in recordings {
            let has_branches =
                recording.events.iter().any(|(_, it)| it.attr.sample_type.contains(SampleType::BRANCH_STACK));
            ensure!(has_branches, "{} has no branch stacks; record with -b", recording.input.name);
        }
        let functions = |it: &Recording| it.profile.hits().by_function(&Binaries::new(it.input.session.timeline()));
        let functions: Vec<_> = recordings.iter().map(functions).collect();
        let (style, mut out) = (self.style(context)?, context.paged_stdout()?);
        for (number, &(index, ref event)) in recordings[0].events.iter().enumerate() {
            out.write_all(if number == 0 { b"" } else { b"\n" })?;
            let table = |file: usize| {
                let events = vec![recordings[file].counterpart(index, event)?];
                Some(recordings[file].profile.table(Arrangement { events, ..base.clone() }))
            };
            if self.stream {
                let hottest = |file| table(file).map(|table| Stream::hottest(&table, HOT_STREAMS)).unwrap_or_default();
                write_streams(&mut out, [0, 1].map(|file| (&recordings[file].profile, hottest(file))))?;
                continue;
            }
            let blocks = |file: usize| {
                recordings[file]
                    .counterpart(index, event)
                    .map(|event| NamedBlock::all(&functions[file], event))
                    .unwrap_or_default()
            };
            let others: Vec<_> = (1..recordings.len()).map(blocks).collect();
            let changes = CycleChanges {
                name: &event.name,
                event: (index, table(0).map_or(0, |table| table.total_period(0))),
                changes: &BlockChange::all(blocks(0), index, &others),
                others: others.len(),
                with_spread: self.cycles_hist,
            };
            changes.write(&mut out, &style)?;
        }
        Ok(out.finish()?)
    }
}
