//! BPF programs as events: `-e prog.o` and `-e prog.c`, for the commands that open events.

mod syntax;

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use perfo_data::AttrFlags;
use perfo_kernel::bpf::BpfObject;
use perfo_kernel::probes::AddedProbes;
use perfo_kernel::sysfs::Sysfs;
use perfo_kernel::tracefs::Tracefs;
use perfo_probe::{self as probe, Spec};
use perfo_record::{EventSet, SelectedEvent};
pub(crate) use syntax::split_events;
use syntax::{Content, Hook, Term};

use super::probe::Subject;
use crate::Context;
use crate::options::{self, Given};
use crate::reading::SymbolArgs;

const PROBE_GROUP: &str = "perf_bpf_probe";
/// A map of this name gets a `bpf-output` event without being asked.
const STANDARD_OUTPUT: &str = "__bpf_stdout__";

/// The BPF objects of one command. Drop it after the events are closed, so that its probes can be removed.
#[derive(Default)]
pub(crate) struct Programs {
    objects: Vec<Loaded>,
    probes: Vec<AddedProbes>,
}

struct Loaded {
    path: String,
    object: BpfObject,
    /// Each program's function, and the tracepoint at which it runs.
    hooks: Vec<(String, String)>,
    terms: Vec<Term>,
}

impl Programs {
    /// Loads the objects that the options with the id `event` name, and puts their programs' events in their place.
    pub(crate) fn load(context: &Context, given: &mut [Given]) -> Result<Self> {
        let mut programs = Self::default();
        for list in given.iter_mut().filter(|option| option.id == "event").filter_map(|option| option.value.as_mut()) {
            let (text, before) = (list.to_string_lossy(), programs.objects.len());
            let expand = |event: &str| match syntax::leading_program(event) {
                Some((path, terms, _)) => programs.add(context, path, terms).with_context(|| path.to_owned()),
                None => Ok(event.to_owned()),
            };
            let events = split_events(&text).into_iter().map(expand).collect::<Result<Vec<_>>>()?;
            if programs.objects.len() > before {
                *list = events.join(",").into();
            }
        }
        Ok(programs)
    }

    /// Returns the list of events that the object needs.
    fn add(&mut self, context: &Context, path: &str, terms: &str) -> Result<String> {
        let mut terms = syntax::terms(terms).map_err(options::usage)?;
        let object =
            BpfObject::load(&if path.ends_with(".c") { compile(context, path)? } else { std::fs::read(path)? })?;
        let mut hooks = Vec::new();
        for (function, section) in &object.programs {
            let events = self.events_for(context, Hook::parse(function, section)?)?;
            hooks.extend(events.into_iter().map(|event| (function.clone(), event)));
        }
        ensure!(!hooks.is_empty(), "it has no programs");
        let mut events: Vec<_> = hooks.iter().map(|(_, event)| event.clone()).collect();
        if object.has_map(STANDARD_OUTPUT) && terms.iter().all(|term| term.map != STANDARD_OUTPUT) {
            terms.push(Term {
                map: STANDARD_OUTPUT.into(),
                slots: None,
                content: Content::Event(STANDARD_OUTPUT.into()),
            });
            events.push(format!("bpf-output/name={STANDARD_OUTPUT}/"));
        }
        self.objects.push(Loaded { path: path.to_owned(), object, hooks, terms });
        Ok(events.join(","))
    }

    /// The tracepoints of `hook`, which for a probe are made here.
    fn events_for(&mut self, context: &Context, hook: Hook) -> Result<Vec<String>> {
        let tracefs = Tracefs::find()?;
        let (spec, program, module, skip_inlined) = match hook {
            Hook::Probe { spec, program, module, skip_inlined } => (Spec::parse(&spec)?, program, module, skip_inlined),
            Hook::Tracepoint(pattern) => {
                let events = perfo_events::Catalog::new().parse(&pattern)?.into_iter().flat_map(|group| group.events);
                return Ok(events.filter_map(|event| event.tracepoint).collect());
            }
        };
        ensure!(
            spec.arguments.is_empty(),
            "a probe's variables are not passed to its program; read them from the registers"
        );
        let search = SymbolArgs::default().search(context, false)?;
        let subject = match (program, module) {
            (Some(path), _) => Subject::program(Path::new(&path), None, search)?,
            (None, Some(name)) => Subject::module(&name, search),
            (None, None) => Subject::kernel(search),
        };
        let spec = Spec { group: spec.group.or(Some(PROBE_GROUP.into())), ..spec };
        let probes = subject.probes(&spec, &probe::Options { skip_inlined, source_root: None })?;
        let is_left_over = |old: &&perfo_kernel::probes::Probe| {
            old.group == PROBE_GROUP && probes.iter().any(|new| new.name() == old.name())
        };
        let existing = tracefs.probes()?;
        existing.iter().find(is_left_over).map(|old| tracefs.remove_probe(old)).transpose()?;
        let mut names: Vec<_> = probes.iter().map(|probe| probe.name()).collect();
        names.dedup();
        if let Some(taken) = names.iter().find(|name| tracefs.has(&format!("events/{}", name.replace(':', "/")))) {
            anyhow::bail!("the event {taken} exists already");
        }
        self.probes.push(AddedProbes::add(&tracefs, &probes)?);
        Ok(names)
    }

    /// Readies the events that are to go into maps. The kernel takes none there that children inherit.
    pub(crate) fn prepare(&self, events: &mut [Vec<SelectedEvent>]) -> Result<()> {
        for Term { map, content, .. } in self.objects.iter().flat_map(|loaded| &loaded.terms) {
            if let Content::Event(name) = content {
                let event = events.iter_mut().flatten().find(|event| event.spec.name == *name);
                let missing = || {
                    options::usage(format!("the map '{map}' is to hold the event '{name}', but no -e has that name"))
                };
                let event = &mut event.ok_or_else(missing)?.spec;
                event.terms.inherit = Some(false);
                event.attr.flags -= AttrFlags::INHERIT;
            }
        }
        Ok(())
    }

    /// Fills the maps, and then sets the programs running.
    pub(crate) fn attach(&self, set: &EventSet) -> Result<()> {
        // An event takes one program.
        let mut free: Vec<_> = set.events.iter().collect();
        for loaded in &self.objects {
            loaded
                .terms
                .iter()
                .try_for_each(|term| fill(&loaded.object, term, set))
                .with_context(|| loaded.path.clone())?;
            for (function, tracepoint) in &loaded.hooks {
                let position = free.iter().position(|event| event.request.spec.tracepoint.as_ref() == Some(tracepoint));
                let counter = position.and_then(|position| free.remove(position).counters.first());
                loaded.object.attach(function, &counter.with_context(|| format!("{tracepoint} is not open"))?.fd)?;
            }
        }
        Ok(())
    }
}

fn fill(object: &BpfObject, term: &Term, set: &EventSet) -> Result<()> {
    let array = object.array(&term.map, matches!(term.content, Content::Event(_)))?;
    let name = match &term.content {
        Content::Event(name) => name,
        Content::Value(value) => {
            let slots = term.slots.clone().unwrap_or_else(|| vec![0..=array.slots.saturating_sub(1)]);
            return Ok(slots.into_iter().flatten().try_for_each(|slot| array.set(slot, *value))?);
        }
    };
    // A program can use only the counter of the CPU that it runs on, so a slot is a CPU.
    let counters =
        set.events.iter().filter(|event| event.request.spec.name == *name).take(1).flat_map(|it| &it.counters);
    ensure!(
        set.tasks.len() <= 1,
        "a map holds one counter for each CPU, which cannot follow {} threads; use -a",
        set.tasks.len()
    );
    for counter in counters {
        let cpu = counter.cpu.context("a map holds a counter for each CPU, which --per-thread does not open")?;
        if term.slots.as_ref().is_none_or(|slots| slots.iter().any(|range| range.contains(&cpu))) {
            array.connect(cpu, &counter.fd)?;
        }
    }
    Ok(())
}

/// Compiles the C file at `path` into a BPF object.
fn compile(context: &Context, path: &str) -> Result<Vec<u8>> {
    std::fs::metadata(path)?;
    let clang = context.config.path("llvm.clang-path")?.unwrap_or_else(|| "clang".into());
    let release = perfo_binary::Provenance::live().release.unwrap_or_default();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).chain(["0"; 2]).take(3);
    let version = numbers.fold(0, |code, number| code << 8 | u32::from(number.parse().unwrap_or(u8::MAX)));
    let cpus = Sysfs::from_env().online_cpus().iter().max().unwrap_or(0) + 1;
    let arch = std::env::consts::ARCH;
    let kernel_arch = match arch {
        "x86_64" => "x86",
        "aarch64" => "arm64",
        other => other,
    };
    let mut command = Command::new(&clang);
    command.args(["-target", "bpf", "-O2", "-g", "-c", "-o", "-"]);
    command.args([
        format!("-D__NR_CPUS__={cpus}"),
        format!("-DLINUX_VERSION_CODE={version:#x}"),
        format!("-D__TARGET_ARCH_{kernel_arch}"),
    ]);
    // Debian keeps <asm/types.h> where only a native compiler looks.
    command.arg(format!("-idirafter/usr/include/{arch}-linux-gnu"));
    command.args(context.config.string("llvm.clang-opt").unwrap_or_default().split_whitespace());
    let output = command.arg(Path::new(".").join(path)).stderr(Stdio::inherit()).output();
    let output =
        output.with_context(|| format!("cannot run {}; install it, or set llvm.clang-path", clang.display()))?;
    ensure!(output.status.success(), "clang could not compile it");
    Ok(output.stdout)
}
