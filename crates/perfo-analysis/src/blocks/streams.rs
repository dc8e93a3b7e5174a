//! Streams: the sequences of branches that led up to samples.

use crate::call_tree::{CallTree, Threshold};
use crate::histogram::{CallId, Table};

/// One sequence of branches.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    /// The ends of its branches, the latest first.
    pub calls: Vec<CallId>,
    /// The percentage of the samples that it led up to.
    pub share: f64,
    /// The sum of its blocks' mean cycles.
    pub cycles: u64,
}

impl Stream {
    /// The `most` streams with the most samples, from a table whose stacks start with branch histories.
    pub fn hottest(table: &Table<'_>, most: usize) -> Vec<Self> {
        let paths = table.rows().iter().flat_map(|&row| table.paths(row));
        let tree = CallTree::new(table.histogram(), paths, Threshold::Period(0), usize::MAX);
        let mut stacks: Vec<_> = tree.stacks().collect();
        let samples: u64 = stacks.iter().map(|(weight, _)| weight.samples).sum();
        stacks.sort_by_key(|(weight, _)| std::cmp::Reverse(weight.samples));
        let streams = stacks.into_iter().take(most).map(|(weight, nodes)| {
            let calls = || nodes.iter().flat_map(|node| tree.calls(node));
            Self {
                calls: calls().map(|(call, _)| call).collect(),
                share: 100.0 * weight.samples as f64 / samples as f64,
                cycles: calls().filter_map(|(_, note)| note.cycles.checked_div(note.sources)).sum(),
            }
        });
        streams.collect()
    }
}
