//! `perfo probe`.

mod subject;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Parser};
use perfo_binary::Search;
use perfo_data::text::printable;
use perfo_kernel::probes::{AddedProbes, Probe};
use perfo_kernel::tracefs::Tracefs;
use perfo_probe::{self as probe, Filter, LineRange, Point, Spec};
pub(super) use subject::Subject;

use crate::reading::{SourceArgs, SymbolArgs};
use crate::terminal::Notes;
use crate::{Context, options};

/// Define tracepoints in programs and in the kernel
#[derive(Parser)]
#[command(group = ArgGroup::new("listing").args(["list", "line", "vars", "funcs", "definition"]).conflicts_with_all(["add", "del"]))]
#[command(arg(options::left_out("cache", "probes are not stored; -x finds markers without that")))]
#[command(arg(options::left_out("range", "-V lists the variables of one place; ask again for another line")))]
#[command(arg(options::left_out("bootconfig", "-D prints definitions for tracefs only")))]
pub(super) struct Args {
    /// Add a probe: [[GROUP:]EVENT=]FUNCTION[@FILE][:LINE|+OFFSET|%return|;PATTERN], FILE:LINE or %MARKER, then arguments
    #[arg(short, long, value_name = "PROBE")]
    add: Vec<String>,
    /// Remove the events that fit a pattern
    #[arg(short, long, value_name = "[GROUP:]EVENT")]
    del: Vec<String>,
    /// List the probes
    #[arg(short, long, value_name = "[GROUP:]EVENT", num_args = 0..=1, default_missing_value = "*")]
    list: Option<String>,
    /// Show the source, and number the lines that can be probed
    #[arg(short = 'L', long, value_name = "FUNCTION|FILE[:FIRST[-LAST|+COUNT]]")]
    line: Option<String>,
    /// List the variables that can be recorded at a place
    #[arg(short = 'V', long, value_name = "PLACE")]
    vars: Vec<String>,
    /// List the functions that can be probed [default: those that do not start with _]
    #[arg(short = 'F', long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    funcs: Option<String>,
    /// Print what -a would write to tracefs
    #[arg(short = 'D', long, value_name = "PROBE")]
    definition: Vec<String>,

    /// Probe this program or library, not the kernel
    #[arg(short = 'x', long, value_name = "FILE", conflicts_with = "module")]
    exec: Option<PathBuf>,
    /// Probe this kernel module
    #[arg(short, long, value_name = "NAME|FILE")]
    module: Option<String>,
    /// Take -x to be in the mount namespace of this process
    #[arg(long, value_name = "PID")]
    target_ns: Option<u32>,
    /// Where source files are now
    #[arg(short, long, value_name = "DIR")]
    source: Option<PathBuf>,
    #[command(flatten)]
    files: SourceArgs,
    #[command(flatten)]
    symbols: SymbolArgs,

    /// With -V, list global variables too
    #[arg(long)]
    externs: bool,
    /// With -V or -F, only the names that fit patterns joined by &, |, ! and ( )
    #[arg(long)]
    filter: Option<String>,
    /// Pass over the inlined copies of a function
    #[arg(long)]
    no_inlines: bool,
    /// Refuse a probe that has more places than this
    #[arg(long, value_name = "N", default_value_t = 128)]
    max_probes: usize,
    /// If an event's name is taken, add a number to it
    #[arg(short, long)]
    force: bool,
    /// Say what would be done, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Show what is written to tracefs
    #[arg(short, long, action = clap::ArgAction::Count, conflicts_with = "quiet")]
    verbose: u8,
    /// Print nothing but errors
    #[arg(short, long)]
    quiet: bool,
    /// A probe to add, after the absolute path of a program if there is no -x
    #[arg(value_name = "PROBE")]
    words: Vec<String>,
}

impl Args {
    /// Turns the words that follow no option into `-x` or `-m`, and `-a`.
    fn take_words(&mut self) -> Result<()> {
        let is_path = |word: &String| word.starts_with('/') && Path::new(word).is_file();
        if self.exec.is_none() && self.module.is_none() && self.words.first().is_some_and(is_path) {
            let path = self.words.remove(0);
            if path.contains(".ko") { self.module = Some(path) } else { self.exec = Some(path.into()) }
        }
        let Some(first) = self.words.first() else { return Ok(()) };
        let is_listing = self.list.is_some() || self.line.is_some() || self.funcs.is_some() || !self.vars.is_empty();
        if is_listing || !self.definition.is_empty() {
            return Err(options::usage(format!("'{first}' would add a probe, which does not go with listing")));
        }
        self.add.push(self.words.join(" "));
        Ok(())
    }
}

pub(super) fn run(context: &Context, words: &[OsString]) -> Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    args.take_words()?;
    let options = probe::Options { skip_inlined: args.no_inlines, source_root: args.source.clone() };
    let (search, notes) =
        (args.files.applied_to(args.symbols.search(context, false)?), context.notes.quiet(args.quiet));
    let job = Job { args: &args, search, options, notes };

    let mut out = context.paged_stdout()?;
    if let Some(filter) = &args.list {
        job.list(filter, &mut out)?;
    } else if let Some(range) = &args.line {
        job.show_lines(range, &mut out)?;
    } else if let Some(filter) = &args.funcs {
        let filter = Some(filter.as_str()).filter(|filter| !filter.is_empty()).or(args.filter.as_deref());
        let (subject, filter) = (job.subject()?, Filter::parse(filter.unwrap_or("!_*")).map_err(options::usage)?);
        probe::functions(&subject.binary, &filter).iter().try_for_each(|name| writeln!(out, "{}", printable(name)))?;
    } else if !args.vars.is_empty() {
        args.vars.iter().try_for_each(|place| job.show_variables(place, &mut out))?;
    } else if !args.definition.is_empty() {
        let probes = job.define(&args.definition, |_| false)?;
        probes.iter().try_for_each(|(probe, _)| writeln!(out, "{}", printable(&probe.to_string())))?;
    } else if args.add.is_empty() && args.del.is_empty() {
        return Err(options::usage("name a probe to add, or give one of -d, -l, -L, -V, -F and -D"));
    } else {
        args.del.iter().try_for_each(|filter| job.delete(filter))?;
        job.add()?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

struct Job<'a> {
    args: &'a Args,
    search: Search,
    options: probe::Options,
    notes: Notes,
}

/// The probes that `filter` chooses by `EVENT` or `GROUP:EVENT`, sorted.
fn chosen_probes(tracefs: &Tracefs, filter: &str) -> Result<Vec<Probe>> {
    let filter = Filter::parse(filter).map_err(options::usage)?;
    let mut probes = tracefs.probes()?;
    probes.retain(|probe| filter.accepts(&[&probe.event, &probe.name()]));
    probes.sort_by_key(|probe| (probe.is_user, probe.name()));
    Ok(probes)
}

fn field_names(probe: &Probe) -> Vec<&str> {
    probe.arguments.iter().filter_map(|argument| argument.split('=').next()).collect()
}

fn entry(probe: &Probe, place: &str, arguments: &[&str]) -> String {
    let with = if arguments.is_empty() { String::new() } else { format!(" with {}", arguments.join(" ")) };
    printable(&format!("  {:20} (on {place}{with})", probe.name())).into_owned()
}

/// Gives out the names of new events.
#[derive(Default)]
struct EventNames {
    used: HashSet<String>,
    /// For the places of one written probe: by the name and the fields that they ask for, the name that they get.
    shared: BTreeMap<(String, Vec<Field>), String>,
}

/// A name and a type.
type Field = (String, Option<String>);

impl EventNames {
    fn begin_probe(&mut self) {
        self.shared.clear();
    }

    /// Adds a number to the event of `probe` if its name is taken, unless by another place with the same fields.
    fn assign(&mut self, probe: &mut Probe, is_taken: impl Fn(&Probe) -> bool) {
        let types = probe.arguments.iter().map(|argument| argument.rsplit_once(':').map(|(_, kind)| kind.to_owned()));
        let fields = field_names(probe).into_iter().map(str::to_owned).zip(types).collect();
        let event = self.shared.entry((probe.name(), fields)).or_insert_with(|| {
            let numbered = (1..).map(|number| Probe { event: format!("{}_{number}", probe.event), ..probe.clone() });
            let mut candidates = [probe.clone()].into_iter().chain(numbered);
            candidates.find(|it| !is_taken(it) && self.used.insert(it.name())).map(|it| it.event).unwrap_or_default()
        });
        probe.event.clone_from(event);
    }
}

impl Job<'_> {
    fn subject(&self) -> Result<Subject> {
        let root = self.args.target_ns.map(|pid| PathBuf::from(format!("/proc/{pid}/root")));
        match (&self.args.exec, &self.args.module) {
            (Some(path), _) => Subject::program(path, root.as_deref(), self.search.clone()),
            (None, Some(name)) => Ok(Subject::module(name, self.search.clone())),
            (None, None) => Ok(Subject::kernel(self.search.clone())),
        }
    }

    /// The probes that `texts` stand for, each with the line that announces it, in events that are not `is_taken`.
    fn define(&self, texts: &[String], is_taken: impl Fn(&Probe) -> bool) -> Result<Vec<(Probe, String)>> {
        let (mut defined, mut names) = (Vec::new(), EventNames::default());
        let subject = self.subject()?;
        for text in texts {
            let spec = Spec::parse(text).map_err(options::usage)?;
            let subjects = match spec.point {
                Point::Marker { .. } if self.args.exec.is_none() => Subject::with_marker(&spec, &self.search)?,
                _ => vec![subject.clone()],
            };
            names.begin_probe();
            for subject in subjects {
                let probes = subject.probes(&spec, &self.options)?;
                let (count, most) = (probes.len(), self.args.max_probes);
                ensure!(
                    count <= most,
                    "{} stands for {count} places; narrow it, or raise --max-probes from {most}",
                    spec.point
                );
                for mut probe in probes {
                    if !self.args.force && is_taken(&probe) {
                        bail!(
                            "the event {} exists already; remove it with -d, or add -f to number the new one",
                            probe.name()
                        );
                    }
                    names.assign(&mut probe, &is_taken);
                    let written: Vec<_> =
                        spec.arguments.iter().map(|it| it.name.as_deref().unwrap_or(&it.expression)).collect();
                    let line = entry(&probe, &format!("{}{}", spec.point, subject.mention()), &written);
                    defined.push((probe, line));
                }
            }
        }
        Ok(defined)
    }

    fn add(&self) -> Result<()> {
        if self.args.add.is_empty() {
            return Ok(());
        }
        let tracefs = Tracefs::find()?;
        if let (Some(image), None) = (&self.search.vmlinux, &self.args.exec) {
            let is_running = perfo_binary::build_id_of(&perfo_binary::open_regular(image)?)?
                == perfo_binary::running::kernel_build_id();
            ensure!(is_running, "{} is not the running kernel; only -D takes another", image.display());
        }
        let is_taken = |probe: &Probe| tracefs.has(&format!("events/{}/{}", probe.group, probe.event));
        let (probes, lines): (Vec<_>, Vec<_>) = self.define(&self.args.add, is_taken)?.into_iter().unzip();
        probes
            .iter()
            .filter(|_| self.args.verbose > 0)
            .for_each(|probe| self.notes.debug(format_args!("Writing event: {probe}")));
        if !self.args.dry_run {
            AddedProbes::add(&tracefs, &probes)?.keep();
        }
        let Some(last) = probes.last() else { return Ok(()) };
        self.notes.line(format_args!(
            "Added new event{}:\n{}",
            if probes.len() > 1 { "s" } else { "" },
            lines.join("\n")
        ));
        let program = self.notes.program();
        self.notes.line(format_args!("\nTo record it:\n\n\t{program} record -e {} -aR sleep 1\n", last.name()));
        Ok(())
    }

    fn delete(&self, filter: &str) -> Result<()> {
        let tracefs = Tracefs::find()?;
        let mut probes = chosen_probes(&tracefs, filter)?;
        probes.dedup_by_key(|probe| probe.name());
        ensure!(!probes.is_empty(), "no probe's event fits '{filter}'; -l lists them");
        // One that is in use does not keep the rest.
        let mut result = Ok(());
        for probe in probes {
            let removed = if self.args.dry_run { Ok(()) } else { tracefs.remove_probe(&probe) };
            result = result.and(removed.inspect(|()| self.notes.line(format_args!("Removed event: {}", probe.name()))));
        }
        Ok(result?)
    }

    fn list(&self, filter: &str, out: &mut impl Write) -> Result<()> {
        let probes = chosen_probes(&Tracefs::find()?, filter)?;
        let kernel = std::cell::LazyCell::new(|| Subject::kernel(self.search.clone()));
        for probe in probes {
            let as_defined = || probe.place.clone() + if probe.is_return { "%return" } else { "" };
            let place = Subject::describe(&probe, &kernel, &self.search).unwrap_or_else(as_defined);
            writeln!(out, "{}", entry(&probe, &place, &field_names(&probe)))?;
        }
        Ok(())
    }

    fn show_lines(&self, range: &str, out: &mut impl Write) -> Result<()> {
        let range = LineRange::parse(range).map_err(options::usage)?;
        let listing = probe::lines(&self.subject()?.binary, &range, &self.options)?;
        let Some((first, ..)) = listing.lines.first() else {
            bail!("{} has no such lines", listing.function.unwrap_or(listing.file))
        };
        let function = listing.function.map(|name| name + "@").unwrap_or_default();
        writeln!(out, "<{function}{}:{first}>", printable(&listing.file))?;
        for (number, can_probe, text) in &listing.lines {
            let text: Vec<_> = text.split('\t').map(printable).collect();
            writeln!(out, "{:>7}  {}", if *can_probe { number.to_string() } else { String::new() }, text.join("\t"))?;
        }
        Ok(())
    }

    fn show_variables(&self, place: &str, out: &mut impl Write) -> Result<()> {
        let (spec, subject) = (Spec::parse(place).map_err(options::usage)?, self.subject()?);
        if !spec.arguments.is_empty() {
            return Err(options::usage("-V takes a place without arguments"));
        }
        let filter =
            Filter::parse(self.args.filter.as_deref().unwrap_or("!__k???tab_* & !__crc_*")).map_err(options::usage)?;
        let places = probe::variables(&subject.binary, &spec.point, self.args.externs, &self.options)?;
        writeln!(out, "Available variables at {}", spec.point)?;
        for (offset, mut variables) in places {
            let (name, start) = subject.binary.symbol(offset).map_or(("", 0), |symbol| (symbol.name(), symbol.start));
            writeln!(out, "\t@<{}+{}>", printable(name), offset - start)?;
            variables.retain(|(_, name)| filter.accepts(&[name]));
            if variables.is_empty() {
                writeln!(out, "\t\t(No matched variables)")?;
            }
            variables
                .iter()
                .try_for_each(|(kind, name)| writeln!(out, "\t\t{}\t{}", printable(kind), printable(name)))?;
        }
        Ok(())
    }
}
