//! Whether to colour standard output.

use std::env;
use std::io::{IsTerminal, stdout};

use clap::ValueEnum;
use perfo_config::{Config, ConfigError};

/// The value of `--stdio-color` and of the `color.ui` setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ColorChoice {
    /// Only on a terminal
    #[value(alias = "true")]
    Auto,
    /// In files and pipes too
    Always,
    /// Not at all
    #[value(alias = "false")]
    Never,
}

impl ColorChoice {
    /// Whether to use colour, given the command's option if the user gave it.
    pub fn enabled(option: Option<Self>, config: &Config) -> Result<bool, ConfigError> {
        let configured =
            config.with("color.ui", |text| Self::from_str(text, true).or(Err("expected auto, always or never")))?;
        Ok(match option.or(configured).unwrap_or(Self::Auto) {
            Self::Always => true,
            Self::Never => false,
            Self::Auto => {
                stdout().is_terminal()
                    && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                    && env::var_os("TERM").is_some_and(|term| term != "dumb")
            }
        })
    }
}
