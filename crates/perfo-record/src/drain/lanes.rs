//! Which thread drains which processors' rings.

use std::collections::BTreeSet;

use perfo_kernel::CpuSet;
use perfo_kernel::sysfs::Sysfs;

use crate::Error;

/// One thread keeps up with this many processors' stack copies.
const CPUS_PER_LANE: usize = 16;

/// The rings that one thread drains.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Their processors. The first lane also takes those that no lane names.
    pub cpus: CpuSet,
    /// Where the thread runs; none for anywhere.
    pub affinity: Option<CpuSet>,
}

impl Lane {
    pub(crate) fn usual(online: &CpuSet) -> Vec<Self> {
        let cpus: Vec<u32> = online.iter().collect();
        let lane = |cpus: &[u32]| Self { cpus: cpus.iter().copied().collect(), affinity: None };
        if cpus.is_empty() { vec![lane(&[])] } else { cpus.chunks(CPUS_PER_LANE).map(lane).collect() }
    }
}

/// Reads `cpu`, `core`, `package`, `numa`, or `CPUS/AFFINITY` for each lane with colons between. Lanes that have
/// none of the `chosen` processors are left out.
pub fn parse_lanes(spec: &str, sysfs: &Sysfs, chosen: Option<&CpuSet>) -> Result<Vec<Lane>, Error> {
    let online = sysfs.online_cpus();
    let near = |group: fn(&Sysfs, u32) -> CpuSet| {
        let groups: BTreeSet<CpuSet> = online.iter().map(|cpu| group(sysfs, cpu)).collect();
        groups.into_iter().map(|cpus| Lane { affinity: Some(cpus.clone()), cpus }).collect()
    };
    let mut lanes: Vec<Lane> = match spec.to_ascii_lowercase().as_str() {
        "" | "cpu" => near(|_, cpu| [cpu].into_iter().collect()),
        "core" => near(|sysfs, cpu| sysfs.cpu_place(cpu).core_cpus),
        "package" => near(|sysfs, cpu| sysfs.cpu_place(cpu).socket_cpus),
        "numa" | "node" => sysfs
            .numa_nodes()
            .into_iter()
            .map(|node| Lane { affinity: Some(node.cpus.clone()), cpus: node.cpus })
            .collect(),
        _ => spelled_out(spec, &online)?,
    };
    lanes.retain(|lane| !lane.cpus.intersection(chosen.unwrap_or(&online)).is_empty());
    Ok(if lanes.is_empty() { Lane::usual(&online) } else { lanes })
}

fn spelled_out(spec: &str, online: &CpuSet) -> Result<Vec<Lane>, Error> {
    let invalid = |why: &str| Error::Invalid(format!("in the thread layout '{spec}': {why}"));
    let mut lanes: Vec<Lane> = Vec::new();
    for part in spec.split(':') {
        let sets = part.split_once('/').ok_or_else(|| invalid("expected cpu, core, package, numa or CPUS/AFFINITY"))?;
        let [cpus, affinity] = <[_; 2]>::from(sets).map(|list| match list.parse::<CpuSet>() {
            Ok(set) if set.intersection(online).is_empty() => Err(invalid(&format!("no CPU of '{list}' is online"))),
            Ok(set) => Ok(set.intersection(online)),
            Err(error) => Err(invalid(&error.to_string())),
        });
        let (cpus, affinity) = (cpus?, affinity?);
        let overlaps = |other: &Lane| {
            let shares_affinity =
                other.affinity.as_ref().is_some_and(|other| !other.intersection(&affinity).is_empty());
            shares_affinity || !other.cpus.intersection(&cpus).is_empty()
        };
        if lanes.iter().any(overlaps) {
            return Err(invalid("two threads share a CPU"));
        }
        lanes.push(Lane { cpus, affinity: Some(affinity) });
    }
    Ok(lanes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offline_cpus_are_dropped_and_overlaps_refused() {
        let set = |list: &str| list.parse::<CpuSet>().unwrap();
        let lanes = spelled_out("0,2-4/2-4:1,5-9/5", &set("0-7")).unwrap();
        assert_eq!(lanes[1], Lane { cpus: set("1,5-7"), affinity: Some(set("5")) });
        for bad in ["0/0:0/1", "0/0:1/0", "9/0", "0", "socket"] {
            assert!(spelled_out(bad, &set("0-7")).is_err(), "{bad}");
        }
    }
}
