//! The facts about the machine that metrics call `#name`, and that tool events count.

use std::collections::HashSet;

use perfo_kernel::CpuModel;
use perfo_kernel::sysfs::CpuPlace;

use crate::syntax::parse_number;
use crate::{Catalog, Tool};

impl Catalog {
    /// The value of `fact`; none for a time, and for what this machine does not tell.
    pub fn fact(&self, fact: Tool, system_wide: bool, core_wide: bool) -> Option<f64> {
        let sysfs = self.sysfs();
        let distinct = |key: fn(&CpuPlace) -> [Option<i32>; 3]| {
            self.cpu_places().iter().map(key).collect::<HashSet<_>>().len() as f64
        };
        let smt = || match sysfs.value::<u8>("devices/system/cpu/smt/active") {
            Some(active) => active == 1,
            None => self.cpu_places().iter().any(|place| place.core_cpus.len() > 1),
        };
        Some(match fact {
            Tool::DurationTime | Tool::UserTime | Tool::SystemTime => return None,
            Tool::HasPmem => sysfs.path("firmware/acpi/tables/NFIT").exists().into(),
            Tool::NumCores => distinct(|place| [place.socket, place.die, place.core]),
            Tool::NumDies => distinct(|place| [place.socket, place.die, None]),
            Tool::NumPackages => distinct(|place| [place.socket, None, None]),
            Tool::NumCpus => sysfs.present_cpus().len() as f64,
            Tool::NumCpusOnline => sysfs.online_cpus().len() as f64,
            Tool::SmtOn => smt().into(),
            Tool::CoreWide => (core_wide || !smt()).into(),
            Tool::TargetCpu => system_wide.into(),
            Tool::Slots => {
                let slots = self.core_pmus().iter().find_map(|pmu| parse_number(&pmu.dir()?.capability("slots")?));
                slots.filter(|&slots| slots > 0)? as f64
            }
            Tool::SystemTscFreq => CpuModel::tsc_frequency()? as f64 * sysfs.online_cpus().len() as f64,
        })
    }
}
