//! Column widths, headings and rows.

use std::io::Write;

use perfo_analysis::histogram::{Column, Figure, Label, Row, Table};
use rayon::prelude::*;

use super::GraphStyle;
use crate::heat::{Heat, colored};
use crate::text::{Append, is_plain_ascii, printable};

/// How far each level of a hierarchy is indented.
const INDENT: usize = 3;

/// How a table is to look.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// What stands between columns, in place of two spaces. Inside a name it becomes a dot.
    pub separator: Option<String>,
    /// The widths of the first columns; 0 to fit the contents.
    pub widths: Vec<usize>,
    /// Columns that are not shown, because they would say nothing.
    pub hidden: Vec<Column>,
    /// Rows with a lower percentage are left out.
    pub percent_limit: f64,
    /// Rows with fewer samples of their own are left out.
    pub least_samples: u64,
    /// The most rows to show; none for all.
    pub most_rows: Option<usize>,
    /// How call trees look; none to leave them out.
    pub graph: Option<GraphStyle>,
    /// Large shares are coloured.
    pub color: bool,
    /// There are no headings.
    pub quiet: bool,
}

impl Style {
    /// Appends text from the recording, kept from acting as a separator or on a terminal.
    #[inline]
    pub(crate) fn push_name(&self, name: &str, out: &mut Vec<u8>) {
        match &self.separator {
            Some(separator) => out.text(printable(name).replace(|letter| separator.contains(letter), ".")),
            None => out.name(name),
        };
    }

    /// Appends a label, padded or cut to `width` letters.
    #[inline]
    pub(crate) fn push_label(
        &self,
        label: &Label,
        width: usize,
        right_aligned: bool,
        is_last: bool,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        if let Some(level) = label.level {
            out.text([b'[', level as u8, b']', b' ']);
        }
        self.push_name(&label.text, out);
        let length = letters(&out[start..]);
        if length > width {
            let cut = (start..out.len()).filter(|&at| starts_letter(out[at])).nth(width);
            out.truncate(cut.unwrap_or(out.len()));
        } else if right_aligned {
            out.splice(start..start, std::iter::repeat_n(b' ', width - length));
        } else if !is_last {
            out.repeated(b' ', width - length);
        }
    }

    /// Appends `text` in the colour that a share of `percent` has.
    #[inline]
    pub(crate) fn colored(&self, percent: f64, out: &mut Vec<u8>, text: impl FnOnce(&mut Vec<u8>)) {
        colored(Heat::of(percent).color().filter(|_| self.color), out, text);
    }

    /// Appends the line of headings, each padded to the width that comes with it, and the line of dots.
    pub(crate) fn push_heading(&self, cells: &[(String, usize)], out: &mut Vec<u8>) {
        let names: Vec<_> = cells.iter().map(|(name, _)| printable(name)).collect();
        out.text("# ").text(names.join(self.gap())).text("\n");
        if self.separator.is_none() {
            let dots: Vec<_> = cells.iter().map(|(_, width)| ".".repeat(*width)).collect();
            out.text("# ").text(dots.join("  ")).text("\n#\n");
        }
    }

    pub(crate) fn gap(&self) -> &str {
        self.separator.as_deref().unwrap_or("  ")
    }
}

fn starts_letter(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn letters(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|&&byte| starts_letter(byte)).count() }
}

/// The letters that a label takes.
pub(crate) fn label_width(label: &Label) -> usize {
    let text = label.text.as_bytes();
    let width = if is_plain_ascii(text) { text.len() } else { letters(printable(text).as_bytes()) };
    width + if label.level.is_some() { "[.] ".len() } else { 0 }
}

/// Appends `%*.2f%%`.
#[inline]
pub(crate) fn push_percent(percent: f64, width: usize, out: &mut Vec<u8>) {
    let hundredths = percent * 100.0;
    // The general algorithm is slow, and needed only where the multiplication could tip the rounding.
    if (0.0..1e9).contains(&hundredths) && (hundredths - f64::from(hundredths as u32) - 0.5).abs() > 1e-4 {
        let rounded = (hundredths + 0.5) as u64;
        out.decimal_right(rounded / 100, width.saturating_sub(3)).text(".").decimal_zeros(rounded % 100, 2);
    } else {
        _ = write!(out, "{percent:width$.2}");
    }
    out.push(b'%');
}

/// Appends a figure after a space, `width` letters in all.
#[inline]
pub(crate) fn push_figure(figure: Figure, width: usize, out: &mut Vec<u8>) {
    match figure {
        Figure::Share(percent) => push_percent(percent, width.saturating_sub(2), out.text(" ")),
        Figure::Count(count) => _ = out.text(" ").decimal_right(count, width.saturating_sub(1)),
        Figure::Mean(mean) => _ = write!(out, " {mean:0$.1}", width.saturating_sub(1)),
        Figure::Rate(percent) => _ = write!(out, " {percent:0$.1}%", width.saturating_sub(2)),
    }
}

/// The columns of one table, with their widths.
pub struct Layout<'a> {
    table: &'a Table<'a>,
    style: &'a Style,
    /// For a metric, the width is that of all members together.
    columns: Vec<(Column, usize)>,
    /// What the rows of each depth consist of.
    slots: Vec<Vec<Slot>>,
}

/// A column in a row, and the text that comes before it.
struct Slot {
    before: String,
    column: Column,
    width: usize,
}

impl<'a> Layout<'a> {
    /// Measures the rows of `table`.
    pub fn new(table: &'a Table<'a>, style: &'a Style) -> Self {
        let (all, events) = (table.histogram().columns(), &table.arrangement().events);
        let is_shown = |column: &Column| match *column {
            _ if style.hidden.contains(column) => false,
            Column::Key(key) => events.iter().any(|&event| all.keys[key].applies_to(event)),
            Column::Metric(metric) => all.metrics[metric].group.is_empty() || table.has_any(metric),
        };
        let mut shown: Vec<_> = all.shown.iter().copied().filter(is_shown).collect();
        if table.arrangement().hierarchy {
            shown.sort_by_key(|column| if let Column::Key(key) = column { Some(*key) } else { None });
        }
        let width = |(index, column): (usize, Column)| {
            let given = style.widths.get(index).copied().filter(|&width| width > 0);
            let width = match column {
                Column::Metric(metric) => {
                    (given.unwrap_or(all.metrics[metric].width) * events.len()).max(all.metrics[metric].header.len())
                }
                Column::Key(key) => given.unwrap_or_else(|| {
                    let labels: Vec<_> = table.labels(key).collect();
                    let widest = labels.into_par_iter().with_min_len(4096).map(label_width).max();
                    widest.unwrap_or(0).max(all.keys[key].width).max(all.keys[key].header.len())
                }),
            };
            (column, width)
        };
        let layout = Self { table, style, columns: shown.into_iter().enumerate().map(width).collect(), slots: vec![] };
        Self { slots: (0..table.depths()).map(|depth| layout.slots_at(depth)).collect(), ..layout }
    }

    /// Each column that is shown, with its width.
    pub fn columns(&self) -> &[(Column, usize)] {
        &self.columns
    }

    /// What stands above a column.
    pub fn header(&self, column: Column) -> &'a str {
        let (query, all) = (self.table.histogram().query(), self.table.histogram().columns());
        match column {
            Column::Metric(metric)
                if all.metrics[metric].name == "overhead" && query.children && !self.table.arrangement().hierarchy =>
            {
                "Self"
            }
            Column::Metric(metric) => all.metrics[metric].header,
            Column::Key(key) => &all.keys[key].header,
        }
    }

    /// Appends the lines that name the columns.
    pub fn heading(&self, out: &mut Vec<u8>) {
        let mut cells = if self.table.arrangement().hierarchy { self.hierarchy_heading() } else { self.flat_heading() };
        if !self.table.arrangement().hierarchy && self.columns.iter().any(|(column, _)| self.group(*column).is_some()) {
            cells = self.push_groups(cells, out);
        }
        self.style.push_heading(&cells, out);
    }

    /// The name of the figures with which `column` shares a heading. Separated fields each stand alone.
    fn group(&self, column: Column) -> Option<&'static str> {
        let Column::Metric(metric) = column else { return None };
        Some(self.table.histogram().columns().metrics[metric].group)
            .filter(|group| !group.is_empty() && self.style.separator.is_none())
    }

    /// Appends a line with the name of each group, and returns `cells` with those of each group joined.
    fn push_groups(&self, cells: Vec<(String, usize)>, out: &mut Vec<u8>) -> Vec<(String, usize)> {
        let cells: Vec<_> = self.columns.iter().map(|(column, _)| self.group(*column)).zip(cells).collect();
        out.text("#");
        let mut joined = Vec::new();
        for run in cells.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
            let (name, width) = (run[0].0.unwrap_or_default(), run.iter().map(|(_, (_, width))| width).sum());
            let banner =
                if run.len() > 1 { format!("{:-^width$}", format!(" {name} ")) } else { format!("{name:>width$}") };
            out.text(if joined.is_empty() { " " } else { "  " }).text(banner);
            joined.push((run.iter().map(|(_, (title, _))| title.as_str()).collect(), width));
        }
        out.text("\n");
        joined
    }

    fn flat_heading(&self) -> Vec<(String, usize)> {
        let cell = |&(column, width): &(Column, usize)| match (column, self.header(column)) {
            (Column::Key(key), header) if !self.table.histogram().columns().keys[key].right_aligned => {
                (format!("{header:<width$.width$}"), width)
            }
            (_, header) => (format!("{header:>width$.width$}"), width),
        };
        self.columns.iter().map(cell).collect()
    }

    /// One heading over all figures, and one over all levels.
    fn hierarchy_heading(&self) -> Vec<(String, usize)> {
        let metrics = self.columns.iter().filter(|(column, _)| matches!(column, Column::Metric(_))).count();
        let figures: Vec<_> = self.flat_heading().into_iter().take(metrics).map(|(name, _)| name).collect();
        let figures = " ".repeat(self.margin()) + &figures.join(self.style.gap());
        let (mut names, mut width) = (Vec::new(), 0);
        for depth in 0..self.table.depths() {
            let keys: Vec<_> = self.columns_at(depth).filter(|(column, _)| matches!(column, Column::Key(_))).collect();
            width =
                width.max(depth * INDENT + keys.iter().map(|(_, width)| width + 1).sum::<usize>().saturating_sub(1));
            names.push(keys.iter().map(|(column, _)| self.header(*column).trim()).collect::<Vec<_>>().join("+"));
        }
        let names = names.join(" / ");
        vec![(figures.clone(), figures.len()), (names.clone(), width.max(names.len()))]
    }

    fn margin(&self) -> usize {
        (self.table.depths() - 1) * INDENT
    }

    fn columns_at(&self, depth: usize) -> impl Iterator<Item = (Column, usize)> {
        let keys = self.table.keys_at(depth);
        self.columns
            .iter()
            .copied()
            .filter(move |(column, _)| !matches!(column, Column::Key(key) if !keys.contains(key)))
    }

    fn slots_at(&self, depth: usize) -> Vec<Slot> {
        let is_padded = self.style.separator.is_none();
        let (mut indent, mut margin) = if is_padded { (depth * INDENT, self.margin()) } else { (0, 0) };
        let mut latest_group = None;
        let slot = |(index, (column, width))| {
            let group = self.group(column);
            let is_joined = std::mem::replace(&mut latest_group, group) == group && group.is_some();
            let gap = if (is_padded || index > 0) && !is_joined { self.style.gap() } else { "" };
            let margin = if let Column::Key(_) = column { std::mem::take(&mut margin) } else { 0 };
            Slot { before: " ".repeat(std::mem::take(&mut indent)) + gap + &" ".repeat(margin), column, width }
        };
        self.columns_at(depth).enumerate().map(slot).collect()
    }

    /// Appends a row, without a line end.
    pub fn row(&self, row: Row, out: &mut Vec<u8>) {
        let slots = &self.slots[row.depth as usize];
        for (index, &Slot { ref before, column, width }) in slots.iter().enumerate() {
            out.text(before);
            match column {
                Column::Metric(metric) => self.figures(row, metric, width, out),
                Column::Key(key) => {
                    let right_aligned = self.table.histogram().columns().keys[key].right_aligned;
                    let is_last = index + 1 == slots.len();
                    self.style.push_label(self.table.label(row, key), width, right_aligned, is_last, out);
                }
            }
        }
    }

    fn figures(&self, row: Row, metric: usize, width: usize, out: &mut Vec<u8>) {
        let (start, members) = (out.len(), self.table.arrangement().events.len());
        let each = if self.style.separator.is_some() { 0 } else { width / members };
        for member in 0..members {
            let figure = self.table.figure(row, metric, member);
            let share = if let Figure::Share(percent) = figure { percent } else { 0.0 };
            self.style.colored(share, out, |out| push_figure(figure, each, out));
        }
        out.repeated(b' ', width.saturating_sub(out.len() - start));
    }

    /// Appends the line that stands in for the rows below `row` when the limit hides them all.
    pub(super) fn nothing_below(&self, row: Row, out: &mut Vec<u8>) {
        let figures: usize = self
            .columns
            .iter()
            .filter(|(column, _)| matches!(column, Column::Metric(_)))
            .map(|(_, width)| width + 2)
            .sum();
        out.repeated(b' ', figures + self.margin() + (row.depth as usize + 1) * INDENT + 2).text("no entry >= ");
        push_percent(self.style.percent_limit, 0, out);
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::push_percent;

    #[test]
    fn percentages_round_as_printf_does() {
        for (part, whole) in (1..400).flat_map(|whole| (0..=whole).map(move |part| (part, whole))) {
            let (percent, mut ours) = (100.0 * f64::from(part) / f64::from(whole), Vec::new());
            push_percent(percent, 6, &mut ours);
            assert_eq!(ours, format!("{percent:6.2}%").as_bytes());
        }
    }
}
