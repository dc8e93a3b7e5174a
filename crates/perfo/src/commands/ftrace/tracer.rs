//! What the modes of `ftrace` share: the options that set the tracer up, and running it.

use std::ffi::OsString;
use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use perfo_analysis::ftrace::lost_records;
use perfo_kernel::CpuSet;
use perfo_kernel::ftrace::Ftrace;
use perfo_kernel::tracefs::Tracefs;
use perfo_kernel::workload::Command;
use perfo_record::{Delay, Order, Supervisor, Target, Wake};

use crate::commands::record::values;
use crate::{Context, options};

/// The kernel wakes its reader only when the buffer is half full.
const READ_INTERVAL: Duration = Duration::from_millis(100);

/// Each word of `--graph-opts`, the files under `options/` that it sets, and whether it turns them on.
const GRAPH_OPTIONS: [(&str, &[&str], bool); 8] = [
    ("args", &["funcgraph-args"], true),
    ("retval", &["funcgraph-retval"], true),
    ("retval-hex", &["funcgraph-retval", "funcgraph-retval-hex"], true),
    ("retaddr", &["funcgraph-retaddr"], true),
    ("nosleep-time", &["sleep-time"], false),
    ("noirqs", &["funcgraph-irqs"], false),
    ("verbose", &["funcgraph-proc", "funcgraph-abstime", "latency-format"], true),
    ("tail", &["funcgraph-tail"], true),
];
const FUNCTION_OPTIONS: [(&str, &[&str], bool); 2] =
    [("call-graph", &["func_stack_trace"], true), ("irq-info", &["irq-info"], true)];

#[derive(clap::Args)]
pub(super) struct Common {
    /// Everything on every CPU; the default if nothing else is named
    #[arg(short, long)]
    all_cpus: bool,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<CpuSet>,
    /// These running processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    pid: Vec<u32>,
    /// These running threads
    #[arg(long, value_name = "TIDS", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Follow new threads and processes
    #[arg(long)]
    inherit: bool,
    /// The size of each CPU's buffer, with K, M or G
    #[arg(short = 'm', long, value_name = "SIZE", value_parser = values::size)]
    buffer_size: Option<u64>,
    /// Show each setting as it is made
    #[arg(short, long)]
    verbose: bool,
    /// The command to run
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Default, clap::Args)]
pub(super) struct Functions {
    /// Only these functions; a name or a pattern
    #[arg(short = 'T', long, value_name = "FUNCTION")]
    trace_funcs: Vec<String>,
    /// Not these functions
    #[arg(short = 'N', long, value_name = "FUNCTION")]
    notrace_funcs: Vec<String>,
    /// Only these functions and what they call
    #[arg(short = 'G', long, value_name = "FUNCTION")]
    graph_funcs: Vec<String>,
    /// Not these functions, nor what they call
    #[arg(short = 'g', long, value_name = "FUNCTION")]
    nograph_funcs: Vec<String>,
    /// For the graph tracer: args, retval, retval-hex, retaddr, nosleep-time, noirqs, verbose, tail, thresh=US, depth=N
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',')]
    graph_opts: Vec<String>,
}

impl Functions {
    pub(super) fn only(function: &str) -> Self {
        Self { trace_funcs: vec![function.to_owned()], ..Self::default() }
    }

    /// Has the end of each call name its function.
    pub(super) fn with_tails(mut self) -> Self {
        self.graph_opts.push("tail".into());
        self
    }

    /// Whether they are for the graph tracer or the plain one, if they say.
    pub(super) fn implies_graph(&self) -> Option<bool> {
        let graph = !self.graph_funcs.is_empty() || !self.nograph_funcs.is_empty();
        (graph || !self.trace_funcs.is_empty() || !self.notrace_funcs.is_empty()).then_some(graph)
    }
}

/// A tracer and its target.
pub(super) struct Tracing {
    ftrace: Ftrace,
    supervisor: Supervisor,
    target: Target,
    starts_disabled: bool,
    /// What was set, if that is to be shown.
    log: Option<Vec<String>>,
}

impl Tracing {
    pub(super) fn new(tracer: &'static str, common: &Common, delay: &Delay) -> Result<Self> {
        let command = (!common.command.is_empty()).then(|| Command::new(common.command.clone()));
        // From here on a signal only ends the trace, so that the settings are restored.
        let supervisor = Supervisor::new(command.as_ref(), delay, None)?;
        let (pids, tids, workload) = (common.pid.clone(), common.tid.clone(), supervisor.workload_pid());
        let target =
            Target { all_cpus: common.all_cpus, cpus: common.cpu.clone(), pids, tids, workload, ..Target::default() };
        let threads: Vec<_> = target.tasks()?.iter().map(|task| task.tid.to_string()).collect();

        let (ftrace, log) = (Ftrace::new(Tracefs::find()?, tracer)?, common.verbose.then(Vec::new));
        let mut tracing = Self { ftrace, supervisor, target, starts_disabled: delay.starts_disabled(), log };
        tracing.set("set_ftrace_pid", &threads.join(" "))?;
        tracing.set("options/function-fork", if common.inherit { "1" } else { "0" })?;
        tracing.set("options/irq-info", "0")?;
        // Reading the trace would be traced in turn.
        if threads.is_empty() && tracing.ftrace.has("set_ftrace_notrace_pid") {
            tracing.set("set_ftrace_notrace_pid", &std::process::id().to_string())?;
        }
        if let Some(size) = common.buffer_size {
            tracing.set("buffer_size_kb", &size.div_ceil(1024).to_string())?;
        }
        if let Some(cpus) = &common.cpu {
            tracing.ftrace.confine_to(cpus)?;
        }
        Ok(tracing)
    }

    fn set(&mut self, file: &str, value: &str) -> Result<()> {
        if let Some(log) = &mut self.log {
            log.push(format!("{file}: {value}"));
        }
        Ok(self.ftrace.set(file, value)?)
    }

    pub(super) fn choose(&mut self, functions: &Functions) -> Result<()> {
        for (file, names) in [
            ("set_ftrace_filter", &functions.trace_funcs),
            ("set_ftrace_notrace", &functions.notrace_funcs),
            ("set_graph_function", &functions.graph_funcs),
            ("set_graph_notrace", &functions.nograph_funcs),
        ] {
            // An empty list clears what somebody else left there.
            if !names.is_empty() || self.ftrace.has(file) {
                self.set(file, &names.join("\n"))?;
            }
        }
        functions.graph_opts.iter().try_for_each(|word| match word.split_once('=') {
            Some(("depth", value)) => self.set("max_graph_depth", value),
            Some(("thresh", value)) => self.set("tracing_thresh", value),
            _ => self.set_option(word, &GRAPH_OPTIONS),
        })
    }

    pub(super) fn set_function_options(&mut self, words: &[String]) -> Result<()> {
        words.iter().try_for_each(|word| self.set_option(word, &FUNCTION_OPTIONS))
    }

    fn set_option(&mut self, word: &str, known: &[(&'static str, &[&str], bool)]) -> Result<()> {
        let (name, value) = word.split_once('=').unwrap_or((word, "1"));
        let Some((_, files, on)) = known.iter().find(|option| option.0 == name) else {
            return Err(options::usage(options::unknown("tracer option", name, known.iter().map(|option| option.0))));
        };
        files
            .iter()
            .try_for_each(|file| self.set(&format!("options/{file}"), if *on == (value != "0") { "1" } else { "0" }))
    }

    /// Traces until the target ends, and gives `take` the output in whole lines.
    pub(super) fn run(mut self, context: &Context, mut take: impl FnMut(&str) -> io::Result<()>) -> Result<()> {
        self.log.iter().flatten().for_each(|line| context.notes.debug(line));
        take(&self.ftrace.open()?)?;
        self.ftrace.switch(!self.starts_disabled)?;
        self.supervisor.start(&self.target)?;
        let mut lost = 0;
        let followed = self.follow(|lines| {
            lost += lines.lines().filter_map(lost_records).sum::<u64>();
            take(lines)
        });
        drop(self.ftrace);
        self.supervisor.finish()?;
        if lost > 0 {
            context.notes.warn(format_args!("the kernel dropped {lost} records; trace fewer functions, or raise -m"));
        }
        followed
    }

    fn follow(&mut self, mut take: impl FnMut(&str) -> io::Result<()>) -> Result<()> {
        let (mut chunk, mut pending, mut has_ended, mut count) = (vec![0; 1 << 16], Vec::new(), false, 0);
        while !has_ended || count > 0 {
            let deadline = Instant::now() + if count > 0 { Duration::ZERO } else { READ_INTERVAL };
            match (!has_ended).then(|| self.supervisor.wait(Some(deadline), self.ftrace.descriptor())).transpose()? {
                Some(Wake::Order(Order::Switch { enable, .. })) => self.ftrace.switch(enable)?,
                Some(Wake::End(_)) => {
                    self.ftrace.switch(false)?;
                    has_ended = true;
                }
                _ => {}
            }
            count = self.ftrace.read(&mut chunk)?;
            pending.extend_from_slice(&chunk[..count]);
            let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            // The lines hold the names that tasks gave themselves.
            let mut lines: Vec<u8> = pending.drain(..whole).collect();
            perfo_tracepoint::text::escape_controls(&mut lines, 0);
            take(&String::from_utf8_lossy(&lines))?;
        }
        Ok(())
    }
}
