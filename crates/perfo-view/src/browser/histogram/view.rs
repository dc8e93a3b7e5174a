//! The lines of a table, and the cursor among them.
//!
//! A call tree is built only when its lines reach the screen, so nothing counts all lines: the view is known by the
//! cursor's line, and by how far down the screen that is.

use foldhash::HashMap;
use perfo_analysis::histogram::{CallId, Column, Order, Row};

use super::outline::{Branch, Folds, Id, Outline};
use super::rows::Rows;
use crate::browser::kit::Input;
use crate::report::{GraphStyle, Layout, Style};

/// One line: a row, or part of its call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// The index in [`View::shown`].
    pub(super) row: usize,
    /// 0 for the row itself, and from 1 for the lines of its tree.
    pub(super) line: usize,
}

/// What outlasts a view, so that the next can go on from it.
#[derive(Default)]
pub(super) struct Bookmark {
    pub(super) folds: Folds,
    cursor: Position,
    /// The row at the cursor, unless that is the first line: there the user wants whichever is hottest.
    row: Option<Id>,
    from_top: usize,
}

/// A column, its name, and the width that its widest row needs.
pub(super) struct Heading {
    pub(super) column: Column,
    pub(super) name: String,
    pub(super) width: usize,
}

pub(super) struct View<'a> {
    pub(super) rows: Rows<'a>,
    /// The places in `rows.kept` of the rows that reach the limit and are not folded away.
    pub(super) shown: Vec<usize>,
    pub(super) columns: Vec<Heading>,
    pub(super) graph: Option<GraphStyle>,
    pub(super) folds: Folds,
    pub(super) cursor: Position,
    from_top: usize,
    order: Order,
    style: Style,
    outlines: HashMap<usize, Outline>,
}

impl<'a> View<'a> {
    /// `style.graph` is none if the rows have no call trees.
    pub(super) fn new(rows: Rows<'a>, style: &Style, order: Order, bookmark: Bookmark) -> Self {
        let layout = Layout::new(rows.table, style);
        let column = |&(column, width): &(Column, usize)| Heading {
            column,
            name: layout.header(column).trim_end().to_owned(),
            width,
        };
        let Bookmark { folds, cursor, row, from_top } = bookmark;
        let mut view = Self {
            columns: layout.columns().iter().map(column).collect(),
            rows,
            shown: Vec::new(),
            graph: style.graph,
            folds,
            cursor: Position::default(),
            from_top,
            order,
            style: style.clone(),
            outlines: HashMap::default(),
        };
        view.refold();
        if let Some(row) = row.and_then(|id| (0..view.shown.len()).find(|&row| view.id(row) == id)) {
            view.cursor = Position { row, line: cursor.line.min(view.height_of(row) - 1) };
        }
        view
    }

    pub(super) fn into_bookmark(self) -> Bookmark {
        let row = (self.cursor != Position::default()).then(|| self.id(self.cursor.row));
        Bookmark { folds: self.folds, cursor: self.cursor, row, from_top: self.from_top }
    }

    pub(super) fn row(&self, row: usize) -> Row {
        self.rows.kept[self.shown[row]]
    }

    /// The row at the cursor, or that whose tree the cursor is in.
    pub(super) fn selected(&self) -> Option<Row> {
        (!self.shown.is_empty()).then(|| self.row(self.cursor.row))
    }

    /// The call at the cursor, if that is in a tree.
    pub(super) fn selected_call(&mut self) -> Option<CallId> {
        let line = self.cursor.line.checked_sub(1)?;
        let outline = self.outline(self.cursor.row)?;
        let (branch, call) = outline.lines[line];
        Some(outline.branches[branch].calls[call].0)
    }

    fn id(&self, row: usize) -> Id {
        Id::of_row(&self.rows, self.row(row))
    }

    /// Whether the row is unfolded; none if there is nothing below it.
    pub(super) fn is_open(&self, row: usize) -> Option<bool> {
        let (table, own) = (self.rows.table, self.row(row));
        let has_tree = |graph: GraphStyle| graph.has_room_for(table, own) && table.paths(own).next().is_some();
        (!self.rows.is_leaf(own) || self.graph.is_some_and(has_tree)).then(|| self.folds.is_open(self.id(row)))
    }

    /// The call tree of a row that is unfolded.
    pub(super) fn outline(&mut self, row: usize) -> Option<&Outline> {
        let own = self.row(row);
        let graph = self.graph.filter(|_| self.rows.is_leaf(own) && self.is_open(row) == Some(true))?;
        let build = || Outline::new(&self.rows, own, &graph, self.order, &self.folds);
        Some(self.outlines.entry(self.shown[row]).or_insert_with(build))
    }

    /// A branch of a tree that [`outline`](Self::outline) has built.
    pub(super) fn branch(&self, row: usize, index: usize) -> Option<&Branch> {
        self.outlines.get(&self.shown[row])?.branches.get(index)
    }

    fn height_of(&mut self, row: usize) -> usize {
        1 + self.outline(row).map_or(0, |outline| outline.lines.len())
    }

    pub(super) fn after(&mut self, Position { row, line }: Position) -> Option<Position> {
        if line + 1 < self.height_of(row) {
            return Some(Position { row, line: line + 1 });
        }
        (row + 1 < self.shown.len()).then_some(Position { row: row + 1, line: 0 })
    }

    fn before(&mut self, Position { row, line }: Position) -> Option<Position> {
        match line.checked_sub(1) {
            Some(line) => Some(Position { row, line }),
            None => row.checked_sub(1).map(|row| Position { row, line: self.height_of(row) - 1 }),
        }
    }

    /// Up to `count` lines next to `start`, the nearest first.
    fn walk(&mut self, start: Position, count: usize, downwards: bool) -> Vec<Position> {
        let mut latest = start;
        let step = || {
            latest = if downwards { self.after(latest) } else { self.before(latest) }?;
            Some(latest)
        };
        std::iter::from_fn(step).take(count).collect()
    }

    /// The lines of a screen that has room for `height`.
    pub(super) fn window(&mut self, height: usize) -> Vec<Position> {
        if self.shown.is_empty() || height == 0 {
            return Vec::new();
        }
        let mut lines = self.walk(self.cursor, self.from_top.min(height - 1), false);
        let below = self.walk(self.cursor, height - 1 - lines.len(), true);
        if lines.len() + below.len() < height - 1 {
            lines = self.walk(self.cursor, height - 1 - below.len(), false);
        }
        self.from_top = lines.len();
        lines.reverse();
        lines.extend([self.cursor].into_iter().chain(below));
        lines
    }

    /// Moves as `input` asks. False if it asks for no move.
    pub(super) fn follow(&mut self, input: Input, height: usize) -> bool {
        let Some(last) = self.shown.len().checked_sub(1) else { return input.movement(height).is_some() };
        match (input, input.movement(height)) {
            (Input::Home, _) => self.cursor = Position::default(),
            (Input::End, _) => self.cursor = Position { row: last, line: self.height_of(last) - 1 },
            (Input::Click { line, .. }, _) => {
                if let Some(&clicked) = self.window(height).get(line) {
                    (self.cursor, self.from_top) = (clicked, line);
                }
            }
            (_, Some(lines)) => {
                self.cursor = self.walk(self.cursor, lines.unsigned_abs(), lines > 0).pop().unwrap_or(self.cursor);
                self.from_top = self.from_top.saturating_add_signed(if lines.abs() == 1 { lines } else { 0 });
            }
            _ => return false,
        }
        true
    }

    /// Folds or unfolds what is at the cursor, with all that is below it if `deep`. None for the opposite of now.
    pub(super) fn fold(&mut self, open: Option<bool>, deep: bool) {
        let Position { row, line } = self.cursor;
        let Some(is_open) = self.selected().and_then(|_| self.is_open(row)) else { return };
        let in_tree = line.checked_sub(1).zip(self.outlines.get(&self.shown[row]));
        let (open, ids): (_, Vec<_>) = if let Some((line, outline)) = in_tree {
            let (index, call) = outline.lines[line];
            self.cursor.line -= call;
            let family = outline.family(index);
            let open = open.unwrap_or(!self.folds.is_branch_open(&family[0]));
            (open, family.iter().take(if deep { usize::MAX } else { 1 }).map(|branch| branch.id).collect())
        } else {
            let open = open.unwrap_or(!is_open);
            self.folds.set(self.id(row), open);
            (open, if deep { self.ids_below(row) } else { Vec::new() })
        };
        ids.into_iter().for_each(|id| self.folds.set(id, open));
        self.refold();
    }

    fn ids_below(&mut self, row: usize) -> Vec<Id> {
        self.outline(row);
        let (place, depth) = (self.shown[row], self.row(row).depth);
        let rows = self.rows.kept[place + 1..].iter().take_while(|below| below.depth > depth);
        let upper_rows = rows.filter(|&&below| !self.rows.is_leaf(below)).map(|&below| Id::of_row(&self.rows, below));
        let branches = self.outlines.get(&place).into_iter().flat_map(|outline| &outline.branches);
        upper_rows.chain(branches.map(|branch| branch.id)).collect()
    }

    pub(super) fn fold_all(&mut self, open: bool) {
        (self.folds, self.cursor.line) = (Folds::all(open), 0);
        self.refold();
    }

    /// Applies the folds, and leaves the cursor on its row or the nearest one above.
    fn refold(&mut self) {
        let selected = self.shown.get(self.cursor.row).copied();
        let (Style { percent_limit, least_samples, most_rows, .. }, table) = (self.style.clone(), self.rows.table);
        self.shown.clear();
        let mut hidden_below = u32::MAX;
        for (place, &row) in self.rows.kept.iter().enumerate() {
            if row.depth <= hidden_below {
                let is_shown = (percent_limit <= 0.0 || self.rows.share(place) >= percent_limit)
                    && (least_samples == 0 || table.samples(row, table.arrangement().sort_member) >= least_samples);
                let is_open = is_shown && !self.rows.is_leaf(row) && self.folds.is_open(Id::of_row(&self.rows, row));
                hidden_below = if is_open { u32::MAX } else { row.depth };
                self.shown.extend(is_shown.then_some(place));
            }
        }
        self.shown.truncate(most_rows.unwrap_or(usize::MAX));
        self.cursor.row = self.shown.partition_point(|&place| Some(place) <= selected).saturating_sub(1);
        self.outlines.values_mut().for_each(|outline| outline.refold(&self.folds));
    }
}
