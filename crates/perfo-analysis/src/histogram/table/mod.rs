//! Rows drawn from a profile, in order.

mod level;
mod order;

use std::ops::Range;

use level::Level;

use super::collect::cells::{Cell, Step};
use super::columns::metrics::Form;
use super::profile::add;
use super::{CallId, Columns, Figure, Label, Profile, Value};

/// Which rows to draw from a profile, and how.
#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    /// The events, each of which gets its own figure in every column. Call trees are the first one's.
    pub events: Vec<usize>,
    /// Which of `events` decides the order first.
    pub sort_member: usize,
    /// Each level of keys gets rows of its own, below those of the level before.
    pub hierarchy: bool,
    /// Shares are of what is left after filtering.
    pub relative: bool,
    /// Only samples that have each of these values for the key with that index.
    pub zoom: Vec<(usize, Value)>,
}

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
    pub period: u64,
    /// How many there are.
    pub samples: u64,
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
    profile: &'p Profile,
    arrangement: Arrangement,
    cells: Vec<(usize, Cell<'p>)>,
    levels: Vec<Level>,
    rows: Vec<Row>,
    /// For each member, the sums of which shares are taken.
    totals: Vec<Vec<u64>>,
}

impl Profile {
    /// Groups the cells into rows, and sorts them.
    pub fn table(&self, arrangement: Arrangement) -> Table<'_> {
        let columns = self.columns();
        let member_of: Vec<_> = (0..self.dictionary.contexts.len() as u32)
            .map(|context| arrangement.events.iter().position(|&event| event == self.event_of(context)))
            .collect();
        let mut totals = vec![vec![0; columns.tallies.len()]; arrangement.events.len()];
        let mut cells = Vec::new();
        for cell in self.cells() {
            let Some(member) = member_of[cell.context as usize] else { continue };
            let is_zoomed =
                arrangement.zoom.iter().all(|&(key, value)| self.value(key, cell.context, cell.spot) == value);
            if is_zoomed || !arrangement.relative {
                add(&mut totals[member], cell.sums);
            }
            cells.extend(is_zoomed.then_some((member, cell)));
        }
        if !arrangement.relative {
            totals
                .iter_mut()
                .zip(&arrangement.events)
                .for_each(|(sums, &event)| add(sums, &self.totals()[event].filtered_out));
        }

        let depths = if arrangement.hierarchy { columns.levels.last().map_or(1, |last| last + 1) } else { 1 };
        let mut levels: Vec<Level> = Vec::new();
        for depth in 0..depths {
            let keys = if depth + 1 == depths {
                columns.keys.len()
            } else {
                columns.levels.partition_point(|&level| level <= depth)
            };
            levels.push(Level::new(self, &cells, arrangement.events.len(), keys, levels.last()));
        }
        let mut table = Table { profile: self, arrangement, cells, levels, rows: Vec::new(), totals };
        table.rows = table.sorted_rows();
        table
    }
}

impl<'p> Table<'p> {
    /// The profile that it was drawn from.
    pub fn profile(&self) -> &'p Profile {
        self.profile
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
        self.levels.len()
    }

    /// The keys that rows at `depth` show.
    pub fn keys_at(&self, depth: usize) -> Range<usize> {
        depth.checked_sub(1).map_or(0, |above| self.levels[above].keys)..self.levels[depth].keys
    }

    /// The number of samples of all its events that shares are taken of.
    pub fn total_samples(&self) -> u64 {
        let totals = self.arrangement.events.iter().map(|&event| &self.profile.totals()[event]);
        totals.map(|totals| if self.arrangement.relative { totals.samples_kept } else { totals.samples() }).sum()
    }

    /// The period of one member that shares are taken of.
    pub fn total_period(&self, member: usize) -> u64 {
        self.totals[member][Columns::PERIOD]
    }

    /// What `row` shows for a key.
    #[inline]
    pub fn label(&self, row: Row, key: usize) -> &'p Label {
        let (context, spot) = self.levels[row.depth as usize].identity(row.index);
        self.profile.label(key, context, spot)
    }

    /// The value behind that label.
    pub fn value(&self, row: Row, key: usize) -> Value {
        let (context, spot) = self.levels[row.depth as usize].identity(row.index);
        self.profile.value(key, context, spot)
    }

    /// What `row` shows for a metric and a member.
    #[inline]
    pub fn figure(&self, row: Row, metric: usize, member: usize) -> Figure {
        let columns = self.profile.columns();
        let (sums, (measure, divisor)) = (self.sums(row, member), columns.slots[metric]);
        let ratio = |scale: f64, by: u64| if by == 0 { 0.0 } else { scale * sums[measure] as f64 / by as f64 };
        match columns.metrics[metric].form {
            Form::Share(_) => Figure::Share(ratio(100.0, self.totals[member][divisor])),
            Form::Sum => Figure::Count(sums[measure]),
            Form::Mean(_) => Figure::Mean(ratio(1.0, sums[divisor])),
            Form::Rate(_) => Figure::Rate(ratio(100.0, sums[divisor])),
            Form::WholeMean(_) => Figure::Count(sums[measure].checked_div(sums[divisor]).unwrap_or(0)),
        }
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
        self.paths_in(row, self.profile.query().order, true)
    }

    /// The same, for a tree that grows from either end, and only `with_callees` if the row is one of the callers.
    pub fn paths_in(&self, row: Row, order: super::Order, with_callees: bool) -> impl Iterator<Item = Path<'p>> {
        let query = self.profile.query();
        let has_notes = query.call_graph.is_some_and(|graph| graph.branch_history);
        let outermost_first = order == super::Order::Caller;
        let links = self.levels[row.depth as usize].links(row.index).iter();
        links.filter(move |link| with_callees || link.caller_at().is_none()).map(move |link| {
            let cell = self.cells[link.cell as usize].1;
            let words = match link.caller_at() {
                None => cell.stack,
                Some(at) if outermost_first => &cell.stack[..=at + usize::from(has_notes)],
                Some(at) => &cell.stack[at..],
            };
            Path {
                period: cell.sums[Columns::PERIOD],
                samples: cell.sums[Columns::SAMPLES],
                words,
                has_notes,
                outermost_first,
            }
        })
    }

    #[inline]
    fn sums(&self, row: Row, member: usize) -> &[u64] {
        self.levels[row.depth as usize].sums(row.index, member)
    }
}
