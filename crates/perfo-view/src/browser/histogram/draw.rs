//! Rows and call trees as lines of a given width.

use perfo_analysis::annotation::Binaries;
use perfo_analysis::histogram::{Call, Column, Figure};

use super::outline::{Branch, call_line};
use super::view::{Heading, Position, View};
use crate::browser::kit::{Line, Span, Theme, cut, fit_name, padded, width_of};
use crate::report::{GraphShape, GraphValue, push_figure};
use crate::text::printable;

const GAP: &str = "  ";
/// How far each level of a hierarchy or a call tree is indented.
const INDENT: usize = 3;
/// No column is squeezed below this.
const NARROWEST: usize = 7;

/// Draws the lines of one view.
pub(super) struct Painter<'a> {
    pub(super) theme: Theme,
    /// Calls name their binary.
    pub(super) binaries: Option<&'a Binaries>,
    width: usize,
    /// The columns that are shown, as their index in the view and their width.
    columns: Vec<(usize, usize)>,
}

impl Painter<'_> {
    /// Leaves out the first `skipped` columns, and squeezes the rest into `width`.
    pub(super) fn new(view: &View<'_>, skipped: usize, width: usize, theme: Theme) -> Self {
        let mut columns: Vec<_> = view.columns.iter().map(|column| column.width).enumerate().skip(skipped).collect();
        let keys = &view.rows.table.histogram().columns().keys;
        for depth in 0..view.rows.table.depths() {
            // Names of code get three times the room of other labels.
            let weight = |index: usize| match view.columns[index].column {
                Column::Metric(_) => None,
                Column::Key(key) => {
                    Some(if ["sym", "src", "trace"].iter().any(|it| keys[key].name.starts_with(it)) { 3 } else { 1 })
                }
            };
            let mut level: Vec<_> = columns.iter_mut().filter(|(index, _)| is_at(view, *index, depth)).collect();
            let fixed =
                level.iter().map(|(index, width)| GAP.len() + if weight(*index).is_none() { *width } else { 0 });
            let mut room = width.saturating_sub(fixed.sum::<usize>() + depth * INDENT);
            level.retain(|(index, _)| weight(*index).is_some());
            level.sort_by_key(|(index, width)| 3 * width / weight(*index).unwrap_or(1));
            let mut weights: usize = level.iter().filter_map(|(index, _)| weight(*index)).sum();
            for (index, width) in level {
                let weight = weight(*index).unwrap_or(1);
                *width = (*width).min((room / weights).saturating_mul(weight).max(NARROWEST));
                (room, weights) = (room.saturating_sub(*width), weights - weight);
            }
        }
        Self { theme, binaries: None, width, columns }
    }

    pub(super) fn heading(&self, view: &View<'_>) -> Line<'static> {
        let keys = &view.rows.table.histogram().columns().keys;
        let mut text = String::new();
        let mut after_key = false;
        for &(index, width) in &self.columns {
            let Heading { column, name, .. } = &view.columns[index];
            let name = printable(name);
            text += &match column {
                Column::Key(_) if view.rows.table.depths() > 1 => {
                    [if after_key { " / " } else { GAP }, name.trim()].concat()
                }
                Column::Key(key) => GAP.to_owned() + &padded(&cut(&name, width), width, keys[*key].right_aligned),
                Column::Metric(_) => GAP.to_owned() + &padded(&cut(&name, width), width, true),
            };
            after_key = matches!(column, Column::Key(_));
        }
        text.into()
    }

    pub(super) fn line(&self, view: &mut View<'_>, Position { row, line }: Position) -> Line<'static> {
        let Some(line) = line.checked_sub(1) else { return self.row(view, row) };
        let Some(&(index, call)) = view.outline(row).and_then(|outline| outline.lines.get(line)) else {
            return Line::default();
        };
        view.branch(row, index).map(|branch| self.call(view, row, branch, call)).unwrap_or_default()
    }

    fn row(&self, view: &View<'_>, row: usize) -> Line<'static> {
        let (table, own) = (view.rows.table, view.row(row));
        let members = table.arrangement().events.len();
        let mut line = Line::from(" ".repeat(own.depth as usize * INDENT) + sign(view.is_open(row)));
        let columns = self.columns.iter().filter(|(index, _)| is_at(view, *index, own.depth as usize));
        for (number, &(index, width)) in columns.enumerate() {
            line.push_span(if number == 0 { "" } else { GAP });
            match view.columns[index].column {
                Column::Metric(metric) => {
                    for member in 0..members {
                        let (figure, mut text) = (view.rows.figure(view.shown[row], metric, member), Vec::new());
                        push_figure(figure, width / members, &mut text);
                        let style = self.theme.share(if let Figure::Share(percent) = figure { percent } else { 0.0 });
                        line.push_span(Span::styled(String::from_utf8(text).unwrap_or_default(), style));
                    }
                    line.push_span(" ".repeat(width % members));
                }
                Column::Key(key) => {
                    let label = table.label(own, key);
                    let level = label.level.map(|level| format!("[{level}] ")).unwrap_or_default();
                    let text = format!("{level}{}", fit_name(&label.text, width.saturating_sub(level.len())));
                    let is_last = self.columns.last().is_some_and(|last| last.0 == index);
                    let right_aligned = table.histogram().columns().keys[key].right_aligned;
                    line.push_span(padded(&text, if is_last && !right_aligned { 0 } else { width }, right_aligned));
                }
            }
        }
        line
    }

    fn call(&self, view: &View<'_>, row: usize, branch: &Branch, call: usize) -> Line<'static> {
        let (profile, graph) = (view.rows.table.histogram(), view.graph.unwrap_or_default());
        let depth = view.row(row).depth as usize + 1 + branch.depth;
        // Deep levels are indented less, and in the end not at all, to leave room for names.
        let indent = (depth * INDENT).min(self.width / 4 + depth).min(self.width / 2);
        let is_open = (branch.folds && call == 0).then(|| view.folds.is_branch_open(branch));
        let mut line = Line::from(" ".repeat(indent) + sign(is_open));
        let figure = match graph.value {
            GraphValue::Percent => format!("{:.2}% ", branch.percent),
            GraphValue::Period => format!("{} ", branch.weight.period),
            GraphValue::Count => format!("{} ", branch.weight.samples),
        };
        let figure = if call == 0 { figure } else { " ".repeat(figure.len()) };
        line.push_span(Span::styled(figure, self.theme.share(branch.percent)));

        let calls = if graph.shape == GraphShape::Folded { &branch.calls[..] } else { &branch.calls[call..=call] };
        let names: Vec<_> = calls.iter().map(|(call, note)| call_line(profile, *call, note)).collect();
        let binary = match (self.binaries, profile.call(branch.calls[call].0)) {
            (Some(binaries), Call::Named(function, _)) => binaries.owner(function.module),
            _ => None,
        };
        let binary = binary.map(|owner| format!("  {}", printable(&owner.short_name))).unwrap_or_default();
        line.push_span(fit_name(&names.join(";"), self.width.saturating_sub(line.width() + width_of(&binary))));
        line.push_span(Span::styled(binary, self.theme.addr));
        line
    }
}

/// Whether rows at `depth` show the view's column with this index.
fn is_at(view: &View<'_>, index: usize, depth: usize) -> bool {
    !matches!(view.columns[index].column, Column::Key(key) if !view.rows.table.keys_at(depth).contains(&key))
}

fn sign(is_open: Option<bool>) -> &'static str {
    match is_open {
        Some(true) => "- ",
        Some(false) => "+ ",
        None => "  ",
    }
}
