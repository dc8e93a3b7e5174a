//! From `--sort` and `--fields` to the columns of a table and the order of its rows.

pub(super) mod keys;
mod memory;
pub(super) mod metrics;
mod trace_fields;

pub use keys::Key;
pub use metrics::{Figure, Metric};
use metrics::{Form, METRICS, Measure, PERIOD, SAMPLES};
use perfo_data::Header;

use super::Mode;

/// Keys of perf that need what perfo does not do.
const LEFT_OUT: [(&[&str], &str); 2] =
    [(&["type", "typeoff", "typecln"], "data-type profiling"), (&["simd"], "the decoding of hardware traces")];

/// Why a list of keys or fields is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ColumnError {
    /// No key has this name.
    #[error("unknown sort key or field '{name}'")]
    Unknown {
        /// As it was given.
        name: String,
        /// What would have been understood.
        known: Vec<String>,
    },
    /// A key of branches or of memory accesses, in another mode.
    #[error("'{0}' needs {1}")]
    Needs(String, &'static str),
    /// A key that belongs to a feature that is left out.
    #[error("'{0}' needs {1}, which perfo leaves out")]
    LeftOut(String, &'static str),
    /// The event before a field's name fits none, or several.
    #[error("'{0}' does not name exactly one of the recording's events")]
    NoSuchEvent(String),
}

/// A column, by its index in [`Columns::metrics`] or [`Columns::keys`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// Figures.
    Metric(usize),
    /// Labels.
    Key(usize),
}

/// What a command shows where the user does not say otherwise.
#[derive(Clone, Debug, Default)]
pub struct Defaults<'a> {
    /// What is counted, and so which keys make sense.
    pub mode: Mode,
    /// The sort keys.
    pub sort: &'a str,
    /// The figures that come first and decide the order.
    pub leading: Vec<&'a str>,
    /// The figures that follow them.
    pub following: Vec<&'a str>,
    /// Keys that are always added.
    pub appended: Vec<&'a str>,
}

/// One sum that every row keeps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    pub(super) measure: Measure,
    pub(super) with_callees: bool,
}

/// The columns of a table.
#[derive(Clone, Debug)]
pub struct Columns {
    /// The keys by which samples are grouped.
    pub keys: Vec<Key>,
    /// The figures.
    pub metrics: Vec<Metric>,
    /// What is shown, from the left.
    pub shown: Vec<Column>,
    /// What rows are sorted by.
    pub order: Vec<Column>,
    /// For each key, its level in a hierarchy. Keys in one pair of braces share a level.
    pub levels: Vec<usize>,
    /// The sort keys as they were understood.
    pub sort: String,
    pub(super) tallies: Vec<Tally>,
    /// For each metric, the tally of its measure and that of its divisor.
    pub(super) slots: Vec<(usize, usize)>,
}

impl Default for Columns {
    fn default() -> Self {
        let tallies = [(PERIOD, false), (SAMPLES, false), (PERIOD, true)];
        Self {
            keys: Vec::new(),
            metrics: Vec::new(),
            shown: Vec::new(),
            order: Vec::new(),
            levels: Vec::new(),
            sort: String::new(),
            tallies: tallies.map(|(measure, with_callees)| Tally { measure, with_callees }).into(),
            slots: Vec::new(),
        }
    }
}

impl Columns {
    /// The tallies that every row has.
    pub(super) const PERIOD: usize = 0;
    pub(super) const SAMPLES: usize = 1;
    pub(super) const PERIOD_WITH_CALLEES: usize = 2;

    /// Reads the two lists as perf does. Either adds to the default if it starts with `+`, and names may be cut short.
    pub fn parse(
        sort: Option<&str>,
        fields: Option<&str>,
        defaults: &Defaults<'_>,
        header: &Header,
    ) -> Result<Self, ColumnError> {
        let only_fields = fields.is_some_and(|fields| !fields.starts_with('+'));
        let sort = match sort {
            Some(sort) => {
                sort.strip_prefix('+').map_or_else(|| sort.to_owned(), |more| format!("{},{more}", defaults.sort))
            }
            None if only_fields => String::new(),
            None => defaults.sort.to_owned(),
        };
        let mut parser =
            Parser { columns: Self::default(), table: keys::all(header), mode: defaults.mode, header, level: 0 };

        let mut sorted = parser.list(&sort, false)?;
        for name in &defaults.appended {
            sorted.extend(parser.list(name, false)?);
        }
        let (mut shown, mut order) = (Vec::new(), Vec::new());
        if !only_fields {
            let is_placed = |name: &&str| sort.contains(name.trim_end_matches("_children"));
            for name in defaults.leading.iter().chain(&defaults.following) {
                shown.extend(parser.list(name, true)?);
            }
            if !defaults.leading.iter().any(is_placed) {
                order.extend(shown.iter().take(defaults.leading.len()));
            }
        }
        shown.extend(parser.list(fields.unwrap_or_default().trim_start_matches('+'), true)?);
        let distinct = |all: Vec<Column>| {
            let firsts = all.iter().enumerate().filter(|(index, column)| !all[..*index].contains(column));
            firsts.map(|(_, column)| *column).collect()
        };
        let order = distinct([order, sorted.clone(), shown.clone()].concat());
        Ok(Self { shown: distinct([shown, sorted].concat()), order, sort, ..parser.columns })
    }

    /// The index of the key called `name`.
    pub fn key(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.name == name)
    }

    /// Whether any column shows the last name of a thread, for which ended threads must be remembered.
    pub fn names_threads(&self) -> bool {
        self.key("pid").or(self.key("tgid")).is_some()
    }

    /// Whether any column needs to know how many threads were running.
    pub fn needs_running_threads(&self) -> bool {
        self.key("parallelism").is_some() || self.metrics.iter().any(|metric| metric.name.starts_with("latency"))
    }

    fn tally(&mut self, measure: Measure, with_callees: bool) -> usize {
        let is_it = |tally: &Tally| tally.measure.name == measure.name && tally.with_callees == with_callees;
        self.tallies.iter().position(is_it).unwrap_or_else(|| {
            self.tallies.push(Tally { measure, with_callees });
            self.tallies.len() - 1
        })
    }

    fn add_metric(&mut self, metric: &Metric) -> Column {
        Column::Metric(self.metrics.iter().position(|known| known.name == metric.name).unwrap_or_else(|| {
            let divisor = match metric.form {
                Form::Sum => metric.measure,
                Form::Share(by) | Form::Part(by) | Form::Mean(by) | Form::Rate(by) | Form::WholeMean(by) => by,
            };
            let slots = (self.tally(metric.measure, metric.with_callees), self.tally(divisor, false));
            self.slots.push(slots);
            self.metrics.push(*metric);
            self.metrics.len() - 1
        }))
    }

    fn add_key(&mut self, key: Key, level: usize) -> Column {
        Column::Key(self.key(&key.name).unwrap_or_else(|| {
            self.keys.push(key);
            self.levels.push(level);
            self.keys.len() - 1
        }))
    }

    /// What a column of figures shows for a row with these sums.
    pub(super) fn figure(&self, metric: usize, sums: &[u64], totals: &[u64]) -> Figure {
        let (measure, divisor) = self.slots[metric];
        let ratio = |scale: f64, by: u64| if by == 0 { 0.0 } else { scale * sums[measure] as f64 / by as f64 };
        match self.metrics[metric].form {
            Form::Share(_) => Figure::Share(ratio(100.0, totals[divisor])),
            Form::Part(_) => Figure::Rate(ratio(100.0, totals[divisor])),
            Form::Sum => Figure::Count(sums[measure]),
            Form::Mean(_) => Figure::Mean(ratio(1.0, sums[divisor])),
            Form::Rate(_) => Figure::Rate(ratio(100.0, sums[divisor])),
            Form::WholeMean(_) => Figure::Count(sums[measure].checked_div(sums[divisor]).unwrap_or(0)),
        }
    }
}

struct Parser<'a> {
    columns: Columns,
    table: Vec<Key>,
    mode: Mode,
    header: &'a Header,
    level: usize,
}

impl Parser<'_> {
    /// Some names are both a key and a figure: `--fields` means the figure.
    fn list(&mut self, list: &str, figures_first: bool) -> Result<Vec<Column>, ColumnError> {
        let (mut found, mut in_braces) = (Vec::new(), false);
        for item in list.split([',', ' ']) {
            in_braces = (in_braces || item.starts_with('{')) && !item.ends_with('}');
            let name = item.trim_matches(['{', '}']);
            if !name.is_empty() {
                found.extend(self.name(name, figures_first)?);
            }
            if !in_braces && self.columns.levels.last() == Some(&self.level) {
                self.level += 1;
            }
        }
        Ok(found)
    }

    fn name(&mut self, name: &str, figures_first: bool) -> Result<Vec<Column>, ColumnError> {
        let lower = name.to_ascii_lowercase();
        let exact = |known: &str| known == lower;
        let prefix = |known: &str| known.starts_with(&lower);
        if let Some((_, feature)) = LEFT_OUT.iter().find(|(names, _)| names.contains(&&*lower)) {
            return Err(ColumnError::LeftOut(lower, feature));
        }
        let is_key = self.table.iter().any(|key| exact(&key.name));
        if let Some((_, parts)) =
            memory::BREAKDOWNS.iter().find(|(known, _)| exact(known) && (figures_first || !is_key))
        {
            if self.mode != Mode::Memory {
                return Err(ColumnError::Needs(lower, "--mem-mode"));
            }
            return Ok(parts.iter().map(|part| self.columns.add_metric(part)).collect());
        }
        if let Some(column) = self.builtin(&exact, figures_first)? {
            return Ok(vec![column]);
        }
        // A tracepoint's field goes before a key that merely starts the same way.
        let fields = trace_fields::keys(name, self.header)?;
        if !fields.is_empty() {
            return Ok(fields.into_iter().map(|key| self.columns.add_key(key, self.level)).collect());
        }
        let known =
            self.table.iter().map(|key| key.name.to_string()).chain(METRICS.iter().map(|metric| metric.name.into()));
        let unknown = ColumnError::Unknown { name: name.to_owned(), known: known.collect() };
        Ok(vec![self.builtin(&prefix, figures_first)?.ok_or(unknown)?])
    }

    fn builtin(&mut self, fits: &dyn Fn(&str) -> bool, figures_first: bool) -> Result<Option<Column>, ColumnError> {
        let metric = METRICS.iter().find(|metric| fits(metric.name));
        let Some(key) = self.table.iter().find(|key| fits(&key.name)).filter(|_| !figures_first || metric.is_none())
        else {
            return Ok(metric.map(|metric| self.columns.add_metric(metric)));
        };
        match key.mode.filter(|&mode| mode != self.mode) {
            Some(Mode::Memory) => Err(ColumnError::Needs(key.name.to_string(), "--mem-mode")),
            Some(_) => Err(ColumnError::Needs(key.name.to_string(), "branch stacks, and -b")),
            None => Ok(Some(self.columns.add_key(key.clone(), self.level))),
        }
    }
}
