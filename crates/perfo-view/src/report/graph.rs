//! Call trees as text.

use std::io::Write;

use perfo_analysis::Weight;
use perfo_analysis::call_tree::{CallTree, Node, Threshold};
use perfo_analysis::histogram::{BranchNote, Call, CallId, Histogram, Order, Row, Table};

use super::Style;
use super::layout::push_percent;
use crate::text::Append;

const MARGIN: usize = 12;
/// The distance between the bars of neighbouring levels.
const LEVEL_WIDTH: usize = 11;

/// The form of a call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GraphShape {
    /// A tree, with shares of the whole profile.
    #[default]
    Graph,
    /// A tree, with shares of each parent.
    Fractal,
    /// Each stack by itself, one call to a line.
    Flat,
    /// Each stack on one line.
    Folded,
}

/// The figure on a branch of a call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GraphValue {
    /// Its share.
    #[default]
    Percent,
    /// Its period.
    Period,
    /// Its number of samples.
    Count,
}

/// How call trees look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphStyle {
    /// Their form.
    pub shape: GraphShape,
    /// Their figures.
    pub value: GraphValue,
    /// Branches with a lower percentage are left out.
    pub min_percent: f64,
    /// The most branches under each node, or the most stacks; none for no limit.
    pub limit: Option<usize>,
    /// A root that all stacks share is left out, since the row's first column names it.
    pub skip_root: bool,
}

impl Default for GraphStyle {
    fn default() -> Self {
        Self { shape: GraphShape::Graph, value: GraphValue::Percent, min_percent: 0.5, limit: None, skip_root: false }
    }
}

impl GraphStyle {
    /// The part of a row's call tree that this style shows.
    pub fn tree(&self, table: &Table<'_>, row: Row) -> CallTree {
        self.tree_in(table, row, table.histogram().query().order)
    }

    /// Whether a row is large enough for this style to show any of its tree.
    pub(crate) fn has_room_for(&self, table: &Table<'_>, row: Row) -> bool {
        self.shape == GraphShape::Fractal || table.period_with_callees(row, 0) >= self.least_period(table)
    }

    /// As [`tree`](Self::tree), grown from either end.
    pub(crate) fn tree_in(&self, table: &Table<'_>, row: Row, order: Order) -> CallTree {
        let least = self.least_period(table);
        let (threshold, siblings) = match self.shape {
            GraphShape::Fractal => (Threshold::ShareOfSiblings(self.min_percent), self.limit),
            // Most rows are too small to show anything.
            _ if !self.has_room_for(table, row) => return CallTree::default(),
            GraphShape::Graph => (Threshold::Period(least), self.limit),
            GraphShape::Flat | GraphShape::Folded => (Threshold::Period(least), None),
        };
        CallTree::new(table.histogram(), table.paths_in(row, order, true), threshold, siblings.unwrap_or(usize::MAX))
    }

    fn least_period(&self, table: &Table<'_>) -> u64 {
        (table.total_period(0) as f64 * (self.min_percent / 100.0)) as u64
    }

    /// The stacks of `tree` that reach the threshold, the heaviest first.
    pub fn stacks<'t>(
        &self,
        table: &Table<'_>,
        tree: &'t CallTree,
    ) -> impl Iterator<Item = (Weight, Vec<&'t Node>)> + use<'t> {
        let least = self.least_period(table);
        tree.stacks().take_while(move |(weight, _)| weight.period >= least).take(self.limit.unwrap_or(usize::MAX))
    }

    pub(super) fn write(&self, table: &Table<'_>, row: Row, style: &Style, out: &mut Vec<u8>) {
        let tree = self.tree(table, row);
        let mut printer = Printer { graph: self, style, table, tree: &tree, out, margin: MARGIN, bars: Vec::new() };
        match self.shape {
            _ if tree.nodes().is_empty() => {}
            GraphShape::Graph | GraphShape::Fractal => printer.tree(table.period_with_callees(row, 0)),
            GraphShape::Flat => printer.flat(),
            GraphShape::Folded => printer.folded(),
        }
    }
}

struct Printer<'a> {
    graph: &'a GraphStyle,
    style: &'a Style,
    table: &'a Table<'a>,
    tree: &'a CallTree,
    out: &'a mut Vec<u8>,
    margin: usize,
    /// For each level that is open, whether its bar goes on.
    bars: Vec<bool>,
}

/// What is left of a level once its branches have been printed.
struct Remainder {
    whole: u64,
    left: Weight,
}

impl Printer<'_> {
    fn tree(&mut self, row_period: u64) {
        let start = self.out.len();
        let (mut nodes, mut top) = (self.tree.nodes(), 0);
        // A root that has it all needs no figure.
        if let [root, below @ ..] = nodes
            && root.is_last
            && root.total.period == row_period
        {
            self.trunk(root);
            (nodes, top) = (below, 1);
        }

        let is_fractal = self.graph.shape == GraphShape::Fractal;
        let mut open: Vec<Remainder> = Vec::new();
        for node in nodes {
            let level = node.depth - top;
            self.close_levels(&mut open, level + 1);
            if open.len() == level {
                let whole = if level == 0 { row_period } else { node.family.period };
                open.push(Remainder { whole, left: Weight { period: whole, ..node.family } });
            }
            let Remainder { whole, left } = &mut open[level];
            *left = Weight {
                period: left.period.saturating_sub(node.total.period),
                samples: left.samples - node.total.samples,
            };
            let whole = if is_fractal { *whole } else { self.table.total_period(0) };

            self.bars.truncate(level);
            self.bars.push(true);
            self.indent(level + 1).push(b'\n');
            self.bars[level] = !node.is_last || (is_fractal && left.period > 0);
            for (index, (call, note)) in self.tree.calls(node).enumerate() {
                if index == 0 {
                    self.fork(node.total, whole);
                } else {
                    self.indent(level + 1);
                }
                self.call_line(call, note);
            }
        }
        self.close_levels(&mut open, 0);
        if self.out.len() > start {
            self.out.push(b'\n');
        }
    }

    fn trunk(&mut self, root: &Node) {
        for (index, (call, note)) in self.tree.calls(root).skip(self.graph.skip_root.into()).enumerate() {
            if index == 0 {
                self.out.repeated(b' ', MARGIN).text("|\n").repeated(b' ', MARGIN).text("---");
                self.margin += "---".len();
            } else {
                self.indent(0);
            }
            self.call_line(call, note);
        }
    }

    /// Ends the levels beyond the first `kept`. In a fractal, what they have not shown gets a line.
    fn close_levels(&mut self, open: &mut Vec<Remainder>, kept: usize) {
        while open.len() > kept
            && let Some(Remainder { whole, left }) = open.pop()
        {
            if self.graph.shape == GraphShape::Fractal && left.period > 0 {
                self.bars.truncate(open.len());
                self.bars.push(false);
                self.fork(left, whole);
                self.out.text("[...]\n");
            }
        }
    }

    fn indent(&mut self, levels: usize) -> &mut Vec<u8> {
        self.out.repeated(b' ', self.margin);
        for &bar in &self.bars[..levels] {
            self.out.text(if bar { "|" } else { " " }).repeated(b' ', LEVEL_WIDTH - 1);
        }
        self.out
    }

    fn fork(&mut self, weight: Weight, whole: u64) {
        let level = self.bars.len() - 1;
        let bar = if self.bars[level] { "|--" } else { " --" };
        self.indent(level).text(bar);
        self.value(weight, whole);
        self.out.text("--");
    }

    fn value(&mut self, weight: Weight, whole: u64) {
        let percent = 100.0 * weight.period as f64 / whole.max(1) as f64;
        match self.graph.value {
            GraphValue::Percent => self.style.colored(percent, self.out, |out| push_percent(percent, 0, out)),
            GraphValue::Period => _ = self.out.decimal(weight.period),
            GraphValue::Count => _ = self.out.decimal(weight.samples),
        }
    }

    fn call_line(&mut self, call: CallId, note: &BranchNote) {
        call_text(self.table.histogram(), call, note, self.out);
        self.out.push(b'\n');
    }

    fn flat(&mut self) {
        for (weight, nodes) in self.graph.stacks(self.table, self.tree) {
            self.out.repeated(b' ', MARGIN - 1);
            self.value(weight, self.table.total_period(0));
            self.out.push(b'\n');
            for (call, note) in nodes.iter().flat_map(|node| self.tree.calls(node)) {
                self.out.repeated(b' ', MARGIN + 4);
                self.call_line(call, note);
            }
            self.out.push(b'\n');
        }
    }

    fn folded(&mut self) {
        let (separator, stand_in) = self.style.separator.as_deref().map_or((";", b':'), |given| (given, b'.'));
        for (weight, nodes) in self.graph.stacks(self.table, self.tree) {
            self.value(weight, self.table.total_period(0));
            for (index, (call, _)) in nodes.iter().flat_map(|node| self.tree.calls(node)).enumerate() {
                let start = self.out.text(if index == 0 { " " } else { separator }).len();
                call_text(self.table.histogram(), call, &BranchNote::NONE, self.out);
                for clash in separator.bytes().filter(u8::is_ascii) {
                    self.out[start..].iter_mut().for_each(|byte| *byte = if *byte == clash { stand_in } else { *byte });
                }
            }
            self.out.push(b'\n');
        }
    }
}

/// Appends the text of one call in a tree.
pub fn call_text(profile: &Histogram, call: CallId, note: &BranchNote, out: &mut Vec<u8>) {
    match profile.call(call) {
        Call::Unnamed(address) => _ = out.hex_prefixed(address),
        Call::Named(function, line) => {
            out.name(&*function.name);
            if let Some(line) = line {
                out.text(" ").name(line);
            }
            out.text(if function.inlined { " (inlined)" } else { "" });
        }
    }
    if note.targets + note.sources > 0 {
        branch_remarks(note, out);
    }
}

fn branch_remarks(note: &BranchNote, out: &mut Vec<u8>) {
    let start = out.len();
    let mut remark = |text: std::fmt::Arguments<'_>| {
        let opening = if out.len() == start { " (" } else { " " };
        _ = write!(out, "{opening}{text}");
    };
    let rate = |part: u64| 100.0 * part as f64 / note.targets as f64;
    if note.predicted < note.targets {
        remark(format_args!("predicted:{:.1}%", rate(note.predicted)));
    }
    if note.aborts > 0 {
        remark(format_args!("abort:{:.1}%", rate(note.aborts)));
    }
    if let Some(cycles @ 1..) = note.cycles.checked_div(note.sources) {
        remark(format_args!("cycles:{cycles}"));
    }
    if let Some(iterations @ 1..) = note.iterations.checked_div(note.loops) {
        remark(format_args!("iter:{iterations} avg_cycles:{}", note.loop_cycles / note.iterations));
    }
    if out.len() > start {
        out.push(b')');
    }
}
