//! What the commands that have a full-screen view share.

use std::env;
use std::io::{IsTerminal, stdout};

use anyhow::{Context as _, Result};
use perfo_view::browser::kit::{Screen, Theme};

use crate::Context;
use crate::config::Config;
use crate::terminal::ColorChoice;

/// Whether the running command is to use its browser, given its flags for text and for the browser.
pub(crate) fn is_wanted(context: &Context, stdio: bool, tui: bool) -> Result<bool> {
    let is_configured = context.config.bool(&format!("tui.{}", context.command))?.unwrap_or(true);
    let has_terminal = stdout().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb");
    Ok(has_terminal && !stdio && (tui || is_configured))
}

/// Takes over the terminal, with the colours that the user has set.
pub(crate) fn open_screen(context: &Context) -> Result<Screen> {
    Screen::open(theme(&context.config)?).context("cannot use the terminal")
}

fn theme(config: &Config) -> Result<Theme> {
    let has_color = ColorChoice::enabled(None, config)?;
    let mut theme = Theme::new(has_color);
    for (name, style) in theme.settings() {
        let chosen = config.with(&format!("colors.{name}"), Theme::parse)?;
        *style = chosen.filter(|_| has_color).unwrap_or(*style);
    }
    Ok(theme)
}
