//! The events whose samples say which memory an access touched, and at what cost.

use std::ops::RangeInclusive;

use crate::{Catalog, Pmu};

const INTEL_LATENCY: u32 = 30;
const AMD_LATENCIES: RangeInclusive<u32> = 128..=2048;

/// An event that samples memory accesses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryEvent {
    /// What `mem record -e` calls it.
    pub name: &'static str,
    /// Whether it samples loads.
    pub loads: bool,
    /// Whether it samples stores.
    pub stores: bool,
    /// As `record -e` takes it.
    pub event: String,
}

/// Why memory accesses cannot be sampled as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    /// No PMU can do it.
    #[error(
        "this machine cannot sample memory accesses: that needs Intel's PEBS (the events mem-loads and mem-stores) \
         or AMD's IBS (the PMU ibs_op){}",
        if *.has_counters { ", and its processor or hypervisor offers neither" } else { ", and it shows no hardware counters at all, as in most virtual machines" }
    )]
    NoHardware {
        /// Whether it has a core PMU.
        has_counters: bool,
    },
    /// Only a hardware trace could.
    #[error("this machine samples memory accesses only through Arm's SPE, a hardware trace that perfo does not decode")]
    OnlyTraced,
    /// The PMU has no threshold.
    #[error("this processor cannot select loads by latency; leave out --ldlat")]
    NoLatencyFilter,
    /// The threshold is out of range.
    #[error("on this processor, --ldlat is from {} to {}", AMD_LATENCIES.start(), AMD_LATENCIES.end())]
    BadLatency,
}

impl Catalog {
    /// The events for loads that take `latency` cycles or more, and for stores. Never empty.
    pub fn memory_events(&self, latency: Option<u32>) -> Result<Vec<MemoryEvent>, MemoryError> {
        if let Some(ibs) = self.pmu("ibs_op") {
            let filters = ibs.dir().and_then(|dir| dir.capability("ldlat")).is_some_and(|value| value == "1");
            let terms = match latency {
                None | Some(0) => String::new(),
                Some(_) if !filters => return Err(MemoryError::NoLatencyFilter),
                Some(cycles) if AMD_LATENCIES.contains(&cycles) => format!("ldlat={cycles}"),
                Some(_) => return Err(MemoryError::BadLatency),
            };
            return Ok(vec![MemoryEvent {
                name: "mem-ldst",
                loads: true,
                stores: true,
                event: format!("ibs_op/{terms}/"),
            }]);
        }
        let mut events = Vec::new();
        for core in self.core_pmus() {
            events.extend(load_event(core, latency)?.map(|event| MemoryEvent {
                name: "ldlat-loads",
                loads: true,
                stores: false,
                event,
            }));
            let precision = if core.field("ldlat").is_some() { "P" } else { "" };
            let stores = core.driver_event("mem-stores").map(|_| format!("{}/mem-stores/{precision}", core.name));
            events.extend(stores.map(|event| MemoryEvent { name: "ldlat-stores", loads: false, stores: true, event }));
        }
        match events.is_empty() {
            false => Ok(events),
            true if self.pmus().iter().any(|pmu| pmu.family() == "arm_spe") => Err(MemoryError::OnlyTraced),
            true => Err(MemoryError::NoHardware { has_counters: self.has_core_pmu() }),
        }
    }
}

fn load_event(core: &Pmu, latency: Option<u32>) -> Result<Option<String>, MemoryError> {
    let pmu = &core.name;
    if core.driver_event("mem-loads").is_none() {
        return Ok(None);
    } else if core.field("ldlat").is_none() {
        return latency.map_or(Ok(Some(format!("{pmu}/mem-loads/"))), |_| Err(MemoryError::NoLatencyFilter));
    }
    let loads = format!("{pmu}/mem-loads,ldlat={}/", latency.unwrap_or(INTEL_LATENCY));
    // Some cores fill in the source of a load only while this helper leads its group.
    Ok(Some(match core.driver_event("mem-loads-aux") {
        Some(_) => format!("{{{pmu}/mem-loads-aux/,{loads}}}:P"),
        None => format!("{loads}P"),
    }))
}
