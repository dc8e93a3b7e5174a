//! Whether to colour standard output.

use std::env;

use clap::ValueEnum;
use perfo_config::{Config, ConfigError};

/// The value of `--stdio-color` and of the `color.ui` setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ColorChoice {
    /// Only on a terminal
    #[value(aliases = ["true", "yes", "on", "1"])]
    Auto,
    /// In files and pipes too
    Always,
    /// Not at all
    #[value(aliases = ["false", "no", "off", "0"])]
    Never,
}

impl ColorChoice {
    /// Whether to use colour, given the command's option if the user gave it.
    pub(crate) fn enabled(option: Option<Self>, config: &Config) -> Result<bool, ConfigError> {
        let configured =
            config.with("color.ui", |text| Self::from_str(text, true).or(Err("expected auto, always or never")))?;
        Ok(match option.or(configured).unwrap_or(Self::Auto) {
            Self::Always => true,
            Self::Never => false,
            Self::Auto => super::is_capable() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        })
    }
}
