//! Call trees, built for one row at a time and only as deep as they are shown.

use std::cmp::Reverse;
use std::ops::Range;

use crate::histogram::{BranchNote, CallId, Path, Profile};

/// Which branches are too small to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// Those whose period is less.
    Period(u64),
    /// Those with a lower percentage of what they and their siblings weigh.
    ShareOfSiblings(f64),
}

/// What some samples amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// The sum of their periods.
    pub period: u64,
    /// Their number.
    pub samples: u64,
}

impl Weight {
    fn of(paths: &[Path<'_>]) -> Self {
        paths.iter().map(|path| Self { period: path.period, samples: path.samples }).sum()
    }
}

impl std::ops::AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        *self = Self { period: self.period.saturating_add(more.period), samples: self.samples + more.samples };
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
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
    calls: Vec<(CallId, BranchNote)>,
}

/// A node whose stacks are known and whose calls are not.
struct Pending {
    node: Node,
    paths: Range<usize>,
    /// How many calls of its stacks lie above it.
    above: usize,
}

impl CallTree {
    /// Merges `paths`, keeping at most `most_siblings` nodes under each.
    pub fn new<'p>(
        profile: &Profile,
        paths: impl Iterator<Item = Path<'p>>,
        threshold: Threshold,
        most_siblings: usize,
    ) -> Self {
        let mut paths: Vec<_> = paths.filter(|path| !path.is_empty()).collect();
        let mut tree = Self::default();
        // A stack of its own, since recursion in the recorded program can be thousands deep.
        let mut pending = Vec::new();
        let branch =
            |paths: &mut [Path<'_>], range: Range<usize>, above: usize, depth: usize, pending: &mut Vec<Pending>| {
                let siblings = &mut paths[range.clone()];
                siblings.sort_by_cached_key(|path| path.call(above).map(|call| call.0));
                let ended = siblings.partition_point(|path| path.len() == above);
                let family = Weight::of(&siblings[ended..]);
                let least = match threshold {
                    Threshold::Period(period) => period,
                    Threshold::ShareOfSiblings(percent) => (family.period as f64 * percent / 100.0) as u64,
                };
                let (first, mut start) = (pending.len(), range.start + ended);
                for group in siblings[ended..].chunk_by(|left, right| left.call(above) == right.call(above)) {
                    let node = Node {
                        depth,
                        total: Weight::of(group),
                        own: Weight::default(),
                        family,
                        is_last: false,
                        calls: 0..0,
                    };
                    if node.total.period >= least {
                        pending.push(Pending { node, paths: start..start + group.len(), above });
                    }
                    start += group.len();
                }
                let own = Weight::of(&siblings[..ended]);
                // The heaviest is taken first, so it goes last.
                let name =
                    |next: &Pending| Reverse(paths[next.paths.start].call(above).map(|call| profile.call_order(call)));
                pending[first..].sort_unstable_by(|left, right| {
                    left.node.total.period.cmp(&right.node.total.period).then_with(|| name(left).cmp(&name(right)))
                });
                pending.drain(first..pending.len().saturating_sub(most_siblings).max(first));
                if let Some(lightest) = pending.get_mut(first) {
                    lightest.node.is_last = true;
                }
                own
            };

        let all = 0..paths.len();
        branch(&mut paths, all, 0, 0, &mut pending);
        while let Some(Pending { mut node, paths: range, mut above }) = pending.pop() {
            let own_paths = &paths[range.clone()];
            let start = tree.calls.len();
            // Stack by stack, so that each is fetched from memory once however long the run is.
            let first = own_paths[0];
            let end = own_paths[1..].iter().fold(first.len(), |end, path| {
                (above + 1..end).find(|&depth| path.call(depth) != first.call(depth)).unwrap_or(end)
            });
            while let Some(call) = first.call(above).filter(|_| above < end) {
                let mut note = BranchNote::default();
                own_paths
                    .iter()
                    .map_while(|path| Some((path.note(above)?, path.samples)))
                    .for_each(|(word, times)| note.add(word, times));
                tree.calls.push((call, note));
                above += 1;
            }
            node.calls = start..tree.calls.len();
            node.own = branch(&mut paths, range, above, node.depth + 1, &mut pending);
            tree.nodes.push(node);
        }
        tree
    }

    /// Every node, each followed by those below it, the heaviest first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The calls of a node, with what is known of those that are ends of branches.
    pub fn calls(&self, node: &Node) -> &[(CallId, BranchNote)] {
        &self.calls[node.calls.clone()]
    }

    /// Each distinct stack as its weight and its nodes from the root, the heaviest first.
    pub fn stacks(&self) -> Vec<(Weight, Vec<&Node>)> {
        let (mut stacks, mut above) = (Vec::new(), Vec::new());
        for node in &self.nodes {
            above.truncate(node.depth);
            above.push(node);
            if node.own.samples > 0 {
                stacks.push((node.own, above.clone()));
            }
        }
        stacks.sort_by_key(|(weight, _)| Reverse(weight.period));
        stacks
    }
}
