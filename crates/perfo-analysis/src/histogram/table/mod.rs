//! Rows drawn from a histogram, in order.

mod arrangement;
mod level;
mod order;

use std::ops::Range;

pub use arrangement::Arrangement;
use level::{Level, Links};
use rayon::prelude::*;

use super::cells::{CellId, Step};
use super::groups::CHUNK;
use super::{CallId, Columns, Figure, Histogram, Label, Value};
use crate::Weight;

/// A row of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// Its level in a hierarchy; 0 in a flat table.
    pub depth: u32,
    index: u32,
}

/// One distinct stack of a row, as far as that row's call tree shows it.
#[derive(Clone, Copy, Debug)]
pub struct Path<'p> {
    /// What its samples weigh.
    pub weight: Weight,
    words: &'p [u64],
    has_notes: bool,
    outermost_first: bool,
}

impl Path<'_> {
    /// How many calls it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len() >> usize::from(self.has_notes)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The call at `depth`, counted from the root of the tree.
    #[inline]
    pub fn call(&self, depth: usize) -> Option<CallId> {
        self.step(depth).map(|step| CallId(Step::unpack(step[0]).call))
    }

    /// The packed branch note at `depth`.
    pub(crate) fn note(&self, depth: usize) -> Option<u64> {
        self.step(depth).filter(|_| self.has_notes).map(|step| step[1])
    }

    #[inline]
    fn step(&self, depth: usize) -> Option<&[u64]> {
        let last = self.len().checked_sub(depth + 1)?;
        Some(&self.words[if self.outermost_first { last } else { depth } << usize::from(self.has_notes)..])
    }
}

/// The rows for one event or group, in the order in which they are shown.
pub struct Table<'p> {
    histogram: &'p Histogram,
    arrangement: Arrangement,
    cells: Vec<CellId>,
    /// For each depth, how many keys tell its rows apart.
    key_counts: Vec<usize>,
    rows: Vec<Row>,
    /// For each row in order: the tallies of each member, the index of each label, and its number in `links`.
    sums: Vec<u64>,
    labels: Vec<u32>,
    numbers: Vec<u32>,
    links: Links,
    /// For each member, the sums of which shares are taken.
    totals: Vec<Vec<u64>>,
}

impl Histogram {
    /// Groups the cells into rows, and sorts them.
    pub fn table(&self, arrangement: Arrangement) -> Table<'_> {
        let columns = self.columns();
        let cells = self.cells(&arrangement.events);
        let unseen = |&event: &usize| match arrangement.relative {
            true => vec![0; columns.tallies.len()],
            false => self.totals()[event].filtered_out.clone(),
        };
        let mut totals: Vec<_> = arrangement.events.iter().map(unseen).collect();
        arrangement.events.iter().zip(&mut totals).for_each(|(&event, totals)| self.add_sums(event, totals));

        let depths = if arrangement.hierarchy { columns.levels.last().map_or(1, |last| last + 1) } else { 1 };
        let mut levels: Vec<Level<'_>> = Vec::new();
        for depth in 0..depths {
            let keys = if depth + 1 == depths {
                columns.keys.len()
            } else {
                columns.levels.partition_point(|&level| level <= depth)
            };
            levels.push(Level::new(self, &cells, arrangement.events.len(), keys, levels.last()));
        }

        // Rows are read in order many times, so what they show is gathered once.
        let order = order::rows(self, &arrangement, &levels);
        let sums = gather(&order, totals.len() * columns.tallies.len(), |depth, row, sums| {
            sums.iter_mut().zip(levels[depth].sums(row)).for_each(|(slot, sum)| *slot = *sum);
        });
        let labels = gather(&order, self.labels.len(), |depth, row, labels| {
            let entry = levels[depth].entry(row);
            labels.iter_mut().zip(&self.labels).for_each(|(slot, key)| *slot = key.index(entry.context, entry.spot));
        });
        Table {
            histogram: self,
            key_counts: levels.iter().map(|level| level.keys).collect(),
            rows: order.iter().zip(0..).map(|(&(depth, _), index)| Row { depth, index }).collect(),
            numbers: order.iter().map(|&(_, row)| row).collect(),
            links: levels.pop().map(|last| last.links).unwrap_or_default(),
            arrangement,
            cells,
            sums,
            labels,
            totals,
        }
    }
}

/// For each of `rows` in turn, the `width` items that `fill` writes.
fn gather<T: Copy + Default + Send>(
    rows: &[(u32, u32)],
    width: usize,
    fill: impl Fn(usize, u32, &mut [T]) + Sync,
) -> Vec<T> {
    let mut all = vec![T::default(); rows.len() * width];
    let parts = all.par_chunks_mut(width.max(1)).zip(rows).with_min_len(CHUNK);
    parts.for_each(|(items, &(depth, row))| fill(depth as usize, row, items));
    all
}

impl<'p> Table<'p> {
    /// The histogram that it was drawn from.
    pub fn histogram(&self) -> &'p Histogram {
        self.histogram
    }

    /// How it was drawn.
    pub fn arrangement(&self) -> &Arrangement {
        &self.arrangement
    }

    /// Every row. In a hierarchy, those below a row follow it.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// How many levels there are; 1 in a flat table.
    pub fn depths(&self) -> usize {
        self.key_counts.len()
    }

    /// The keys that rows at `depth` show.
    pub fn keys_at(&self, depth: usize) -> Range<usize> {
        depth.checked_sub(1).map_or(0, |above| self.key_counts[above])..self.key_counts[depth]
    }

    /// The number of samples of all its events that shares are taken of.
    pub fn total_samples(&self) -> u64 {
        let totals = self.arrangement.events.iter().map(|&event| &self.histogram.totals()[event]);
        totals.map(|totals| if self.arrangement.relative { totals.samples_kept } else { totals.samples() }).sum()
    }

    /// The period of one member that shares are taken of.
    pub fn total_period(&self, member: usize) -> u64 {
        self.totals[member][Columns::PERIOD]
    }

    /// Whether any sample adds to a metric.
    pub fn has_any(&self, metric: usize) -> bool {
        self.totals.iter().any(|totals| totals[self.histogram.columns().slots[metric].0] > 0)
    }

    /// What `row` shows for a key.
    #[inline]
    pub fn label(&self, row: Row, key: usize) -> &'p Label {
        self.histogram.labels[key].label(self.label_index(row, key))
    }

    /// Each label that some row shows for a key, once.
    pub fn labels(&self, key: usize) -> impl Iterator<Item = &'p Label> {
        let labels = &self.histogram.labels[key];
        let mut is_shown = vec![0_u64; labels.len().div_ceil(64)];
        for &row in self.rows.iter().filter(|row| self.keys_at(row.depth as usize).contains(&key)) {
            let index = self.label_index(row, key);
            is_shown[index as usize / 64] |= 1 << (index % 64);
        }
        let words = (0..).step_by(64).zip(is_shown).filter(|&(_, word)| word != 0);
        let indexes =
            words.flat_map(|(first, word)| (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| first + bit));
        indexes.map(|index| labels.label(index))
    }

    /// The value behind that label.
    pub fn value(&self, row: Row, key: usize) -> Value {
        self.histogram.labels[key].value(self.label_index(row, key))
    }

    /// What `row` shows for a metric and a member.
    #[inline]
    pub fn figure(&self, row: Row, metric: usize, member: usize) -> Figure {
        self.histogram.columns().figure(metric, self.sums(row, member), &self.totals[member])
    }

    /// The period of the row's own samples.
    pub fn period(&self, row: Row, member: usize) -> u64 {
        self.sums(row, member)[Columns::PERIOD]
    }

    /// The number of the row's own samples.
    pub fn samples(&self, row: Row, member: usize) -> u64 {
        self.sums(row, member)[Columns::SAMPLES]
    }

    /// The row's period, with that of its callees if the query asked for children.
    pub fn period_with_callees(&self, row: Row, member: usize) -> u64 {
        self.sums(row, member)[Columns::PERIOD_WITH_CALLEES]
    }

    /// The percentage to which a limit applies: the row's share of the member that decides the order.
    pub fn share(&self, row: Row) -> f64 {
        let member = self.arrangement.sort_member;
        100.0 * self.period_with_callees(row, member) as f64 / self.total_period(member).max(1) as f64
    }

    /// The stacks of a row at the last level. With children, a caller's are cut at that caller.
    pub fn paths(&self, row: Row) -> impl Iterator<Item = Path<'p>> {
        self.paths_in(row, self.histogram.query().order, true)
    }

    /// The same, for a tree that grows from either end, and only `with_callees` if the row is one of the callers.
    pub fn paths_in(&self, row: Row, order: super::Order, with_callees: bool) -> impl Iterator<Item = Path<'p>> {
        let query = self.histogram.query();
        let has_notes = query.words_per_step() > 1;
        let outermost_first = order == super::Order::Caller;
        let links =
            if row.depth as usize + 1 == self.depths() { self.links.of(self.numbers[row.index as usize]) } else { &[] };
        links.iter().filter(move |link| with_callees || link.caller_at().is_none()).map(move |link| {
            let cell = self.histogram.cell(self.cells[link.cell as usize]);
            let words = match link.caller_at() {
                None => cell.stack,
                Some(at) if outermost_first => &cell.stack[..=at + usize::from(has_notes)],
                Some(at) => &cell.stack[at..],
            };
            Path {
                weight: Weight { period: cell.sums[Columns::PERIOD], samples: cell.sums[Columns::SAMPLES] },
                words,
                has_notes,
                outermost_first,
            }
        })
    }

    #[inline]
    fn sums(&self, row: Row, member: usize) -> &[u64] {
        let tallies = self.histogram.columns().tallies.len();
        &self.sums[(row.index as usize * self.totals.len() + member) * tallies..][..tallies]
    }

    #[inline]
    fn label_index(&self, row: Row, key: usize) -> u32 {
        self.labels[row.index as usize * self.histogram.labels.len() + key]
    }
}
