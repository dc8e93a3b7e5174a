//! The events that this machine has.

use std::cell::{Cell, OnceCell};

use perfo_data::Attr;
use perfo_kernel::sysfs::Sysfs;

use crate::pmu::{Alias, Pmu};
use crate::{Error, Group, PmuClass, group, resolve, syntax};

/// Looks events up by name, and reads only what the names need.
#[derive(Debug)]
pub struct Catalog {
    sysfs: Sysfs,
    pmus: OnceCell<Vec<Pmu>>,
    /// Takes generic events on a machine without counters, so that opening them says what is missing.
    absent_core: Pmu,
    origins: Cell<usize>,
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
        Self { sysfs, pmus: OnceCell::new(), absent_core: Pmu::built_in("cpu", Attr::RAW), origins: Cell::new(0) }
    }

    /// Turns the argument of `-e` into groups that the kernel can open: a name that several PMUs know
    /// gives an event on each, and a group that spans PMUs is split.
    pub fn parse(&self, text: &str) -> Result<Vec<Group>, Error> {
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
        group::lead_topdown_with_slots(self, groups)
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

    /// The event of `pmu` that its vendor calls `name`.
    pub(crate) fn vendor_event(&self, _pmu: &Pmu, _name: &str) -> Option<Alias> {
        None
    }
}
