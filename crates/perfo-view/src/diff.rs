//! Comparisons of recordings, as text and as JSON.

use std::io::{self, Write};

use perfo_analysis::diff::{Change, Comparison, Method, Row};
use perfo_analysis::histogram::Key;
use serde_json::{Map, Value, json};

use crate::report::{Style, insert_label, label_width, write_in_parallel};
use crate::text::{Append, printable};

/// A comparison, and what its text needs to know.
pub struct Section<'a> {
    /// The rows.
    pub comparison: Comparison<'a>,
    /// The event's name.
    pub event: &'a str,
    /// Its periods are nanoseconds.
    pub is_time: bool,
    /// The keys of the rows.
    pub keys: &'a [Key],
    /// The names of the recordings.
    pub files: &'a [String],
}

/// The columns that are added on request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// The period of each row.
    pub periods: bool,
    /// How each value was computed.
    pub formulas: bool,
    /// The names of the recordings, even if there are only two.
    pub files: bool,
}

/// A column of figures: its heading, its least width, and its text for a row of one recording.
type Figures = (&'static str, usize, fn(&Section<'_>, &Row<'_>, usize) -> Option<String>);

const BASELINE: Figures = ("Baseline", 8, |section, row, _| Some(format!("{:.2}%", section.comparison.share(row, 0)?)));
const BASE_PERIOD: Figures =
    ("Base period", 14, |_, row, _| Some(row.weights[0].unwrap_or_default().period.to_string()));
const PERIOD: Figures = ("Period", 14, |_, row, file| Some(row.weights[file]?.period.to_string()));
const DELTA: Figures =
    ("Delta", 7, |section, row, file| Some(format!("{:+.2}%", section.comparison.value(row, file)?)));
const RATIO: Figures = ("Ratio", 14, |section, row, file| against_baseline(section, row, file, 6));
const WEIGHTED: Figures = ("Weighted diff", 14, |section, row, file| against_baseline(section, row, file, 0));
const FORMULA: Figures = ("Formula", 70, formula);
const BEFORE: Figures = ("Baseline", 12, |section, row, _| Some(section.amount(row.weights[0]?.period as f64)));
const AFTER: Figures = ("New", 12, |section, row, file| Some(section.amount(row.weights[file]?.period as f64)));
const CHANGE: Figures =
    ("Change", 12, |section, row, file| Some(section.signed_amount(section.comparison.value(row, file)?)));
const RELATIVE: Figures = ("Relative", 10, |section, row, file| section.comparison.change(row, file).map(relative));

fn against_baseline(section: &Section<'_>, row: &Row<'_>, file: usize, decimals: usize) -> Option<String> {
    row.weights[file]?;
    Some(section.comparison.value(row, file).map_or_else(|| "N/A".to_owned(), |value| format!("{value:.decimals$}")))
}

fn formula(section: &Section<'_>, row: &Row<'_>, file: usize) -> Option<String> {
    let (old, new) = (row.weights[0].unwrap_or_default().period, row.weights[file]?.period);
    let total = |file: usize| section.comparison.totals[file].unwrap_or_default().period;
    Some(match section.comparison.method {
        Method::Delta | Method::AbsoluteDelta => {
            format!("({new} * 100 / {}) - ({old} * 100 / {})", total(file), total(0))
        }
        Method::Ratio => format!("{new} / {old}"),
        Method::Weighted { baseline, other } => format!("({new} * {other}) - ({old} * {baseline})"),
        Method::Time => format!("{new} - {old}"),
    })
}

fn relative(change: Change) -> String {
    let mark = if change.is_noise() { '~' } else { ' ' };
    change.percent().map_or_else(|| format!("new {mark}"), |percent| format!("{percent:+.1}% {mark}"))
}

impl Section<'_> {
    fn amount(&self, period: f64) -> String {
        if self.is_time { format!("{:.1} ms", period / 1e6) } else { format!("{period:.0}") }
    }

    fn signed_amount(&self, period: f64) -> String {
        format!("{}{}", if period < 0.0 { '-' } else { '+' }, self.amount(period.abs()))
    }

    /// Such as `648.0 ms to 675.8 ms (+4.3%)`.
    pub fn describe(&self, change: Change) -> String {
        let percent = change.percent().map(|percent| format!(" ({percent:+.1}%)")).unwrap_or_default();
        format!("{} to {}{percent}", self.amount(change.before.value as f64), self.amount(change.after.value as f64))
    }

    /// Each column of figures, with the recording that it is about and its whole heading.
    fn columns(&self, extras: Extras) -> Vec<(Figures, usize, String)> {
        let (first, others) = match self.comparison.method {
            Method::Delta => (BASELINE, vec![DELTA]),
            Method::AbsoluteDelta => (BASELINE, vec![("Delta Abs", 9, DELTA.2)]),
            Method::Ratio => (BASELINE, vec![RATIO]),
            Method::Weighted { .. } => (BASELINE, vec![WEIGHTED]),
            Method::Time => (BEFORE, vec![AFTER, CHANGE, RELATIVE]),
        };
        let first =
            [Some(first), extras.periods.then_some(BASE_PERIOD)].into_iter().flatten().map(|column| (column, 0));
        let others =
            others.into_iter().chain(extras.formulas.then_some(FORMULA)).chain(extras.periods.then_some(PERIOD));
        let others = (1..self.files.len()).flat_map(|file| others.clone().map(move |column| (column, file)));
        let heading = |name: &str, file| if self.files.len() > 2 { format!("{name}/{file}") } else { name.to_owned() };
        first.chain(others).map(|(column, file)| (column, file, heading(column.0, file))).collect()
    }

    fn preamble(&self, extras: Extras, out: &mut Vec<u8>) {
        out.text("# Event '").name(self.event).text("'\n#\n");
        if extras.files || self.files.len() > 2 {
            out.text("# Data files:\n");
            for (file, name) in self.files.iter().enumerate() {
                out.text("#  [").decimal(file).text("] ").name(name).text(if file == 0 {
                    " (Baseline)\n"
                } else {
                    "\n"
                });
            }
            out.text("#\n");
        }
        if self.comparison.method == Method::Time {
            for change in (1..self.files.len()).filter_map(|file| self.comparison.total_change(file)) {
                out.text("# Total: ").text(self.describe(change)).text(if change.is_noise() { " ~\n" } else { "\n" });
            }
            out.text("# ~ marks a change that sampling noise can explain.\n#\n");
        }
    }

    /// Writes it as `diff` does.
    pub fn write_text(&self, out: &mut dyn Write, style: &Style, extras: Extras) -> io::Result<()> {
        let (columns, rows) = (self.columns(extras), &self.comparison.rows);
        let widths: Vec<_> = columns.iter().map(|((_, width, _), _, heading)| heading.len().max(*width)).collect();
        let key_width = |(key, about): (usize, &Key)| {
            let widest = rows.iter().map(|row| label_width(&row.labels[key])).max();
            widest.unwrap_or(0).max(about.header.len()).max(about.width)
        };
        let key_widths: Vec<_> = self.keys.iter().enumerate().map(key_width).collect();

        let mut text = Vec::new();
        if !style.quiet {
            self.preamble(extras, &mut text);
            let figures =
                columns.iter().zip(&widths).map(|((_, _, heading), &width)| (format!("{heading:>width$}"), width));
            let keys =
                self.keys.iter().zip(&key_widths).map(|(key, &width)| (format!("{:<width$}", key.header), width));
            style.push_heading(&figures.chain(keys).collect::<Vec<_>>(), &mut text);
        }
        out.write_all(&text)?;

        write_in_parallel(out, rows.len(), |index, text| {
            let row = &rows[index];
            for (number, (((_, _, figure), file, _), &width)) in columns.iter().zip(&widths).enumerate() {
                let figure = figure(self, row, *file).unwrap_or_default();
                match &style.separator {
                    Some(_) if number == 0 => _ = text.left(figure.trim_end_matches('%'), width),
                    Some(separator) => _ = text.text(separator).left(figure, width),
                    None => {
                        let percent = figure.strip_suffix('%').and_then(|number| number.parse().ok());
                        style.colored(percent.unwrap_or(0.0), text.text("  "), |text| _ = text.right(&figure, width));
                    }
                }
            }
            for (key, label) in row.labels.iter().enumerate() {
                let is_last = key + 1 == row.labels.len();
                style.push_label(label, key_widths[key], self.keys[key].right_aligned, is_last, text.text(style.gap()));
            }
            text.push(b'\n');
        })
    }

    /// It as one JSON object. Each list in a row has an entry for each recording, null where it has none.
    pub fn to_json(&self) -> Value {
        let comparison = &self.comparison;
        let files = || 0..self.files.len();
        let row = |row: &Row<'_>| {
            let mut object = Map::new();
            self.keys.iter().zip(&row.labels).for_each(|(key, label)| insert_label(&mut object, &key.name, label));
            let mut list = |name: &str, value: &dyn Fn(usize) -> Value| {
                object.insert(name.to_owned(), files().map(value).collect())
            };
            list("period", &|file| json!(row.weights[file].map(|weight| weight.period)));
            list("sample", &|file| json!(row.weights[file].map(|weight| weight.samples)));
            list("overhead", &|file| json!(comparison.share(row, file)));
            list("value", &|file| json!(comparison.value(row, file).filter(|_| file > 0)));
            list("within_noise", &|file| {
                json!(comparison.change(row, file).filter(|_| file > 0).map(|change| change.is_noise()))
            });
            Value::from(object)
        };
        let periods: Vec<_> = comparison.totals.iter().map(|total| total.map(|total| total.period)).collect();
        let rows: Value = comparison.rows.iter().map(row).collect();
        json!({ "event": self.event, "files": self.files, "periods": periods, "rows": rows })
    }

    /// What a row is called, for a message.
    pub fn name(&self, row: &Row<'_>) -> String {
        row.labels.iter().map(|label| printable(label.text.trim())).collect::<Vec<_>>().join(" ")
    }
}
