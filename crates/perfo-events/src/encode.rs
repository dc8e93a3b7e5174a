//! Builds one event on one PMU from its terms.

use perfo_data::Attr;
use perfo_kernel::CpuSet;

use crate::error::Fault;
use crate::generic::{self, TOOL_TYPE};
use crate::pmu::{Alias, Pmu};
use crate::syntax::{self, Term, Word};
use crate::{Catalog, EventSpec, PmuClass, Tool};

/// What a name means on a PMU.
pub(crate) enum Meaning {
    /// A `type` and a `config`.
    Fixed(u32, u64),
    Alias(Alias),
}

/// The driver's own names come first, then the generic ones, then the vendor's, which cost most to load.
pub(crate) fn meaning(catalog: &Catalog, pmu: &Pmu, name: &str) -> Option<Meaning> {
    let generic = || match pmu.name.as_str() {
        "software" => Some((Attr::SOFTWARE, generic::position(&generic::SOFTWARE, name)?)),
        "tool" => Some((TOOL_TYPE, Tool::named(name)? as u64)),
        _ => generic::hardware(name).filter(|_| pmu.class() == PmuClass::Core),
    };
    (pmu.driver_event(name).map(Meaning::Alias))
        .or_else(|| generic().map(|(kind, config)| Meaning::Fixed(kind, config)))
        .or_else(|| {
            Some(Meaning::Fixed(pmu.type_id()?, generic::raw_config(name).filter(|_| pmu.class() == PmuClass::Core)?))
        })
        .or_else(|| catalog.vendor_event(pmu, name).map(Meaning::Alias))
}

/// An event under construction.
pub(crate) struct Encoder<'a> {
    catalog: &'a Catalog,
    pmu: &'a Pmu,
    event: EventSpec,
    named: bool,
    chosen_cpus: Vec<u32>,
}

impl<'a> Encoder<'a> {
    /// `written` is what faults that concern the whole event point at.
    pub(crate) fn new(catalog: &'a Catalog, pmu: &'a Pmu, written: Word<'_>) -> Result<Self, Fault> {
        let mut event =
            EventSpec { pmu: pmu.name.clone(), class: pmu.class(), cpus: pmu.cpus().cloned(), ..Default::default() };
        event.attr.kind =
            pmu.type_id().ok_or_else(|| written.fault(format!("the PMU '{}' has no type in sysfs", pmu.name)))?;
        Ok(Self { catalog, pmu, event, named: false, chosen_cpus: Vec::new() })
    }

    /// Makes it the event that `name` means. `terms` are the user's, which fill in an alias's `?`s.
    pub(crate) fn select(&mut self, meaning: Meaning, name: Word<'_>, terms: &[Term<'_>]) -> Result<(), Fault> {
        if std::mem::replace(&mut self.named, true) {
            return Err(name.fault(format!("'{}' is a second event between the same slashes", name.text)));
        }
        let software = || Some((Attr::SOFTWARE, generic::position(&generic::SOFTWARE, name.text)?));
        self.event.generic = generic::hardware(name.text).or_else(software);
        match meaning {
            Meaning::Fixed(type_id, config) => {
                // Where cores differ, the upper half of a generic event's config says whose it is.
                let is_generic = matches!(type_id, Attr::HARDWARE | Attr::HW_CACHE);
                let owner = self.pmu.type_id().filter(|_| is_generic && self.catalog.core_pmus().len() > 1);
                self.event.attr.kind = type_id;
                self.event.attr.config |= config | u64::from(owner.unwrap_or(0)) << 32;
            }
            Meaning::Alias(alias) => {
                let in_alias =
                    |fault: Fault| name.fault(format!("'{}' is '{}': {}", name.text, alias.terms, fault.message));
                for term in syntax::parse_terms(&alias.terms).map_err(in_alias)? {
                    let key = term.key.text;
                    if term.value.is_none_or(|value| value.text != "?") {
                        self.set(&term)
                            .map_err(in_alias)?
                            .then_some(())
                            .ok_or_else(|| in_alias(self.unknown(&term)))?;
                    } else if !terms.iter().any(|given| given.key.text == key) {
                        return Err(name.fault(format!("'{}' needs a value for '{key}'", name.text)));
                    }
                }
                self.event.measure = alias.measure;
                self.event.terms.suggested_period = alias.suggested_period;
            }
        }
        Ok(())
    }

    /// Applies the user's terms, and gives the event.
    pub(crate) fn finish(mut self, terms: &[Term<'_>]) -> Result<EventSpec, Fault> {
        for term in terms {
            let name = match term.value {
                Some(value) if term.key.text == "event" && syntax::parse_number(value.text).is_none() => value,
                Some(config) if matches!(term.key.text, "legacy-hardware-config" | "legacy-cache-config") => {
                    let type_id = if term.key.text.contains("cache") { Attr::HW_CACHE } else { Attr::HARDWARE };
                    self.select(Meaning::Fixed(type_id, config.number()?), term.key, terms)?;
                    continue;
                }
                _ if self.set(term)? => continue,
                Some(value) if value.text != "1" => return Err(self.unknown(term)),
                _ => term.key,
            };
            let raw = || Some(Meaning::Fixed(self.pmu.type_id()?, generic::raw_config(name.text)?));
            let meaning = meaning(self.catalog, self.pmu, name.text).or_else(raw);
            let meaning = meaning.ok_or_else(|| self.unknown(&Term { key: name, value: None }))?;
            self.select(meaning, name, terms)?;
        }
        let mut event = self.event;
        if !self.chosen_cpus.is_empty() {
            event.terms.chooses_cpus = true;
            let chosen: CpuSet = self.chosen_cpus.into_iter().collect();
            let own = event.cpus.filter(|_| event.class == PmuClass::Core);
            event.cpus = Some(own.map_or(chosen.clone(), |own| own.intersection(&chosen)));
        }
        Ok(event)
    }

    /// Applies `term` if it is a setting or a field, and says whether it was.
    fn set(&mut self, term: &Term<'_>) -> Result<bool, Fault> {
        if self.event.terms.take(term)? {
            return Ok(true);
        }
        if let ("cpu", Some(value)) = (term.key.text, term.value) {
            let cpus = self.cpus_named(value)?;
            self.chosen_cpus.extend(cpus.iter());
            return Ok(true);
        }
        let Some(field) = self.pmu.field(term.key.text) else { return Ok(false) };
        let value = term.number()?;
        if value > field.largest() {
            return Err(term.fault(format!(
                "'{}' is at most {:#x} on '{}'",
                term.key.text,
                field.largest(),
                self.pmu.name
            )));
        }
        field.add(value, &mut self.event.attr);
        Ok(true)
    }

    fn cpus_named(&self, value: Word<'_>) -> Result<CpuSet, Fault> {
        let online = self.catalog.sysfs().online_cpus();
        let cpus = value.text.parse::<CpuSet>().or_else(|_| {
            let pmu = self.catalog.pmus().iter().find(|pmu| pmu.answers_to(value.text));
            let pmu = pmu.ok_or_else(|| value.fault("'cpu' is a CPU, a range of CPUs or a PMU"))?;
            Ok(pmu.cpus().unwrap_or(&online).clone())
        })?;
        let offline = cpus.iter().find(|&cpu| !online.contains(cpu));
        offline.map_or(Ok(cpus), |cpu| Err(value.fault(format!("CPU {cpu} is not online (these are: {online})"))))
    }

    fn unknown(&self, term: &Term<'_>) -> Fault {
        let (key, pmu) = (term.key.text, &self.pmu.name);
        if self.pmu.class() == PmuClass::Core && self.pmu.dir().is_none() {
            return term.key.fault(format!("'{key}' needs hardware counters, and this machine shows none"));
        }
        let mut fields = self.pmu.dir().map(|dir| dir.format_names()).unwrap_or_default();
        fields.push("config".to_owned());
        term.key.fault(format!("the PMU '{pmu}' has no event or term '{key}' (its fields are {})", fields.join(", ")))
    }
}
