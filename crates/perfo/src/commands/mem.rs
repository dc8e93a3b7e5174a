//! `perfo mem`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::memory_record::{Accesses, MemRecord};
use crate::{Context, options};

/// Profile memory accesses
#[derive(Parser)]
pub(super) struct Args {
    /// Which accesses
    #[arg(short = 't', long = "type", value_name = "KINDS", global = true, value_delimiter = ',', default_value = "load,store", value_parser = ["load", "store"])]
    kinds: Vec<String>,
    /// With physical addresses
    #[arg(short, long, global = true)]
    phys_data: bool,
    /// With the size of each address's page
    #[arg(long, global = true)]
    data_page_size: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Record(MemRecord),
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let [loads, stores] = ["load", "store"].map(|kind| args.kinds.iter().any(|given| given == kind));
    let accesses = Accesses { loads, stores, physical_addresses: args.phys_data, page_sizes: args.data_page_size };
    match args.action {
        Action::Record(record) => record.run(context, accesses),
    }
}
