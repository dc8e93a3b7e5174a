//! `perfo iostat`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{Context, options};

/// Show the traffic of each PCIe root port, on Intel Xeons
#[derive(Parser)]
pub(super) struct Args {
    /// `list`, or: [PORTS] [OPTIONS OF STAT] [-- COMMAND], with ports such as 0000:17,0:3a
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let Args { words } = options::parse(context, words)?;
    let is_ports = |word: &str| word.contains(':') && word.chars().all(|c| c.is_ascii_hexdigit() || ":,".contains(c));
    let ports = words.first().and_then(|word| word.to_str()).filter(|&word| word == "list" || is_ports(word));
    super::stat::io_ports(context, ports.unwrap_or_default(), &words[ports.iter().len()..])
}
