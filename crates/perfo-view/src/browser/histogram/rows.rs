//! Which rows of a table the zooms leave, and what their figures then are.
//!
//! Zooming hides rows and never regroups samples, so it takes no longer than a pass over the rows.

use foldhash::HashMap;
use perfo_analysis::annotation::Binaries;
use perfo_analysis::histogram::{Figure, Function, Label, Row, Table, Value};
use perfo_timeline::ModuleId;

/// A condition on rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Zoom {
    /// The key with this index has this label.
    Label(usize, Label),
    Kernel,
    /// A symbol, or if no key is one any label, contains this text.
    Search(String),
}

impl Zoom {
    pub(super) fn describe(&self, table: &Table<'_>) -> String {
        match self {
            Self::Label(key, label) => {
                format!("{}: {}", table.histogram().columns().keys[*key].name, label.text.trim())
            }
            Self::Kernel => "kernel".to_owned(),
            Self::Search(text) => format!("/{text}"),
        }
    }
}

/// The keys that have a value for `row`: its own and those of the rows above it.
pub(super) fn keys_of(table: &Table<'_>, row: Row) -> std::ops::Range<usize> {
    0..table.keys_at(row.depth as usize).end
}

/// The functions that a row names, such as both ends of a branch.
pub(super) fn functions_of<'p>(table: &Table<'p>, row: Row) -> impl Iterator<Item = &'p Function> {
    keys_of(table, row).filter_map(move |key| match table.value(row, key) {
        Value::Function(_, id) | Value::Within(_, id, _) => Some(table.histogram().function(id)),
        _ => None,
    })
}

pub(super) fn module_of(table: &Table<'_>, row: Row) -> Option<ModuleId> {
    let named = keys_of(table, row).find_map(|key| match table.value(row, key) {
        Value::Module(module) => Some(module),
        _ => None,
    });
    named.or_else(|| Some(functions_of(table, row).next()?.module))
}

/// The rows that pass the zooms.
pub(super) struct Rows<'a> {
    pub(super) table: &'a Table<'a>,
    /// In the table's order. In a hierarchy, a row is kept if any below it is.
    pub(super) kept: Vec<Row>,
    /// For each member, the period of which shares are taken.
    pub(super) totals: Vec<u64>,
    /// For the upper rows of a zoomed hierarchy, by their place in `kept`: their share, and then each figure.
    sums: HashMap<usize, Vec<f64>>,
    /// What the table's shares are multiplied by, for each metric and member.
    scales: Vec<f64>,
}

impl<'a> Rows<'a> {
    /// If `relative`, shares are of the rows that are kept.
    pub(super) fn new(table: &'a Table<'a>, zooms: &[Zoom], relative: bool, binaries: &Binaries) -> Self {
        let (columns, members) = (table.histogram().columns(), table.arrangement().events.len());
        let mut searched: Vec<_> = (0..columns.keys.len()).collect();
        if columns.keys.iter().any(|key| key.name.starts_with("sym")) {
            searched.retain(|&key| columns.keys[key].name.starts_with("sym"));
        }
        let passes = |row: Row, zoom: &Zoom| match zoom {
            Zoom::Label(key, label) => *table.label(row, *key).text == *label.text,
            Zoom::Kernel => module_of(table, row).and_then(|it| binaries.owner(it)).is_some_and(|it| it.is_kernel),
            Zoom::Search(text) => searched.iter().any(|&key| table.label(row, key).text.contains(text)),
        };
        let totals = (0..members).map(|member| table.total_period(member)).collect();
        let scales = vec![1.0; columns.metrics.len() * members];
        let mut rows = Self { table, kept: Vec::new(), totals, sums: HashMap::default(), scales };

        // The rows above the one in hand, and the places in `kept` of those that are in it.
        let (mut above, mut places) = (Vec::new(), Vec::new());
        for &row in table.rows() {
            above.truncate(row.depth as usize);
            places.truncate(row.depth as usize);
            if !rows.is_leaf(row) {
                above.push(row);
            } else if zooms.iter().all(|zoom| passes(row, zoom)) {
                for &upper in &above[places.len()..] {
                    places.push(rows.kept.len());
                    rows.kept.push(upper);
                }
                rows.kept.push(row);
                places.iter().filter(|_| !zooms.is_empty()).for_each(|&place| rows.add_to(place, row));
            }
        }
        if relative {
            rows.rescale();
        }
        rows
    }

    pub(super) fn is_leaf(&self, row: Row) -> bool {
        row.depth as usize + 1 == self.table.depths()
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = Row> {
        self.kept.iter().copied().filter(|&row| self.is_leaf(row))
    }

    fn add_to(&mut self, place: usize, row: Row) {
        let (table, members) = (self.table, self.totals.len());
        let sums = self.sums.entry(place).or_insert_with(|| vec![0.0; 1 + self.scales.len()]);
        sums[0] += table.share(row);
        for (slot, sum) in sums[1..].iter_mut().enumerate() {
            *sum += table.figure(row, slot / members, slot % members).value();
        }
    }

    fn rescale(&mut self) {
        let (table, members) = (self.table, self.totals.len());
        let metrics = &table.histogram().columns().metrics;
        let latency = metrics.iter().position(|metric| metric.name == "latency");
        for member in 0..members {
            let own = self.leaves().map(|row| table.period(row, member)).fold(0, u64::saturating_add);
            // A row's callees may lie outside the zoom, and must not take it past 100%.
            self.totals[member] = self.leaves().map(|row| table.period_with_callees(row, member)).fold(own, u64::max);
            for (index, metric) in metrics.iter().enumerate() {
                let kept_share = match latency.filter(|_| metric.name.starts_with("latency")) {
                    Some(latency) => self.leaves().map(|row| table.figure(row, latency, member).value()).sum(),
                    None => 100.0 / self.period_scale(member),
                };
                self.scales[index * members + member] = if kept_share > 0.0 { 100.0 / kept_share } else { 0.0 };
            }
        }
    }

    fn period_scale(&self, member: usize) -> f64 {
        self.table.total_period(member).max(1) as f64 / self.totals[member].max(1) as f64
    }

    /// What the row at `place` in `kept` shows for a metric and a member.
    pub(super) fn figure(&self, place: usize, metric: usize, member: usize) -> Figure {
        let slot = metric * self.totals.len() + member;
        // With callees a sample counts in several rows below, but never for more than in the unzoomed row.
        let zoomed = |whole: f64| self.sums.get(&place).map_or(whole, |sums| sums[1 + slot].min(whole));
        match self.table.figure(self.kept[place], metric, member) {
            Figure::Share(percent) => Figure::Share(zoomed(percent) * self.scales[slot]),
            Figure::Count(count) if self.sums.contains_key(&place) => Figure::Count(zoomed(count as f64) as u64),
            other => other,
        }
    }

    /// The percentage to which the limit applies.
    pub(super) fn share(&self, place: usize) -> f64 {
        let share = self.sums.get(&place).map_or_else(|| self.table.share(self.kept[place]), |sums| sums[0]);
        share * self.period_scale(self.table.arrangement().sort_member)
    }
}
