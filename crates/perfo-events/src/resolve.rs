//! Finds the PMUs that one written event refers to, and names the results.

use perfo_data::Attr;
use perfo_kernel::tracefs::{Tracefs, TracefsError};

use crate::encode::{Encoder, Meaning, meaning};
use crate::error::Fault;
use crate::generic::{self, TOOL_TYPE};
use crate::pmu::Pmu;
use crate::syntax::{Event, Head, Term, Word};
use crate::{Catalog, EventSpec, PmuClass, Tool, glob_matches, has_wildcard};

/// The events that `written` stands for: one or more.
pub(crate) fn event(catalog: &Catalog, written: &Event<'_>) -> Result<Vec<EventSpec>, Fault> {
    let terms = written.terms.as_deref().unwrap_or_default();
    let mut events = match written.head {
        Head::Name(name) => named(catalog, name, written)?,
        Head::Pair(type_id, config) if type_id.number().is_ok() && config.number().is_ok() => {
            vec![numeric(catalog, type_id, config, terms)?]
        }
        Head::Pair(system, name) => tracepoints(catalog, system, name, terms)?,
        Head::Breakpoint { address, length, access } => vec![breakpoint(catalog, address, length, access, terms)?],
    };
    // `cpu=` can leave a kind of core with no CPU.
    let has_cpus = |event: &EventSpec| event.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty());
    if events.iter().any(has_cpus) {
        events.retain(has_cpus);
    }
    for event in &mut events {
        event.modifiers = written.modifiers;
        if event.attr.is_clock() {
            (event.measure.scale, event.measure.unit) = (1e-6, "msec".to_owned());
        }
        if let Some(name) = &event.terms.name {
            event.name.clone_from(name);
        } else if event.name.is_empty() {
            written.text.clone_into(&mut event.name);
        }
    }
    Ok(events)
}

fn named(catalog: &Catalog, name: Word<'_>, written: &Event<'_>) -> Result<Vec<EventSpec>, Fault> {
    let terms = written.terms.as_deref().unwrap_or_default();
    let (software, tool) = (Pmu::built_in("software", Attr::SOFTWARE), Pmu::built_in("tool", TOOL_TYPE));
    let is_software = generic::position(&generic::SOFTWARE, name.text).is_some();
    if written.terms.is_some() && !is_software {
        let pmus = match (name.text, catalog.pmu(name.text)) {
            ("tool", _) => vec![&tool],
            (_, Some(exact)) => vec![exact],
            ("cpu", None) if catalog.core_pmus().len() == 1 => catalog.core_pmus(),
            _ => catalog.pmus().iter().filter(|pmu| pmu.answers_to(name.text)).collect(),
        };
        if !pmus.is_empty() {
            return any_of(pmus.into_iter().map(|pmu| Encoder::new(catalog, pmu, name)?.finish(terms)));
        }
    }
    let pmus = match Tool::named(name.text) {
        _ if is_software => vec![&software],
        // On x86, `slots` is a counter.
        Some(found) if found != Tool::Slots || cfg!(target_arch = "aarch64") => vec![&tool],
        _ if generic::hardware(name.text).is_some() => catalog.core_pmus(),
        _ if generic::raw_config(name.text).is_some() => catalog.core_pmus(),
        _ => catalog.pmus().iter().collect(),
    };
    let known: Vec<_> = pmus.into_iter().filter_map(|pmu| Some((pmu, meaning(catalog, pmu, name.text)?))).collect();
    if known.is_empty() {
        return Err(unknown_name(catalog, name, written));
    }
    any_of(known.into_iter().map(|(pmu, meaning)| {
        let mut encoder = Encoder::new(catalog, pmu, name)?;
        encoder.select(meaning, name, terms)?;
        let mut event = encoder.finish(terms)?;
        if event.class == PmuClass::Core && catalog.core_pmus().len() > 1 {
            let comma = if terms.is_empty() { "" } else { "," };
            event.name = format!("{}/{}{comma}{}/{}", pmu.name, name.text, written.term_text, written.modifier_text);
        }
        Ok(event)
    }))
}

/// The events that could be built. If there are none, why the first could not.
fn any_of(attempts: impl Iterator<Item = Result<EventSpec, Fault>>) -> Result<Vec<EventSpec>, Fault> {
    let (built, failed): (Vec<_>, Vec<_>) = attempts.partition(Result::is_ok);
    if built.is_empty() { failed } else { built }.into_iter().collect()
}

fn unknown_name(catalog: &Catalog, name: Word<'_>, written: &Event<'_>) -> Fault {
    let what = if written.terms.is_some() { "PMU or event" } else { "event" };
    let hint = if name.text == "cpu" {
        let cores: Vec<&str> = catalog.core_pmus().iter().map(|pmu| pmu.name.as_str()).collect();
        format!("this machine's cores are {}", cores.join(" and "))
    } else if let Some(error) = catalog.table_errors().first() {
        error.to_string()
    } else if catalog.has_core_pmu() {
        "'perfo list' shows them".to_owned()
    } else {
        "this machine shows no hardware counters; 'perfo list' shows what it has".to_owned()
    };
    name.fault(format!("there is no {what} called '{}' ({hint})", name.text))
}

fn fixed(catalog: &Catalog, pmu: &Pmu, meaning: Meaning, at: Word<'_>, terms: &[Term<'_>]) -> Result<EventSpec, Fault> {
    let mut encoder = Encoder::new(catalog, pmu, at)?;
    encoder.select(meaning, at, terms)?;
    encoder.finish(terms)
}

fn numeric(catalog: &Catalog, first: Word<'_>, config: Word<'_>, terms: &[Term<'_>]) -> Result<EventSpec, Fault> {
    let type_id = u32::try_from(first.number()?).map_err(|_| first.fault("an event's type has 32 bits"))?;
    let unlisted = match type_id {
        Attr::HARDWARE | Attr::HW_CACHE | Attr::RAW => Pmu::built_in("cpu", Attr::RAW),
        _ => Pmu::built_in(first.text, type_id),
    };
    let pmu = catalog.pmus().iter().find(|pmu| pmu.type_id() == Some(type_id)).unwrap_or(&unlisted);
    let mut event = fixed(catalog, pmu, Meaning::Fixed(Attr::RAW, config.number()?), first, terms)?;
    event.attr.kind = type_id;
    Ok(event)
}

fn tracepoints(
    catalog: &Catalog,
    system: Word<'_>,
    name: Word<'_>,
    terms: &[Term<'_>],
) -> Result<Vec<EventSpec>, Fault> {
    let pmu = Pmu::built_in("tracepoint", Attr::TRACEPOINT);
    let found = Tracefs::find().and_then(|tracefs| matching(&tracefs, system.text, name.text));
    let found = found.map_err(|error| {
        // `cycles:x` is a mistyped modifier, not a tracepoint.
        let is_event =
            generic::hardware(system.text).is_some() || generic::position(&generic::SOFTWARE, system.text).is_some();
        let as_modifiers = crate::Modifiers::parse(name.text, name.at).err().filter(|_| is_event);
        as_modifiers.unwrap_or_else(|| system.fault(error.to_string()))
    })?;
    let build = |(name, id): (String, u64)| {
        let event = fixed(catalog, &pmu, Meaning::Fixed(Attr::TRACEPOINT, id), system, terms)?;
        Ok(EventSpec { tracepoint: Some(name.clone()), name, ..event })
    };
    found.into_iter().map(build).collect()
}

/// The names and ids of the tracepoints that fit: one or more. Only a wildcard lists a folder.
fn matching(tracefs: &Tracefs, system: &str, name: &str) -> Result<Vec<(String, u64)>, TracefsError> {
    let systems = if has_wildcard(system) { tracefs.systems()? } else { vec![system.to_owned()] };
    let listed = has_wildcard(system) || has_wildcard(name);
    let mut found = Vec::new();
    for group in systems.iter().filter(|group| glob_matches(system, group)) {
        let events = if listed { tracefs.events(group)? } else { vec![name.to_owned()] };
        for event in events.iter().filter(|event| glob_matches(name, event)) {
            found.push((format!("{group}:{event}"), tracefs.id(group, event)?));
        }
    }
    if found.is_empty() { Err(TracefsError::UnknownEvent(format!("{system}:{name}"))) } else { Ok(found) }
}

fn breakpoint(
    catalog: &Catalog,
    address: Word<'_>,
    length: Option<Word<'_>>,
    access: Option<Word<'_>>,
    terms: &[Term<'_>],
) -> Result<EventSpec, Fault> {
    const READ: u32 = 1;
    const WRITE: u32 = 2;
    const EXECUTE: u32 = 4;
    let pmu = Pmu::built_in("breakpoint", Attr::BREAKPOINT);
    let mut event = fixed(catalog, &pmu, Meaning::Fixed(Attr::BREAKPOINT, 0), address, terms)?;
    let letters = access.unwrap_or(Word { text: "rw", at: address.at });
    for (offset, letter) in letters.text.char_indices() {
        let bit = [('r', READ), ('w', WRITE), ('x', EXECUTE)].into_iter().find(|(known, _)| *known == letter);
        match bit {
            Some((_, bit)) if event.attr.bp_type & bit == 0 => event.attr.bp_type |= bit,
            _ => return Err(Fault::new(letters.at + offset, "a breakpoint's access is r, w or x, each at most once")),
        }
    }
    event.attr.config1 = address.number()?;
    event.attr.config2 = match length {
        Some(length) => length.number()?,
        // x86 wants the size of a word for an instruction, whatever its real length.
        None if event.attr.bp_type == EXECUTE && cfg!(target_arch = "x86_64") => 8,
        None => 4,
    };
    if length.is_some() {
        event.name = format!("mem:{}", address.text);
    }
    Ok(event)
}
