//! `perfo c2c`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use super::memory_record::C2cRecord;
use crate::{Context, options};

/// Find cache lines that CPUs contend for
#[derive(Parser)]
pub(super) enum Args {
    Record(C2cRecord),
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    match options::parse(context, words)? {
        Args::Record(record) => record.run(context),
    }
}
