//! Questions, menus and pages of text, drawn over a view.

use std::io;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::{Block, Clear, Padding, Widget};

use super::{Input, Screen, Scroll, cut, padded, width_of};
use crate::text::printable;

/// The cells that a box's border and padding take from each line.
const FRAME_WIDTH: usize = 4;

impl Screen {
    /// Asks for a line of text in the status bar. None if the user backs out.
    pub fn prompt(&mut self, question: &str) -> io::Result<Option<String>> {
        let mut answer = String::new();
        loop {
            self.draw_with(|frame, theme| {
                let Some(row) = frame.area().rows().next_back() else { return };
                let text =
                    cut(&format!("{question}: {}", printable(&answer)), usize::from(row.width).saturating_sub(1));
                frame.set_cursor_position((width_of(&text) as u16, row.y));
                frame.render_widget(Clear, row);
                frame.render_widget(Line::styled(text, theme.root), row);
            })?;
            match self.input()? {
                Input::Enter => return Ok(Some(answer.trim().to_owned())),
                Input::Escape | Input::Control('c') => return Ok(None),
                Input::Backspace => drop(answer.pop()),
                Input::Control('u') => answer.clear(),
                Input::Letter(letter) => answer.push(letter),
                _ => {}
            }
        }
    }

    /// Has the user choose one of `items`, and gives its index.
    pub fn menu(&mut self, title: &str, items: &[String]) -> io::Result<Option<usize>> {
        let mut scroll = Scroll::default();
        loop {
            let inside = self.draw_box(title, items, &mut scroll, true)?;
            match self.input()? {
                Input::Enter | Input::Right => return Ok(Some(scroll.cursor).filter(|_| !items.is_empty())),
                Input::Click { column, line } => {
                    let row = (line + self.body_top()) as u16;
                    let is_inside = inside.contains((column as u16, row).into());
                    return Ok(is_inside.then(|| scroll.top + usize::from(row - inside.y)));
                }
                input if input.leaves() || input == Input::Left => return Ok(None),
                input => _ = scroll.follow(input, items.len(), inside.height.into()),
            }
        }
    }

    /// Shows `lines` until a key comes that does not scroll.
    pub fn read(&mut self, title: &str, lines: &[String]) -> io::Result<()> {
        let mut scroll = Scroll::default();
        loop {
            let lines = wrapped(lines, self.width().saturating_sub(FRAME_WIDTH));
            let height = self.draw_box(title, &lines, &mut scroll, false)?.height.into();
            match self.input()? {
                Input::Redraw => {}
                input => {
                    let Some(moved) = input.movement(height) else { return Ok(()) };
                    scroll.top = scroll.top.saturating_add_signed(moved).min(lines.len().saturating_sub(height));
                    scroll.cursor = scroll.top;
                }
            }
        }
    }

    /// Shows what each key does.
    pub fn help(&mut self, keys: &[(&str, &str)]) -> io::Result<()> {
        let width = keys.iter().map(|(key, _)| width_of(key)).max().unwrap_or(0);
        let lines: Vec<_> =
            keys.iter().map(|(key, effect)| format!("{}  {effect}", padded(key, width, false))).collect();
        self.read("Keys", &lines)
    }

    /// Draws a box in the middle of the screen, and says where its lines are.
    fn draw_box(&mut self, title: &str, lines: &[String], scroll: &mut Scroll, has_cursor: bool) -> io::Result<Rect> {
        let mut inside = Rect::default();
        self.draw_with(|frame: &mut Frame<'_>, theme| {
            let screen = frame.area();
            let widest = lines.iter().map(|line| width_of(&printable(line))).fold(width_of(title) + 2, usize::max);
            let width = (widest + FRAME_WIDTH).min(screen.width.into()) as u16;
            let height = (lines.len() + 2).min(screen.height.into()) as u16;
            let area = Rect::new((screen.width - width) / 2, (screen.height - height) / 2, width, height);
            let block = Block::bordered().title(format!(" {} ", printable(title))).padding(Padding::horizontal(1));
            inside = block.inner(area);
            let shown = scroll.window(lines.len(), inside.height.into());
            let more = if shown.end < lines.len() { " ↓ more " } else { "" };
            frame.render_widget(Clear, area);
            frame.render_widget(block.title_bottom(Line::raw(more).right_aligned()).style(theme.normal), area);
            for (index, row) in shown.zip(inside.rows()) {
                let style = if has_cursor && index == scroll.cursor { theme.selected } else { theme.normal };
                Line::styled(cut(&printable(&lines[index]), row.width.into()), style).render(row, frame.buffer_mut());
            }
        })?;
        Ok(inside)
    }
}

fn wrapped(lines: &[String], width: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    for line in lines {
        let (mut piece, mut cells) = (String::new(), 0);
        for letter in printable(line).chars() {
            let more = width_of(letter.encode_utf8(&mut [0; 4]));
            if cells + more > width && cells > 0 {
                pieces.push(std::mem::take(&mut piece));
                cells = 0;
            }
            piece.push(letter);
            cells += more;
        }
        pieces.push(piece);
    }
    pieces
}
