//! The options that say how often to sample, and what a sample holds.

use std::time::Duration;

use anyhow::Result;
use perfo_config::Config;
use perfo_data::{AttrFlags as F, BranchSampleType, ReadFormat, SampleType as S};
use perfo_record::{CallGraph, Rate, Sampling, Waiting, parse_branch_filter};

use super::values;
use crate::options;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Samples")]
pub(crate) struct SampleOptions {
    /// Samples a second, or max [default: 4000; 999 with the stacks of a running Python]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, conflicts_with = "count")]
    pub(crate) freq: Option<u64>,
    /// Fail if the kernel does not allow that frequency
    #[arg(long)]
    strict_freq: bool,
    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    pub(crate) count: Option<u64>,
    /// Take no samples, only the other records
    #[arg(short, long)]
    no_samples: bool,
    /// Record call stacks: true ones, with or without frame pointers
    #[arg(short = 'g')]
    pub(crate) stacks: bool,
    /// How stacks are found: unwind[,BYTES] (what -g does), fp[,DEPTH][,defer], dwarf[,BYTES] or lbr
    #[arg(long, value_name = "METHOD")]
    pub(crate) call_graph: Option<CallGraph>,
    /// Keep only the kernel's part of each stack
    #[arg(long)]
    pub(crate) kernel_callchains: bool,
    /// Keep only the program's part of each stack
    #[arg(long)]
    user_callchains: bool,
    /// Sample only the kernel
    #[arg(long, conflicts_with = "all_user")]
    pub(crate) all_kernel: bool,
    /// Sample only user space
    #[arg(long)]
    pub(crate) all_user: bool,
    /// Record data addresses, with --sample-mem-info and --data-mmap
    #[arg(short, long)]
    pub(crate) data: bool,
    /// Record where in the memory hierarchy an access was served
    #[arg(long)]
    sample_mem_info: bool,
    /// Record mappings that are not executable too
    #[arg(long)]
    data_mmap: Option<bool>,
    /// Record physical data addresses
    #[arg(long)]
    pub(crate) phys_data: bool,
    /// Record the page size of the data address
    #[arg(long)]
    pub(crate) data_page_size: bool,
    /// Record the page size of the code address
    #[arg(long)]
    code_page_size: bool,
    /// Record each sample's cost, such as a latency
    #[arg(short = 'W', long)]
    pub(crate) weight: bool,
    /// Record why memory transactions aborted
    #[arg(long)]
    transaction: bool,
    /// Record timestamps; the default
    #[arg(short = 'T', long)]
    timestamp: Option<bool>,
    /// Record each sample's period; the default with a frequency
    #[arg(short = 'P', long)]
    period: Option<bool>,
    /// Record the CPU of each sample
    #[arg(long)]
    pub(crate) sample_cpu: bool,
    /// Record the counter's id at a fixed place in each record
    #[arg(long)]
    sample_identifier: bool,
    /// Record the raw data of every event, as for tracepoints
    #[arg(short = 'R', long)]
    pub(crate) raw_samples: bool,
    /// Record registers at the interrupt: all, or those named; ? lists them
    #[arg(short = 'I', long, value_name = "NAMES", value_parser = values::registers)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    intr_regs: Option<u64>,
    /// Record the registers of user space, likewise
    #[arg(long, value_name = "NAMES", value_parser = values::registers)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    user_regs: Option<u64>,
    /// Record the latest branches taken
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// Record the latest branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "KINDS", value_parser = parse_branch_filter)]
    branch_filter: Option<BranchSampleType>,
    /// Record each thread's counts when it ends, for report -T
    #[arg(short, long)]
    stat: bool,
    /// Record for how long :S events were enabled and running
    #[arg(long)]
    running_time: bool,
    /// The clock of timestamps: monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = values::clock, default_value = "monotonic")]
    clockid: i32,
    /// Record context switches
    #[arg(long)]
    switch_events: Option<bool>,
    /// Record what report --latency needs
    #[arg(long)]
    latency: bool,
    /// Also record where threads wait, as the event offcpu-time, in nanoseconds
    #[arg(long, group = "waits")]
    off_cpu: bool,
    /// Record elapsed time, running and waiting together, with stacks
    #[arg(long, group = "waits", conflicts_with_all = ["event", "no_samples"])]
    pub(crate) wall: bool,
    /// Sum waits shorter than this many milliseconds by stack [default: each is a sample]
    #[arg(long, value_name = "MS", requires = "waits")]
    off_cpu_thresh: Option<u64>,
    /// Record the namespaces of tasks
    #[arg(long)]
    namespaces: bool,
    /// Record the cgroup of each sample
    #[arg(long)]
    pub(crate) all_cgroups: bool,
    /// Do not record the loading of BPF programs
    #[arg(long)]
    no_bpf_event: bool,
}

/// The union of the sets whose condition holds.
fn chosen<T: FromIterator<T>, const N: usize>(choices: [(bool, T); N]) -> T {
    choices.into_iter().filter_map(|(is_chosen, set)| is_chosen.then_some(set)).collect()
}

impl SampleOptions {
    /// The settings, apart from inheritance, build-ids and buffering.
    pub(super) fn sampling(&self, config: &Config) -> Result<Sampling> {
        if self.wall
            && (self.period == Some(false) || matches!(self.call_graph, Some(CallGraph::Dwarf { .. } | CallGraph::Lbr)))
        {
            return Err(options::usage("--wall needs periods and callchains: leave out --no-period, dwarf and lbr"));
        }
        let period = if self.no_samples { Some(0) } else { self.count };
        Ok(Sampling {
            rate: period.map(Rate::Period).or(self.freq.map(Rate::Frequency)),
            strict_frequency: self.strict_freq,
            call_graph: call_graph(self.stacks, self.call_graph.or(self.wall.then_some(CallGraph::DEFAULT)), config)?,
            extra_fields: chosen([
                (self.data, S::ADDR),
                (self.data || self.sample_mem_info, S::DATA_SRC),
                (self.phys_data, S::PHYS_ADDR),
                (self.data_page_size, S::DATA_PAGE_SIZE),
                (self.code_page_size, S::CODE_PAGE_SIZE),
                (self.weight, S::WEIGHT_STRUCT),
                (self.transaction, S::TRANSACTION),
                (self.period == Some(true) || self.wall, S::PERIOD),
                (self.sample_cpu, S::CPU),
                (self.sample_identifier, S::IDENTIFIER),
                (self.raw_samples, S::RAW | S::CPU | S::TIME),
                (self.all_cgroups, S::CGROUP),
            ]),
            omitted_fields: chosen([(self.timestamp == Some(false), S::TIME), (self.period == Some(false), S::PERIOD)]),
            flags: chosen([
                (self.all_kernel, F::EXCLUDE_USER),
                (self.all_user, F::EXCLUDE_KERNEL),
                (self.kernel_callchains, F::EXCLUDE_CALLCHAIN_USER),
                (self.user_callchains, F::EXCLUDE_CALLCHAIN_KERNEL),
                (self.stat, F::INHERIT_STAT),
            ]),
            side_band: chosen([
                (self.data_mmap.unwrap_or(self.data), F::MMAP_DATA),
                (self.switch_events.unwrap_or(self.latency), F::CONTEXT_SWITCH),
                (self.namespaces, F::NAMESPACES),
                (self.all_cgroups, F::CGROUP),
                (!self.no_bpf_event, F::BPF_EVENT),
            ]),
            read_format: chosen([(
                self.stat || self.running_time,
                ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING,
            )]),
            branches: self.branch_filter.unwrap_or(chosen([(self.branch_any, BranchSampleType::ANY)])),
            user_registers: self.user_regs.unwrap_or(0),
            interrupt_registers: self.intr_regs.unwrap_or(0),
            clock: self.clockid,
            waiting: (self.off_cpu || self.wall).then(|| Waiting {
                is_elapsed_time: self.wall,
                threshold: Duration::from_millis(self.off_cpu_thresh.unwrap_or(0)),
            }),
            ..Sampling::default()
        })
    }
}

/// The method that `-g`, `--call-graph` and the configuration come to.
pub(crate) fn call_graph(wanted: bool, named: Option<CallGraph>, config: &Config) -> Result<Option<CallGraph>> {
    let configured = || {
        let own = config.parsed::<CallGraph>("record.call-graph")?;
        anyhow::Ok(own.or(config.parsed("call-graph.record-mode")?).unwrap_or(CallGraph::DEFAULT))
    };
    let method = match named {
        None if !wanted => return Ok(None),
        None => configured()?,
        Some(method) => method,
    };
    Ok(Some(match (method, config.number("call-graph.dump-size")?) {
        (CallGraph::Dwarf { bytes: None }, Some(size)) => method.with_copy_size(size)?,
        _ => method,
    }))
}
