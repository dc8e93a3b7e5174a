//! What the commands that have a full-screen view share.

use anyhow::{Context as _, Result};
use perfo_config::Config;
use perfo_view::browser::kit::{Screen, Theme};

use crate::Context;
use crate::terminal::{self, ColorChoice};

/// Whether the running command is to use its browser, given its flags for text and for the browser.
pub(crate) fn is_wanted(context: &Context, stdio: bool, tui: bool) -> Result<bool> {
    let is_configured = context.config.bool(&format!("tui.{}", context.command))?.unwrap_or(true);
    Ok(terminal::is_capable() && !stdio && (tui || is_configured))
}

/// Gives `browse` the terminal. Notes that come meanwhile wait for its end, and the first from before is on the screen.
pub(crate) fn with_screen<T>(context: &Context, browse: impl FnOnce(&mut Screen) -> Result<T>) -> Result<T> {
    let theme = theme(&context.config)?;
    context.notes.give_up_screen(true);
    let result = Screen::open(theme).context("cannot use the terminal").and_then(|mut screen| {
        match &context.notes.said()[..] {
            [] => {}
            [only] => screen.say(only),
            [first, more @ ..] => screen.say(format_args!("{first} (and {} more notes)", more.len())),
        }
        browse(&mut screen)
    });
    context.notes.take_back_screen();
    result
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
