//! Turns the options into the events to open and the metrics to compute.

use std::collections::HashSet;

use anyhow::{Context as _, Result, bail};
use clap::ArgAction;
use perfo_analysis::stat::{Aggregation, Options, Prominence};
use perfo_data::{Attr, AttrFlags};
use perfo_events::{Catalog, EventSpec, Group, Plan, PlanOptions, PlannedMetric, PmuClass};
use perfo_kernel::cgroup::Cgroups;
use perfo_record::{Counting, Request, SelectedEvent};

use super::Args;
use crate::commands::record::target_options::selections;
use crate::options::{self, Given};

/// What to count.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to count")]
pub(super) struct EventOptions {
    /// Events, as `list` shows them
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Count only the hits of the tracepoints before it that pass this filter
    #[arg(long)]
    filter: Vec<String>,
    /// Metrics or groups of metrics, as `list` shows them
    #[arg(short = 'M', long, value_name = "METRICS", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Add data caches; twice, also instruction caches and TLBs; three times, also prefetches
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,
    /// Count nothing, and only measure time
    #[arg(short, long, conflicts_with_all = ["event", "metrics", "detailed", "topdown", "transaction", "smi_cost"])]
    null: bool,
    /// Show where the pipeline's slots go
    #[arg(long)]
    topdown: bool,
    /// The level of detail of --topdown
    #[arg(long, value_name = "N", requires = "topdown")]
    td_level: Option<u8>,
    /// Show how memory transactions fare
    #[arg(short = 'T', long)]
    transaction: bool,
    /// Show the cost of system management interrupts
    #[arg(long)]
    pub(super) smi_cost: bool,
    /// Show the traffic of these PCIe root ports, or of all; `list` names them
    #[arg(long, value_name = "PORTS", num_args = 0..=1, require_equals = true, default_missing_value = "", conflicts_with_all = ["event", "metrics", "detailed", "by"])]
    pub(super) iostat: Option<String>,
    /// Confine the events before it to these cgroups, one for each or one for all
    #[arg(short = 'G', long, value_name = "NAMES")]
    cgroup: Vec<String>,
    /// Count every event in each of these cgroups; a name can be a regular expression
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "cgroup")]
    for_each_cgroup: Vec<String>,
    /// Count only in user space
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count only in the kernel
    #[arg(long)]
    all_kernel: bool,
    /// Count only on this kind of core, such as atom
    #[arg(long, value_name = "TYPE")]
    cputype: Option<String>,
    /// Of several PMUs that have an event, count only on this one
    #[arg(long, value_name = "PMU")]
    pmu_filter: Option<String>,
    /// Let the events of a metric take turns on the counters separately
    #[arg(long)]
    metric_no_group: bool,
    /// Give each metric its own events
    #[arg(long)]
    metric_no_merge: bool,
    /// Add no events that only a metric's threshold needs
    #[arg(long)]
    metric_no_threshold: bool,
}

/// What a run opens and computes.
#[derive(Default)]
pub(super) struct Work {
    pub(super) groups: Vec<Vec<Request>>,
    pub(super) metrics: Vec<PlannedMetric>,
    /// By origin, the events that nobody asked for by name.
    unasked: Vec<(usize, Prominence)>,
}

impl EventOptions {
    /// Whether only metrics are shown unless the user says otherwise.
    pub(super) fn implies_metric_only(&self) -> bool {
        self.topdown || self.smi_cost
    }

    fn named_metrics(&self) -> Vec<String> {
        let topdown = self.topdown.then(|| format!("TopdownL{}", self.td_level.unwrap_or(1).max(1)));
        let implied =
            [(self.transaction, "transaction"), (self.smi_cost, "smi")].map(|(on, name)| on.then(|| name.to_owned()));
        self.metrics.iter().cloned().chain(topdown).chain(implied.into_iter().flatten()).collect()
    }
}

fn request(selection: SelectedEvent) -> Result<Request> {
    let filter = selection.tracepoint_filter();
    if filter.is_none() && !selection.filters.is_empty() {
        return Err(options::usage(format!("--filter is for tracepoints, and {} is none", selection.spec.name)));
    }
    Ok(Request { spec: selection.spec, cgroup: selection.cgroup, filter, ..Request::default() })
}

impl Work {
    pub(super) fn new(
        catalog: &Catalog,
        args: &Args,
        given: &[Given],
        summing: Options,
        system_wide: bool,
    ) -> Result<Self> {
        let chosen = &args.events;
        let options = PlanOptions {
            system_wide,
            core_wide: system_wide && args.target.cpu.is_none() && summing.aggregation != Aggregation::Cpu,
            no_group: chosen.metric_no_group,
            no_merge: chosen.metric_no_merge,
            no_threshold: chosen.metric_no_threshold,
            merge_cores: summing.merge_cores,
        };
        let groups = selections(given, catalog)?.into_iter().map(|group| group.into_iter().map(request).collect());
        let (mut work, mut plan) =
            (Self { groups: groups.collect::<Result<_>>()?, ..Self::default() }, Plan::default());
        let names = chosen.named_metrics();
        if let Some(wanted) = &chosen.iostat {
            plan.groups = catalog.io_port_events(wanted)?;
        } else if !names.is_empty() {
            plan.add_named(catalog, &names.iter().map(String::as_str).collect::<Vec<_>>(), options)?;
        } else if !work.groups.is_empty() {
            // As in perf, a plain list of events gives plain counts. Ratios of hardware events are the exception.
            let every_rate = args.interval_print.is_some() || args.output.metric_only == Some(true);
            let events: Vec<&EventSpec> = work.groups.iter().flatten().map(|request| &request.spec).collect();
            plan.derive(catalog, &events, options, |inputs| {
                every_rate || inputs.iter().all(|input| input.class == PmuClass::Core)
            });
        } else if !chosen.null {
            work.plan_default(catalog, &mut plan, options)?;
        }
        for group in ["Default2", "Default3", "Default4"].into_iter().take(chosen.detailed.into()) {
            plan.add_generic(catalog, group, options)?;
        }
        let requests =
            |group: Group| group.events.into_iter().map(|spec| Request { spec, ..Request::default() }).collect();
        work.groups.extend(plan.groups.into_iter().map(requests));
        work.metrics = plan.metrics;
        for name in [&chosen.cputype, &chosen.pmu_filter].into_iter().flatten() {
            work.keep_to_pmu(catalog, name)?;
        }
        work.repeat_for_cgroups(&chosen.for_each_cgroup)?;
        work.complete_attributes(args);
        Ok(work)
    }

    fn complete_attributes(&mut self, args: &Args) {
        let EventOptions { all_user, all_kernel, .. } = args.events;
        for group in &mut self.groups {
            let grouped = group.len() > 1;
            for Request { spec, .. } in group {
                Counting::prepare(spec, grouped, !args.no_inherit);
                if all_user || all_kernel {
                    (spec.modifiers.user, spec.modifiers.kernel) = (all_user, all_kernel);
                    spec.attr.flags.set(AttrFlags::EXCLUDE_KERNEL, all_user);
                    spec.attr.flags.set(AttrFlags::EXCLUDE_USER, all_kernel);
                }
            }
        }
    }

    fn plan_default(&mut self, catalog: &Catalog, plan: &mut Plan, options: PlanOptions) -> Result<()> {
        // These few fit on the counters together, and sharing them keeps it so.
        plan.add_generic(catalog, "Default", PlanOptions { no_group: true, no_merge: false, ..options })?;
        let generic = plan.groups.len();
        plan.add_free_topdown(catalog, options)?;
        for (index, group) in plan.groups.iter().enumerate() {
            let prominence = if index < generic { Prominence::IfSupported } else { Prominence::Under("TopdownL1") };
            // The row for cycles stays, to say that a machine has no counters.
            let others = group.events.iter().filter(|event| event.generic != Some((Attr::HARDWARE, 0)));
            self.unasked.extend(others.map(|event| (event.origin, prominence)));
        }
        Ok(())
    }

    pub(super) fn prominence(&self, event: &EventSpec) -> Prominence {
        self.unasked
            .iter()
            .find(|(origin, _)| *origin == event.origin)
            .map_or(Prominence::Always, |(_, prominence)| *prominence)
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flatten().map(|request| &request.spec)
    }

    /// Drops the events on the other PMUs of the kind that `name` is.
    fn keep_to_pmu(&mut self, catalog: &Catalog, name: &str) -> Result<()> {
        let mut pmus = catalog.pmus().iter().chain(catalog.core_pmus());
        let pmu = pmus.find(|pmu| ["", "cpu_", "uncore_"].iter().any(|prefix| pmu.name == format!("{prefix}{name}")));
        let pmu = pmu.ok_or_else(|| options::usage(format!("this machine has no PMU '{name}'")))?;
        let shared: HashSet<usize> =
            self.events().filter(|event| event.pmu == pmu.name).map(|event| event.origin).collect();
        let is_core = pmu.class() == PmuClass::Core;
        let is_rival = |spec: &EventSpec| shared.contains(&spec.origin) || (is_core && spec.class == PmuClass::Core);
        for group in &mut self.groups {
            group.retain(|Request { spec, .. }| spec.pmu == pmu.name || !is_rival(spec));
        }
        self.groups.retain(|group| !group.is_empty());
        Ok(())
    }

    fn repeat_for_cgroups(&mut self, patterns: &[String]) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let (hierarchy, mut names) = (Cgroups::find()?, Vec::new());
        for pattern in patterns {
            // Names are full of dots and dashes, so one that exists is taken as it is.
            if hierarchy.open(pattern).is_ok() {
                names.push(pattern.clone());
                continue;
            }
            let regex = regex_lite::Regex::new(pattern).with_context(|| format!("there is no cgroup '{pattern}'"))?;
            let relative =
                |path: String| path.strip_prefix('/').filter(|rest| !rest.is_empty()).unwrap_or("/").to_owned();
            let found: Vec<String> = hierarchy
                .all()
                .into_iter()
                .map(|cgroup| relative(cgroup.path))
                .filter(|name| regex.is_match(name))
                .collect();
            if found.is_empty() {
                bail!("no cgroup is called, or matches, '{pattern}'");
            }
            names.extend(found);
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let confine = |group: &[Request], name: &String| {
            group.iter().map(|request| Request { cgroup: Some(name.clone()), ..request.clone() }).collect()
        };
        self.groups = names.iter().flat_map(|name| self.groups.iter().map(move |group| confine(group, name))).collect();
        Ok(())
    }
}
