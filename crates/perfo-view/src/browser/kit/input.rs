//! Keys and the mouse.

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};

/// What the user did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most are the names of keys")]
pub enum Input {
    Letter(char),
    /// A letter with Ctrl.
    Control(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Escape,
    Backspace,
    Tab,
    BackTab,
    F1,
    /// A click, counted from the first line of the page's body.
    Click {
        column: usize,
        line: usize,
    },
    /// Lines to scroll down, or if negative, up.
    Wheel(isize),
    /// Nothing but that the screen must be drawn again.
    Redraw,
}

impl Input {
    /// `body_top` is the screen line at which the page's body starts.
    pub(super) fn from_event(event: &Event, body_top: u16) -> Option<Self> {
        Some(match event {
            Event::Resize(..) => Self::Redraw,
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => {
                    Self::Click { column: mouse.column.into(), line: mouse.row.checked_sub(body_top)?.into() }
                }
                MouseEventKind::ScrollDown => Self::Wheel(3),
                MouseEventKind::ScrollUp => Self::Wheel(-3),
                _ => return None,
            },
            Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                KeyCode::Char('h') if key.modifiers.contains(KeyModifiers::CONTROL) => Self::Backspace,
                KeyCode::Char('j') if key.modifiers.contains(KeyModifiers::CONTROL) => Self::Enter,
                KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => Self::Control(letter),
                KeyCode::Char(letter) => Self::Letter(letter),
                KeyCode::Up => Self::Up,
                KeyCode::Down => Self::Down,
                KeyCode::Left => Self::Left,
                KeyCode::Right => Self::Right,
                KeyCode::PageUp => Self::PageUp,
                KeyCode::PageDown => Self::PageDown,
                KeyCode::Home => Self::Home,
                KeyCode::End => Self::End,
                KeyCode::Enter => Self::Enter,
                KeyCode::Esc => Self::Escape,
                KeyCode::Backspace => Self::Backspace,
                KeyCode::Tab => Self::Tab,
                KeyCode::BackTab => Self::BackTab,
                KeyCode::F(1) => Self::F1,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Whether it asks to leave the present view.
    pub fn leaves(self) -> bool {
        matches!(self, Self::Letter('q' | 'Q') | Self::Escape | Self::Control('c'))
    }

    /// How many lines it moves the cursor down in a list that shows `height` at a time.
    pub fn movement(self, height: usize) -> Option<isize> {
        let page = height.max(1).cast_signed();
        Some(match self {
            Self::Up | Self::Control('p') => -1,
            Self::Down | Self::Control('n') => 1,
            Self::PageUp => -page,
            Self::PageDown | Self::Letter(' ') => page,
            Self::Home => -isize::MAX,
            Self::End => isize::MAX,
            Self::Wheel(lines) => lines,
            _ => return None,
        })
    }
}
