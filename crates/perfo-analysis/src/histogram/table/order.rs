//! The order of rows.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::{Row, Table};
use crate::histogram::columns::metrics::Form;
use crate::histogram::{Column, Value};

/// Below this, sharing a sort among threads costs more than it saves.
const PARALLEL_ROWS: usize = 8192;
/// How many criteria are copied beside each row, so that most comparisons follow no pointer.
const AT_HAND: usize = 5;

#[derive(Clone, Copy)]
enum Criterion {
    Figure { metric: usize, member: usize },
    Label { key: usize },
}

impl Table<'_> {
    pub(super) fn sorted_rows(&self) -> Vec<Row> {
        let sorted: Vec<_> = (0..self.levels.len()).map(|depth| self.sorted_level(depth)).collect();
        // Depth first. Each level is sorted by parent, so a row's children stand together.
        let mut rows = Vec::with_capacity(sorted.iter().map(Vec::len).sum());
        let mut open = vec![sorted[0].iter()];
        while let Some(siblings) = open.last_mut() {
            let Some(&row) = siblings.next() else {
                open.pop();
                continue;
            };
            rows.push(row);
            if let Some((below, level)) = sorted.get(open.len()).zip(self.levels.get(open.len())) {
                let first_of = |parent| below.partition_point(|child| level.parents[child.index as usize] < parent);
                open.push(below[first_of(row.index)..first_of(row.index + 1)].iter());
            }
        }
        rows
    }

    fn sorted_level(&self, depth: usize) -> Vec<Row> {
        let (level, criteria) = (&self.levels[depth], self.criteria(depth));
        let rows = (0..level.len() as u32).map(|index| Row { depth: depth as u32, index });
        let with_ranks = |row: Row| {
            let ranks: [u64; AT_HAND] = std::array::from_fn(|at| criteria.get(at).map_or(0, |by| self.rank(row, *by)));
            (level.parents[row.index as usize], row, ranks)
        };
        let mut ranked: Vec<_> = rows.map(with_ranks).collect();
        let compare = |left: &(u32, Row, [u64; AT_HAND]), right: &(u32, Row, [u64; AT_HAND])| {
            let by_criterion = criteria.iter().enumerate().map(|(at, &by)| {
                let quick = left.2.get(at).cmp(&right.2.get(at));
                match by {
                    Criterion::Figure { .. } if at < AT_HAND => quick,
                    Criterion::Figure { .. } => self.rank(left.1, by).cmp(&self.rank(right.1, by)),
                    Criterion::Label { key } => {
                        quick.then_with(|| self.label(left.1, key).cmp(self.label(right.1, key)))
                    }
                }
            });
            let mut decisive = [left.0.cmp(&right.0)].into_iter().chain(by_criterion).filter(|order| order.is_ne());
            decisive.next().unwrap_or_else(|| self.compare_namesakes(left.1, right.1))
        };
        if ranked.len() < PARALLEL_ROWS {
            ranked.sort_unstable_by(compare);
        } else {
            ranked.par_sort_unstable_by(compare);
        }
        ranked.into_iter().map(|(_, row, _)| row).collect()
    }

    fn criteria(&self, depth: usize) -> Vec<Criterion> {
        let (first, keys) = (self.arrangement.sort_member, self.keys_at(depth));
        let members = [first].into_iter().chain((1..self.arrangement.events.len()).filter(|&member| member != first));
        let expand = |column: &Column| match *column {
            Column::Metric(metric) => members.clone().map(|member| Criterion::Figure { metric, member }).collect(),
            Column::Key(key) => Vec::from_iter(keys.contains(&key).then_some(Criterion::Label { key })),
        };
        self.profile.columns().order.iter().flat_map(expand).collect()
    }

    /// A number that is lower for rows that come earlier. For a label it leaves ties.
    fn rank(&self, row: Row, by: Criterion) -> u64 {
        let columns = self.profile.columns();
        match by {
            Criterion::Label { key } => self.label(row, key).rank(),
            Criterion::Figure { metric, member } => match columns.metrics[metric].form {
                Form::Share(_) | Form::Sum => !self.sums(row, member)[columns.slots[metric].0],
                _ => !self.figure(row, metric, member).value().to_bits(),
            },
        }
    }

    /// Rows that read the same, such as two static functions of one name, still need an order that is not luck.
    fn compare_namesakes(&self, left: Row, right: Row) -> Ordering {
        let origin = |row, key| match self.value(row, key) {
            Value::Function(_, id) | Value::Within(_, id, _) => {
                (self.profile.function(id).module.0, self.profile.function(id).start)
            }
            Value::Module(module) => (module.0, 0),
            Value::Thread(_, birth) => (0, birth),
            _ => (0, 0),
        };
        let keys = self.keys_at(left.depth as usize);
        keys.clone().map(|key| origin(left, key)).cmp(keys.map(|key| origin(right, key)))
    }
}
