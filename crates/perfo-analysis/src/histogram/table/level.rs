//! Groups cells by the first so many keys.
//!
//! Rows are dealt out to shards by their class of spots, so that each shard can be summed on a thread of its own.

use foldhash::HashMap;
use rayon::prelude::*;

use crate::histogram::cells::{Cell, CellId, Step, add};
use crate::histogram::classes::Classes;
use crate::histogram::groups::{CHUNK, Groups, Shards};
use crate::histogram::{Histogram, Order};

const NONE: u32 = u32::MAX;

/// A cell that has a part in a row.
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

    fn spot(self, cell: &Cell<'_>) -> u32 {
        self.caller_at().map_or(cell.spot, |at| Step::unpack(cell.stack[at]).spot)
    }
}

/// The links that call trees are built from, by shard and row.
#[derive(Default)]
pub(super) struct Links(Vec<Groups<Link>>);

impl Links {
    pub(super) fn of(&self, row: u32) -> &[Link] {
        let (shard, row) = Dealer::new(self.0.len()).split(row);
        self.0[shard].of(row as u32)
    }
}

/// Splits the number of a row or a class into a shard and a place in it.
#[derive(Clone, Copy)]
struct Dealer {
    bits: u32,
}

impl Dealer {
    fn new(shards: usize) -> Self {
        Self { bits: shards.ilog2() }
    }

    #[inline]
    fn split(self, number: u32) -> (usize, usize) {
        ((number & ((1 << self.bits) - 1)) as usize, (number >> self.bits) as usize)
    }

    #[inline]
    fn join(self, shard: usize, place: u32) -> u32 {
        place << self.bits | shard as u32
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

struct Shard {
    entries: Vec<Entry>,
    /// For each class of spots, its first row and that row's class of contexts. Few have more, so most
    /// lookups need no hashing.
    first_rows: Vec<(u32, u32)>,
    other_rows: HashMap<(u32, usize), u32>,
    /// For each row, the tallies of each member.
    sums: Vec<u64>,
}

impl Shard {
    #[inline]
    fn find(&self, context_class: u32, place: usize) -> Option<u32> {
        match self.first_rows[place] {
            (NONE, _) => None,
            (row, its_context) if its_context == context_class => Some(row),
            _ => self.other_rows.get(&(context_class, place)).copied(),
        }
    }

    fn add_row(&mut self, context_class: u32, place: usize, entry: Entry, stride: usize) -> u32 {
        let row = self.entries.len() as u32;
        match &mut self.first_rows[place] {
            first @ (NONE, _) => *first = (row, context_class),
            _ => drop(self.other_rows.insert((context_class, place), row)),
        }
        self.entries.push(entry);
        self.sums.resize(self.sums.len() + stride, 0);
        row
    }
}

/// The rows at one depth of a table, in no order.
pub(super) struct Level<'p> {
    /// How many keys tell its rows apart.
    pub(super) keys: usize,
    pub(super) links: Links,
    classes: &'p Classes,
    dealer: Dealer,
    shards: Vec<Shard>,
    stride: usize,
}

impl<'p> Level<'p> {
    pub(super) fn new(
        histogram: &'p Histogram,
        cells: &[CellId],
        members: usize,
        keys: usize,
        above: Option<&Self>,
    ) -> Self {
        let tallies = &histogram.columns().tallies;
        // Each shard passes over all cells, so there are no more than can be summed at once.
        let shards = (cells.len() / CHUNK).min(rayon::current_num_threads()).next_power_of_two();
        let dealer = Dealer::new(shards);
        let classes = histogram.classes(keys);
        let stride = members * tallies.len();
        let with_callees: Vec<_> = (0..tallies.len()).filter(|&tally| tallies[tally].with_callees).collect();
        let wants_links = histogram.query().call_graph.is_some() && keys == histogram.labels.len();
        let visits = visits(histogram, cells, classes, dealer);

        let sum_shard = |links: &mut Vec<(u32, Link)>, number: u32| {
            let places = classes.count_of_spots.div_ceil(shards);
            let rows = places.min(visits.len_of(number));
            let mut shard = Shard {
                entries: Vec::with_capacity(rows),
                first_rows: vec![(NONE, NONE); places],
                other_rows: HashMap::default(),
                sums: Vec::with_capacity(rows * stride),
            };
            links.clear();
            visits.of(number).for_each(|&(place, link)| {
                let id = cells[link.cell as usize];
                let cell = histogram.cell(id);
                let context_class = classes.of_contexts[cell.context as usize];
                let row = shard.find(context_class, place as usize).unwrap_or_else(|| {
                    let spot = link.spot(&cell);
                    let parent = above.and_then(|above| above.find(cell.context, spot)).unwrap_or(0);
                    let entry = Entry { context: cell.context, spot, parent, charged: NONE };
                    shard.add_row(context_class, place as usize, entry, stride)
                });
                if std::mem::replace(&mut shard.entries[row as usize].charged, link.cell) == link.cell {
                    return;
                }
                let sums = &mut shard.sums[row as usize * stride + id.member as usize * tallies.len()..];
                if link.at == NONE {
                    add(sums, cell.sums);
                } else {
                    with_callees.iter().for_each(|&tally| sums[tally] = sums[tally].saturating_add(cell.sums[tally]));
                }
                if wants_links && id.member == 0 && !cell.stack.is_empty() {
                    links.push((row, link));
                }
            });
            let links = Groups::new(links, shard.entries.len());
            (shard, links)
        };
        let (shards, links) = (0..shards as u32).into_par_iter().map_init(Vec::new, sum_shard).unzip();
        Self { keys, links: Links(links), classes, dealer, shards, stride }
    }

    fn find(&self, context: u32, spot: u32) -> Option<u32> {
        let (shard, place) = self.dealer.split(self.classes.of_spots[spot as usize]);
        let row = self.shards[shard].find(self.classes.of_contexts[context as usize], place)?;
        Some(self.dealer.join(shard, row))
    }

    /// The number of each row.
    pub(super) fn rows(&self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.shards.iter().map(|shard| shard.entries.len()).sum());
        for (number, shard) in self.shards.iter().enumerate() {
            rows.extend((0..shard.entries.len() as u32).map(|row| self.dealer.join(number, row)));
        }
        rows
    }

    #[inline]
    pub(super) fn entry(&self, row: u32) -> Entry {
        let (shard, row) = self.dealer.split(row);
        self.shards[shard].entries[row]
    }

    /// The tallies of each member in turn.
    #[inline]
    pub(super) fn sums(&self, row: u32) -> &[u64] {
        let (shard, row) = self.dealer.split(row);
        &self.shards[shard].sums[row * self.stride..][..self.stride]
    }
}

/// Each part that a cell has in a row, with the place of that row's class of spots in its shard.
fn visits(histogram: &Histogram, cells: &[CellId], classes: &Classes, dealer: Dealer) -> Shards<(u32, Link)> {
    let query = histogram.query();
    let words = query.words_per_step();
    Shards::new(cells.len(), 1 << dealer.bits, |range, visits| {
        for number in range {
            let cell = histogram.cell(cells[number]);
            let mut visit = |at| {
                let link = Link { cell: number as u32, at };
                let (shard, place) = dealer.split(classes.of_spots[link.spot(&cell) as usize]);
                visits.push((shard as u32, (place as u32, link)));
            };
            visit(NONE);
            let depth = if query.children { cell.stack.len() / words } else { 0 };
            for step in 0..depth {
                visit((words * if query.order == Order::Caller { depth - 1 - step } else { step }) as u32);
            }
        }
    })
}
