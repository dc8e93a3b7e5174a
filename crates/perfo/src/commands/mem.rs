//! `perfo mem`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser, Subcommand};
use perfo_kernel::CpuSet;
use perfo_stacks::Pipeline;
use perfo_timeline::Options;
use perfo_view::system::mem::{AccessList, AccessWriter};

use super::memory_record::{Accesses, MemRecord};
use super::report;
use crate::reading::{InputArgs, SymbolArgs, by_time_and_cpu};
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
    cpu: Option<CpuSet>,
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
    let outer = InputArgs { input: Vec::new(), force: args.force };
    match args.action {
        Action::Record(_) if args.cpu.is_some() => Err(options::usage("give -C after `record`")),
        Action::Record(record) => record.run(context, accesses),
        Action::Report { dump_raw_samples: true, field_separator, words } => {
            let mut own: DumpArgs = options::parse(context, &words)?;
            own.input.inherit(&outer);
            own.cpu = own.cpu.or(args.cpu);
            let list =
                AccessList { separator: field_separator, physical: args.phys_data, page_sizes: args.data_page_size };
            dump(context, &own, &list)
        }
        Action::Report { words, .. } => {
            let mut own: report::Args = options::parse(context, &words)?;
            own.input.inherit(&outer);
            own.selection.cpu = own.selection.cpu.or(args.cpu);
            own.verbose = own.verbose.saturating_add(args.verbose);
            own.histogram.mem_mode = true;
            own.histogram.show_nr_samples = true;
            own.histogram.sort = own.histogram.sort.or(sort_keys(accesses).filter(|_| own.histogram.fields.is_none()));
            report::execute(context, own)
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
    let mut input = args.input.open(context, Options { search, forget_the_past: true, ..Options::default() })?;
    let mut filter = by_time_and_cpu(&mut input.session, None, args.cpu.as_ref())?;
    filter.hide_unresolved = args.hide_unresolved;
    let mut out = context.paged_stdout()?;
    out.write_all(list.heading().as_bytes())?;
    Pipeline { filter, ..Pipeline::default() }.stream(&mut input.session, &mut AccessWriter(list, &mut out))?;
    out.finish()?;
    input.conclude();
    Ok(ExitCode::SUCCESS)
}
