//! `perfo kmem`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser, Subcommand};
use perfo_analysis::system::kmem::{self, Query, page, slab};
use perfo_view::system::kmem::{KmemTable, push_page_summary, push_slab_summary};

use super::preset::{self, Scope, Source};
use crate::Context;
use crate::options::{self, Given};
use crate::reading::{SymbolArgs, by_time_and_cpu};

const SLAB: &[&str] = &[
    "kmem:kmalloc",
    "kmem:kmalloc_node",
    "kmem:kfree",
    "kmem:kmem_cache_alloc",
    "kmem:kmem_cache_alloc_node",
    "kmem:kmem_cache_free",
];
const PAGE: &[&str] = &["kmem:mm_page_alloc", "kmem:mm_page_free"];

/// Record and analyse the kernel's allocations
#[derive(Parser)]
#[command(mut_arg("vmlinux", |arg| arg.global(true)), mut_arg("kallsyms", |arg| arg.global(true)))]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// The slab allocator [default, unless kmem.default is `page`]
    #[arg(long, global = true, action = ArgAction::Count)]
    slab: u8,
    /// The page allocator
    #[arg(long, global = true, action = ArgAction::Count)]
    page: u8,
    /// Show a table by caller
    #[arg(long, global = true, action = ArgAction::Count)]
    caller: u8,
    /// Show a table by address
    #[arg(long, global = true, action = ArgAction::Count)]
    alloc: u8,
    /// Sort the table named last: slabs by ptr, callsite, bytes, hit, pingpong, frag; pages by page, callsite, bytes,
    /// hit, order, migtype, gfp
    #[arg(short, long, global = true, value_name = "KEY,...")]
    sort: Vec<String>,
    /// The most rows of the table named last
    #[arg(short, long, global = true, value_name = "N")]
    line: Vec<usize>,
    /// Show callers as addresses
    #[arg(long, global = true)]
    raw_ip: bool,
    /// Only the pages that were not freed
    #[arg(long, global = true)]
    live: bool,
    /// Only these times: START,STOP in seconds
    #[arg(long, global = true, value_name = "RANGE")]
    time: Option<String>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Record allocations on every CPU; takes the options of `record`
    Record,
    /// Show what was allocated
    Stat,
}

/// The last value of option `id` that applies to one table: it does unless another was named before it.
fn value_for(given: &[Given], id: &str, allocator: Option<&str>, by_caller: bool) -> Option<String> {
    let (mut named_allocator, mut named_table, mut found) = (None, None, None);
    for option in given {
        match option.id.as_str() {
            name @ ("slab" | "page") => named_allocator = Some(name),
            name @ ("caller" | "alloc") => named_table = Some(name == "caller"),
            name if name == id
                && named_table.is_none_or(|named| named == by_caller)
                && named_allocator.zip(allocator).is_none_or(|(named, own)| named == own) =>
            {
                found = option.value.as_ref().map(|value| value.to_string_lossy().into_owned());
            }
            _ => {}
        }
    }
    found
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let hands_over = |args: &Args| matches!(args.action, Action::Record).then_some(&["slab", "page"][..]);
    let (args, rest) = preset::parse_until(context, words, hands_over)?;
    let known = |name: &str| ["slab", "page"].contains(&name).then_some(name == "page").ok_or("expected slab or page");
    let wants_pages = args.page > 0 || (args.slab == 0 && context.config.with("kmem.default", known)? == Some(true));
    let wants_slabs = args.slab > 0 || !wants_pages;
    if let Action::Record = args.action {
        let events = [if wants_slabs { SLAB } else { &[] }, if wants_pages { PAGE } else { &[] }].concat();
        return Scope { kernel_stacks: wants_pages, ..Scope::SYSTEM }.job(context, &events, rest)?.run(context);
    }
    if args.live && !wants_pages {
        return Err(options::usage("--live needs --page"));
    }
    let (_, given): (Args, _) = options::parse_in_order(context, words)?;
    stat(
        context,
        &args,
        &given,
        Query { slabs: wants_slabs, pages: wants_pages, each_page: args.alloc > 0, ..Query::default() },
    )?;
    Ok(ExitCode::SUCCESS)
}

fn stat(context: &Context, args: &Args, given: &[Given], query: Query) -> Result<()> {
    let tables = [(args.caller > 0).then_some(true), (args.alloc > 0).then_some(false)].into_iter().flatten();
    let names_code = query.pages || args.caller > 0;
    let mut input = args.source.open(context, names_code.then_some(&args.symbols))?;
    let filter = by_time_and_cpu(&mut input.session, args.time.as_deref(), None)?;
    let query = Query { filter, nodes: preset::nodes(input.session.header()), ..query };
    let (slabs, pages) = kmem::measure(&mut input.session, &query)?;
    preset::conclude(&input, names_code && !args.raw_ip);

    let table = |by_caller| KmemTable {
        by_caller,
        limit: value_for(given, "line", None, by_caller).and_then(|limit| limit.parse().ok()),
        timeline: (!args.raw_ip).then(|| input.session.timeline()),
    };
    let sort = |allocator, by_caller, default: &str| {
        value_for(given, "sort", Some(allocator), by_caller).unwrap_or_else(|| default.to_owned())
    };
    let mut text = Vec::new();
    if let Some(mut slabs) = slabs {
        for by_caller in tables.clone() {
            let keys = preset::chosen("sort key", &sort("slab", by_caller, "frag,hit,bytes"), slab::KEYS)?;
            let rows = if by_caller { &mut slabs.by_caller } else { &mut slabs.by_pointer };
            preset::sort_by_keys(rows, &keys);
            table(by_caller).push_slabs(&mut text, rows);
        }
        push_slab_summary(&mut text, &slabs);
    }
    if let Some(pages) = pages {
        for by_caller in tables {
            let keys = preset::chosen("sort key", &sort("page", by_caller, "bytes,hit"), page::KEYS)?;
            let mut rows = pages.rows(by_caller, args.live);
            preset::sort_by_keys(&mut rows, &keys);
            table(by_caller).push_pages(&mut text, &rows, &pages, args.live);
        }
        push_page_summary(&mut text, &pages);
    }
    preset::print(context, &text)
}
