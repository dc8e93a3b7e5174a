//! `perfo config`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use perfo_config::{Change, Config};
use perfo_view::text::printable;

use crate::{Context, options};

/// Show or change settings in the configuration files
#[derive(Parser)]
pub(super) struct Args {
    /// Show every setting
    #[arg(short, long, conflicts_with = "settings")]
    list: bool,
    /// Use only ~/.perfconfig
    #[arg(long, conflicts_with = "system")]
    user: bool,
    /// Use only /etc/perfconfig
    #[arg(long)]
    system: bool,
    /// Settings to show, or with a value, to change
    #[arg(value_name = "SECTION.NAME[=VALUE]")]
    settings: Vec<String>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let only = if args.system {
        Some(Config::system_file())
    } else if args.user {
        Some(Config::user_file().context("there is no home folder")?)
    } else {
        None
    };
    let (changes, queries): (Vec<_>, Vec<_>) = args.settings.iter().partition(|setting| setting.contains('='));
    if let Some(key) = queries.iter().find(|key| !key.contains('.')) {
        return Err(options::usage(format!("'{key}' is not of the form SECTION.NAME")));
    }
    if !changes.is_empty() {
        let file = only.clone().or_else(Config::chosen_file).or_else(Config::user_file);
        let file = file.context("there is no home folder")?;
        let pairs = changes.iter().filter_map(|change| change.split_once('='));
        let changes: Result<Vec<_>, _> = pairs.map(|(key, value)| Change::new(key, value)).collect();
        perfo_config::store(&file, &changes.map_err(options::usage)?)
            .with_context(|| format!("cannot change {}", file.display()))?;
    }

    // The files were read at start-up, and any warning about them has been given.
    let files = only.map_or_else(Config::default_files, |file| vec![file]);
    let config = Config::load(&files, drop);
    let shown = if args.settings.is_empty() {
        config.settings()
    } else {
        queries.iter().filter_map(|key| config.setting(key)).collect()
    };
    let mut out = context.stdout()?;
    for (key, value) in shown {
        writeln!(out, "{}={}", printable(key), printable(value))?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
