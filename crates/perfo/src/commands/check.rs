//! `perfo check`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::version::{BUILD_OPTIONS, BuildOption, build_option_line};
use crate::{Context, options};

/// Ask whether perfo has one of perf's optional parts
#[derive(Parser)]
pub(super) struct Args {
    /// Print nothing; the exit status answers
    #[arg(short, long, global = true)]
    quiet: bool,
    #[command(subcommand)]
    question: Question,
}

#[derive(Subcommand)]
enum Question {
    /// Succeed if perfo has all of these parts; `version --build-options` lists them
    Feature {
        /// Names such as zstd, or perf's macros such as HAVE_ZSTD_SUPPORT
        #[arg(value_name = "NAMES", value_delimiter = ',', required = true)]
        names: Vec<String>,
    },
}

/// The macros whose names are not those of their parts.
const MACROS: [(&str, &str); 7] = [
    ("libbpf", "bpf"),
    ("bpf_skel", "bpf_skeletons"),
    ("libdw", "dwarf"),
    ("dwarf_unwind", "dwarf-unwind"),
    ("cstrace", "libopencsd"),
    ("babeltrace2_ctf_writer", "babeltrace2-ctf-writer"),
    ("slang", "libslang"),
];

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let Args { quiet, question: Question::Feature { names } } = options::parse(context, words)?;
    let (mut out, mut has_all) = (context.stdout()?, true);
    for name in &names {
        let part = build_option(name);
        match part {
            _ if quiet => {}
            Some(part) => writeln!(out, "{}", build_option_line(part))?,
            None => context.notes.note(format_args!("no part is called '{name}'; see `version --build-options`")),
        }
        has_all &= part.is_some_and(|&(_, is_present, _)| is_present);
    }
    out.finish()?;
    Ok(if has_all { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The part with this name, or whose macro this is.
fn build_option(name: &str) -> Option<&'static BuildOption> {
    let lower = name.to_ascii_lowercase();
    let stem = lower.strip_prefix("have_").map(|rest| rest.strip_suffix("_support").unwrap_or(rest));
    let renamed = MACROS.iter().find(|(word, _)| Some(*word) == stem).map(|(_, part)| *part);
    let part = renamed.or(stem).unwrap_or(&lower);
    BUILD_OPTIONS.iter().find(|(known, ..)| *known == part)
}
