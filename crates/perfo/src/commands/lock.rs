//! `perfo lock`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Parser, Subcommand};
use perfo_analysis::system::lock::{self, Field, KINDS, Query, Subject};
use perfo_view::system::lock::LockTable;

use super::preset::{self, Scope, Source};
use super::record::target_options::TargetOptions;
use crate::reading::{Input, SymbolArgs};
use crate::{Context, destination, options};

const LOCKDEP: &[&str] = &["lock:lock_acquire", "lock:lock_acquired", "lock:lock_contended", "lock:lock_release"];
const CONTENTION: &[&str] = &["lock:contention_begin", "lock:contention_end"];
const KERNEL_STACKS: Scope = Scope { all_cpus: false, kernel_stacks: true, without_recorder: false };

/// Record and analyse waits for the kernel's locks
#[derive(Parser)]
#[command(mut_arg("vmlinux", |arg| arg.short(None).global(true)), mut_arg("kallsyms", |arg| arg.global(true)))]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Write the table to this file
    #[arg(long, value_name = "FILE", global = true)]
    output: Option<PathBuf>,
    /// Print no heading and no notes
    #[arg(short, long, global = true)]
    quiet: bool,
    #[command(flatten)]
    dump: preset::DumpArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Record lock events; takes the options of `record`
    Record,
    /// Show how often each lock was taken and waited for
    Report {
        #[command(flatten)]
        table: TableArgs,
        /// One row for all locks of one name
        #[arg(short, long)]
        combine_locks: bool,
    },
    /// Show who waited for locks
    Contention(Box<ContentionArgs>),
    /// List the threads and the locks
    Info {
        /// Only the threads
        #[arg(short, long)]
        threads: bool,
        /// Only the locks
        #[arg(short, long)]
        map: bool,
    },
    /// Print each event; takes the options of `script`
    Script,
}

#[derive(clap::Args)]
struct TableArgs {
    /// Sort by acquired, contended, avg_wait, wait_total, wait_max or wait_min
    #[arg(short, long, value_name = "FIELD")]
    key: Option<String>,
    /// Show these of them
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    field: Option<String>,
    /// A row for each thread
    #[arg(short, long)]
    threads: bool,
    /// The most rows to show
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
}

#[derive(clap::Args)]
#[command(arg(options::left_out("lock-owner", "the tracepoints do not say who holds a lock").short('o')))]
#[command(arg(options::left_out("inject-delay", "perfo does not change how the kernel locks").short('J')))]
#[command(arg(options::no_effect("map-nr-entries").short('M').action(ArgAction::Set)))]
struct ContentionArgs {
    #[command(flatten)]
    table: TableArgs,
    /// A row for each lock
    #[arg(short, long, conflicts_with = "threads")]
    lock_addr: bool,
    /// A row for each control group
    #[arg(long, conflicts_with_all = ["threads", "lock_addr"])]
    lock_cgroup: bool,
    /// The frames to pass over before looking for the caller
    #[arg(long, value_name = "N", default_value_t = 4)]
    stack_skip: usize,
    /// The frames that tell callers apart
    #[arg(long, value_name = "N", default_value_t = 8)]
    max_stack: usize,
    /// Only these kinds of lock, such as spinlock, mutex, rwsem or rwlock:W
    #[arg(short = 'Y', long, value_name = "KIND,...", value_delimiter = ',')]
    type_filter: Vec<String>,
    /// Only the locks with these names or addresses
    #[arg(short = 'L', long, value_name = "LOCK,...", value_delimiter = ',')]
    lock_filter: Vec<String>,
    /// Only waits below a function whose name has this in it
    #[arg(short = 'S', long, value_name = "TEXT,...", value_delimiter = ',')]
    callstack_filter: Vec<String>,
    /// Only waits in these control groups
    #[arg(short = 'G', long, value_name = "PATH,...", value_delimiter = ',')]
    cgroup_filter: Vec<String>,
    /// Separate the cells by this, and give times in nanoseconds
    #[arg(short = 'x', long, value_name = "SEPARATOR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Measure now, until the command ends or Ctrl-C, and read no file
    #[arg(short = 'b', long)]
    use_bpf: bool,
    /// With -b: on every CPU
    #[arg(short, long, requires = "use_bpf")]
    all_cpus: bool,
    /// With -b: on these CPUs
    #[arg(short = 'C', long, value_name = "LIST", requires = "use_bpf")]
    cpu: Option<perfo_kernel::CpuSet>,
    /// With -b: in these processes
    #[arg(short, long, value_name = "PID,...", requires = "use_bpf", value_delimiter = ',')]
    pid: Vec<u32>,
    /// With -b: in these threads
    #[arg(long, value_name = "TID,...", requires = "use_bpf", value_delimiter = ',')]
    tid: Vec<u32>,
    /// With -b: the command to run
    #[arg(trailing_var_arg = true, requires = "use_bpf")]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let hands_over = |args: &Args| match args.action {
        Action::Record => Some(&[][..]),
        Action::Script => Some(&["input", "dump_raw_trace"][..]),
        _ => None,
    };
    let (args, rest) = preset::parse_until(context, words, hands_over)?;
    let mut text = Vec::new();
    match &args.action {
        Action::Record if preset::available(LOCKDEP)?.len() == LOCKDEP.len() => {
            return Scope::default().job(context, LOCKDEP, rest)?.run(context);
        }
        Action::Record => return KERNEL_STACKS.job(context, CONTENTION, rest)?.run(context),
        _ if args.dump.dump_raw_trace => return args.source.dump(context),
        Action::Script => return super::script::run_within(context, &args.source.input, rest),
        Action::Contention(contention) => args.contention(context, contention, &mut text)?,
        Action::Report { table, combine_locks } => args.report(context, table, *combine_locks, &mut text)?,
        Action::Info { threads, map } => args.info(context, *threads || !*map, *map || !*threads, &mut text)?,
    }
    match &args.output {
        Some(path) => destination::write_file(path, |out| Ok(out.write_all(text.as_ref())?))?,
        None => preset::print(context, &text)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn table<'a>(&self, input: &'a Input, fields: &'a [Field], subject: Subject) -> LockTable<'a> {
        let (timeline, stacks) = (input.session.timeline(), self.source.verbose > 0);
        LockTable { fields, subject, separator: None, heading: !self.quiet, stacks, timeline }
    }

    fn measure<const N: usize>(&self, input: &mut Input, queries: [&Query; N]) -> Result<[Vec<lock::Row>; N]> {
        let rows = lock::measure(&mut input.session, queries)?;
        if !self.quiet {
            preset::conclude(input, queries.iter().any(|query| query.names_code()));
        }
        Ok(rows)
    }

    fn open(&self, context: &Context, query: &Query) -> Result<Input> {
        self.source.open(context, query.names_code().then_some(&self.symbols))
    }

    fn report(&self, context: &Context, args: &TableArgs, combine_locks: bool, text: &mut Vec<u8>) -> Result<()> {
        let (key, fields) = args.fields("acquired", "acquired,contended,avg_wait,wait_total,wait_max,wait_min")?;
        let query = Query { subject: if args.threads { Subject::Thread } else { Subject::Lock }, ..Query::default() };
        let mut input = self.open(context, &query)?;
        let [rows] = self.measure(&mut input, [&query])?;
        let rows = if combine_locks && !args.threads { lock::merge_namesakes(rows) } else { rows };
        self.table(&input, &fields, query.subject).push_report(text, &args.best(rows, key));
        Ok(())
    }

    fn info(&self, context: &Context, lists_threads: bool, lists_locks: bool, text: &mut Vec<u8>) -> Result<()> {
        let [by_thread, by_lock] =
            [Subject::Thread, Subject::Lock].map(|subject| Query { subject, ..Query::default() });
        let mut input = self.open(context, &by_lock)?;
        let [mut threads, mut locks] = self.measure(&mut input, [&by_thread, &by_lock])?;
        if lists_threads {
            threads.sort_by_key(|row| row.tid);
            self.table(&input, &[], Subject::Thread).push_list(text, &threads);
        }
        if lists_locks {
            locks.sort_by(|a, b| (&a.name, a.address).cmp(&(&b.name, b.address)));
            self.table(&input, &[], Subject::Lock).push_list(text, &locks);
        }
        Ok(())
    }

    fn contention(&self, context: &Context, args: &ContentionArgs, text: &mut Vec<u8>) -> Result<()> {
        let (key, fields) = args.table.fields("wait_total", "contended,wait_total,wait_max,avg_wait")?;
        let query = args.query()?;
        let needs_cgroups = args.lock_cgroup || !args.cgroup_filter.is_empty();
        let mut input = if args.use_bpf {
            let mut job = KERNEL_STACKS.job(context, CONTENTION, &[])?;
            let ContentionArgs { all_cpus, ref cpu, ref pid, ref tid, .. } = *args;
            job.args.target = TargetOptions {
                all_cpus,
                cpu: cpu.clone(),
                pid: pid.clone(),
                tid: tid.clone(),
                ..TargetOptions::default()
            };
            job.args.samples.all_cgroups = needs_cgroups;
            preset::measure(context, job, &args.command, &self.symbols)?
        } else {
            self.open(context, &query)?
        };
        anyhow::ensure!(
            !needs_cgroups || preset::has_cgroups(input.session.header()),
            "the recording has no control groups; record with --all-cgroups, or measure now with -b"
        );
        let [rows] = self.measure(&mut input, [&query])?;
        let table =
            LockTable { separator: args.field_separator.as_deref(), ..self.table(&input, &fields, query.subject) };
        table.push_contention(text, &args.table.best(rows, key));
        Ok(())
    }
}

impl TableArgs {
    /// The sort key and the figures to show, among which it always is.
    fn fields(&self, default_key: &str, default_fields: &str) -> Result<(Field, Vec<Field>)> {
        let [key] = preset::chosen("sort key", self.key.as_deref().unwrap_or(default_key), Field::ALL)?[..] else {
            return Err(options::usage("--key takes one field"));
        };
        let mut fields = preset::chosen("field", self.field.as_deref().unwrap_or(default_fields), Field::ALL)?;
        fields.extend(Some(key).filter(|key| !fields.contains(key)));
        Ok((key, fields))
    }

    fn best(&self, mut rows: Vec<lock::Row>, key: Field) -> Vec<lock::Row> {
        rows.sort_by(|a, b| key.order(a, b));
        rows.truncate(self.entries.unwrap_or(usize::MAX));
        rows
    }
}

impl ContentionArgs {
    fn query(&self) -> Result<Query> {
        let subjects = [
            (self.table.threads, Subject::Thread),
            (self.lock_addr, Subject::Lock),
            (self.lock_cgroup, Subject::Cgroup),
        ];
        let mut kinds = Vec::new();
        for given in &self.type_filter {
            let name = given.replace("percpu-rwmem", "pcpu-sem").replace("rt-mutex", "rtmutex");
            let fitting = KINDS.iter().filter(|(known, _)| *known == name || known.split(':').next() == Some(&name));
            if fitting.clone().next().is_none() {
                return Err(options::usage(options::unknown(
                    "kind of lock",
                    given,
                    KINDS.iter().map(|(known, _)| *known),
                )));
            }
            kinds.extend(fitting.map(|(_, flags)| flags));
        }
        Ok(Query {
            subject: subjects
                .into_iter()
                .find(|(is_chosen, _)| *is_chosen)
                .map_or(Subject::Caller, |(_, subject)| subject),
            stack_skip: self.stack_skip,
            max_stack: self.max_stack,
            kinds,
            locks: self.lock_filter.clone(),
            functions: self.callstack_filter.clone(),
            cgroups: self.cgroup_filter.clone(),
        })
    }
}
