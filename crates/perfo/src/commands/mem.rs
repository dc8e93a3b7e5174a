//! `perfo mem`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser, Subcommand};
use perfo_kernel::CpuSet;
use perfo_timeline::{Item, Options};
use perfo_view::system::mem::{AccessLines, AccessList};

use super::memory_record::{Accesses, MemRecord};
use super::preset;
use crate::reading::{InputArgs, SymbolArgs};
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
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<String>,
    /// Read a recording that belongs to another user
    #[arg(short, long)]
    force: bool,
    /// Show more detail
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Record(MemRecord),
    /// Show where the accesses were served and what they cost; takes the options of `report` too
    #[command(arg(options::left_out("type-profile", "perfo leaves data-type profiling out").short('T')))]
    Report {
        /// Print a line for each sample, not a histogram
        #[arg(short = 'D', long)]
        dump_raw_samples: bool,
        /// With -D: separate the fields by this
        #[arg(short = 'x', long, value_name = "SEPARATOR", requires = "dump_raw_samples")]
        field_separator: Option<String>,
        /// The options of `report`
        #[arg(allow_hyphen_values = true, value_name = "OPTIONS")]
        words: Vec<OsString>,
    },
}

/// What `mem report -D` takes of the options of `report`.
#[derive(Parser)]
struct DumpArgs {
    #[command(flatten)]
    input: InputArgs,
    #[arg(short = 'C', long)]
    cpu: Option<CpuSet>,
    #[arg(short = 'U', long)]
    hide_unresolved: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let args: Args = options::parse(context, words)?;
    let [loads, stores] = ["load", "store"].map(|kind| args.kinds.iter().any(|given| given == kind));
    let accesses = Accesses { loads, stores, physical_addresses: args.phys_data, page_sizes: args.data_page_size };
    let mut common: Vec<OsString> = args.cpu.iter().flat_map(|cpus| ["-C".into(), cpus.into()]).collect();
    match args.action {
        Action::Record(_) if !common.is_empty() => Err(options::usage("give -C after `record`")),
        Action::Record(record) => record.run(context, accesses),
        Action::Report { dump_raw_samples, field_separator, words } => {
            common.extend(args.force.then(|| "-f".into()));
            if dump_raw_samples {
                let dump_args: DumpArgs = options::parse(context, &[common, words].concat())?;
                let list = AccessList {
                    separator: field_separator,
                    physical: args.phys_data,
                    page_sizes: args.data_page_size,
                    only_named: dump_args.hide_unresolved,
                };
                return dump(context, &dump_args, &list);
            }
            common.extend((0..args.verbose).map(|_| "-v".into()));
            common.extend(["--mem-mode", "-n"].map(OsString::from));
            let names_fields =
                |word: &OsString| [&b"-F"[..], b"--fi"].iter().any(|start| word.as_encoded_bytes().starts_with(start));
            if let Some(keys) = sort_keys(accesses).filter(|_| !words.iter().any(names_fields)) {
                common.push(format!("--sort={keys}").into());
            }
            preset::run_command(context, "report", common, &words)
        }
    }
}

/// The sort keys, where they are not those of `report --mem-mode`.
fn sort_keys(accesses: Accesses) -> Option<String> {
    let keys = match accesses.loads {
        true => "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked",
        false => "mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked",
    };
    let more = [(accesses.physical_addresses, ",phys_daddr"), (accesses.page_sizes, ",data_page_size")];
    let more: String = more.into_iter().filter_map(|(is_wanted, key)| is_wanted.then_some(key)).collect();
    (!accesses.loads || !more.is_empty()).then(|| format!("{keys}{more}"))
}

fn dump(context: &Context, args: &DumpArgs, list: &AccessList) -> Result<ExitCode> {
    let search = args.symbols.search(context, args.input.force)?;
    let mut input = args.input.open(&context.notes, Options { search, forget_the_past: true, ..Options::default() })?;
    let filter = preset::filter(&mut input.session, None, args.cpu.as_ref())?;
    let mut out = context.paged_stdout()?;
    out.write_all(list.heading().as_bytes())?;
    input.session.stream(
        AccessLines::default,
        |lines, slice| {
            lines.text.clear();
            slice.for_each(|item| match item {
                Item::Sample(view) if filter.admits_time_and_cpu(&view.sample.id) => list.push(lines, view),
                _ => {}
            });
        },
        |lines, _| anyhow::Ok(out.write_all(&lines.text)?),
    )?;
    out.finish()?;
    input.conclude();
    Ok(ExitCode::SUCCESS)
}
