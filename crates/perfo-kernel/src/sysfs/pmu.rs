//! The folders under `bus/event_source/devices`, one for each PMU.

use std::path::PathBuf;

use super::{Sysfs, entries, read_value};
use crate::CpuSet;

const DEVICES: &str = "bus/event_source/devices";

/// The suffixes of the files that describe an event and are not events themselves.
const EVENT_DETAILS: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// One PMU's folder.
#[derive(Clone, Debug)]
pub struct PmuDir {
    /// The folder's name, such as `cpu` or `uncore_imc_0`.
    pub name: String,
    path: PathBuf,
}

/// An event that a PMU's driver names.
#[derive(Clone, Debug, PartialEq)]
pub struct PmuEventFile {
    /// Its encoding, such as `event=0x3c,umask=0x1`.
    pub terms: String,
    /// What to multiply a count by to get `unit`s.
    pub scale: Option<f64>,
    /// What a scaled count measures.
    pub unit: Option<String>,
    /// Every CPU of a package reads the same counter.
    pub per_package: bool,
    /// A reading is a level, not a running total.
    pub snapshot: bool,
}

impl Sysfs {
    /// Every PMU, sorted by name.
    pub fn pmus(&self) -> Vec<PmuDir> {
        self.entries(DEVICES).into_iter().map(|name| PmuDir { path: self.path(DEVICES).join(&name), name }).collect()
    }
}

impl PmuDir {
    /// The number that selects this PMU in an attribute's `type`.
    pub fn type_id(&self) -> Option<u32> {
        read_value(self.path.join("type"))
    }

    /// The CPUs that this is the core PMU of, on machines whose cores may differ.
    pub fn core_cpus(&self) -> Option<CpuSet> {
        read_value(self.path.join("cpus"))
    }

    /// The CPUs on which a PMU that is shared between cores must be opened, one for each instance.
    pub fn cpu_mask(&self) -> Option<CpuSet> {
        read_value(self.path.join("cpumask"))
    }

    /// A second name, which Intel's discovered uncore PMUs have.
    pub fn alias(&self) -> Option<String> {
        read_value(self.path.join("alias"))
    }

    /// The names of the fields of its event encoding.
    pub fn format_names(&self) -> Vec<String> {
        entries(self.path.join("format"))
    }

    /// Where the field `name` lies, such as `config:0-7,32-35`.
    pub fn format(&self, name: &str) -> Option<String> {
        read_value(self.path.join("format").join(name))
    }

    /// The names of the events that its driver describes.
    pub fn event_names(&self) -> Vec<String> {
        let mut names = entries(self.path.join("events"));
        names.retain(|name| !EVENT_DETAILS.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    /// The event `name`, spelled as in [`Self::event_names`].
    pub fn event(&self, name: &str) -> Option<PmuEventFile> {
        let file = |suffix: &str| self.path.join(format!("events/{name}{suffix}"));
        Some(PmuEventFile {
            terms: read_value(file(""))?,
            scale: read_value(file(".scale")),
            unit: read_value(file(".unit")),
            per_package: file(".per-pkg").exists(),
            snapshot: file(".snapshot").exists(),
        })
    }

    /// The capability `name`, such as `max_precise`.
    pub fn capability(&self, name: &str) -> Option<String> {
        read_value(self.path.join("caps").join(name))
    }

    /// Every capability, with its value.
    pub fn capabilities(&self) -> Vec<(String, String)> {
        let names = entries(self.path.join("caps")).into_iter();
        names.filter_map(|name| self.capability(&name).map(|value| (name, value))).collect()
    }

    /// The text of any other file in the folder.
    pub fn file(&self, name: &str) -> Option<String> {
        read_value(self.path.join(name))
    }
}
