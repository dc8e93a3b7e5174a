//! The rows of several recordings, side by side.

mod absolute;
mod renaming;

use std::borrow::Cow;
use std::cmp::Ordering;

pub use absolute::{Amount, Change};
use foldhash::HashMap;
use rayon::prelude::*;
use renaming::Renaming;
use smallvec::SmallVec;

use crate::Weight;
use crate::histogram::{Label, Table, Value};

/// How a row of one recording is compared with the baseline's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The difference of the shares.
    Delta,
    /// The same, ordered by size whatever the sign.
    #[default]
    AbsoluteDelta,
    /// The quotient of the periods.
    Ratio,
    /// The difference of the periods, after each is multiplied by a weight.
    Weighted {
        /// The baseline's weight.
        baseline: i64,
        /// The other recording's.
        other: i64,
    },
    /// The difference of the periods themselves, with names matched across builds.
    Time,
}

/// The labels of a row, one for each key.
pub type Labels<'p> = SmallVec<[Cow<'p, Label>; 2]>;

/// A row that at least one recording has.
#[derive(Clone, Debug)]
pub struct Row<'p> {
    /// What it is called.
    pub labels: Labels<'p>,
    /// What it weighs in each recording, the baseline first; none where it does not occur.
    pub weights: SmallVec<[Option<Weight>; 2]>,
}

/// One event in several recordings.
#[derive(Clone, Debug)]
pub struct Comparison<'p> {
    /// How they are compared.
    pub method: Method,
    /// What shares are taken of in each recording; none where the event is missing.
    pub totals: Vec<Option<Weight>>,
    /// The rows.
    pub rows: Vec<Row<'p>>,
}

impl<'p> Comparison<'p> {
    /// Joins tables that have the same keys, the baseline first. Addresses differ between builds, so functions
    /// are matched by name, and all that has no name is one row.
    pub fn new(tables: &[Option<Table<'p>>], method: Method) -> Self {
        let unnamed = Label::text("[unknown]");
        let mut rows: Vec<Row<'p>> = Vec::new();
        let mut index: HashMap<Labels<'p>, usize> = HashMap::default();
        for (file, table) in tables.iter().enumerate() {
            let Some(table) = table else { continue };
            let renaming =
                tables[0].as_ref().filter(|_| method == Method::Time).map(|baseline| Renaming::new(baseline, table));
            for &row in table.rows() {
                let label = |key| match (table.value(row, key), &renaming) {
                    (Value::Address(mode, _), _) => Cow::Owned(unnamed.clone().at_level(mode)),
                    (_, Some(renaming)) => renaming.label(table, row, key),
                    (_, None) => Cow::Borrowed(table.label(row, key)),
                };
                let joined: Labels<'p> = table.keys_at(0).map(label).collect();
                let own = || table.keys_at(0).map(|key| Cow::Borrowed(table.label(row, key))).collect();
                let number = match index.get(&joined) {
                    Some(&number) => {
                        // A lone address keeps its own label until another joins it.
                        if rows[number].labels != joined && (renaming.is_some() || rows[number].labels != own()) {
                            rows[number].labels = joined;
                        }
                        number
                    }
                    None => {
                        let labels = if renaming.is_some() { joined.clone() } else { own() };
                        rows.push(Row { labels, weights: SmallVec::from_elem(None, tables.len()) });
                        *index.entry(joined).or_insert(rows.len() - 1)
                    }
                };
                let weight = rows[number].weights[file].get_or_insert_default();
                weight.period = weight.period.saturating_add(table.period(row, 0));
                weight.samples += table.samples(row, 0);
            }
        }
        let total = |table: &Table<'_>| Weight { period: table.total_period(0), samples: table.total_samples() };
        Self { method, totals: tables.iter().map(|table| table.as_ref().map(total)).collect(), rows }
    }

    /// The percentage that `row` has of recording `file`.
    pub fn share(&self, row: &Row<'_>, file: usize) -> Option<f64> {
        let (part, whole) = (row.weights[file]?, self.totals[file]?);
        Some(if whole.period == 0 { 0.0 } else { 100.0 * part.period as f64 / whole.period as f64 })
    }

    /// What the method makes of `row` in recording `file`. None if a side that it needs is missing.
    pub fn value(&self, row: &Row<'_>, file: usize) -> Option<f64> {
        let periods = || Some((row.weights[0]?.period as f64, row.weights[file]?.period as f64));
        match self.method {
            Method::Delta | Method::AbsoluteDelta => Some(self.share(row, file)? - self.share(row, 0).unwrap_or(0.0)),
            Method::Ratio => periods().map(|(old, new)| if old == 0.0 { 0.0 } else { new / old }),
            Method::Weighted { baseline, other } => {
                periods().map(|(old, new)| new * other as f64 - old * baseline as f64)
            }
            Method::Time => self.change(row, file).map(|change| change.difference()),
        }
    }

    /// How the absolute amount of `row` changed in recording `file`, if that has the event.
    pub fn change(&self, row: &Row<'_>, file: usize) -> Option<Change> {
        self.totals[file]
            .map(|_| Change::new(row.weights[0].unwrap_or_default(), row.weights[file].unwrap_or_default()))
    }

    /// How the whole changed in recording `file`.
    pub fn total_change(&self, file: usize) -> Option<Change> {
        Some(Change::new(self.totals[0]?, self.totals[file]?))
    }

    /// Puts rows in the order of their value in recording `file`; for 0, of their weight in the baseline.
    pub fn sort(&mut self, file: usize) {
        let ranks = |row: &Row<'_>| {
            let size = if matches!(self.method, Method::AbsoluteDelta | Method::Time) {
                f64::abs
            } else {
                std::convert::identity
            };
            let occurs = file > 0 && (self.method == Method::Time || row.weights[file].is_some());
            (occurs, self.value(row, file).filter(|_| occurs).map(size), row.weights[0].map(|weight| weight.period))
        };
        let mut ranked: Vec<_> =
            self.rows.iter().map(ranks).collect::<Vec<_>>().into_iter().zip(self.rows.drain(..)).collect();
        ranked.par_sort_unstable_by(|(left_ranks, left), (right_ranks, right)| {
            right_ranks.partial_cmp(left_ranks).unwrap_or(Ordering::Equal).then_with(|| left.labels.cmp(&right.labels))
        });
        self.rows.extend(ranked.into_iter().map(|(_, row)| row));
    }
}
