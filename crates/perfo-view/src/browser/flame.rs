//! A flame graph in the terminal, with its root at the top.

use std::hash::BuildHasher;
use std::io;
use std::ops::Range;

use perfo_analysis::call_tree::{CallTree, Threshold};
use perfo_analysis::histogram::{Call, CallId, Histogram, Order, Path};

use super::histogram::call_name;
use super::kit::{Color, Input, Line, Page, Screen, Scroll, Span, Style, fit_name, padded};

const KEYS: &[(&str, &str)] = &[
    ("Arrows, click", "Select a frame"),
    ("Enter", "Give the selected frame the whole width"),
    ("Esc, Backspace", "Zoom out"),
    ("/", "Mark the frames that contain a text"),
    ("R", "Flip between callers and callees at the top"),
    ("a", "Annotate the selected function"),
    ("g, q", "Go back to the table"),
];

/// One box of the graph.
struct Bar {
    call: CallId,
    period: u64,
    columns: Range<usize>,
    /// Its caller's index in the level above.
    parent: usize,
}

/// What the flame graph is drawn from.
pub(super) struct Stacks<'a, 'p> {
    pub(super) profile: &'p Histogram,
    /// Every stack, from the given end.
    pub(super) paths: &'a dyn Fn(Order) -> Vec<Path<'p>>,
    pub(super) total: u64,
    pub(super) title: &'a str,
}

/// The place in a flame graph.
pub(super) struct Flame {
    order: Order,
    /// The calls from the root to the frame that has the whole width.
    focus: Vec<CallId>,
    marked: String,
    /// The frames at each depth, from the left.
    levels: Vec<Vec<Bar>>,
    /// The width that they were laid out for; none if they are out of date.
    width: Option<usize>,
    scroll: Scroll,
    column: usize,
}

impl Flame {
    pub(super) fn new() -> Self {
        let (focus, marked, levels, scroll) = Default::default();
        Self { order: Order::Caller, focus, marked, levels, width: None, scroll, column: 0 }
    }

    /// Shows the graph until the user leaves it, or asks to annotate a call.
    pub(super) fn run(&mut self, screen: &mut Screen, stacks: &Stacks<'_, '_>) -> io::Result<Option<CallId>> {
        loop {
            let width = screen.width();
            if self.width.replace(width) != Some(width) {
                self.levels = self.lay_out(stacks, width);
            }
            let page = self.page(stacks, screen);
            screen.show(page)?;
            let (depth, height) = (self.scroll.cursor, screen.body_height(0));
            let input = match screen.input()? {
                Input::Click { column, line } if self.is_selected(self.scroll.top + line, column) => Input::Enter,
                input => input,
            };
            match input {
                Input::Escape | Input::Backspace if !self.focus.is_empty() => {
                    self.focus.clear();
                    self.width = None;
                }
                _ if input.leaves() || input == Input::Letter('g') => return Ok(None),
                Input::Enter => (self.focus, self.column, self.width) = (self.calls_to_cursor(), 0, None),
                Input::Letter('a') => return Ok(self.selected().map(|frame| frame.call)),
                Input::Letter('R') => {
                    let order = if self.order == Order::Caller { Order::Callee } else { Order::Caller };
                    *self = Self { order, marked: std::mem::take(&mut self.marked), ..Self::new() };
                }
                Input::Letter('/') => self.marked = screen.prompt("Mark frames that contain")?.unwrap_or_default(),
                Input::Letter('h' | '?') | Input::F1 => screen.help(KEYS)?,
                Input::Left | Input::Right => {
                    let step = if input == Input::Left { -1 } else { 1 };
                    let next = self.index_at(depth, self.column).and_then(|index| index.checked_add_signed(step));
                    let frame = next.and_then(|index| self.levels[depth].get(index));
                    self.column = frame.map_or(self.column, |frame| frame.columns.start);
                }
                Input::Click { column, line } if self.index_at(self.scroll.top + line, column).is_some() => {
                    (self.scroll.cursor, self.column) = (self.scroll.top + line, column);
                }
                Input::Click { .. } => {}
                _ => {
                    let under_cursor = (0..).take_while(|&depth| self.index_at(depth, self.column).is_some()).count();
                    let top = self.scroll.top;
                    self.scroll.follow(input, under_cursor, height);
                    self.scroll.top = top;
                }
            }
        }
    }

    fn lay_out(&self, stacks: &Stacks<'_, '_>, width: usize) -> Vec<Vec<Bar>> {
        let mut paths = (stacks.paths)(self.order);
        paths.retain(|path| self.focus.iter().enumerate().all(|(depth, &call)| path.call(depth) == Some(call)));
        let whole = paths.iter().fold(0_u64, |sum, path| sum.saturating_add(path.weight.period)).max(1);
        let narrowest = Threshold::Period(whole.div_ceil(width.max(1) as u64));
        let tree = CallTree::new(stacks.profile, paths.into_iter(), narrowest, usize::MAX);
        let column = |period: u64| (u128::from(period) * width as u128 / u128::from(whole)) as usize;

        let mut levels: Vec<Vec<Bar>> = Vec::new();
        // For each node that is open: the level of its children, and the period to the left of the next one.
        let mut open = vec![(0, 0_u64)];
        for node in tree.nodes() {
            open.truncate(node.depth + 1);
            let (first_level, start) = open[node.depth];
            let end = start.saturating_add(node.total.period);
            open[node.depth].1 = end;
            for (level, (call, _)) in (first_level..).zip(tree.calls(node)) {
                levels.resize_with(levels.len().max(level + 1), Vec::new);
                let parent = level.checked_sub(1).map_or(0, |above| levels[above].len() - 1);
                levels[level].push(Bar {
                    call,
                    period: node.total.period,
                    columns: column(start)..column(end),
                    parent,
                });
            }
            open.push((first_level + tree.calls(node).len(), start));
        }
        levels
    }

    fn index_at(&self, depth: usize, column: usize) -> Option<usize> {
        self.levels.get(depth)?.iter().position(|frame| frame.columns.contains(&column))
    }

    fn is_selected(&self, depth: usize, column: usize) -> bool {
        depth == self.scroll.cursor && self.selected().is_some_and(|frame| frame.columns.contains(&column))
    }

    fn selected(&self) -> Option<&Bar> {
        self.levels.get(self.scroll.cursor)?.get(self.index_at(self.scroll.cursor, self.column)?)
    }

    fn calls_to_cursor(&self) -> Vec<CallId> {
        let Some(mut index) = self.index_at(self.scroll.cursor, self.column) else { return self.focus.clone() };
        let upwards = self.levels[..=self.scroll.cursor].iter().rev().map(|level| {
            let frame = &level[index];
            index = frame.parent;
            frame.call
        });
        let mut calls: Vec<_> = upwards.collect();
        calls.reverse();
        calls
    }

    fn page(&mut self, stacks: &Stacks<'_, '_>, screen: &Screen) -> Page {
        while self.scroll.cursor > 0 && self.index_at(self.scroll.cursor, self.column).is_none() {
            self.scroll.cursor -= 1;
        }
        let window = self.scroll.window(self.levels.len(), screen.body_height(0));
        let draw_level = |depth: usize| {
            let (mut line, mut reached) = (Line::default(), 0);
            for frame in self.levels[depth].iter().filter(|frame| !frame.columns.is_empty()) {
                let name = call_name(stacks.profile, frame.call);
                let style = match &name {
                    _ if self.is_selected(depth, frame.columns.start) => screen.theme.selected.bold(),
                    name if !self.marked.is_empty() && name.contains(&self.marked) => screen.theme.root,
                    name if screen.theme.has_color => {
                        Style::new().fg(Color::Indexed(16)).bg(hue(stacks.profile, frame.call, name))
                    }
                    _ => Style::new(),
                };
                let room = frame.columns.len() - 1;
                let text = if room > 1 { fit_name(&name, room) } else { String::new() };
                line.push_span(Span::raw(" ".repeat(frame.columns.start.saturating_sub(reached))));
                line.push_span(Span::styled(format!("▏{}", padded(&text, room, false)), style));
                reached = frame.columns.end;
            }
            line
        };
        let describe = |frame: &Bar| {
            let share = 100.0 * frame.period as f64 / stacks.total.max(1) as f64;
            format!(
                "{share:.2}%  {}",
                fit_name(&call_name(stacks.profile, frame.call), screen.width().saturating_sub(28))
            )
        };
        let top = if self.order == Order::Caller { "callers" } else { "callees" };
        Page {
            title: stacks.title.to_owned(),
            body: window.map(draw_level).collect(),
            status: self.selected().map_or_else(|| "No frame is wide enough to show".to_owned(), describe),
            hint: format!("{top} first  h: help"),
            ..Page::default()
        }
    }
}

/// A warm colour that stays with a name; grey for code without one.
fn hue(profile: &Histogram, call: CallId, name: &str) -> Color {
    const WARM: [u8; 8] = [173, 179, 208, 209, 214, 215, 216, 221];
    let choice = foldhash::quality::FixedState::default().hash_one(name) as usize % WARM.len();
    Color::Indexed(if let Call::Named(..) = profile.call(call) { WARM[choice] } else { 246 })
}
