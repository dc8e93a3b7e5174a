//! `script`: the samples of a recording, one by one.

mod filters;
mod installed;
mod interpreter;
mod records;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Context as _;
use clap::ArgAction;
use filters::FilterArgs;
use perfo_data::{Event, Header};
use perfo_events::{Catalog, EventSpec, Plan, PlanOptions, PlannedMetric};
use perfo_scripting::Filter;
use perfo_stacks::{Leaf, Pipeline, Step};
use perfo_timeline::Options;
use perfo_view::describe::Dump;
use perfo_view::script::{FieldChoice, FieldError, Script, Settings, TimeOrigin};
use records::RecordArgs;

use crate::reading::{HeaderArgs, Input, InputArgs, SelectionArgs, SourceArgs, StackArgs, SymbolArgs, dump_unordered};
use crate::{Context, destination, options};

const NO_HARDWARE_TRACE: &str = "perfo does not decode hardware traces";

/// Print the samples of a recording, one by one
#[derive(clap::Parser)]
#[command(
    mut_arg("comms", |arg| arg.short('c')),
    mut_arg("symbols", |arg| arg.short('S')),
    mut_arg("cpu", |arg| arg.short('C')),
    args(["itrace", "insn-trace", "call-trace", "call-ret-trace", "graph-function", "xed"]
        .map(|name| options::left_out(name, NO_HARDWARE_TRACE))),
    arg(options::no_effect("addr2line").action(ArgAction::Set)),
    arg(options::no_effect("unwind-style").action(ArgAction::Set)),
)]
pub(crate) struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// What to print; +FIELD and -FIELD adjust the defaults, and hw:, sw:, trace:, raw: or break: limits it to such events
    #[arg(short = 'F', long, value_name = "[KIND:]FIELD,...", long_help = fields_help())]
    fields: Vec<String>,

    /// Print a JSON object for each sample
    #[arg(long, conflicts_with_all = ["dump_raw_trace", "header"])]
    json: bool,

    /// Leave out call stacks
    #[arg(short = 'G', long)]
    hide_call_graph: bool,

    /// Show inlined functions in call stacks [default: on]
    #[arg(long)]
    inline: Option<bool>,

    /// Join deferred user frames to their samples [default: on]
    #[arg(long, conflicts_with_all = ["json", "script"])]
    merge_callchains: Option<bool>,

    #[command(flatten)]
    stacks: StackArgs,

    /// Show at most this many blocks of code for brstackinsn
    #[arg(long, value_name = "N")]
    max_blocks: Option<usize>,

    /// Show the folders of source files
    #[arg(long)]
    full_source_path: bool,

    /// Show the kernel's image in place of [kernel.kallsyms], if one is found
    #[arg(long)]
    show_kernel_path: bool,

    /// Show times to the nanosecond
    #[arg(long)]
    ns: bool,

    /// Count times from the first line
    #[arg(long, conflicts_with = "deltatime")]
    reltime: bool,

    /// Count times from the line before
    #[arg(long)]
    deltatime: bool,

    /// Use the narrow columns of ftrace's latency format
    #[arg(short = 'L', long = "Latency")]
    latency: bool,

    /// Write each event to a file of its own, RECORDING.EVENT.dump
    #[arg(long)]
    per_event_dump: bool,

    /// Spell out each record before its line
    #[arg(short = 'D', long)]
    dump_raw_trace: bool,

    /// Spell out each record, in the order of the file
    #[arg(long)]
    dump_unsorted_raw_trace: bool,

    /// Only check that the samples can be put in order
    #[arg(short, long)]
    debug_mode: bool,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    records: RecordArgs,

    #[command(flatten)]
    filter: FilterArgs,

    /// With --list-dlfilters, describe each at length
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,

    #[command(flatten)]
    header: HeaderArgs,

    #[command(flatten)]
    symbols: SymbolArgs,

    #[command(flatten)]
    source: SourceArgs,

    /// Give the samples to this Python or Perl script; `lang` lists the languages
    #[arg(short, long, value_name = "[LANGUAGE:]FILE", conflicts_with_all = ["json", "per_event_dump", "dump_raw_trace", "fields"])]
    script: Option<String>,

    /// Write a script to start from, with a handler for each event: `python`, `perl`, or a file's name
    #[arg(short, long, value_name = "LANGUAGE|FILE", conflicts_with = "script")]
    gen_script: Option<String>,

    /// List the installed scripts
    #[arg(short, long)]
    list: bool,

    /// When recording a command for an installed script, record every processor
    #[arg(short, long, requires = "words")]
    all_cpus: bool,

    /// The arguments of the script; without -s, `[record|report] NAME ...` for an installed script
    #[arg(trailing_var_arg = true, value_name = "ARGUMENT")]
    words: Vec<OsString>,
}

fn fields_help() -> String {
    let names: Vec<_> = FieldChoice::names().collect();
    format!(
        "What to print. +FIELD and -FIELD adjust the defaults, and hw:, sw:, trace:, raw: or break: before the list \
         limits it to such events.\n\nThe fields: {}",
        names.join(", ")
    )
}

pub(crate) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    run_within(context, &InputArgs::default(), words)
}

/// For a command that has chosen the recording itself.
pub(super) fn run_within(context: &Context, outer: &InputArgs, words: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    args.input.inherit(outer);
    if args.list || args.filter.list_dlfilters || args.script.as_deref() == Some("lang") {
        let mut out = context.stdout()?;
        if args.list {
            installed::list(&mut out)?
        } else if args.filter.list_dlfilters {
            filters::list(args.verbose > 0, &mut out)?
        } else {
            writeln!(out, "Perl (.pl)\nPython (.py)")?
        }
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    } else if let Some(target) = &args.gen_script {
        interpreter::generate(context, &args, target)
    } else if let Some(script) = &args.script {
        interpreter::interpret(context, &args, script)
    } else if args.words.is_empty() {
        print(context, &args)
    } else {
        installed::run(context, &args.words, args.all_cpus, &args.input.input)
    }
}

fn print(context: &Context, args: &Args) -> anyhow::Result<ExitCode> {
    let fields = args.field_choice()?;
    let mut reader = args.input.reader(context)?;
    let filter = args.filter.load()?;
    // A filter prints to the standard output itself.
    let mut out = if filter.is_some() { context.stdout()? } else { context.paged_stdout()? };
    args.header.write(&reader, &mut out)?;
    if args.header.header_only {
        out.finish()?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.dump_unsorted_raw_trace {
        dump_unordered(&args.input.name(), &mut reader, &context.notes, &mut out)?;
    } else if perfo_analysis::stat::holds_counts(reader.header()) {
        perfo_view::stat::write_readings(reader, &mut out).with_context(|| args.input.name())?;
    } else {
        let mut input = args.input.resume(reader, &context.notes, args.options(context)?);
        if args.debug_mode {
            check_order(context, &mut input)?;
        } else {
            let pipeline = args.pipeline(&mut input)?;
            let script = Script::new(args.settings(fields, &input), input.session.header())?;
            let mut job = Job { script: &script, pipeline, filter };
            if args.per_event_dump {
                write_per_event(context, &mut job, &mut input)?;
            } else {
                out.flush()?;
                job.write(&mut input, std::slice::from_mut(&mut out))?;
            }
        }
        input.conclude();
        // The system frees it faster than we can.
        std::mem::forget(input);
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn field_choice(&self) -> anyhow::Result<FieldChoice> {
        let mut choice = FieldChoice::default();
        self.fields.iter().try_for_each(|option| choice.apply(option)).map_err(|error| match error {
            FieldError::UnknownField(name) => options::usage(options::unknown("field", &name, FieldChoice::names())),
            other => options::usage(other),
        })?;
        Ok(choice)
    }

    fn options(&self, context: &Context) -> anyhow::Result<Options> {
        Ok(Options {
            search: self.source.applied_to(self.symbols.search(context, self.input.force)?),
            forget_the_past: true,
            ..Options::default()
        })
    }

    fn pipeline(&self, input: &mut Input) -> anyhow::Result<Pipeline> {
        let stacks = self.stacks.options(input.session.header(), Leaf::AsRecorded)?;
        let mut pipeline = Pipeline { filter: self.selection.filter(&mut input.session)?, stacks };
        pipeline.filter.switch.is_filtered = true;
        pipeline.stacks.deferred_apart = self.merge_callchains == Some(false);
        if self.hide_call_graph {
            pipeline.stacks.max_depth = Some(0);
        }
        Ok(pipeline)
    }

    fn settings(&self, fields: FieldChoice, input: &Input) -> Settings {
        Settings {
            metrics: if fields.has_metric() { metrics(input.session.header()) } else { Vec::new() },
            fields,
            records: self.records.kinds(),
            stacks: !self.hide_call_graph,
            inline: self.inline.unwrap_or(true),
            max_blocks: self.max_blocks,
            full_source_path: self.full_source_path,
            kernel_path: self.show_kernel_path,
            nanoseconds: self.ns,
            origin: match (self.reltime, self.deltatime) {
                (true, _) => TimeOrigin::FirstLine,
                (_, true) => TimeOrigin::PreviousLine,
                _ => TimeOrigin::Clock,
            },
            narrow: self.latency,
            json: self.json,
            dump: self.dump_raw_trace.then(|| Dump::new(&input.name, input.session.header())),
        }
    }
}

/// The metrics that `stat` would derive from the recording's events.
fn metrics(header: &Header) -> Vec<PlannedMetric> {
    let spec = |(origin, event): (usize, &Event)| EventSpec {
        name: event.name.clone(),
        attr: event.attr.clone(),
        origin,
        ..EventSpec::default()
    };
    let mut specs: Vec<_> = header.events.iter().enumerate().map(spec).collect();
    Plan::for_recorded(&Catalog::new(), specs.iter_mut(), PlanOptions::default()).metrics
}

struct Job<'a> {
    script: &'a Script,
    pipeline: Pipeline,
    filter: Option<Filter>,
}

impl Job<'_> {
    /// Returns how many samples went to each output.
    fn write(&mut self, input: &mut Input, outputs: &mut [impl Write + Send]) -> anyhow::Result<Vec<u64>> {
        let mut writer = self.script.writer(outputs);
        let written: anyhow::Result<()> = match &mut self.filter {
            Some(filter) => filter.stream(&self.pipeline, &mut input.session, &mut writer),
            None => self.pipeline.stream(&mut input.session, &mut writer).map_err(Into::into),
        };
        written.with_context(|| input.name.clone()).and(Ok(writer.totals))
    }
}

fn write_per_event(context: &Context, job: &mut Job<'_>, input: &mut Input) -> anyhow::Result<()> {
    let mut paths: Vec<String> = Vec::new();
    for (index, event) in input.session.header().events.iter().enumerate() {
        // An event's name may hold slashes, and two events may have one name.
        let path = format!("{}.{}", input.name, event.name.replace('/', "_"));
        let is_taken = paths.contains(&format!("{path}.dump"));
        paths.push(if is_taken { format!("{path}.{index}.dump") } else { format!("{path}.dump") });
    }
    let create = |path: &String| destination::create(path.as_ref());
    let mut files = paths.iter().map(create).collect::<Result<Vec<_>, _>>()?;
    let totals = job.write(input, &mut files)?;
    for ((path, file), samples) in paths.iter().zip(files).zip(totals) {
        let (size, path) = (file.metadata()?.len() as f64 / f64::from(1 << 20), perfo_view::text::printable(path));
        context.notes.line(format_args!("[ perf script: Wrote {size:.3} MB {path} ({samples} samples) ]"));
    }
    Ok(())
}

fn check_order(context: &Context, input: &mut Input) -> anyhow::Result<()> {
    let (mut latest, mut misordered) = (0, 0_u64);
    Pipeline::default().for_each(&mut input.session, |step| {
        if let Step::Sample(view, ..) = step {
            misordered += u64::from(std::mem::replace(&mut latest, view.sample.id.time) > view.sample.id.time);
        }
        anyhow::Ok(())
    })?;
    context.notes.line(format_args!("Misordered timestamps: {misordered}"));
    Ok(())
}
