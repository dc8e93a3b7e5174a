//! Call trees, built for one row at a time and only as deep as they are shown.

use std::cmp::Reverse;
use std::ops::Range;

use crate::Weight;
use crate::histogram::{BranchNote, CallId, Histogram, Path};

/// Which branches are too small to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// Those whose period is less.
    Period(u64),
    /// Those with a lower percentage of what they and their siblings weigh.
    ShareOfSiblings(f64),
}

/// A run of calls in which no stack ends or turns off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// How many nodes lie above it.
    pub depth: usize,
    /// The stacks that pass through it.
    pub total: Weight,
    /// The stacks that end with it.
    pub own: Weight,
    /// It and its siblings together, with those that were too small to keep.
    pub family: Weight,
    /// No sibling follows.
    pub is_last: bool,
    calls: Range<usize>,
}

/// The stacks of a row, merged from their roots.
#[derive(Clone, Debug, Default)]
pub struct CallTree {
    nodes: Vec<Node>,
    calls: Vec<CallId>,
    /// One for each call if the stacks start with branch histories, and otherwise none.
    notes: Vec<BranchNote>,
}

/// A node whose stacks are known and whose calls are not.
struct Pending {
    node: Node,
    /// Its part of [`Builder::order`].
    paths: Range<usize>,
    /// How many calls of its stacks lie above it.
    above: usize,
}

struct Builder<'a> {
    histogram: &'a Histogram,
    threshold: Threshold,
    most_siblings: usize,
    paths: Vec<Path<'a>>,
    /// The index of each path, after the call by which it was last sorted. Those of a node stand together.
    order: Vec<(u32, u32)>,
    /// A stack of its own, since recursion in the recorded program can be thousands deep.
    pending: Vec<Pending>,
}

impl Builder<'_> {
    /// Sorts before every call.
    const ENDED: u32 = 0;

    fn paths(&self, range: Range<usize>) -> impl Iterator<Item = &Path<'_>> {
        self.order[range].iter().map(|&(_, index)| &self.paths[index as usize])
    }

    /// Makes the nodes that the paths in `range` go on to after `above` calls, and weighs those that end there.
    fn branch(&mut self, range: Range<usize>, above: usize, depth: usize) -> Weight {
        let (mut own, mut family) = (Weight::default(), Weight::default());
        for (call, index) in &mut self.order[range.clone()] {
            let path = &self.paths[*index as usize];
            *call = path.call(above).map_or(Self::ENDED, |call| call.0 + 1);
            *if *call == Self::ENDED { &mut own } else { &mut family } += path.weight;
        }
        let least = match self.threshold {
            Threshold::Period(period) => period,
            Threshold::ShareOfSiblings(percent) => (family.period as f64 * percent / 100.0) as u64,
        };
        if family.period < least {
            return own;
        }

        self.order[range.clone()].sort_unstable_by_key(|&(call, _)| call);
        let (first, mut paths) = (self.pending.len(), range.start..range.start);
        for group in self.order[range].chunk_by(|left, right| left.0 == right.0) {
            paths = paths.end..paths.end + group.len();
            let total: Weight = self.paths(paths.clone()).map(|path| path.weight).sum();
            if group[0].0 != Self::ENDED && total.period >= least {
                let node = Node { depth, total, own: Weight::default(), family, is_last: false, calls: 0..0 };
                self.pending.push(Pending { node, paths: paths.clone(), above });
            }
        }
        // The heaviest is taken first, so it goes last.
        let name = |next: &Pending| Reverse(self.histogram.call_order(CallId(self.order[next.paths.start].0 - 1)));
        self.pending[first..].sort_unstable_by(|left, right| {
            left.node.total.period.cmp(&right.node.total.period).then_with(|| name(left).cmp(&name(right)))
        });
        self.pending.drain(first..self.pending.len().saturating_sub(self.most_siblings).max(first));
        if let Some(lightest) = self.pending.get_mut(first) {
            lightest.node.is_last = true;
        }
        own
    }

    fn build(mut self) -> CallTree {
        let mut tree = CallTree::default();
        self.branch(0..self.paths.len(), 0, 0);
        while let Some(Pending { mut node, paths, above }) = self.pending.pop() {
            let first = &self.paths[self.order[paths.start].1 as usize];
            // Stack by stack, so that each is fetched from memory once however long the run is.
            let mut end = first.len();
            for path in self.paths(paths.clone()).skip(1) {
                end = (above + 1..end).find(|&depth| path.call(depth) != first.call(depth)).unwrap_or(end);
                if end == above + 1 {
                    break;
                }
            }
            node.calls = tree.calls.len()..tree.calls.len() + end - above;
            tree.calls.extend((above..end).filter_map(|depth| first.call(depth)));
            for depth in (above..end).take_while(|&depth| first.note(depth).is_some()) {
                let mut note = BranchNote::default();
                self.paths(paths.clone()).for_each(|path| note.add(path.note(depth).unwrap_or(0), path.weight.samples));
                tree.notes.push(note);
            }
            node.own = self.branch(paths, end, node.depth + 1);
            tree.nodes.push(node);
        }
        tree
    }
}

impl CallTree {
    /// Merges `paths`, keeping at most `most_siblings` nodes under each.
    pub fn new<'p>(
        histogram: &Histogram,
        paths: impl Iterator<Item = Path<'p>>,
        threshold: Threshold,
        most_siblings: usize,
    ) -> Self {
        let paths: Vec<_> = paths.filter(|path| !path.is_empty()).collect();
        let order = (0..paths.len() as u32).map(|index| (Builder::ENDED, index)).collect();
        Builder { histogram, threshold, most_siblings, paths, order, pending: Vec::new() }.build()
    }

    /// Every node, each followed by those below it, the heaviest first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The calls of a node, with what is known of those that are ends of branches.
    pub fn calls(&self, node: &Node) -> impl ExactSizeIterator<Item = (CallId, &BranchNote)> + use<'_> {
        node.calls.clone().map(|index| (self.calls[index], self.notes.get(index).unwrap_or(&BranchNote::NONE)))
    }

    /// Each distinct stack as its weight and its nodes from the root, the heaviest first.
    pub fn stacks(&self) -> impl Iterator<Item = (Weight, Vec<&Node>)> {
        let (mut parents, mut above) = (Vec::with_capacity(self.nodes.len()), Vec::new());
        for (index, node) in self.nodes.iter().enumerate() {
            above.truncate(node.depth);
            parents.push(above.last().copied());
            above.push(index);
        }
        let mut ends: Vec<_> = (0..self.nodes.len()).filter(|&index| self.nodes[index].own.samples > 0).collect();
        ends.sort_by_key(|&index| Reverse(self.nodes[index].own.period));
        ends.into_iter().map(move |end| {
            let mut nodes = Vec::with_capacity(self.nodes[end].depth + 1);
            nodes.extend(std::iter::successors(Some(end), |&index| parents[index]).map(|index| &self.nodes[index]));
            nodes.reverse();
            (self.nodes[end].own, nodes)
        })
    }
}
