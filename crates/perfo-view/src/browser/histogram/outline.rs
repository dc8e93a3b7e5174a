//! Call trees as lines that fold.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use perfo_analysis::Weight;
use perfo_analysis::call_tree::Node;
use perfo_analysis::histogram::{BranchNote, Call, CallId, Histogram, Order, Row};

use super::rows::{Rows, keys_of};
use crate::report::{GraphShape, GraphStyle, call_text};

/// What a row or a branch is known by. It comes from names, so it lasts from one live profile to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Id(u64);

impl Id {
    pub(super) fn of_row(rows: &Rows<'_>, row: Row) -> Self {
        keys_of(rows.table, row).fold(Self(0), |id, key| id.and(&*rows.table.label(row, key).text))
    }

    fn and(self, more: impl Hash) -> Self {
        Self(FixedState::default().hash_one((self.0, more)))
    }

    fn and_call(self, profile: &Histogram, call: CallId) -> Self {
        match profile.call(call) {
            Call::Named(function, line) => self.and((&function.name, function.inlined, line)),
            Call::Unnamed(address) => self.and(address),
        }
    }
}

/// What is unfolded.
#[derive(Default)]
pub(super) struct Folds {
    all_open: bool,
    chosen: HashMap<Id, bool>,
}

impl Folds {
    pub(super) fn all(open: bool) -> Self {
        Self { all_open: open, ..Self::default() }
    }

    pub(super) fn is_open(&self, id: Id) -> bool {
        self.chosen.get(&id).copied().unwrap_or(self.all_open)
    }

    pub(super) fn is_branch_open(&self, branch: &Branch) -> bool {
        self.chosen.get(&branch.id).copied().unwrap_or(self.all_open || branch.is_trunk)
    }

    pub(super) fn set(&mut self, id: Id, open: bool) {
        self.chosen.insert(id, open);
    }
}

/// A run of calls that folds as one.
pub(super) struct Branch {
    pub(super) id: Id,
    pub(super) depth: usize,
    pub(super) weight: Weight,
    pub(super) percent: f64,
    pub(super) calls: Vec<(CallId, BranchNote)>,
    /// Unfolding it shows more.
    pub(super) folds: bool,
    /// It is the only one at the top, and so starts unfolded.
    is_trunk: bool,
}

/// The call tree of one row.
pub(super) struct Outline {
    /// Each is followed by those below it.
    pub(super) branches: Vec<Branch>,
    /// The branch and the call in it, for each line that is not folded away.
    pub(super) lines: Vec<(usize, usize)>,
}

impl Outline {
    pub(super) fn new(rows: &Rows<'_>, row: Row, graph: &GraphStyle, order: Order, folds: &Folds) -> Self {
        let (table, tree) = (rows.table, graph.tree_in(rows.table, row, order));
        let percent = |weight: Weight, whole: u64| 100.0 * weight.period as f64 / whole.max(1) as f64;
        let (row_id, mut branches) = (Id::of_row(rows, row).and(order == Order::Caller), Vec::new());
        let owned = |(call, note): (CallId, &BranchNote)| (call, *note);
        if let GraphShape::Flat | GraphShape::Folded = graph.shape {
            for (weight, nodes) in graph.stacks(table, &tree) {
                let calls: Vec<_> = nodes.iter().flat_map(|node| tree.calls(node)).map(owned).collect();
                let id = calls.iter().fold(row_id, |id, (call, _)| id.and_call(table.histogram(), *call));
                let (percent, folds) =
                    (percent(weight, rows.totals[0]), graph.shape == GraphShape::Flat && calls.len() > 1);
                branches.push(Branch { id, depth: 0, weight, percent, calls, folds, is_trunk: false });
            }
        } else {
            let mut ids = vec![row_id];
            for (index, node @ &Node { depth, total: weight, .. }) in tree.nodes().iter().enumerate() {
                let calls = tree.calls(node).map(owned).collect::<Vec<_>>();
                ids.truncate(depth + 1);
                let id = calls.first().map_or(ids[depth], |(call, _)| ids[depth].and_call(table.histogram(), *call));
                ids.push(id);
                let whole = match graph.shape {
                    GraphShape::Fractal if depth == 0 => table.period_with_callees(row, 0),
                    GraphShape::Fractal => node.family.period,
                    _ => rows.totals[0],
                };
                let folds = calls.len() > 1 || tree.nodes().get(index + 1).is_some_and(|next| next.depth > depth);
                let is_trunk = index == 0 && node.is_last;
                branches.push(Branch { id, depth, weight, percent: percent(weight, whole), calls, folds, is_trunk });
            }
        }
        let mut outline = Self { branches, lines: Vec::new() };
        outline.refold(folds);
        outline
    }

    pub(super) fn refold(&mut self, folds: &Folds) {
        self.lines.clear();
        let mut hidden_below = usize::MAX;
        for (index, branch) in self.branches.iter().enumerate() {
            if branch.depth <= hidden_below {
                let is_open = branch.folds && folds.is_branch_open(branch);
                hidden_below = if is_open { usize::MAX } else { branch.depth };
                self.lines.extend((0..if is_open { branch.calls.len() } else { 1 }).map(|call| (index, call)));
            }
        }
    }

    /// The branch with this index, and those below it.
    pub(super) fn family(&self, index: usize) -> &[Branch] {
        let depth = self.branches[index].depth;
        let below = self.branches[index + 1..].iter().take_while(|branch| branch.depth > depth).count();
        &self.branches[index..=index + below]
    }
}

/// The text of a call, which is safe to show.
pub(super) fn call_line(profile: &Histogram, call: CallId, note: &BranchNote) -> String {
    let mut text = Vec::new();
    call_text(profile, call, note, &mut text);
    String::from_utf8(text).unwrap_or_default()
}

/// The same, without what is known of its branches.
pub(in crate::browser) fn call_name(profile: &Histogram, call: CallId) -> String {
    call_line(profile, call, &BranchNote::default())
}
