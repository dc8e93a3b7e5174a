//! `perfo version`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{Context, options};

/// The version as other programs parse it: first the perf release that perfo follows, then its own.
pub(crate) const VERSION: &str = concat!("7.3.perfo-", env!("CARGO_PKG_VERSION"));

/// An optional part of perf: the name that clients look for, whether perfo does its job, and that job.
pub(super) type BuildOption = (&'static str, bool, &'static str);

pub(super) const BUILD_OPTIONS: &[BuildOption] = &[
    ("aio", true, "recording does not wait for the disk"),
    ("babeltrace2-ctf-writer", true, "conversion to CTF"),
    ("bpf", true, "BPF programs as events"),
    ("bpf_skeletons", false, "perf's built-in BPF programs"),
    ("debuginfod", true, "debug files from a server"),
    ("dwarf", true, "source lines and inline frames"),
    ("dwarf_getlocations", true, "variables in probes"),
    ("dwarf-unwind", true, "call stacks from stack dumps"),
    ("libbfd", false, "binaries other than ELF"),
    ("libcapstone", true, "disassembly"),
    ("libdw-dwarf-unwind", true, "call stacks from stack dumps"),
    ("libelf", true, "symbols from ELF files"),
    ("libnuma", true, "NUMA topology"),
    ("libopencsd", false, "CoreSight trace decoding"),
    ("libperl", true, "Perl scripts"),
    ("libpython", true, "Python scripts"),
    ("libslang", true, "the terminal browser"),
    ("libtraceevent", true, "tracepoints"),
    ("libunwind", false, "perfo has its own unwinder"),
    ("lzma", true, "xz-compressed modules and symbol tables"),
    ("zlib", true, "zlib-compressed modules and debug sections"),
    ("zstd", true, "compressed recordings"),
];

pub(super) fn build_option_line(&(name, is_present, job): &BuildOption) -> String {
    format!("{name:>22}: [ {} ]  # {job}", if is_present { "on " } else { "OFF" })
}

/// Print the version
#[derive(Parser)]
pub(super) struct Args {
    /// Also list which of perf's optional parts perfo has
    #[arg(long)]
    build_options: bool,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let mut out = context.stdout()?;
    writeln!(out, "perf version {VERSION}")?;
    if args.build_options {
        BUILD_OPTIONS.iter().try_for_each(|option| writeln!(out, "{}", build_option_line(option)))?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}
