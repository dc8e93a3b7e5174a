//! The events that this machine has.

use std::cell::{Cell, OnceCell};

use perfo_data::Attr;
use perfo_kernel::CpuModel;
use perfo_kernel::sysfs::{CpuPlace, Sysfs};

use crate::metric::Memo;
use crate::pmu::{Alias, Pmu};
use crate::tables::{self, Processor, TableError, Tables};
use crate::{Error, Group, PmuClass, group, resolve, syntax, topdown};

/// Looks events up by name, and reads only what the names need.
#[derive(Debug)]
pub struct Catalog {
    sysfs: Sysfs,
    pmus: OnceCell<Vec<Pmu>>,
    /// Takes generic events on a machine without counters, so that opening them says what is missing.
    absent_core: Pmu,
    origins: Cell<usize>,
    processor_key: OnceCell<String>,
    cpu_places: OnceCell<Vec<CpuPlace>>,
    tables: OnceCell<Tables>,
    metric_memo: Memo,
}

impl Default for Catalog {
    fn default() -> Self {
        Self::new()
    }
}

impl Catalog {
    /// The catalog of this machine.
    pub fn new() -> Self {
        Self::with_sysfs(Sysfs::from_env())
    }

    /// The catalog of the machine that `sysfs` describes.
    pub fn with_sysfs(sysfs: Sysfs) -> Self {
        Self {
            sysfs,
            pmus: OnceCell::new(),
            absent_core: Pmu::built_in("cpu", Attr::RAW),
            origins: Cell::new(0),
            processor_key: OnceCell::new(),
            cpu_places: OnceCell::new(),
            tables: OnceCell::new(),
            metric_memo: Memo::default(),
        }
    }

    /// Turns the argument of `-e` into groups that the kernel can open: a name that several PMUs know
    /// gives an event on each, and a group that spans PMUs is split.
    pub fn parse(&self, text: &str) -> Result<Vec<Group>, Error> {
        topdown::lead_with_slots(self, self.parse_as_written(text)?)
    }

    /// Like [`Self::parse`], but adds no event.
    pub(crate) fn parse_as_written(&self, text: &str) -> Result<Vec<Group>, Error> {
        let mut groups = Vec::new();
        for item in syntax::parse_list(text).map_err(|fault| fault.within(text))? {
            let mut events = Vec::new();
            for written in &item.events {
                let origin = self.origins.replace(self.origins.get() + 1);
                let found = resolve::event(self, written).map_err(|fault| fault.within(text))?;
                events.extend(found.into_iter().map(|event| crate::EventSpec { origin, ..event }));
            }
            groups.extend(group::by_pmu(&item, events));
        }
        Ok(groups)
    }

    /// The tree that it reads.
    pub fn sysfs(&self) -> &Sysfs {
        &self.sysfs
    }

    /// Every PMU in sysfs, by name.
    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| self.sysfs.pmus().into_iter().map(Pmu::from_sysfs).collect())
    }

    /// The PMU called exactly `name`.
    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| pmu.name == name)
    }

    /// Whether the kernel drives the processor's counters. Most virtual machines have none.
    pub fn has_core_pmu(&self) -> bool {
        self.core_pmus().iter().any(|pmu| pmu.dir().is_some())
    }

    /// One PMU for each kind of core. Never empty.
    pub fn core_pmus(&self) -> Vec<&Pmu> {
        if let Some(only) = self.pmu("cpu") {
            return vec![only];
        }
        let is_core = |pmu: &&Pmu| !pmu.name.starts_with("uncore_") && pmu.class() == PmuClass::Core;
        let cores: Vec<&Pmu> = self.pmus().iter().filter(is_core).collect();
        if cores.is_empty() { vec![&self.absent_core] } else { cores }
    }

    /// The tables that could not be read, of those that were needed so far.
    pub fn table_errors(&self) -> &[TableError] {
        self.tables.get().map_or(&[], |tables| &tables.errors)
    }

    /// The event of `pmu` that its vendor calls `name`.
    pub(crate) fn vendor_event(&self, pmu: &Pmu, name: &str) -> Option<Alias> {
        pmu.takes_vendor_events().then(|| self.tables().event(pmu, name))?.map(|event| event.alias.clone())
    }

    /// The origin of the next event to be parsed. Those after it count up.
    pub(crate) fn next_origin(&self) -> usize {
        self.origins.get()
    }

    pub(crate) fn metric_memo(&self) -> &Memo {
        &self.metric_memo
    }

    pub(crate) fn processor_key(&self) -> &str {
        self.processor_key.get_or_init(|| CpuModel::read(&self.sysfs).table_key.unwrap_or_default())
    }

    pub(crate) fn cpu_places(&self) -> &[CpuPlace] {
        self.cpu_places.get_or_init(|| self.sysfs.online_cpus().iter().map(|cpu| self.sysfs.cpu_place(cpu)).collect())
    }

    pub(crate) fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| {
            let cores = self.core_pmus();
            // Each kind of Arm core has an id, and tables, of its own.
            let own_id = |pmu: &&Pmu| {
                let key = CpuModel::midr(&self.sysfs, pmu.cpus()?.iter().next()?)?;
                Some(Processor { key, pmu: Some(pmu.name.clone()) })
            };
            let each = cores.iter().map(own_id).collect::<Option<Vec<_>>>().filter(|_| cores.len() > 1);
            let processors =
                each.unwrap_or_else(|| vec![Processor { key: self.processor_key().to_owned(), pmu: None }]);
            Tables::load(&processors, tables::user_folder().as_deref())
        })
    }
}
