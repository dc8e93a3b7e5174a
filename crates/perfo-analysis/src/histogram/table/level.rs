//! Groups cells by the first so many keys.

use foldhash::HashMap;

use crate::histogram::cells::{Cell, Step};
use crate::histogram::classes::Classes;
use crate::histogram::gathered::add;
use crate::histogram::{Histogram, Order};

const NONE: u32 = u32::MAX;

/// A cell that has a part in a row's call tree.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link {
    pub(super) cell: u32,
    at: u32,
}

impl Link {
    /// Where in the cell's stack the row's function stands, unless it is the one that ran.
    pub(super) fn caller_at(self) -> Option<usize> {
        (self.at != NONE).then_some(self.at as usize)
    }
}

/// The links of all rows, one row after another.
#[derive(Default)]
pub(super) struct Links {
    all: Vec<Link>,
    ends: Vec<u32>,
}

impl Links {
    /// Sorts links by row, by counting.
    fn new(links: &[(u32, Link)], rows: usize) -> Self {
        let mut ends = vec![0; if links.is_empty() { 0 } else { rows }];
        links.iter().for_each(|&(row, _)| ends[row as usize] += 1);
        let mut start = 0;
        for count in &mut ends {
            start += std::mem::replace(count, start);
        }
        let mut all = vec![Link::default(); links.len()];
        for &(row, link) in links {
            all[ends[row as usize] as usize] = link;
            ends[row as usize] += 1;
        }
        Self { all, ends }
    }

    pub(super) fn of(&self, row: u32) -> &[Link] {
        let end_of = |row: u32| self.ends.get(row as usize).map_or(0, |&end| end as usize);
        &self.all[row.checked_sub(1).map_or(0, end_of)..end_of(row)]
    }
}

/// One row of a level.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// A context and a spot that have its values.
    pub(super) context: u32,
    pub(super) spot: u32,
    /// The row above that it belongs to.
    pub(super) parent: u32,
    /// The cell that was added last: a function is charged once, however often it recurs.
    charged: u32,
}

/// The rows at one depth of a table, in no order.
pub(super) struct Level<'p> {
    /// How many keys tell its rows apart.
    pub(super) keys: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) links: Links,
    classes: &'p Classes,
    /// For each class of spots, its first row and that row's class of contexts. Few have more, so most
    /// lookups need no hashing.
    first_rows: Vec<(u32, u32)>,
    other_rows: HashMap<(u32, u32), u32>,
    /// For each row, the tallies of each member.
    sums: Vec<u64>,
    stride: usize,
}

impl<'p> Level<'p> {
    pub(super) fn new(
        histogram: &'p Histogram,
        cells: &[(usize, Cell<'_>)],
        members: usize,
        keys: usize,
        above: Option<&Self>,
    ) -> Self {
        let (query, tallies) = (histogram.query(), &histogram.columns().tallies);
        let rows = histogram.spots.min(if query.children { usize::MAX } else { cells.len() });
        let mut level = Self {
            keys,
            entries: Vec::with_capacity(rows),
            links: Links::default(),
            classes: histogram.classes(keys),
            first_rows: vec![(NONE, NONE); histogram.spots],
            other_rows: HashMap::default(),
            sums: Vec::with_capacity(rows * members * tallies.len()),
            stride: members * tallies.len(),
        };
        let with_callees: Vec<_> = (0..tallies.len()).filter(|&tally| tallies[tally].with_callees).collect();
        let wants_links = query.call_graph.is_some() && keys == histogram.labels.len();
        let links_of = |(_, cell): &(usize, Cell<'_>)| if query.children { 1 + cell.stack.len() } else { 1 };
        let mut links = Vec::with_capacity(if wants_links { cells.iter().map(links_of).sum() } else { 0 });
        let words = query.words_per_step();

        for (&(member, cell), number) in cells.iter().zip(0..) {
            let depth = if query.children { cell.stack.len() / words } else { 0 };
            let callers =
                (0..depth).map(|step| words * if query.order == Order::Caller { depth - 1 - step } else { step });
            let callers = callers.map(|at| (Step::unpack(cell.stack[at]).spot, at as u32));
            for (spot, at) in [(cell.spot, NONE)].into_iter().chain(callers) {
                let row = level.find(cell.context, spot).unwrap_or_else(|| level.add_row(cell.context, spot, above));
                if std::mem::replace(&mut level.entries[row as usize].charged, number) == number {
                    continue;
                }
                let sums = &mut level.sums[row as usize * level.stride + member * tallies.len()..];
                if at == NONE {
                    add(sums, cell.sums);
                } else {
                    with_callees.iter().for_each(|&tally| sums[tally] = sums[tally].saturating_add(cell.sums[tally]));
                }
                if wants_links && member == 0 && !cell.stack.is_empty() {
                    links.push((row, Link { cell: number, at }));
                }
            }
        }
        level.links = Links::new(&links, level.entries.len());
        level
    }

    #[inline]
    fn find(&self, context: u32, spot: u32) -> Option<u32> {
        let (context, spot) = (self.classes.of_contexts[context as usize], self.classes.of_spots[spot as usize]);
        match self.first_rows[spot as usize] {
            (NONE, _) => None,
            (row, its_context) if its_context == context => Some(row),
            _ => self.other_rows.get(&(context, spot)).copied(),
        }
    }

    fn add_row(&mut self, context: u32, spot: u32, above: Option<&Self>) -> u32 {
        let row = self.entries.len() as u32;
        let classes = (self.classes.of_contexts[context as usize], self.classes.of_spots[spot as usize]);
        match &mut self.first_rows[classes.1 as usize] {
            first @ (NONE, _) => *first = (row, classes.0),
            _ => drop(self.other_rows.insert(classes, row)),
        }
        let parent = above.and_then(|above| above.find(context, spot)).unwrap_or(0);
        self.entries.push(Entry { context, spot, parent, charged: NONE });
        self.sums.resize(self.sums.len() + self.stride, 0);
        row
    }

    /// The tallies of each member in turn.
    #[inline]
    pub(super) fn sums(&self, row: u32) -> &[u64] {
        &self.sums[row as usize * self.stride..][..self.stride]
    }
}
