//! The options that shape a histogram, and the query and style that they amount to.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use perfo_analysis::histogram::{
    CallKey, Column, ColumnError, Columns, Defaults, Histogram, Mode, Order, OwnSource, Query, Totals,
};
use perfo_data::{Attr, AttrFlags, BranchSampleType, Header, SampleType};
use perfo_stacks::Leaf;
use perfo_view::report::{GraphStyle, Style};
use regex_lite::Regex;

use super::call_graph::CallGraphChoice;
use crate::Context;
use crate::options;
use crate::reading::StackArgs;

const MEMORY_SORT: &str =
    "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc";
const HISTORY_SORT: &str =
    "srcline,symbol,dso,callchain_branch_predicted,callchain_branch_abort,callchain_branch_cycles";

/// What percentages are of, when a filter leaves samples out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Percentage {
    /// Of what the filters leave
    Relative,
    /// Of all samples
    Absolute,
}

impl Percentage {
    /// Whether shares are relative, given the command's option if the user gave it.
    pub(crate) fn is_relative(option: Option<Self>, context: &Context) -> anyhow::Result<bool> {
        let configured = context
            .config
            .with("hist.percentage", |text| Self::from_str(text, true).or(Err("expected relative or absolute")))?;
        Ok(option.or(configured) == Some(Self::Relative))
    }
}

/// Rows, columns and call graphs.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct HistogramArgs {
    /// Group and order rows by these keys; a leading + adds to the default [default: comm,dso,symbol]
    #[arg(short, long, value_name = "KEY,...")]
    pub(crate) sort: Option<String>,

    /// Show these columns; a leading + adds to the default
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    pub(crate) fields: Option<String>,

    /// Add a column with the number of samples
    #[arg(short = 'n', long)]
    pub(crate) show_nr_samples: bool,

    /// Add a column with the sum of periods
    #[arg(long)]
    pub(crate) show_total_period: bool,

    /// Add columns with the shares of kernel and user space
    #[arg(long, alias = "showcpuutilization")]
    pub(crate) show_cpu_utilization: bool,

    /// Nest rows, one level for each sort key
    #[arg(short = 'H', long)]
    pub(crate) hierarchy: bool,

    /// Also charge callers with what their callees cost [default: on]
    #[arg(long)]
    pub(crate) children: Option<bool>,

    /// Shape call graphs: graph|fractal|flat|folded|none, the least percentage, the most branches,
    /// caller|callee, function|address|srcline, branch, percent|period|count
    #[arg(short = 'g', long, value_name = "SETTING,...", num_args = 0..=1, default_missing_value = "")]
    pub(crate) call_graph: Option<String>,

    /// Start call graphs at the outermost caller
    #[arg(short = 'G', long)]
    pub(crate) inverted: bool,

    #[command(flatten)]
    stacks: StackArgs,

    /// Show inlined functions as frames [default: on]
    #[arg(long)]
    pub(crate) inline: Option<bool>,

    /// Charge the functions that match with all that they call
    #[arg(long, value_name = "REGEX")]
    pub(crate) ignore_callees: Option<Regex>,

    /// Add a column with the caller that matches
    #[arg(short, long, value_name = "REGEX")]
    pub(crate) parent: Option<Regex>,

    /// Leave out samples that have no such caller
    #[arg(short = 'x', long)]
    pub(crate) exclude_other: bool,

    /// Count taken branches in place of samples [default: if the recording has them]
    #[arg(short, long)]
    pub(crate) branch_stack: Option<bool>,

    /// Start call graphs with the latest branches
    #[arg(long)]
    pub(crate) branch_history: bool,

    /// Count memory accesses by their latency
    #[arg(long)]
    pub(crate) mem_mode: bool,

    /// Order by share of elapsed time, not of CPU time; needs `record --latency`
    #[arg(long)]
    pub(crate) latency: bool,

    /// Leave out samples and frames that have no symbol
    #[arg(short = 'U', long)]
    pub(crate) hide_unresolved: bool,

    /// Only symbols that contain this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) symbol_filter: Option<String>,

    /// Leave out rows and branches of call graphs below this percentage
    #[arg(long, value_name = "PERCENT")]
    pub(crate) percent_limit: Option<f64>,

    /// What percentages are of when samples are filtered [default: absolute]
    #[arg(long, value_name = "BASE")]
    pub(crate) percentage: Option<Percentage>,

    /// Show the events of a group side by side; with no groups, all events [default: for recorded groups]
    #[arg(long)]
    pub(crate) group: Option<bool>,

    /// Sum an event over all kinds of core [default: on, but not in the text of `report`]
    #[arg(long)]
    pub(crate) hybrid_merge: Option<bool>,

    /// Order by this event of each group, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub(crate) group_sort_idx: usize,

    /// The widths of the first columns; 0 fits the contents
    #[arg(short = 'w', long, value_name = "WIDTH,...", value_delimiter = ',')]
    pub(crate) column_widths: Vec<usize>,

    /// Show source files with their whole path
    #[arg(long)]
    pub(crate) full_source_path: bool,

    /// Charge inlined library code to the line of your own source that called it; DIR says where that is
    #[arg(long, value_name = "DIR", num_args = 0..=1, require_equals = true)]
    pub(crate) own_source: Option<Option<PathBuf>>,

    /// Fold the template and parameter lists of names
    #[arg(long)]
    pub(crate) short_names: bool,

    /// Show the fields of tracepoints, not their own descriptions
    #[arg(long)]
    pub(crate) raw_trace: bool,

    /// The recording is in the format for pipes, for which perf's layout has no Children column.
    #[arg(skip)]
    pub(crate) is_piped: bool,
}

impl HistogramArgs {
    /// The query for a recording with this header, and how its tables are to look.
    /// `section` names the settings that apply: `report` or `top`.
    pub(crate) fn plan(&self, context: &Context, section: &str, header: &Header) -> anyhow::Result<(Query, Style)> {
        let config = &context.config;
        let any = |test: &dyn Fn(&Attr) -> bool| header.events.iter().any(|event| test(&event.attr));
        let mut choice = CallGraphChoice::configured(config)?;
        let percent_limit = self.percent_limit.or(config.parsed(&format!("{section}.percent-limit"))?);
        choice.style.min_percent = percent_limit.unwrap_or(choice.style.min_percent);
        choice.apply(self.call_graph.as_deref().unwrap_or_default())?;
        if self.branch_history {
            (choice.graph.branch_history, choice.graph.key) = (true, CallKey::Address);
        }

        let has_history = choice.graph.branch_history;
        let has_branches =
            any(&|attr| attr.sample_type.contains(SampleType::BRANCH_STACK) && !has_call_stack_branches(attr));
        ensure!(
            any(&|attr| attr.sample_type.contains(SampleType::BRANCH_STACK))
                || !(has_history || self.branch_stack == Some(true)),
            "the recording has no branch stacks; record with -b"
        );
        let has_stacks = any(&has_stacks) || has_history;
        if !has_stacks && (self.parent.is_some() || (self.call_graph.is_some() && !choice.none)) {
            bail!("the recording has no call stacks; record with -g");
        }
        let mode = match (self.mem_mode, self.branch_stack) {
            (true, Some(true)) => return Err(options::usage("--mem-mode and -b exclude each other")),
            (true, _) => Mode::Memory,
            (false, wanted) if wanted.unwrap_or(has_branches) && !has_history => Mode::Branches,
            _ => Mode::Samples,
        };
        ensure!(
            mode != Mode::Memory || any(&|attr| attr.sample_type.contains(SampleType::DATA_SRC)),
            "the recording has no memory accesses; record with -d, or with `mem record`"
        );

        let wants_children = self.children.or(config.bool(&format!("{section}.children"))?).unwrap_or(true);
        let has_children = has_stacks && mode == Mode::Samples && !has_history;
        let children = wants_children && has_children && (self.children.is_some() || !self.is_piped);
        let default_order = if wants_children { Order::Caller } else { Order::Callee };
        let shows_graphs = has_stacks && !choice.none && mode != Mode::Branches;
        let sort = self.sort.as_deref().or(config.string(&format!("{section}.sort_order")));
        let columns = self.columns(sort, mode, children, has_history, header)?;
        let plain = Query::new(columns);

        let skip_root = self.fields.is_none() && sort.is_some_and(|sort| sort.starts_with("sym"));
        let style = Style {
            widths: self.column_widths.clone(),
            percent_limit: percent_limit.unwrap_or(0.0),
            graph: shows_graphs.then_some(GraphStyle { skip_root, ..choice.style }),
            ..Style::default()
        };
        let mut query = Query {
            mode,
            children,
            call_graph: shows_graphs.then_some(choice.graph),
            order: if self.inverted { Order::Caller } else { choice.order.unwrap_or(default_order) },
            inline: self.inline.unwrap_or(true),
            parent: self.parent.clone().or(plain.parent),
            exclude_other: self.exclude_other && plain.columns.key("parent").is_some(),
            ignore_callees: self.ignore_callees.clone(),
            full_source_path: self.full_source_path,
            own_source: self.own_source()?,
            short_names: self.short_names,
            raw_trace: self.raw_trace,
            ..plain
        };
        query.pipeline.filter.symbol_text.clone_from(&self.symbol_filter);
        query.pipeline.filter.hide_unresolved = self.hide_unresolved;
        query.pipeline.stacks = self.stacks.options(header, Leaf::AsRecorded)?;
        // Depth counts from the end at which trees have their root.
        query.pipeline.stacks.keep_roots = query.order == Order::Caller;
        Ok((query, style))
    }

    fn columns(
        &self,
        sort: Option<&str>,
        mode: Mode,
        children: bool,
        has_history: bool,
        header: &Header,
    ) -> anyhow::Result<Columns> {
        let mut counted = header.events.iter().map(|event| &event.attr).filter(|attr| !attr.is_dummy());
        let default_sort = match mode {
            Mode::Branches => "comm,dso_from,symbol_from,symbol_to,cycles",
            Mode::Memory => MEMORY_SORT,
            Mode::Samples if has_history => HISTORY_SORT,
            Mode::Samples if counted.all(|attr| attr.kind == Attr::TRACEPOINT) => {
                if self.raw_trace {
                    "trace_fields"
                } else {
                    "trace"
                }
            }
            Mode::Samples => "comm,dso,symbol",
        };
        let mut leading = vec!["overhead_children", "latency_children", "overhead", "latency"];
        if self.latency {
            leading.chunks_mut(2).for_each(<[_]>::reverse);
        }
        let has_switches = has_switches(header);
        let shows_latency = self.latency
            || (has_switches && !sort.is_some_and(|sort| sort.contains("overhead") || sort.contains("latency")));
        leading.retain(|name| {
            (children || !name.ends_with("children")) && (shows_latency || !name.starts_with("latency"))
        });
        if sort.is_some_and(|sort| sort.contains("latency") || sort.contains("overhead_")) && !self.latency {
            leading.clear();
        }
        let optional = [
            (self.show_cpu_utilization, "overhead_sys,overhead_us"),
            (self.show_nr_samples, "sample"),
            (self.show_total_period, "period"),
        ];
        let names_symbols = sort.unwrap_or(if has_history { HISTORY_SORT } else { "" }).contains("symbol");
        let ipc = if mode == Mode::Branches { "ipc_lbr" } else { "ipc_null" };
        let appended = [(names_symbols && mode != Mode::Memory, ipc), (self.parent.is_some(), "parent")];
        let defaults =
            Defaults { mode, sort: default_sort, leading, following: chosen(&optional), appended: chosen(&appended) };
        let columns = parse_columns(sort, self.fields.as_deref(), &defaults, header)?;
        ensure!(has_switches || !columns.needs_running_threads(), NO_SWITCHES);
        Ok(columns)
    }

    /// The latency columns, if nobody asked for them and the threads hardly ever ran together.
    pub(crate) fn idle_latency_columns(&self, profile: &Histogram) -> Vec<Column> {
        let sum = |count: fn(&Totals) -> u64| profile.totals().iter().map(count).sum::<u64>();
        let is_serial = 100 * sum(|totals| totals.samples_in_parallel) <= sum(Totals::samples);
        let is_asked_for = self.latency || self.sort.iter().chain(&self.fields).any(|list| list.contains("latency"));
        let metrics = profile.columns().metrics.iter().enumerate().filter(|_| is_serial && !is_asked_for);
        metrics
            .filter(|(_, metric)| metric.name.starts_with("latency"))
            .map(|(index, _)| Column::Metric(index))
            .collect()
    }

    fn own_source(&self) -> anyhow::Result<Option<OwnSource>> {
        Ok(match &self.own_source {
            Some(Some(folder)) => Some(OwnSource::Below(std::path::absolute(folder)?)),
            Some(None) => Some(OwnSource::NotLibraries),
            None => None,
        })
    }
}

fn chosen<'a>(names: &[(bool, &'a str)]) -> Vec<&'a str> {
    names.iter().filter(|(wanted, _)| *wanted).map(|(_, names)| *names).collect()
}

pub(super) const NO_SWITCHES: &str = "latency and parallelism need context switches; record with --latency";

pub(super) fn has_switches(header: &Header) -> bool {
    header.events.iter().any(|event| event.attr.flags.contains(AttrFlags::CONTEXT_SWITCH))
}

/// Whether samples of this event have a call stack, in any form.
pub(crate) fn has_stacks(attr: &Attr) -> bool {
    attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::STACK_USER) || has_call_stack_branches(attr)
}

fn has_call_stack_branches(attr: &Attr) -> bool {
    attr.branch_sample_type.contains(BranchSampleType::CALL_STACK)
}

/// [`Columns::parse`], with errors fit for the command line.
pub(crate) fn parse_columns(
    sort: Option<&str>,
    fields: Option<&str>,
    defaults: &Defaults<'_>,
    header: &Header,
) -> anyhow::Result<Columns> {
    Columns::parse(sort, fields, defaults, header).map_err(|error| match error {
        ColumnError::Unknown { name, known } => options::usage(options::unknown("sort key or field", &name, known)),
        other => options::usage(other),
    })
}
