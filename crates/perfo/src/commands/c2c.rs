//! `perfo c2c`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser, ValueEnum};
use perfo_analysis::system::c2c::{Contention, Grouping, Query, Sharing, line_size};
use perfo_timeline::Options;
use perfo_view::system::c2c::{NodeDetail, Report};

use super::memory_record::C2cRecord;
use super::preset::{self, Source};
use super::report::histogram::has_stacks;
use crate::reading::SymbolArgs;
use crate::{Context, browsing, options};

const NO_CODE: &str = "the c2c browser shows no disassembly; use `annotate`";

/// Find cache lines that CPUs contend for
#[derive(Parser)]
pub(super) enum Args {
    Record(C2cRecord),
    Report(Box<ReportArgs>),
}

#[derive(Clone, Copy, ValueEnum)]
enum Display {
    Tot,
    Lcl,
    Rmt,
    Peer,
}

/// Show the contended lines, and the code and threads that touch each
#[derive(clap::Args)]
#[command(arg(options::left_out("disassembler-style", NO_CODE).short('M')), arg(options::left_out("objdump", NO_CODE)))]
#[command(arg(options::left_out("stitch-lbr", "c2c shows stacks as they were recorded; `report` stitches them")))]
pub(super) struct ReportArgs {
    #[command(flatten)]
    source: Source,
    /// What counts as contention: all, local or remote hits on modified lines, or answers by peers [default: tot; peer
    /// on Arm]
    #[arg(short, long, value_name = "KIND")]
    display: Option<Display>,
    /// What tells the accesses to one offset apart: pid, tid, iaddr, dso
    #[arg(short, long, value_name = "FIELD,...", default_value = "iaddr")]
    coalesce: String,
    /// Show each node's shares or, if given twice, its CPUs
    #[arg(short = 'N', long, action = ArgAction::Count)]
    node_info: u8,
    /// Show call stacks, if they were recorded, or with `none` do not
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "folded", value_parser = ["none", "folded"])]
    call_graph: Option<String>,
    /// Count two neighbouring lines as one, as processors that prefetch the other do
    #[arg(long)]
    double_cl: bool,
    /// Show every line, however little it is contended
    #[arg(long)]
    show_all: bool,
    /// Do not cut symbols short
    #[arg(long)]
    full_symbols: bool,
    /// Show no source lines
    #[arg(long)]
    no_source: bool,
    /// Print only the sums
    #[arg(long)]
    stats: bool,
    /// Print text, even on a terminal
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    match options::parse(context, words)? {
        Args::Record(record) => record.run(context),
        Args::Report(report) => report.run(context).map(|()| ExitCode::SUCCESS),
    }
}

impl ReportArgs {
    fn run(&self, context: &Context) -> Result<()> {
        let fields = preset::chosen("field", &self.coalesce, &["pid", "tid", "iaddr", "dso"].map(|name| (name, name)))?;
        let [pid, tid, code, module] = ["pid", "tid", "iaddr", "dso"].map(|name| fields.contains(&name));
        let search = self.symbols.search(context, self.source.input.force)?;
        let mut input = self.source.input.open(context, Options { search, ..Options::default() })?;
        let header = input.session.header();
        let is_arm = matches!(header.features.arch.as_deref(), Some("aarch64" | "arm64"));
        let has_stacks = header.events.iter().any(|event| has_stacks(&event.attr));
        let query = Query {
            contention: match self.display.unwrap_or(if is_arm { Display::Peer } else { Display::Tot }) {
                Display::Tot => Contention::Modified,
                Display::Lcl => Contention::LocalModified,
                Display::Rmt => Contention::RemoteModified,
                Display::Peer => Contention::Peer,
            },
            grouping: Grouping { pid, tid, code, module },
            line_size: line_size(&header.features) << u8::from(self.double_cl),
            all_lines: self.show_all,
            stacks: has_stacks && !self.stats && self.call_graph.as_deref() != Some("none"),
        };
        let sharing = Sharing::find(&mut input.session, &query)?;
        input.conclude();

        let header = input.session.header();
        let mut report = Report {
            sharing: &sharing,
            query: &query,
            timeline: input.session.timeline(),
            events: header.events.iter().map(|event| event.name.as_str()).collect(),
            grouping: &self.coalesce,
            nodes: preset::nodes(header),
            node_detail: (0..self.node_info.min(2)).fold(NodeDetail::default(), |detail, _| detail.next()),
            double_lines: self.double_cl,
            full_symbols: self.full_symbols,
            source: !self.no_source,
        };
        if browsing::is_wanted(context, self.stdio || self.stats, false)? {
            return browsing::with_screen(context, |screen| Ok(report.browse(screen)?));
        }
        let mut text = Vec::new();
        report.push_statistics(&mut text);
        if !self.stats {
            report.push_tables(&mut text);
        }
        preset::print(context, &text)
    }
}
