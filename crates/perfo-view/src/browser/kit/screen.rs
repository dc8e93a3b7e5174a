//! The terminal, while a browser has it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::os::fd::AsFd;
use std::time::Duration;

use crossterm::event;
use perfo_kernel::terminal::{Takeover, Use};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use ratatui::{Frame, Terminal};

use super::{Input, Theme, cut, width_of};
use crate::text::printable;

/// The alternate screen, no cursor, and reports of clicks and the wheel but not of motion.
const ENTER: &str = "\x1b[?1049h\x1b[2J\x1b[?25l\x1b[?1000h\x1b[?1006h";
const LEAVE: &str = "\x1b[?1006l\x1b[?1000l\x1b[m\x1b[?25h\x1b[?1049l";
/// How often a live view looks for newer data while no key is pressed.
const GLANCE: Duration = Duration::from_millis(100);

/// What one screen shows. Text from a recording in its lines must be [`printable`] already.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The bar at the top.
    pub title: String,
    /// Lines between it and the body, such as the names of columns.
    pub headings: Vec<Line<'static>>,
    /// At most [`Screen::body_height`] lines.
    pub body: Vec<Line<'static>>,
    /// The line of the body that has the cursor.
    pub selected: Option<usize>,
    /// The left of the bar at the bottom, unless there is a message.
    pub status: String,
    /// Its right: the place in the list, and how to get help.
    pub hint: String,
}

/// The whole terminal. It is restored when this is dropped, and at any signal or panic that ends the process.
pub struct Screen {
    /// The colours.
    pub theme: Theme,
    terminal: Terminal<CrosstermBackend<BufWriter<File>>>,
    takeover: Takeover,
    page: Page,
    message: Option<String>,
    is_interrupted: bool,
}

impl Screen {
    /// Takes over the terminal on standard output.
    pub fn open(theme: Theme) -> io::Result<Self> {
        // Rust's `Stdout` would send a frame in pieces, and flicker.
        let out = BufWriter::with_capacity(64 << 10, File::from(io::stdout().as_fd().try_clone_to_owned()?));
        let terminal = Terminal::new(CrosstermBackend::new(out))?;
        let takeover = Takeover::new(Use::Screen { enter: ENTER, leave: LEAVE })?;
        Ok(Self { theme, terminal, takeover, page: Page::default(), message: None, is_interrupted: false })
    }

    /// How many cells a line has.
    pub fn width(&self) -> usize {
        self.terminal.size().map_or(0, |size| size.width.into())
    }

    /// How many lines are left for the body of a page that has this many headings.
    pub fn body_height(&self, headings: usize) -> usize {
        self.terminal.size().map_or(0, |size| usize::from(size.height).saturating_sub(headings + 2))
    }

    /// Puts `message` in the status line until the next key.
    pub fn say(&mut self, message: impl ToString) {
        self.message = Some(message.to_string());
    }

    /// Draws `page`.
    pub fn show(&mut self, page: Page) -> io::Result<()> {
        self.page = page;
        self.draw_with(|_, _| {})
    }

    /// Waits for the user. Once Ctrl-C has come, it comes at every call, so that each view leaves in turn.
    pub fn input(&mut self) -> io::Result<Input> {
        loop {
            if let Some(input) = self.input_unless(None)? {
                return Ok(input);
            }
        }
    }

    /// As [`input`](Self::input), but gives none as soon as `is_stale` says so.
    pub fn input_unless(&mut self, is_stale: Option<&dyn Fn() -> bool>) -> io::Result<Option<Input>> {
        while !self.is_interrupted {
            if let Some(is_stale) = is_stale
                && !event::poll(if is_stale() { Duration::ZERO } else { GLANCE })?
            {
                if is_stale() {
                    return Ok(None);
                }
                continue;
            }
            let Some(input) = Input::from_event(&event::read()?, 1 + self.page.headings.len() as u16) else { continue };
            match input {
                Input::Control('c') => self.is_interrupted = true,
                Input::Control(letter @ ('z' | 'l')) => {
                    if letter == 'z' {
                        self.takeover.suspend()?;
                    }
                    // Unlike `clear`, this does not wait for the terminal to say where its cursor is.
                    self.terminal.resize(self.terminal.size()?.into())?;
                    return Ok(Some(Input::Redraw));
                }
                Input::Redraw => return Ok(Some(input)),
                _ => {
                    self.message = None;
                    return Ok(Some(input));
                }
            }
        }
        Ok(Some(Input::Control('c')))
    }

    /// The screen line at which the latest page's body starts.
    pub(super) fn body_top(&self) -> usize {
        1 + self.page.headings.len()
    }

    /// Draws the latest page, and then whatever `overlay` puts on it.
    pub(super) fn draw_with(&mut self, overlay: impl FnOnce(&mut Frame<'_>, &Theme)) -> io::Result<()> {
        let Self { terminal, page, theme, message, .. } = self;
        let draw = |frame: &mut Frame<'_>| {
            render(page, message.as_deref(), theme, frame.buffer_mut());
            overlay(frame, theme);
        };
        terminal.draw(draw).map(drop)
    }
}

fn render(page: &Page, message: Option<&str>, theme: &Theme, buffer: &mut Buffer) {
    let area = buffer.area;
    let width = usize::from(area.width);
    buffer.set_style(area, theme.normal);
    let mut rows = area.rows();
    let (title, status) = (rows.next(), rows.next_back());
    for (heading, row) in page.headings.iter().zip(&mut rows) {
        heading.render(row, buffer);
        buffer.set_style(row, Style::new().bold());
    }
    for (index, (line, row)) in page.body.iter().zip(rows).enumerate() {
        line.render(row, buffer);
        if page.selected == Some(index) {
            buffer.set_style(row, theme.selected);
        }
    }
    let mut bar = |row: Option<Rect>, left: &str, right: &str| {
        let Some(row) = row else { return };
        let room = width.saturating_sub(if right.is_empty() { 0 } else { width_of(right) + 2 });
        Line::styled(cut(&printable(left), room), theme.root).render(row, buffer);
        Line::raw(right).right_aligned().render(row, buffer);
    };
    bar(title, &page.title, "");
    bar(status, message.unwrap_or(&page.status), if message.is_some() { "" } else { &page.hint });
}
