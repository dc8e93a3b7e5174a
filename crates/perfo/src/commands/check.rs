//! `perfo check`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::version::{BUILD_OPTIONS, build_option_line};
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
const MACROS: [(&str, &str); 8] = [
    ("libbpf", "bpf"),
    ("bpf_skel", "bpf_skeletons"),
    ("libdw", "dwarf"),
    ("dwarf_unwind", "dwarf-unwind"),
    ("libbpf_strings", "libbpf-strings"),
    ("cstrace", "libopencsd"),
    ("libpfm", "libpfm4"),
    ("slang", "libslang"),
];

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let Args { quiet, question: Question::Feature { names } } = options::parse(context, words)?;
    let (mut out, mut has_all) = (context.stdout()?, true);
    for name in &names {
        let lower = name.to_ascii_lowercase();
        let stem = lower.strip_prefix("have_").map(|rest| rest.strip_suffix("_support").unwrap_or(rest));
        let part = stem.map_or(&*lower, |stem| MACROS.iter().find(|(word, _)| *word == stem).map_or(stem, |it| it.1));
        match BUILD_OPTIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(part)) {
            Some(option) if !quiet => writeln!(out, "{}", build_option_line(option))?,
            Some(_) => {}
            None => context
                .notes
                .quiet(quiet)
                .note(format_args!("no part is called '{name}'; see `version --build-options`")),
        }
        has_all &= BUILD_OPTIONS.iter().any(|&(known, is_present, _)| is_present && known.eq_ignore_ascii_case(part));
    }
    out.finish()?;
    Ok(if has_all { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
