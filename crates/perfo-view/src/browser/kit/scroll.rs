//! A place in a list that is longer than the screen.

use std::ops::Range;

use super::Input;

/// The selected line of a list, and the first one that is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scroll {
    /// The index of the selected line.
    pub cursor: usize,
    /// The index of the first line on the screen.
    pub top: usize,
}

impl Scroll {
    /// Moves as `input` asks, in a list of `length` lines of which `height` are shown. False if it asks for no move.
    pub fn follow(&mut self, input: Input, length: usize, height: usize) -> bool {
        match (input, input.movement(height)) {
            (Input::Click { line, .. }, _) if line < height && self.top + line < length => {
                self.cursor = self.top + line
            }
            (_, Some(lines)) => {
                self.cursor = self.cursor.saturating_add_signed(lines);
                if lines.abs() > 1 {
                    self.top = self.top.saturating_add_signed(lines);
                }
            }
            _ => return false,
        }
        self.window(length, height);
        true
    }

    /// Selects a line and, unless it is in view already, puts it in the middle.
    pub fn jump_to(&mut self, line: usize, height: usize) {
        self.cursor = line;
        if !(self.top..self.top + height).contains(&line) {
            self.top = line.saturating_sub(height / 2);
        }
    }

    /// The lines to show, after moving as little as it takes to have the cursor among them.
    pub fn window(&mut self, length: usize, height: usize) -> Range<usize> {
        self.cursor = self.cursor.min(length.saturating_sub(1));
        self.top = self.top.max((self.cursor + 1).saturating_sub(height)).min(self.cursor);
        self.top = self.top.min(length.saturating_sub(height));
        self.top..length.min(self.top + height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_stays_in_the_list_and_in_view() {
        let mut scroll = Scroll::default();
        let mut after = |input| {
            scroll.follow(input, 25, 10);
            (scroll.top, scroll.cursor)
        };
        let inputs =
            [Input::Up, Input::PageDown, Input::Up, Input::End, Input::Click { column: 0, line: 2 }, Input::Home];
        assert_eq!(inputs.map(&mut after), [(0, 0), (10, 10), (9, 9), (15, 24), (15, 17), (0, 0)]);
        assert_eq!(scroll.window(0, 0), 0..0);
    }
}
