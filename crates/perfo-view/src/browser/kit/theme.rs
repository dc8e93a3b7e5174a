//! The colours of the browsers.

use ratatui::style::{Color, Style};

use crate::heat::Heat;

/// A value of a `colors.*` setting that is not understood.
#[derive(Debug, thiserror::Error)]
#[error("expected two colours, such as `red, default`")]
pub struct BadColors;

/// How each kind of text looks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Theme {
    /// Shares of five percent or more.
    pub top: Style,
    /// Shares of more than half a percent.
    pub medium: Style,
    /// Everything else.
    pub normal: Style,
    /// The line at the cursor.
    pub selected: Style,
    /// Arrows from jumps to their targets.
    pub jump_arrows: Style,
    /// Addresses and offsets.
    pub addr: Style,
    /// The title and the status line.
    pub root: Style,
    /// Source lines among instructions.
    pub source: Style,
    /// Whether colours may be used at all.
    pub has_color: bool,
}

impl Theme {
    /// The usual look or, without `color`, one that uses only bold, dim and reversed text.
    pub fn new(color: bool) -> Self {
        let plain = Style::new();
        if !color {
            let (selected, root) = (plain.reversed(), plain.reversed().bold());
            return Self { top: plain.bold(), selected, root, source: plain.dim(), ..Self::default() };
        }
        Self {
            top: plain.red(),
            medium: plain.green(),
            normal: plain,
            selected: plain.black().on_gray(),
            jump_arrows: plain.blue(),
            addr: plain.magenta(),
            root: plain.white().on_blue(),
            source: plain.cyan(),
            has_color: true,
        }
    }

    /// The styles that the `colors.*` settings choose, with their names.
    pub fn settings(&mut self) -> [(&'static str, &mut Style); 7] {
        [
            ("top", &mut self.top),
            ("medium", &mut self.medium),
            ("normal", &mut self.normal),
            ("selected", &mut self.selected),
            ("jump_arrows", &mut self.jump_arrows),
            ("addr", &mut self.addr),
            ("root", &mut self.root),
        ]
    }

    /// The style for a foreground and a background, such as `green, lightgray`.
    pub fn parse(text: &str) -> Result<Style, BadColors> {
        let color = |name: &str| match name.trim().to_ascii_lowercase().as_str() {
            "default" => Ok(Color::Reset),
            "lightgray" => Ok(Color::Gray),
            "gray" => Ok(Color::DarkGray),
            other => other.parse().or(Err(BadColors)),
        };
        let (foreground, background) = text.split_once(',').unwrap_or((text, "default"));
        Ok(Style::new().fg(color(foreground)?).bg(color(background)?))
    }

    /// The style of a share.
    pub fn share(&self, percent: f64) -> Style {
        match Heat::of(percent) {
            Heat::Hot => self.top,
            Heat::Warm => self.medium,
            Heat::Cold => self.normal,
        }
    }
}
